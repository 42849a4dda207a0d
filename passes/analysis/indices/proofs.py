"""Which threads touch which addresses of one buffer."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from adlir.passes.analysis.indices.algebra import Digit, Form, Poly
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.ranges import Path, Ranges, Unbounded, path_to
from adlir.passes.analysis.indices.rotations import Rotations
from adlir.passes.analysis.memory import space_of
from adlir.passes.support.values import accessed_type, base_of, size_of

_DATA = "the address depends on data"
_WRAPS = "the index arithmetic may wrap around"
_MAX_SHAPES, _MAX_STARTS = 64, 256


class Unproved(Exception):
    """Its argument says why, in the user's terms."""


class Touched(NamedTuple):
    """Under the `conditions`, the first byte, the one after the last, and the bytes accessed."""

    start: Poly
    end: Poly
    total: Poly
    conditions: list[str]


def prove_private(forms: Forms, root: SSAValue, accesses: Sequence[Operation]) -> list[Footprint]:
    """Has the launch assume what it takes for no two threads to touch one address."""
    shapes: dict[Form, list[Operation]] = {}
    rotations, offsets = Rotations(forms), {}
    for op in accesses:
        if base_of(op.operands[0]) is not root:
            raise Unproved("the pointer is chosen at run time")
        offsets[op] = rotations.offset(op)
        shapes.setdefault(offsets[op].varying, []).append(op)
    if len(shapes) > _MAX_SHAPES:
        raise Unproved("it is accessed in too many places")
    parts = [Footprint(forms, root, ops, offsets) for ops in shapes.values()]
    reasons: dict[str, str] = {}
    try:
        if len(parts) > 1:
            why = "it is accessed through indices of different forms"
            reasons = dict.fromkeys(_separation_conditions(forms, parts), why)
        for part in parts:
            reasons |= part.privacy_conditions()
    except Unbounded:
        raise Unproved(_DATA) from None
    if (failed := forms.launch.decide(reasons)) is not None:
        raise Unproved(reasons[failed])
    return parts


def _separation_conditions(forms: Forms, parts: Sequence[Footprint]) -> list[str]:
    """Each part keeps to a stretch of the buffer, or each of its places to a plane of its own."""
    bounds = {part: Ranges(forms, part.facts) for part in parts}
    ways = [[part.span(ranges) for part, ranges in bounds.items()]]
    if len(parts) < sum(len(part.places) for part in parts) <= _MAX_STARTS:
        ways.append([plane for part, ranges in bounds.items() for plane in part.planes(ranges)])
    spans = (", ".join(f"({start}, {end})" for start, end in way) for way in ways)
    choice = " or ".join(f"apart({listed})" for listed in spans)
    needs = (condition for ranges in bounds.values() for condition in ranges.conditions)
    return [f"({choice})" if ways[1:] else choice, *needs]


def prove_covered(parts: Sequence[Footprint], size: str) -> bool:
    """So many different bytes, all inside a private buffer of that size, are all that there are."""
    total, conditions = Poly(), []
    for part in parts:
        if (touched := part.surely_touched()) is None:
            return False
        total += touched.total
        conditions += [f"0 <= {touched.start}", f"{touched.end} <= {size}", *touched.conditions]
    return parts[0].forms.launch.decide([f"{total} == {size}", *conditions]) is None


class Footprint:
    """Accesses to one buffer whose addresses differ only by what the host knows.

    An address is a mixed-radix number. If each digit's step exceeds what the smaller digits add up
    to, the address gives its digits back; if they include every thread index, it names its thread.
    """

    def __init__(
        self,
        forms: Forms,
        root: SSAValue,
        accesses: Sequence[Operation],
        offsets: Mapping[Operation, Form] | None = None,
        paths: Mapping[Operation, Path] | None = None,
    ) -> None:
        self.forms = forms
        self.root = root
        self.accesses = accesses
        self.offsets = offsets or {op: forms.address(op.operands[0])[1] for op in accesses}
        self.shape = self.offsets[accesses[0]].varying
        self.paths = paths or {op: path_to(op, forms) for op in accesses}
        first, *others = (path.ranges.facts for path in self.paths.values())
        self.facts = [fact for fact in first if all(fact in facts for facts in others)]
        self.known: set[Digit] = set()
        """The digits that an address determines."""
        self._pending: list[Form] = []
        self._peers: dict[tuple[Poly, int], list[Operation]] = {}
        for op in accesses:
            self._peers.setdefault(self.place(op), []).append(op)
        self.places = list(self._peers)
        self.unit = min(size for _, size in self.places)
        self.starts = [start + k for start, size in self.places for k in range(0, size, self.unit)]
        if len(self.starts) > _MAX_STARTS:
            raise Unproved("it is accessed in too many places")

    def place(self, op: Operation) -> tuple[Poly, int]:
        """Once the buffer is private, accesses in different places never meet."""
        return self.offsets[op].base, size_of(accessed_type(op))

    def peers(self, op: Operation) -> list[Operation]:
        return self._peers[self.place(op)]

    @property
    def leaders(self) -> list[Operation]:
        """The first access to each place."""
        return [peers[0] for peers in self._peers.values()]

    def span(self, ranges: Ranges) -> tuple[Poly, Poly]:
        """The first byte that the accesses may touch, and the one after the last."""
        low, high = ranges.of(self.shape)
        first, last = (ranges.extreme(kind, self.starts) for kind in ("min", "max"))
        return low + first, high + last + self.unit

    def planes(self, ranges: Ranges) -> list[tuple[Poly, Poly]]:
        """The span of each place."""
        low, high = ranges.of(self.shape)
        return [(low + start, high + start + size) for start, size in self.places]

    def distinctness_conditions(self) -> list[str]:
        """Under which different places, or different values of the digits, never share a byte."""
        ranges, starts = Ranges(self.forms, self.facts), ", ".join(map(str, self.starts))
        return [self._distinct(ranges, self.shape, starts, self.unit), *ranges.conditions]

    def privacy_conditions(self) -> dict[str, str]:
        """Each with what its failure would mean."""
        ranges = Ranges(self.forms, self.facts)
        starts = ", ".join(map(str, self.starts))
        overlaps = [self._distinct(ranges, self.shape, starts, self.unit)]
        overlaps += self._recover_all(ranges)
        reasons = {}
        is_shared = space_of(self.root) == "shared"
        for digit in self.forms.threads + ([] if is_shared else self.forms.blocks):
            if digit not in self.known:
                low, high = ranges.of(Form.of(digit))
                why = f"threads that differ in {digit.label} use the same element"
                reasons[f"{high} <= {low}"] = _DATA if self.shape.is_opaque else why
        reasons |= dict.fromkeys(overlaps, "the elements of different threads overlap")
        for op, path in self.paths.items():
            path.ranges.require_fits(self.offsets[op].fits)
            reasons |= dict.fromkeys(path.ranges.conditions, _WRAPS)
        return reasons | dict.fromkeys(ranges.conditions, _WRAPS)

    def _digits(self, ranges: Ranges, groups: Iterable[tuple[Poly, Form]]) -> str:
        ends = ((scale, ranges.of_group(group)) for scale, group in groups)
        return "".join(f"({scale}, {high - low + 1}), " for scale, (low, high) in ends)

    def _distinct(self, ranges: Ranges, form: Form, starts: str = "0", unit: int = 0) -> str:
        """The condition under which `form` gives back its groups. Notes them as to be recovered."""
        groups = ranges.groups(form, whole=bool(unit))
        self._pending += [group for _, group in groups]
        return f"distinct([{starts}], {self._digits(ranges, groups)}(1, {max(unit, 1)}))"

    def _recover_all(self, ranges: Ranges) -> list[str]:
        conditions: list[str] = []
        for fact in self.facts:  # an equation gives its left side away
            if fact._replace(is_lower=not fact.is_lower) in self.facts and not fact.form.is_opaque:
                self._pending.append(fact.form)
        done: set[Form] = set()
        while self._pending or self._join_divisions(ranges, done):
            form = self._pending.pop()
            if form not in done:
                done.add(form)
                if list(form.digits.values()) == [1]:
                    self.known.update(form.digits)
                else:
                    conditions.append(self._distinct(ranges, form))
        return conditions

    def _join_divisions(self, ranges: Ranges, done: set[Form]) -> bool:
        """A quotient and its remainder give the dividend. So does either, if the other is fixed."""
        for digit in sorted(self.known, key=lambda digit: digit.serial):
            if digit.kind in ("index", "counter") or digit.is_opaque:
                continue
            dividend = digit.parts[0].varying
            if dividend in done:
                continue
            if self.forms.partner(digit) not in self.known:
                low, high = ranges.of(dividend)
                span = high - low if digit.kind == "remainder" else Poly(1)
                limit = digit.divisor - 1 if digit.kind == "remainder" else Poly(2) - digit.divisor
                if self.forms.launch.fails(f"{span} <= {limit}"):
                    continue
                ranges.require(span, limit)
            self._pending.append(dividend)
            return True
        return False

    def runs_once(self, op: Operation) -> bool:
        """Whether `op` touches no address twice. Meaningful once the buffer is private."""
        path = self.paths[op]
        return path.is_counted and self.known.issuperset(path.counters)

    def surely_touched(self) -> Touched | None:
        """What the `leaders` touch, if every value of every digit comes up."""
        paths = [self.paths[op] for op in self.leaders]
        if not all(path.is_exact and set(path.ranges.facts) == set(self.facts) for path in paths):
            return None
        ranges = Ranges(self.forms, self.facts)
        groups = ranges.groups(self.shape)
        used: list[Form] = []
        if not self._attains(ranges, groups, used) or len(set(used)) < len(used):
            return None
        counters = (Form.of(counter) for path in paths for counter in path.counters)
        if not all(form in used for form in (*counters, *(fact.form for fact in self.facts))):
            return None
        count = Poly(self.unit * len(self.starts))
        for _, group in groups:
            low, high = ranges.of_group(group)
            ranges.require(low, high)
            count *= high - low + 1
        start, end = self.span(ranges)
        uniform = [condition for path in paths for condition in path.uniform]
        return Touched(start, end, count, uniform + ranges.conditions)

    def _attains(self, ranges: Ranges, groups: list[tuple[Poly, Form]], used: list[Form]) -> bool:
        """Whether the groups take all combinations of values, if no digit is `used` twice."""
        for _, group in groups:
            used.append(group)
            (digit, *more) = group.digits
            if more:
                parts = ranges.groups(group, whole=False)
            elif digit.is_opaque:
                return False
            elif digit.kind in ("quotient", "remainder"):
                parts = self._division_parts(ranges, digit, used)
            else:
                continue
            ranges.conditions.append(f"dense({self._digits(ranges, parts)}(1, 1))")
            if not self._attains(ranges, parts, used):
                return False
        return True

    def _division_parts(
        self, ranges: Ranges, digit: Digit, used: list[Form]
    ) -> list[tuple[Poly, Form]]:
        """The groups of a dividend, the first time that its quotient or remainder comes up."""
        if Form.of(self.forms.partner(digit)) in used:
            return []
        quotient = digit if digit.kind == "quotient" else self.forms.partner(digit)
        low, high = ranges.of(digit.parts[0])
        if quotient in self.shape.all_digits:
            first, last = ranges.of_group(Form.of(quotient))
            ranges.require(low, first * digit.divisor)
            ranges.require((last + 1) * digit.divisor - 1, high)
        else:
            ranges.require(digit.divisor, high - low + 1)
        return ranges.groups(digit.parts[0])
