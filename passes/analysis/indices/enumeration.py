"""Privacy within one block, shown by working out every address."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation, SSAValue

from adlir.passes.analysis.indices.algebra import Digit, Fit, Form, Poly
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.ranges import Ranges, Unbounded, path_to
from adlir.passes.support.values import accessed_type, size_of

MAX_POINTS = 2**17
Numbers = NDArray[np.int64]


def is_private_in_block(forms: Forms, root: SSAValue, accesses: Sequence[Operation]) -> bool:
    """For addresses that follow from thread indices and short loops. Other guards are left aside.

    Has the launch assume what the guards that it does use rest on.
    """
    unit = min(size_of(accessed_type(op)) for op in accesses)
    touched, conditions = [], []
    for op in accesses:
        (base, offset), ranges = forms.address(op.operands[0]), path_to(op, forms).ranges
        try:
            addresses, threads = _touched(offset, ranges)
        except Unbounded:
            return False
        if base is not root or (addresses % unit).any():
            return False
        conditions += ranges.conditions
        for part in range(0, size_of(accessed_type(op)), unit):
            touched.append((addresses + part) * 1024 + threads)
    pairs = np.unique(np.concatenate(touched))
    return len(np.unique(pairs // 1024)) == len(pairs) and forms.launch.decide(conditions) is None


def _touched(offset: Form, ranges: Ranges) -> tuple[Numbers, Numbers]:
    """Each address that an access may have, and the thread that has it."""
    threads = ranges.forms.threads
    digits = [*threads, *(digit for digit in offset.all_digits if digit.kind == "counter")]
    counts = [max(0, _number(ranges.unconstrained(Form.of(d))[1]) + 1) for d in digits]
    if prod(counts) > MAX_POINTS:
        raise Unbounded
    values = dict(zip(digits, np.indices(counts).reshape(len(counts), -1), strict=True))
    runs = np.ones(prod(counts), bool)
    for form, bound, is_lower in ranges.facts:
        try:
            gap = _evaluate(form, values) - _number(bound)
        except Unbounded:
            continue
        runs &= gap >= 0 if is_lower else gap <= 0
    for form, least, most in offset.fits:
        try:
            found = _evaluate(form, values)[runs]
        except Unbounded:
            ranges.require_fits([Fit(form, least, most)])
            continue
        if len(found) and not least <= int(found.min()) <= int(found.max()) <= most:
            raise Unbounded
    x, y, z = (values[digit] for digit in threads)
    return _evaluate(offset, values)[runs], (x + counts[0] * (y + counts[1] * z))[runs]


def _number(value: Poly) -> int:
    """Small enough for a few of them to be multiplied without overflow."""
    if value.number is None or abs(value.number) > 2**20:
        raise Unbounded
    return value.number


def _evaluate(form: Form, values: dict[Digit, Numbers]) -> Numbers:
    total = np.full_like(next(iter(values.values())), _number(form.base))
    for digit, scale in form.digits.items():
        if digit not in values:
            if digit.kind not in ("quotient", "remainder", "min", "max"):
                raise Unbounded
            first, *second = (_evaluate(part, values) for part in digit.parts)
            function = {"quotient": np.floor_divide, "remainder": np.mod, "min": np.minimum}
            other = second[0] if second else _number(digit.divisor)
            values[digit] = function.get(digit.kind, np.maximum)(first, other)
        total += values[digit] * _number(scale)
    if np.abs(total).max(initial=0) > 2**32:
        raise Unbounded
    return total
