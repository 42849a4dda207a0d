"""Feeds adlir's parsers damaged input: python tests/fuzz/damage.py --count 500.

Each must work, or raise an `AdlirError` that is not the one for a fault in adlir.
"""

import argparse
import contextlib
import faulthandler
import io
import os
import random
import re
import sys
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path
from unittest import mock

sys.path.append(str(Path(__file__).resolve().parents[2]))

import adlir
from adlir import cli, compiler, opt
from adlir.frontend.llvm import flatten as flattening
from adlir.frontend.llvm import kernel
from adlir.frontend.llvm.syntax import ModuleText

ROOT = Path(__file__).parents[2]
SOURCE = """
namespace space { template <class T, int N> __global__ void k(const T* x, T* y, int n) {
    __shared__ T tile[32];
    T s = x[threadIdx.x];
    for (int j = 0; j < n && s < N; j++) s = s * sin(s) + __shfl_xor_sync(~0u, s, 1);
    tile[threadIdx.x] = s;
    __syncthreads();
    atomicAdd(y, tile[31 - threadIdx.x]);
} }
"""
ENTRY = "space::k<float, 3>"
OPTIONS = "-DN=4 -Iinclude -std=c++17 -arch=sm_80 -gencode arch=compute_80,code=sm_80 --fmad=false "
OPTIONS += "-Xcompiler -DM=2,-O2 --use_fast_math -U NDEBUG --maxrregcount=64 -include cmath"
PIPELINES = (
    "specialize{block=32},simplify,reverse-diff,to-be-recorded,atomic-to-plain,lower-tape,emit-nvvm",
    "specialize,scalarize,forward-diff{directions=2},reduce-atomics,lower-tape,emit-nvvm",
)
STRAYS = (
    "0",
    "-1",
    "9" * 30,
    "i1",
    "i64",
    "f64",
    "{",
    "}",
    "(",
    ")",
    "<",
    ">",
    ",",
    '"',
    "%",
    "\0",
)
STRAYS += ("é", "\\", "\n", ";", "=", ":", "*", " ", "\ud800", "-")


def damaged(text, draw):
    """With a few tokens dropped, repeated, swapped for their like or for junk; or cut short."""
    tokens = re.findall(r"[%@!]?[\w.]+|\s+|.", text, re.DOTALL)
    for _ in range(draw.choice([1, 1, 1, 2, 4])):
        k = draw.choice([k for k, token in enumerate(tokens) if token.strip()] or [0])
        kind = lambda token: (token[:1] in "%@!" and token[:1], token.isdigit(), "." in token)  # noqa: E731
        alike = [token for token in tokens if kind(token) == kind(tokens[k]) and token[:1].strip()]
        choices = ["", tokens[k] * 2, draw.choice(STRAYS), *draw.choices(alike or [""], k=4)]
        tokens[k] = draw.choice(choices)
    return "".join(tokens[: draw.randrange(len(tokens))] if draw.random() < 0.05 else tokens)


@cache
def sound():
    """A kernel and its IR."""
    entry = adlir.compile(SOURCE)[ENTRY]._entry
    with entry.compiling() as (_, module):
        return entry, re.sub(r" loc\(.*?\)", "", compiler.to_text(module))


def command(main, *arguments):
    with (
        contextlib.redirect_stderr(errors := io.StringIO()),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.suppress(SystemExit),
    ):
        main(arguments)
    if errors.getvalue():
        raise adlir.AdlirError(errors.getvalue())


def ir_text(draw, folder):
    text = draw.choice([sound()[1], (ROOT / "examples/axpy.mlir").read_text()])
    (path := folder / "k.mlir").write_text(damaged(text, draw), errors="surrogatepass")
    command(opt.main, str(path), "-p", draw.choice(PIPELINES), "-t", "ptx")


def pipeline(draw, folder):
    (path := folder / "k.mlir").write_text(sound()[1])
    command(opt.main, str(path), "-p", damaged(draw.choice(PIPELINES), draw))


def llvm_ir(draw, _):
    """Only LLVM writes what our parser reads, so here a fault in adlir is the right message."""

    def flatten(*arguments):
        flat = flattening.flatten(*arguments)
        body = flat.functions[arguments[2]][3]
        return ModuleText(flat.text.replace(body, damaged(body, draw)))

    entry, _ = sound()
    try:
        with compiler.compiling(entry.place), mock.patch.object(kernel, "flatten", flatten):
            compiler.import_entry(entry.source, ENTRY, entry.llvm)
    except adlir.AdlirError as refusal:
        raise adlir.AdlirError(refusal.cause) from None


def nvcc_options(draw, _):
    adlir.compile("__global__ void k() {}", damaged(OPTIONS, draw).split(" "))


def entry_name(draw, _):
    adlir.compile(SOURCE)[damaged(ENTRY, draw)]


def command_line(draw, _):
    line = "--entry softplus --wrt x,gain --block 64,2 --grid 9 --example n=9,x=36 --disable unroll"
    command(
        cli.main, "explain", str(ROOT / "examples/softplus.cu"), *damaged(line, draw).split(" ")
    )


TARGETS = {
    f.__name__: f for f in (ir_text, pipeline, llvm_ir, nvcc_options, entry_name, command_line)
}


def attempt(target, seed, folder):
    """Gives "taken", "refused", or what went wrong."""
    try:
        TARGETS[target](random.Random(seed), folder)
    except adlir.AdlirError as refusal:
        return str(refusal) if "a fault in adlir" in str(refusal) else "refused"
    except Exception as problem:
        return f"{type(problem).__name__}: {problem}"
    return "taken"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=200, help="for each target")
    parser.add_argument("--only", nargs="+", choices=list(TARGETS), default=list(TARGETS))
    options, faults = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ADLIR_CACHE_DIR"] = folder
        for target in options.only:
            counts = Counter()
            for seed in range(options.start, options.start + options.count):
                faulthandler.dump_traceback_later(60, exit=True)
                if (outcome := attempt(target, seed, Path(folder))) not in ("taken", "refused"):
                    print(target, seed, ascii(outcome.splitlines()[0][:200]), flush=True)
                    outcome, faults = "faults", faults + 1
                counts[outcome] += 1
            print(target, dict(counts), flush=True)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
