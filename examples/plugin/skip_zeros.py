"""A pass for adlir, in a package of its own."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import FloatAttr, ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.universe import Universe


def is_global(pointer: SSAValue) -> bool:
    while isinstance(pointer.owner, Operation) and pointer.owner.name == "mem.offset":
        pointer = pointer.owner.operands[0]
    return isinstance(pointer, BlockArgument) and pointer.owner.parent_op().name == "gpu.func"


@dataclass(frozen=True)
class SkipZeros(ModulePass):
    """Leave out an atomic addition to global memory whose term is zero.

    Before:  ad.accumulate %term, %p
    After:   if %term != 0 { ad.accumulate %term, %p }

    Adding zero changes no sum, but for the sign of a zero. NaN is unequal to zero, so it is added.
    """

    name = "skip-zeros"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for addition in [inner for inner in op.walk() if inner.name == "ad.accumulate"]:
            pointer, term = addition.operands
            if is_global(pointer):
                zero = arith.ConstantOp(FloatAttr(0.0, term.type))
                matters = arith.CmpfOp(term, zero, "une")
                branch = scf.IfOp(matters, [], [end := scf.YieldOp()], [scf.YieldOp()])
                for new in (zero, matters, branch):
                    new.location = addition.location
                Rewriter.insert_op([zero, matters, branch], InsertPoint.before(addition))
                addition.detach()
                Rewriter.insert_op(addition, InsertPoint.before(end))


UNIVERSE = Universe(all_passes={SkipZeros.name: lambda: SkipZeros})
