"""Pointers that are made from addresses."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from adlir.dialects import mem
from adlir.frontend.llvm.syntax import Unsupported
from adlir.passes.analysis.memory import ROOTS
from adlir.passes.support.builder import Builder
from adlir.passes.support.values import base_of, producer

_ROUNDINGS = (arith.AndIOp, arith.MuliOp, arith.DivUIOp)


class _Term(NamedTuple):
    address: Operation
    is_rounded: bool = False

    @property
    def base(self) -> SSAValue:
        return base_of(self.address.operands[0])


def pointer_from(b: Builder, number: SSAValue) -> SSAValue:
    """Arithmetic on one pointer's address is an offset from that pointer.

    Rounding counts only for the kernel's own buffers: the copy that a gradient makes of an argument
    may be aligned differently.
    """
    for terms in (_terms(number), _leading(number)):
        rounded = [term for term in terms if producer(term.base, *ROOTS)]
        terms = [term for term in terms if not term.is_rounded] or rounded
        if len({term.base for term in terms}) == 1:
            address = terms[0].address
            return b.offset(address.operands[0], b.sub(number, address.results[0]))
    raise Unsupported("a pointer made from an integer is not supported", "use pointer arithmetic")


def _leading(number: SSAValue) -> list[_Term]:
    """The address that the arithmetic starts from, or that is added last."""
    is_rounded = False
    while op := producer(number, arith.AddiOp, arith.SubiOp, *_ROUNDINGS):
        is_rounded |= type(op) in _ROUNDINGS
        is_second = type(op) is arith.AddiOp and bool(producer(op.operands[1], mem.AddressOp))
        number = op.operands[is_second]
    return [_Term(address, is_rounded)] if (address := producer(number, mem.AddressOp)) else []


def _terms(number: SSAValue) -> list[_Term]:
    """The addresses in a sum. The distance between two has none."""

    @cache
    def find(value: SSAValue) -> list[_Term]:
        if address := producer(value, mem.AddressOp):
            return [_Term(address)]
        if not (op := producer(value, arith.AddiOp, arith.SubiOp, *_ROUNDINGS)):
            return []
        first, second = map(find, op.operands)
        if type(op) in _ROUNDINGS:
            return [_Term(term.address, is_rounded=True) for term in first]
        if type(op) is arith.AddiOp:
            return list(dict.fromkeys(first + second))
        left = list(first)
        for taken in (term for term in second if not term.is_rounded):
            alike = [term for term in left if term.base is taken.base]
            if alike or len(left) == 1:
                left.remove((alike or left)[0])
        return left

    return find(number)
