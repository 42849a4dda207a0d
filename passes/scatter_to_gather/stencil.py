"""Recognises additions whose addresses are a thread's position, shifted by constants."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod
from typing import NamedTuple

from xdsl.dialects import arith, scf
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, host, mem
from adlir.passes.analysis.indices.algebra import Form, Poly
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.ranges import (
    Range,
    Ranges,
    Unbounded,
    no_wrap_conditions,
    path_to,
)
from adlir.passes.analysis.memory import Memory, space_of, writes
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import branches_around
from adlir.passes.support.values import (
    accessed_type,
    constant,
    is_pure,
    size_of,
    walk,
)

NAME = "scatter-to-gather"
MAX_REACH, MAX_SHIFTS, MAX_OPS = 16, 32, 6000
MAX_POSITION = 2**31 - 2048
"""So that a position stays an i32, a block's width and a shift further on."""
_MAX_GRID = (2**31 - 1, 65535, 65535)
_SIMPLE = (scf.IfOp, scf.YieldOp, mem.LoadOp, mem.StoreOp, ad.AccumulateOp)

Shift = tuple[int, ...]
Box = list[Range]
"""A range of positions along each axis."""


class Unsuited(Exception):
    """Its argument says why."""


class Address(NamedTuple):
    """`root + start + sum(step * position)`, over the three axes."""

    root: SSAValue
    steps: tuple[Poly, ...]
    start: Poly

    def moved(self, shift: Iterable[int]) -> Address:
        distance = sum((step * k for step, k in zip(self.steps, shift, strict=True)), Poly())
        return self._replace(start=self.start + distance)


class Site(NamedTuple):
    """A thread adds to the element `target` of the thread that lies `shift` further on."""

    target: Address
    shift: Shift


class Stencil:
    """A position is `blockIdx * blockDim + threadIdx` along each axis."""

    def __init__(self, launch: Launch, shape: tuple[int, ...]) -> None:
        self.launch = launch
        self.forms = forms = Forms(launch)
        self.shape = shape
        self.positions = [
            Form.of(forms.blocks[k]) * shape[k] * (constant(launch.grid(k)) != 1)
            + Form.of(forms.threads[k]) * (shape[k] > 1)
            for k in range(3)
        ]
        self.ranges = Ranges(forms)
        self.sites: dict[Operation, Site] = {}
        self.loads: dict[Operation, Address] = {}
        self.owners: Box = []
        """The positions that the new kernel has a thread for."""
        self.guards: dict[Operation, bool] = {}
        self.interior: Box | None = None
        """Where a thread and all its neighbours exist, and take those arms of the `guards`."""
        self.covered: set[SSAValue] = set()

    @staticmethod
    def find(launch: Launch) -> Stencil | None:
        """None if no buffer gets shifted additions."""
        if launch.block_shape is None or launch.blocks:
            return None
        stencil, memory = Stencil(launch, launch.block_shape), Memory(launch.body)
        for root, accesses in memory.by_root.items():
            if space_of(root) == "global" and all(type(op) is ad.AccumulateOp for op in accesses):
                stencil.sites |= stencil.sites_of(root, accesses)
        if not stencil.sites:
            return None
        ops = walk(launch.body)[:-1]
        if not all(is_pure(op) or type(op) in _SIMPLE for op in ops):
            raise Unsuited("its threads have loops or arrays of their own, or work together")
        if not all(
            writes(op) or memory.is_constant(op) or _is_only_stored(op) for op in memory.accesses
        ):
            raise Unsuited("its threads read memory that the kernel writes")
        if len(stencil.shifts) > MAX_SHIFTS or len(stencil.shifts) * len(ops) > MAX_OPS:
            raise Unsuited("a thread would have too many neighbours to stand in for")
        try:
            stencil.prove([op for op in memory.accesses if writes(op)])
        except Unbounded:
            raise Unsuited("an index depends on data") from None
        stencil.share_loads([op for op in memory.accesses if memory.is_constant(op)])
        return stencil

    @property
    def shifts(self) -> list[Shift]:
        return sorted({(0, 0, 0), *(site.shift for site in self.sites.values())})

    @property
    def targets(self) -> list[Address]:
        return list(dict.fromkeys(site.target for site in self.sites.values()))

    def address(self, op: Operation) -> Address | None:
        root, offset = self.forms.address(op.operands[0])
        units = [[d for d, k in position.digits.items() if k == 1] for position in self.positions]
        steps = tuple(offset.digits.get(unit[0], Poly()) if unit else Poly() for unit in units)
        whole = sum((p * step for p, step in zip(self.positions, steps, strict=True)), Form())
        return Address(root, steps, offset.base) if whole == offset.varying else None

    def sites_of(self, root: SSAValue, accesses: list[Operation]) -> dict[Operation, Site]:
        sites = {}
        for op in accesses:
            if (address := self.address(op)) is None or address.root is not root:
                return {}
            shift = _shift_of(address)
            sites[op] = Site(address.moved(-k for k in shift), shift)
        kinds = {(site.target.steps, accessed_type(op)) for op, site in sites.items()}
        shifts, steps = {site.shift for site in sites.values()}, sites[accesses[0]].target.steps
        is_near = all(abs(k) <= MAX_REACH for shift in shifts for k in shift)
        has_all_axes = all(s or not p.digits for s, p in zip(steps, self.positions, strict=True))
        return sites if len(kinds) == 1 and len(shifts) > 1 and is_near and has_all_axes else {}

    def box(self, op: Operation) -> Box:
        """The positions at which `op` may run."""
        ranges = path_to(op, self.forms).ranges
        ranges.require_fits(self.forms.address(op.operands[0])[1].fits if op in self.sites else ())
        box = [ranges.of(position) for position in self.positions]
        self.ranges.conditions += ranges.conditions
        return box

    def combine(self, boxes: list[tuple[Box, Shift]], lower: str, upper: str) -> Box:
        """The hull or the intersection of boxes, each shifted."""
        extreme = self.ranges.extreme
        return [
            (
                extreme(lower, [box[k][0] + shift[k] for box, shift in boxes]),
                extreme(upper, [box[k][1] + shift[k] for box, shift in boxes]),
            )
            for k in range(3)
        ]

    def prove(self, effects: list[Operation]) -> None:
        """Every addition has an owner in the hull of all. No two owners may share an element."""
        launch, ranges = self.launch, self.ranges
        boxes = {op: self.box(op) for op in effects}
        shifted = [
            (box, self.sites[op].shift if op in self.sites else (0, 0, 0))
            for op, box in boxes.items()
        ]
        self.owners = self.combine(shifted, "min", "max")
        counts = [high - low + 1 for low, high in self.owners]
        for k, ends in enumerate(self.owners):
            ranges.conditions += [f"{-MAX_POSITION} <= {end} <= {MAX_POSITION}" for end in ends]
            ranges.require(counts[k], _MAX_GRID[k] * self.shape[k])
        coverings = {}
        for root in dict.fromkeys(target.root for target in self.targets):
            starts = [target.start for target in self.targets if target.root is root]
            op, site = next(pair for pair in self.sites.items() if pair[1].target.root is root)
            size, steps = size_of(accessed_type(op)), site.target.steps
            digits = "".join(f"({s}, {n}), " for s, n in zip(steps, counts, strict=True))
            ranges.conditions.append(
                f"distinct([{', '.join(map(str, starts))}], {digits}(1, {size}))"
            )
            first, last = (
                sum((s * ends[k] for s, ends in zip(steps, self.owners, strict=True)), Poly())
                for k in (0, 1)
            )
            whole = launch.name(launch.size(launch.passed_as(root)))
            coverings[root] = [
                f"{prod(counts, start=Poly(size * len(starts)))} == {whole}",
                f"0 <= min({', '.join(map(str, (*steps, *counts)))})",
                f"0 <= {first + ranges.extreme('min', starts)}",
                f"{last + ranges.extreme('max', starts) + size} <= {whole}",
            ]
        if launch.decide(ranges.conditions) is not None:
            raise Unsuited("a shifted address may run into the next row, or wrap around")
        for root, conditions in coverings.items():
            is_zeroed = isinstance(launch.passed_as(root).owner, host.ZerosOp)
            if is_zeroed and launch.decide(conditions) is None:
                self.covered.add(root)
        self.find_interior(boxes)

    def find_interior(self, boxes: dict[Operation, Box]) -> None:
        shifting = [op for op, site in self.sites.items() if any(site.shift)]
        guards: dict[Operation, bool] = {}
        for op in shifting:
            path = path_to(op, self.forms)
            if (
                not path.is_exact
                or path.uniform
                or any(f.form not in self.positions for f in path.ranges.facts)
            ):
                return
            for branch, is_then in branches_around(op):
                if guards.setdefault(branch, is_then) != is_then:
                    return
        core = self.combine([(boxes[op], (0, 0, 0)) for op in shifting], "max", "min")
        self.guards = guards
        interior = self.combine([(core, shift) for shift in self.shifts], "max", "min")
        extreme = self.ranges.extreme  # an empty range may have its ends anywhere
        self.interior = [
            (extreme("min", [low, owned[1] + 1]), extreme("max", [high, owned[0] - 1]))
            for (low, high), owned in zip(interior, self.owners, strict=True)
        ]

    def share_loads(self, loads: list[Operation]) -> None:
        """Loads at such addresses too are found alike, whichever neighbour makes them."""
        found, conditions = {}, []
        for op in loads:
            if (address := self.address(op)) and address.root.owner is self.launch.body:
                if (needed := no_wrap_conditions(op, self.forms)) is None:
                    continue
                found[op] = address
                conditions += needed
        if self.launch.decide(conditions) is None:
            self.loads = found


def _is_only_stored(op: Operation) -> bool:
    """As the old value in a plain addition is, which no neighbour needs."""
    users = (use.operation for use in op.results[0].uses)
    return all(
        type(u) is mem.StoreOp or (type(u) is arith.AddfOp and _is_only_stored(u)) for u in users
    )


def _shift_of(address: Address) -> Shift:
    """The whole steps in the address's start. Any answer is right; a good one leaves little."""
    rest, shift = address.start, [0, 0, 0]
    steps = [
        (factor, monomial, k)
        for k, step in enumerate(address.steps)
        for monomial, factor in step.terms.items()
        if len(step.terms) == 1
    ]
    steps.sort(key=lambda step: -abs(step[0]))
    finest = {monomial: k for _, monomial, k in steps}
    for factor, monomial, k in steps:
        amount = rest.terms.get(monomial, 0)
        shift[k] = amount // factor if finest[monomial] == k else round(amount / factor)
        rest -= address.steps[k] * shift[k]
    return tuple(shift)
