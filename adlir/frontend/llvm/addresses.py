"""Pointers that are made from addresses, and addresses that are measured against each other."""

from __future__ import annotations

from functools import cache
from itertools import product
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from adlir.dialects import mem
from adlir.errors import Place
from adlir.frontend.llvm.syntax import Unsupported
from adlir.passes.analysis.memory import ROOTS, Memory, space_of
from adlir.passes.support.builder import Builder
from adlir.passes.support.launch import kernels
from adlir.passes.support.values import base_of, place_of, predicate, producer, walk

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
    terms = _terms(number)
    terms = [t for t in terms if not t.is_rounded] or [t for t in terms if producer(t.base, *ROOTS)]
    if len({term.base for term in terms}) != 1:
        raise Unsupported(
            "a pointer made from an integer is not supported", "use pointer arithmetic"
        )
    address = terms[0].address
    return b.offset(address.operands[0], b.sub(number, address.results[0]))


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


def distances(module: ModuleOp) -> list[tuple[Place | None, int, int]]:
    """Where the kernel depends on how far one argument lies from another, and which those are.

    A test for equality does so only if one of them is never accessed, and so may mark an end.
    """
    body = kernels(module)[0].body.block
    found, memory = [], cache(lambda: Memory(body))
    for op in (op for op in walk(body) if type(op) in (arith.SubiOp, arith.CmpiOp)):
        addresses = filter(None, (producer(value, mem.AddressOp) for value in op.operands))
        ends = [memory().targets(address.operands[0]).keys() for address in addresses]
        if len(ends) < 2 or not ends[0].isdisjoint(ends[1]):
            continue
        is_equality = type(op) is arith.CmpiOp and predicate(op) in ("eq", "ne")
        for first, second in product(*ends):
            is_marker = not (first in memory().by_root and second in memory().by_root)
            if space_of(first) == space_of(second) == "global" and (is_marker or not is_equality):
                found.append((place_of(op), body.args.index(first), body.args.index(second)))
    return found
