"""Recognises additions at a position plus a shift, and proves that each element has one owner."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from math import prod
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue

from adlir.dialects import ad
from adlir.passes.analysis.indices.algebra import Digit, Form, Poly, without
from adlir.passes.analysis.indices.cases import Case, cases, is_piecewise, main_case
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.ranges import Path, Range, Ranges, Unbounded, path_to
from adlir.passes.analysis.memory import space_of
from adlir.passes.scatter_to_gather.borders import Border, Crossing, find_border
from adlir.passes.scatter_to_gather.positions import Positions, is_window, quotients
from adlir.passes.support.regions import arms, terminator, yielded
from adlir.passes.support.remarks import Unsuited
from adlir.passes.support.values import accessed_type, constant, loops_around, producer, size_of

MAX_AXES, MAX_SHIFTS = 6, 128
MAX_POSITION = 2**31 - 8192
"""So that a position stays an i32, a block's worth of cells further on."""
LONG_ROW = 192
"""In shorter rows most warps are at a border, and `regrid` sums across an axis faster."""
SPARSE, SLACK = 4, 4096
"""An axis has at most so many owners for each position, and so many more."""

Shift = tuple[Form, ...]
Box = list[Range]


class Target(NamedTuple):
    """The elements at `root + start + sum(step * position)`, over the axes."""

    root: SSAValue
    steps: tuple[Poly, ...]
    start: Poly
    kind: Attribute


class Site(NamedTuple):
    """An addition to the `target` of the position `shift` further on, in the loops `windows`."""

    target: Target
    shift: Shift
    windows: tuple[Operation, ...]


class Tap(NamedTuple):
    """An addition inside the loops `windows`, at an `offset` that only their counters move."""

    root: SSAValue
    offset: Form
    windows: tuple[Operation, ...]


class Reading(NamedTuple):
    """One way to make sense of the addresses. Any is right, if the proof goes through."""

    splits: bool
    """Whether a flat index that the kernel divides is two axes."""
    is_symbolic: bool
    """Whether any argument of the kernel may be a shift. A window's radius always may."""


READINGS = (Reading(True, False), Reading(False, False), Reading(False, True))


class Stencil:
    """Loops and branches around `scope` are the same for all positions, and are left aside."""

    def __init__(self, forms: Forms, scope: Block, indices: Iterable[Digit], how: Reading) -> None:
        self.forms = forms
        self.launch = forms.launch
        self.scope = scope
        self.reading = how
        self.positions = Positions(forms, indices)
        self.ranges = Ranges(forms)
        self.quotients = quotients(forms)
        self.kept = {forms.partner(digit) for digit in self.quotients}
        self.sites: dict[Operation, Site] = {}
        self.taps: dict[Operation, Tap] = {}
        self.sources: Box = []
        """For each coordinate, bounds on the positions that have any work."""
        self.owners: Box = []
        """For each axis, bounds on the positions of the elements."""
        self.shifts: Box = []
        self.borders: dict[int, Border] = {}
        """By the axis's place among the axes."""
        self.across: dict[int, Digit] = {}
        """Likewise: what counts through an axis whose positions all add to the same elements."""
        self._path = cache(lambda block: path_to(block.last_op, forms))

    def path(self, op: Operation) -> Path:
        return self._path(op.parent)

    def loops(self, op: Operation) -> list[Operation]:
        """Those around `op` and within the scope, outermost first."""
        return [loop for loop in reversed(loops_around(op)) if self.scope.is_ancestor(loop)]

    @property
    def targets(self) -> list[Target]:
        return list(dict.fromkeys(site.target for site in self.sites.values()))

    @property
    def box(self) -> Box:
        """The `sources` along the axes."""
        return [self.sources[k] for k in self.positions.axes]

    @property
    def is_summing(self) -> bool:
        """Whether the positions along some axis all add to the same elements."""
        return not all(self.targets[0].steps)

    def main_form(self, op: Operation) -> tuple[Form, dict[Digit, Case]] | None:
        """The offset of an access far from all borders, and the cases that make it so."""
        form, chosen = self.forms.address(op.operands[0])[1], {}
        for digit in [digit for digit in form.digits if is_piecewise(digit, self.kept)]:
            case = main_case(digit, self.path(op).ranges, self.kept)
            if case is None or case.value is None:
                return None
            form, chosen[digit] = form.replacing(digit, case.value), case
        return form, chosen

    def recognise(self, buffers: Mapping[SSAValue, Sequence[Operation]]) -> bool:
        """Takes in the first buffer whose additions are shifted, and all that are shifted alike."""
        for root, additions in buffers.items():
            if not self.sites:
                self.positions = Positions(self.forms, self.positions.indices)
                if not self.find_axes(additions[0]):
                    continue
            self.sites |= self.sites_of(root, additions)
        return bool(self.sites)

    def find_axes(self, op: Operation) -> bool:
        positions, main = self.positions, self.main_form(op)
        counters = [counter for loop in self.loops(op) if (counter := positions.counter_of(loop))]
        if main is None or len(counters) < len(self.loops(op)):
            return False
        positions.link(main[0], counters)
        positions.split(self.quotients if self.reading.splits else ())
        for counter in counters:  # a loop that is no window marches along an axis of its own
            steps, rest = positions.decompose(main[0])
            if counter in rest.digits and _shift_of(rest.digits[counter], steps, self.radii(op))[1]:
                positions.add_chain([counter])
        return 0 < len(positions.axes) <= MAX_AXES and bool(positions.splits) == self.reading.splits

    def radii(self, op: Operation) -> set[str] | None:
        """The symbols that a shift may have. None allows all."""
        counters = [self.positions.counter_of(loop) for loop in self.windows(op)]
        spans = [counter.parts[0].base for counter in counters if counter and is_window(counter)]
        return None if self.reading.is_symbolic else {s for span in spans for s in span.symbols}

    def windows(self, op: Operation) -> tuple[Operation, ...]:
        counter_of, opened = self.positions.counter_of, self.positions.opened
        return tuple(loop for loop in self.loops(op) if counter_of(loop) not in opened)

    def is_positioned(self, op: Operation) -> bool:
        """Whether `op` is inside one loop for each counter that is part of a position."""
        opened = [self.positions.counter_of(loop) for loop in self.loops(op)]
        return all(opened.count(counter) == 1 for counter in self.positions.opened)

    def sites_of(self, root: SSAValue, additions: Sequence[Operation]) -> dict[Operation, Site]:
        sites, is_bordered = {}, False
        for op in additions:
            counters = [self.positions.counter_of(loop) for loop in self.windows(op)]
            windows = [counter for counter in counters if counter and is_window(counter)]
            main = self.main_form(op) if self.forms.address(op.operands[0])[0] is root else None
            address = main and self.positions.linear(main[0], windows)
            if not (main and address and self.is_positioned(op)):
                return {}
            if not all(address.steps) and (space_of(root) == "shared" or not any(address.steps)):
                return {}
            if len(set(windows)) < len(counters):
                return {}
            fixed, start = _shift_of(address.rest.base, address.steps, self.radii(op))
            shift = [Form(amount) for amount in fixed]
            for counter, scale in address.rest.digits.items():
                moving, stray = _shift_of(scale, address.steps, self.radii(op))
                if stray:
                    return {}
                shift = [s + Form.of(counter) * k for s, k in zip(shift, moving, strict=True)]
            target = Target(root, address.steps, start, accessed_type(op))
            sites[op] = Site(target, tuple(shift), self.windows(op))
            is_bordered |= bool(main[1])
        shifts = {site.shift for site in sites.values()}
        is_moving = any(amount.digits for shift in shifts for amount in shift)
        is_alike = len({(site.target.steps, site.target.kind) for site in sites.values()}) == 1
        everywhere = (*self.sites.values(), *sites.values())
        is_alike &= len({tuple(map(bool, site.target.steps)) for site in everywhere}) == 1
        return sites if is_alike and (len(shifts) > 1 or is_moving or is_bordered) else {}

    def taps_of(self, root: SSAValue, additions: Sequence[Operation]) -> dict[Operation, Tap]:
        taps = {}
        for op in additions:
            counters = [self.positions.counter_of(loop) for loop in self.windows(op)]
            windows = {counter for counter in counters if counter and is_window(counter)}
            base, offset = self.forms.address(op.operands[0])
            is_moving = offset.digits and offset.digits.keys() <= windows
            if not (is_moving and base is root and len(windows) == len(counters)):
                return {}
            if not self.is_positioned(op) or accessed_type(op) != accessed_type(additions[0]):
                return {}
            taps[op] = Tap(root, offset, self.windows(op))
        return taps

    def is_summed(self, op: Operation) -> bool:
        return op in self.sites or op in self.taps

    def trips(self, window: Digit) -> Poly:
        return self.ranges.floor(window.parts[0].base - 1, window.divisor) + 1

    def hull(self, spans: Iterable[Range]) -> Range:
        lows, highs = zip(*spans, strict=True)
        return self.ranges.extreme("min", lows), self.ranges.extreme("max", highs)

    def prove(self, others: Collection[Operation] = ()) -> None:
        """Every addition has an owner, and so have the `others`. No two owners share an element."""
        if len({(site.windows, site.shift) for site in self.sites.values()}) > MAX_SHIFTS:
            raise Unsuited("a thread would have too many neighbours to stand in for")
        try:
            reasons = self.conditions(others)
        except Unbounded:
            raise Unsuited("an index depends on data") from None
        if (failed := self.launch.decide(reasons)) is not None:
            raise Unsuited(reasons[failed])

    def conditions(self, others: Collection[Operation]) -> dict[str, str]:
        """Each with what its failure would mean."""
        positions, ranges, reasons = self.positions, self.ranges, dict[str, str]()
        paths = {op: self.path(op).ranges for op in (*self.sites, *self.taps)}
        paths |= {op: self.path(_where_nonzero(op)).ranges for op in others}
        distinct = list({id(path): path for path in paths.values()}.values())
        self.sources = [self.hull(p.of(form) for p in distinct) for form in positions.coordinates]
        for op, path in paths.items():
            for counting in filter(None, map(self.forms.counting, self.loops(op))):
                path.require_fits(counting.span.fits)
                if is_window(counting.counter):
                    trips = self.trips(counting.counter)
                    ranges.conditions.append(f"{-MAX_POSITION} <= {trips} <= {MAX_POSITION}")
            if self.is_summed(op):
                path.require_fits(self.forms.address(op.operands[0])[1].fits)
        for split in positions.splits:
            low, high = self.sources[split.whole]
            ranges.require(1, split.divisor)
            ranges.require(0, low + split.base)
            ranges.require(high + split.base + split.divisor, MAX_POSITION)
        for k, axis in enumerate(positions.axes):
            reasons |= self.find_owners(
                k, [paths[op].of(positions.coordinates[axis]) for op in others]
            )
            (low, high), (least, most) = self.owners[k], self.shifts[k]
            first, last = self.sources[axis]
            count = f"max(0, {last - first + 1})"
            reasons[f"{high - low} < {SPARSE} * {count} + {SLACK}"] = "the shifts are too long"
            for length in (high - low + 1, last - first + 1):
                ranges.require(length, MAX_POSITION)
            for end in (
                low,
                high,
                first,
                last,
                low - most,
                high - least,
                first + least,
                last + most,
            ):
                ranges.conditions.append(f"{-MAX_POSITION} <= {end} <= {MAX_POSITION}")
        if self.across:
            reasons |= self.sum_across()
        for root in dict.fromkeys(target.root for target in self.targets):
            overlap = self.distinctness([t for t in self.targets if t.root is root], self.owners)
            reasons[overlap] = "a shifted address may run into the next row"
        wraps = [condition for path in (*distinct, ranges) for condition in path.conditions]
        return reasons | dict.fromkeys(wraps, "the index arithmetic may wrap around")

    @staticmethod
    def distinctness(targets: Sequence[Target], box: Box) -> str:
        """The condition that no two of these, which have the same steps, overlap within `box`."""
        pairs = zip(targets[0].steps, box, strict=True)
        digits = "".join(f"({step}, {high - low + 1}), " for step, (low, high) in pairs)
        starts = ", ".join(str(target.start) for target in targets)
        return f"distinct([{starts}], {digits}(1, {size_of(targets[0].kind)}))"

    def find_owners(self, k: int, others: list[Range]) -> dict[str, str]:
        """Along axis `k`. Returns the conditions on its border."""
        axis = self.positions.axes[k]
        self.shifts.append(self.hull(self.ranges.of(site.shift[k]) for site in self.sites.values()))
        crossings = [self.crossing(op, k) for op in self.sites]
        ghosts = self.hull(crossing.reach for crossing in crossings)
        is_straight = all(len(crossing.cases) == 1 for crossing in crossings)
        why = "its border is not clamped, periodic or mirrored at the last threads"
        if not crossings[0].step:
            if not is_straight:
                raise Unsuited(why)
            low, high = self.sources[axis]
            self.across[k] = Digit("counter", "a position", (Form(high - low + 1),), Poly(1))
            self.shifts[k] = high * -1, low * -1
            self.owners.append((Poly(), Poly()))
            return {}
        if is_straight:
            self.owners.append(self.hull([ghosts, *others]))
            return {}
        if (found := find_border(self.launch, self.sources[axis], ghosts, crossings)) is None:
            raise Unsuited(why)
        self.owners.append(self.sources[axis])
        self.borders[k] = found[0]
        return dict.fromkeys(found[1], why)

    def sum_across(self) -> dict[str, str]:
        """Such an axis has one owner, at 0, and each position has the shift that gets there."""
        for op, site in self.sites.items():
            shift = list(site.shift)
            for k, counter in self.across.items():
                shift[k] = Form(self.shifts[k][1]) - Form.of(counter)
            self.sites[op] = site._replace(shift=tuple(shift))
        owners = prod((high - low + 1 for low, high in self.owners), start=Poly(1))
        terms = prod(map(self.trips, self.across.values()), start=Poly(1))
        low, high = next(span for k, span in enumerate(self.owners) if k not in self.across)
        return {
            f"{terms} <= {owners}": "a few threads would do all the work",
            f"{LONG_ROW} <= {high - low + 1}": "the rows are too short",
        }

    def crossing(self, op: Operation, k: int) -> Crossing:
        site, ranges, main = self.sites[op], self.path(op).ranges, self.main_form(op)
        assert main is not None
        q = self.positions.coordinates[self.positions.axes[k]] + site.shift[k]
        step, offset = site.target.steps[k], self.forms.address(op.operands[0])[1]
        mine = [digit for digit, case in main[1].items() if self.axis_of(case, site) == k]
        if len(mine) > 1:
            raise Unsuited("an index has two borders along one axis")
        found = [Case((), q * step)]
        for digit in mine:
            usual, scale = main[1][digit].value or Form(), offset.digits[digit]
            found = [
                Case(slacks, value and q * step + (value - usual) * scale)
                for slacks, value in cases(digit, self.kept)
            ]
            ranges.require_fits({f: None for case in found for s in case.slacks for f in s.fits})
        return Crossing(q, ranges.of(q), step, found)

    def axis_of(self, case: Case, site: Site) -> int:
        """The place of the axis whose border the case is about."""
        for k, axis in enumerate(self.positions.axes):
            q = (self.positions.coordinates[axis] + site.shift[k]).varying
            if any(slack.varying in (q, q * -1) for slack in case.slacks):
                return k
        raise Unsuited("an index is chosen by more than its position")


def _where_nonzero(write: Operation) -> Operation:
    """The end of the arm outside which an addition adds zero, as a scalar's gradient does."""
    place, term = write, write.operands[1]
    while type(write) is ad.AccumulateOp and (branch := producer(term, scf.IfOp)):
        assert isinstance(term, OpResult)
        ends = zip(arms(branch), yielded(term), strict=True)
        live = [(arm, value) for arm, value in ends if constant(value) != 0]
        if len(live) != 1 or branch.parent is not place.parent:
            break
        place, term = terminator(live[0][0]), live[0][1]
    return place


def _shift_of(
    offset: Poly, steps: Sequence[Poly], symbols: set[str] | None
) -> tuple[list[Poly], Poly]:
    """The whole steps in `offset`, and the rest. Any answer is right; a good one leaves little."""
    shift = [Poly() for _ in steps]
    terms = [(*step.leading, k) for k, step in enumerate(steps) if step]
    terms.sort(key=lambda term: (-len(term[0]), -abs(term[1])))
    finest = {monomial: k for monomial, _, k in terms}
    for monomial, factor, k in terms:
        for mine, amount in offset.terms.items():
            extra = without(mine, monomial)
            if extra is not None and (symbols is None or symbols.issuperset(extra)):
                times = amount // factor if finest[monomial] == k else round(amount / factor)
                shift[k] += Poly({extra: times})
        offset -= steps[k] * shift[k]
    return shift, offset
