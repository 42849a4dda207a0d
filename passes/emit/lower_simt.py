"""The CPU's back end, as a pass."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from adlir.dialects.hosted import HOST
from adlir.passes.emit.cpu import CpuEmitter
from adlir.passes.emit.hosted import HostEmitter
from adlir.passes.emit.llvm import Emitter, replace_by_code
from adlir.passes.emit.writer import Unit
from adlir.passes.support.launch import Launch
from adlir.passes.support.values import deep_recursion


@dataclass(frozen=True)
class LowerSimtPass(ModulePass):
    """Replace the kernels by a `host.code` that holds them as LLVM IR for the CPU.

    A kernel whose threads wait for each other becomes a coroutine. Every access is checked against
    its buffer's bounds. With `check`, accesses are also reported to the race detector.
    In a host function, the operations of `rt` become calls of its run time.
    """

    name = "lower-simt"

    check: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with deep_recursion():
            replace_by_code(op, "cpu", self._emitter)

    def _emitter(self, launch: Launch, unit: Unit) -> Emitter:
        if HOST in launch.kernel.attributes:
            return HostEmitter(launch, unit)
        return CpuEmitter(launch, unit, self.check)
