"""Assembles what a conformance suite compiles, for each architecture. It needs only ptxas.

python tests/conformance_ptx.py FOLDER [--jobs N] [--only GROUP_OR_NAME ...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

sys.path.append(str(Path(__file__).resolve().parents[1]))

from adlir import compiler
from adlir.dialects.hosted import HOST
from adlir.passes.support.launch import kernels

ARCHITECTURES = ("sm_75", "sm_80", "sm_90", "sm_100")


def complaints(module):
    """Those of ptxas about a module that is ready for a back end."""
    for target in ARCHITECTURES:
        ptx = compiler.machine_code(compiler.emit(module.clone(), target), target)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "k.ptx").write_text(ptx)
            command = ["ptxas", f"-arch={target}", "-O0", "k.ptx"]
            run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        yield from [f"{target}: {run.stderr}"] * bool(run.returncode)


def assemble(case):
    """Runs the case on the CPU, and assembles each kernel that is built on the way."""
    from check import check

    found, emit = [], compiler.emit

    def emitting(module, target, *rest):
        if target.startswith("cpu") and not any(HOST in k.attributes for k in kernels(module)):
            found.append(list(complaints(module)))
        return emit(module, target, *rest)

    with tempfile.TemporaryDirectory() as cache, mock.patch.object(compiler, "emit", emitting):
        os.environ["ADLIR_CACHE_DIR"] = cache
        verdict, detail = check(case, gpu=False, jvp=False)
    problems = [problem for program in found for problem in program]
    return ("rejected", problems[0]) if problems else (verdict, detail or len(found))


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", nargs="+", default=[], metavar="GROUP_OR_NAME")
    options = parser.parse_args()
    sys.path.append(str(options.folder))
    from cases import find
    from check import PASS
    from workers import run_all

    counts, cases = Counter(), find(options.folder, options.only)
    for case, (verdict, detail), _ in run_all(assemble, cases, options.jobs, 600):
        counts[verdict] += 1
        counts["programs"] += detail if isinstance(detail, int) else 0
        if verdict != PASS:
            print(verdict, case.name, str(detail)[:300], flush=True)
    print(", ".join(f"{name} {count}" for name, count in counts.items()))
    return int(counts[PASS] != len(cases))


if __name__ == "__main__":
    sys.exit(main())
