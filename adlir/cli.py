"""The `adlir` command."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from adlir import __version__, report
from adlir.errors import AdlirError
from adlir.frontend import flags
from adlir.gradient import vjp
from adlir.job import DEFAULT_GPU, NO_CODE, Job
from adlir.module import load
from adlir.terminal import run_command

_COMMANDS = {
    "import": "print a function's IR",
    "grad": "print a function's gradient",
    "explain": "say for each source line what became of its atomics and its tape",
}
_NVCC = "It also takes nvcc's options, such as -DMACRO=VALUE, -IDIRECTORY and --use_fast_math."


def _extents(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d{1,10}([,x]\d{1,10}){0,2}", text):
        raise argparse.ArgumentTypeError(
            f"expected one to three integers, as in 16,16, not '{text}'"
        )
    return tuple(map(int, re.split("[,x]", text)))


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("adlir", description="Gradient kernels from CUDA C++.")
    parser.add_argument("--version", action="version", version=f"adlir {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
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
        if name == "grad":
            add("--emit", choices=("mlir", "llvm", "ptx"), default="mlir", help="default: mlir")
    return parser


def _output(options: argparse.Namespace, for_nvcc: list[str]) -> str:
    kernel = load(options.file, for_nvcc)[options.entry]
    entry = kernel._entry
    if options.command == "import":
        with entry.compiling() as (compiler, module):
            return str(compiler.to_text(module))
    geometry = entry.signature.geometry(
        *((1, 1) if entry.hosted else (options.grid, options.block)), 0
    )
    back = vjp(
        kernel,
        options.wrt,
        options.of,
        disable=options.disable,
        deterministic=options.deterministic,
    )
    job = Job(NO_CODE, geometry[3:6], back._derivative)
    with entry.compiling() as (compiler, module):
        if options.command == "explain":
            remarks = compiler.build(module, job, geometry[:3], {})["remarks"]
            caveat = "Sizes are not known here: a call checks what these outcomes assume of them."
            return f"{report.explain(remarks, entry.source)}\n\n{caveat}"
        module = compiler.optimise(module, job, geometry[:3], {})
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
        text = _output(options, for_nvcc).rstrip("\n") + "\n"
        if options.output:
            Path(options.output).write_text(text, encoding="utf-8", errors="backslashreplace")
        else:
            print(text, end="")

    return run_command("adlir", body)
