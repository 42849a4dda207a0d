"""The `adlir-opt` command: `xdsl-opt` with our dialects, passes, syntax and errors."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException
from xdsl.xdsl_opt_main import xDSLOptMain

from adlir import __version__, compiler
from adlir.dialects import host
from adlir.errors import AdlirError, Place
from adlir.frontend.mlir import parse_mlir, print_mlir
from adlir.frontend.source import Source, decode
from adlir.job import DEFAULT_GPU
from adlir.passes.registry import PASSES
from adlir.terminal import run_command
from adlir.universe import UNIVERSE


def _code(module: ModuleOp) -> host.CodeOp:
    for op in module.ops:
        if isinstance(op, host.CodeOp):
            return op
    raise AdlirError("the module holds no code yet", hint="end the pipeline with emit-nvvm")


def _write_llvm(module: ModuleOp, output: IO[str]) -> None:
    output.write(_code(module).text)


def _write_ptx(module: ModuleOp, output: IO[str]) -> None:
    if (code := _code(module)).target.data != "nvvm":
        raise AdlirError(
            "the module holds code for the CPU", hint="end the pipeline with emit-nvvm"
        )
    output.write(compiler.machine_code(code, DEFAULT_GPU))


class AdlirOpt(xDSLOptMain):
    version_format = f"adlir-opt {__version__}, on xDSL {{xdsl_version}}"

    def register_all_dialects(self) -> None:
        """A bare checkout has no entry points, so ours are added here too."""
        super().register_all_dialects()
        for name, dialect in UNIVERSE.all_dialects.items():
            if name not in self.ctx.registered_dialect_names:
                self.ctx.register_dialect(name, dialect)

    def register_all_passes(self) -> None:
        super().register_all_passes()
        self.available_passes |= UNIVERSE.all_passes

    def register_all_targets(self) -> None:
        super().register_all_targets()
        self.available_targets |= {"llvm": _write_llvm, "ptx": _write_ptx}

    def parse_chunk(
        self, chunk: IO[bytes], file_extension: str, start_offset: int = 0
    ) -> ModuleOp | None:
        if (self.args.frontend or file_extension) != "mlir":
            return super().parse_chunk(chunk, file_extension, start_offset)
        text = "\n" * start_offset + decode(chunk.read())
        try:
            return parse_mlir(text, self.get_input_name(), self.ctx)
        except AdlirError as refusal:
            if not (self.args.parsing_diagnostics or self.args.verify_diagnostics):
                raise
            print(refusal)
            return None

    def apply_passes(self, prog: ModuleOp) -> None:
        """Any of our passes may come first, so upstream kernels are imported for it."""
        try:
            if self.pipeline.passes and self.pipeline.passes[0].name in PASSES:
                PASSES["import-upstream"]().apply(self.ctx, prog)
            super().apply_passes(prog)
        except AdlirError as refusal:
            if self.args.verify_diagnostics:
                raise DiagnosticException(str(refusal)) from None
            raise

    def output_resulting_program(self, prog: ModuleOp) -> str:
        if self.args.target != "mlir" or not self.args.print_debuginfo:
            return super().output_resulting_program(prog)
        return print_mlir(
            prog, print_debuginfo=True, print_generic_format=self.args.print_op_generic
        )


def main(arguments: Sequence[str] | None = None) -> int:
    def body() -> None:
        try:
            tool = AdlirOpt("Runs adlir's and xDSL's passes on MLIR text.", arguments)
        except (ValueError, ArgSpecParseError) as problem:
            raise AdlirError(f"bad pipeline: {problem}") from None
        place = Place(tool.get_input_name())
        if tool.args.input_file:
            Source.from_file(tool.args.input_file)
            if Path(tool.args.input_file).suffix[1:] not in tool.available_frontends:
                raise AdlirError(
                    "expected a .mlir file", place, "`adlir import` turns CUDA into one"
                )
        with compiler.compiling(place):
            tool.run()

    return run_command("adlir-opt", body)


if __name__ == "__main__":
    sys.exit(main())
