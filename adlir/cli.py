"""The `adlir` command."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from adlir import __version__, report
from adlir.dialects.signature import GEOMETRY, SEED, is_real
from adlir.doctor import examine
from adlir.errors import AdlirError
from adlir.frontend import flags
from adlir.gradient import vjp
from adlir.job import DEFAULT_GPU, NO_CODE, Job
from adlir.module import load
from adlir.runtime.arguments import Signature
from adlir.terminal import run_command
from adlir.variants import quoting

_COMMANDS = {
    "import": "print a function's IR",
    "grad": "print a function's gradient",
    "explain": "say for each source line what became of its atomics and its tape",
}
_DOCTOR = "say what this machine has, and what to install"
_FORMS = ("mlir", "llvm", "ptx", "cuda")
_EXAMPLE = "integer arguments, and the bytes of arrays, in a call that the code is to suit"
_H100 = {"device threads": 132 * 2048, "device memory": 10 * 2**30}
_NVCC = "It also takes nvcc's options, such as -DMACRO=VALUE, -IDIRECTORY and --use_fast_math."


def _extents(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d{1,10}([,x]\d{1,10}){0,2}", text):
        raise argparse.ArgumentTypeError(
            f"expected one to three integers, as in 16,16, not '{text}'"
        )
    return tuple(map(int, re.split("[,x]", text)))


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _after(text: str) -> tuple[str, str]:
    anchor, sign, pipeline = text.partition("=")
    if not sign:
        raise argparse.ArgumentTypeError(f"expected a form like unroll=my-pass, not '{text}'")
    return anchor, pipeline


def _pipelines(pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
    return {anchor: ",".join(p for a, p in pairs if a == anchor) for anchor, _ in pairs}


def _example(text: str) -> dict[str, int]:
    pairs = [entry.rpartition("=") for entry in _names(text)]
    if not all(name and re.fullmatch(r"-?\d{1,19}", value) for name, _, value in pairs):
        raise argparse.ArgumentTypeError(
            f"expected names and integers, as in n=9,x=9, not '{text}'"
        )
    return {name: int(value) for name, _, value in pairs}


def _sizes(signature: Signature, given: dict[str, int], shared_mem: int) -> dict[str, int]:
    """An example as the passes take it."""
    slots = {slot.name: slot for slot in signature.slots if not is_real(slot.scalar)}
    found = {GEOMETRY[6]: shared_mem} | (_H100 if given else {})
    for name, value in given.items():
        if name not in slots:
            cause = f"--example has '{name}', which is no array or integer"
            raise signature.error(cause, f"those are: {', '.join(slots)}")
        if slots[name].pointee:
            found[name] = found[SEED + name] = value
        else:
            found[name] = signature.number(slots[name], value)
    return found


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("adlir", description="Gradient kernels from CUDA C++.")
    parser.add_argument("--version", action="version", version=f"adlir {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("doctor", help=_DOCTOR, description=_DOCTOR)
    for name, summary in _COMMANDS.items():
        add = commands.add_parser(
            name, help=summary, description=summary, epilog=_NVCC, allow_abbrev=False
        ).add_argument
        add("file", help="a .cu or .mlir file")
        add(
            "--entry",
            required=True,
            metavar="NAME",
            help="a kernel or a host function, as in 'scale<float>'",
        )
        add("-o", "--output", metavar="FILE", help="write here instead of to standard output")
        if name == "import":
            continue
        add("--wrt", type=_names, metavar="A,B", help="inputs (default: all that it reads)")
        add("--of", type=_names, metavar="C,D", help="outputs (default: all that it writes)")
        add("--block", type=_extents, default=(256,), metavar="X[,Y[,Z]]", help="default: 256")
        add("--grid", type=_extents, default=(1024,), metavar="X[,Y[,Z]]", help="default: 1024")
        add("--disable", type=_names, metavar="PASS,PASS", help="optimising passes to leave out")
        add("--deterministic", action="store_true", help="the same bits on every run")
        add("--after", type=_after, action="append", metavar="PASS=PIPELINE", help="more passes")
        add("--shared-mem", type=int, default=0, metavar="BYTES", help="dynamic; default: 0")
        add("--example", type=_example, default={}, metavar="n=9,x=9", help=_EXAMPLE)
        if name == "grad":
            add("--emit", choices=_FORMS, default="mlir", help="default: mlir")
    return parser


def _output(options: argparse.Namespace, for_nvcc: list[str]) -> str:
    kernel = load(options.file, for_nvcc)[options.entry]
    entry = kernel._entry
    if options.command == "import":
        with entry.compiling() as (compiler, module):
            return str(compiler.to_text(module))
    geometry = entry.signature.geometry(
        *((1, 1) if entry.hosted else (options.grid, options.block)), options.shared_mem
    )
    example = _sizes(entry.signature, options.example, options.shared_mem)
    back = vjp(
        kernel,
        options.wrt,
        options.of,
        disable=options.disable,
        deterministic=options.deterministic,
        after=options.after and _pipelines(options.after),
    )
    job = Job(NO_CODE, geometry[3:6], back._derivative)
    if options.command == "grad" and options.emit == "cuda":
        from adlir.export.file import export  # which loads xDSL

        with quoting(entry.source):
            return export(entry, job, geometry[:3], example)
    with entry.compiling() as (compiler, module):
        if options.command == "explain":
            remarks = compiler.build(module, job, geometry[:3], example)["remarks"]
            caveat = "A call checks what these outcomes assume of its sizes."
            return f"{report.explain(remarks, entry.source)}\n\n{caveat}"
        module = compiler.optimise(module, job, geometry[:3], example)
        if options.emit == "mlir":
            return str(compiler.to_text(module))
        if entry.hosted and options.emit == "ptx":
            cause = f"'{entry.name}' is a host function, so it has no PTX"
            raise AdlirError(cause, entry.place, "name one of its kernels, or emit llvm")
        code = compiler.emit(module, "cpu" if entry.hosted else DEFAULT_GPU)
        return str(
            code.text if options.emit == "llvm" else compiler.machine_code(code, DEFAULT_GPU)
        )


def main(arguments: Sequence[str] | None = None) -> int:
    for_nvcc, others = flags.take(sys.argv[1:] if arguments is None else arguments)
    options = _parser().parse_args(others)

    def body() -> None:
        if options.command == "doctor":
            findings, is_well = examine()
            print(findings)
            if not is_well:
                raise AdlirError("a gradient could not be run")
            return
        text = _output(options, for_nvcc).rstrip("\n") + "\n"
        if options.output:
            Path(options.output).write_text(text, encoding="utf-8", errors="backslashreplace")
        else:
            print(text, end="")

    return run_command("adlir", body)
