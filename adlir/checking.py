"""`check`: a gradient against finite differences, and both kernels under the checking mode."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, overload

import numpy as np

from adlir.dialects.signature import Layout, Slot
from adlir.gradient import Gradient, Names, vjp
from adlir.hosted.derivatives import HostGradient
from adlir.hosted.function import Function, Settings
from adlir.module import Extents, Kernel
from adlir.parameters import select
from adlir.runtime import dtypes
from adlir.runtime.arguments import Call, Signature, Spread
from adlir.runtime.arrays import CPU, Array, as_array, from_numpy, to_numpy
from adlir.runtime.runner import KernelFault
from adlir.variants import Entry

ELEMENTS = 12
"""How many elements of each input are moved alone. All are also moved at once, twice."""


class _Precision(NamedTuple):
    steps: tuple[float, ...]
    tolerance: float
    noise: float
    """The relative error that rounding may leave in an output."""


_PRECISIONS = {
    "bf16": _Precision((0.25, 0.16, 0.1), 4e-2, 2**-7),
    "f16": _Precision((0.1, 0.05, 0.025), 1e-2, 2**-9),
    "f32": _Precision((1e-2, 2e-3, 4e-4), 5e-3, 2**-20),
    "f64": _Precision((1e-4, 1e-5, 1e-6), 1e-6, 2**-49),
}
"""The coarsest comes first."""


@dataclass(frozen=True)
class Report:
    """What `check` found. It prints as a table, and is true if it is `ok`."""

    ok: bool
    _lines: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return "\n".join(self._lines)


class _HostCopy:
    """A call's arguments as NumPy arrays. Names bound to one array stay so."""

    def __init__(self, signature: Signature, call: Call) -> None:
        self.signature = signature
        self.arrays: dict[str, np.ndarray | None] = {}
        copies: dict[tuple[Any, ...], np.ndarray] = {}
        same = {name for group in call.aliases(signature.written)[0] for name in group}
        for slot in signature.slots:
            value = call.values[slot.name]
            if isinstance(value, int):
                kind = dtypes.dtype_of(slot.scalar)
                raw = (value % 256**kind.itemsize).to_bytes(kind.itemsize, "little")
                self.arrays[slot.name] = np.frombuffer(raw, kind).reshape(()).copy()
            else:
                key = (value.address if value and slot.name in same else slot.name,)
                self.arrays[slot.name] = value and copies.setdefault(
                    key, _copy(value, slot.pointee)
                )

    def arguments(self, arrays: Mapping[str, Any]) -> Spread:
        values = [arrays[slot.name] for slot in self.signature.slots]
        return Spread(values, [None] * len(self.signature.declared))

    def fresh(self) -> dict[str, Any]:
        copies = {id(array): array.copy() for array in self.arrays.values() if array is not None}
        return {name: copies.get(id(array)) for name, array in self.arrays.items()}


def _copy(array: Array, layout: Layout | None) -> np.ndarray:
    return dtypes.marked(to_numpy(array), layout) if layout else to_numpy(array)


def _flat(*arrays: Any) -> np.ndarray:
    fields = [view for array in arrays if array is not None for view in dtypes.reals(array)]
    return np.concatenate([np.zeros(0), *fields])


@overload
def check(
    f: Kernel,
    grid: Extents,
    block: Extents,
    args: Sequence[Any],
    *,
    wrt: Names = None,
    of: Names = None,
    shared_mem: int = 0,
) -> Report: ...
@overload
def check(f: Function, *args: Any, wrt: Names = None, of: Names = None) -> Report: ...
def check(f: Any, *given: Any, wrt: Names = None, of: Names = None, **named: Any) -> Report:
    """Compares the gradient with finite differences at this call, which is best kept small.

    A kernel is followed by `grid`, `block` and `args`, and a host function by its arguments. All
    kernels and their gradients also run under the CPU's checking mode, which finds races, divergent
    barriers and accesses out of bounds. If the call is for a GPU, the gradient is then computed
    there. The arguments stay as they are.
    """
    back = vjp(f, wrt, of)
    describe: Callable[..., _Subject] = _host_call if isinstance(f, Function) else _launch
    subject = describe(f, back, *given, **named)
    signature, call, name = subject.signature, subject.call, f._entry.name
    wrt, of = back._derivative.wrt, back._derivative.of
    signature.same(call, signature.written | {*of})  # refuses overlaps that the copies would hide
    host, rng = _HostCopy(signature, call), np.random.default_rng(0)
    seeds = {name: np.zeros_like(a) for name in of if (a := host.arrays[name]) is not None}
    for view in (view for seed in seeds.values() for view in dtypes.reals(seed)):
        view[:] = rng.uniform(0.5, 1.5, view.shape) * rng.choice([-1, 1, 1], view.shape)

    def forward(arrays: dict[str, Any], check: bool = False) -> np.ndarray:
        subject.forward(host.arguments(arrays), check)
        return _flat(*(arrays[name] for name in seeds)) * _flat(*seeds.values())

    stage = f"the {signature.noun}"
    try:
        forward(host.fresh(), check=True)
        stage = "the gradient"
        grads = subject.gradient(host.arguments(host.fresh()), seeds, True)
    except KernelFault as fault:
        return Report(False, (f"{name}: FAILED in {stage}", str(fault)))
    if subject.is_for_gpu:
        there = {name: _beside(seed, call.arrays[name]) for name, seed in seeds.items()}
        grads = {
            name: g if g is None else _copy(as_array(g), _layout(signature, name))
            for name, g in subject.gradient(subject.args, there, False).items()
        }

    lines, ok = ["  no race, divergent barrier or access out of bounds"], True
    computed = {scalar for entry in subject.entries for scalar in _formats(entry)}
    for names, slots in _inputs(wrt, host).items():
        gradient = sum(_flat(grads[name]) for name in names)
        used = computed | {field.scalar for field in _layout(signature, names[0]).fields}
        precision = next(found for scalar, found in _PRECISIONS.items() if scalar in used)
        tally = _Tally(host, [slot.name for slot in slots], forward, precision)
        tally.probe(np.asarray(gradient), rng)
        lines.append(f"  {' = '.join(names)}: {tally}")
        ok &= tally.ok
    lines += () if ok else _overrides(subject.entries)
    return Report(ok, (f"{name}: {'ok' if ok else 'FAILED'}", *lines))


class _Subject(NamedTuple):
    """A call. Its functions take other arguments for it, and last whether to check."""

    signature: Signature
    call: Call
    args: Any
    entries: Sequence[Entry]
    forward: Callable[[Spread, bool], object]
    gradient: Callable[[Any, dict[str, Any], bool], dict[str, Any]]
    is_for_gpu: bool


def _launch(
    f: Kernel, back: Gradient, grid: Extents, block: Extents, args: Any, *, shared_mem: int = 0
) -> _Subject:
    call = f._entry.signature.bind(grid, block, args, shared_mem)
    return _Subject(
        f._entry.signature,
        call,
        args,
        [f._entry],
        lambda args, check: f._run(grid, block, args, shared_mem, check),
        lambda args, seeds, check: back._run(grid, block, args, shared_mem, seeds, check=check),
        call.first is not None and call.first.device != CPU,
    )


def _host_call(f: Function, back: HostGradient, *args: Any) -> _Subject:
    def gradient(args: Any, seeds: dict[str, Any], check: bool) -> dict[str, Any]:
        settings = Settings(is_on_cpu=check, check=check)
        return f._run(args, back._derivative, seeds, None, settings).results

    def run(args: Spread, check: bool) -> Any:
        return f._run(args, None, None, None, Settings(is_on_cpu=True, check=check)).value

    def forward(args: Spread, check: bool) -> None:
        value = run(args, check)
        if signature.element:
            if value.shape != args.values[-1].shape:
                raise KernelFault("the vector that is returned changes its size", f._entry.place)
            args.values[-1][...] = value

    signature = f._signature
    call = signature.call(args)
    if signature.element:
        copy = _HostCopy(signature, call)
        with suppress(KernelFault):  # which the checked run will report
            call = signature.call(args, len(run(copy.arguments(copy.fresh()), False)))
    return _Subject(
        signature,
        call,
        args,
        [f._entry, *f._kernels],
        forward,
        gradient,
        f._device == "cuda" or any(array.device != CPU for array in call.arrays.values()),
    )


def _beside(values: np.ndarray, like: Array) -> Any:
    return values if like.device == CPU else from_numpy(values, like)


def _formats(entry: Entry) -> set[str]:
    """Those that its values are rounded to."""
    from adlir.passes.support.halves import computed_halves  # which imports xDSL

    with entry.compiling() as (_, module):
        return {*computed_halves(module), "f32" if entry.uses_single_precision else "f64"}


def _overrides(entries: Sequence[Entry]) -> list[str]:
    from adlir.passes.custom import overrides  # which imports xDSL

    found = []
    for entry in entries:
        with entry.compiling() as (_, module):
            found += [f"    {line}" for line in overrides(module)]
    return found and [
        "  finite differences know nothing of these, so may rightly differ:",
        *found[:8],
    ]


def _layout(signature: Signature, name: str) -> Layout:
    layout = signature.buffer(name).pointee
    assert layout is not None
    return layout


def _inputs(wrt: Sequence[str], host: _HostCopy) -> dict[tuple[str, ...], list[Slot]]:
    """The names in `wrt` by the memory that they stand for, with the slots of the first."""
    groups: dict[int, list[str]] = {}
    for name in wrt:
        if (array := host.arrays.get(name, name)) is not None:
            groups.setdefault(id(array), []).append(name)
    slots = select(host.signature.slots, wrt, None)
    return {tuple(g): [s for s in slots if s.gradient == g[0]] for g in groups.values()}


@dataclass
class _Tally:
    host: _HostCopy
    names: list[str]
    forward: Callable[[dict[str, Any]], np.ndarray]
    precision: _Precision
    agreed: int = 0
    skipped: int = 0
    failures: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.failures and (self.agreed > 0 or not self.skipped)

    def __str__(self) -> str:
        text = f"{self.agreed} of {self.agreed + len(self.failures)} probes agree"
        text += f"; {self.skipped} more lie at a kink or are not finite" if self.skipped else ""
        return "\n    ".join([text, *self.failures[:3]])

    def probe(self, gradient: np.ndarray, rng: np.random.Generator) -> None:
        point = _flat(*(self.host.arrays[name] for name in self.names))
        scale = np.where(np.isfinite(point), np.maximum(np.abs(point), 0.1), 0)
        largest = np.argsort(-np.abs(np.nan_to_num(gradient, nan=np.inf)))[: ELEMENTS // 2]
        for k in dict.fromkeys([*largest, *rng.permutation(point.size)[: ELEMENTS // 2]]):
            self.compare(f"element {k}", point, np.arange(point.size) == k, scale, gradient)
        for _ in range(2 if point.size > 1 else 0):
            self.compare(
                "a random direction", point, rng.uniform(-1, 1, point.size), scale, gradient
            )

    def outputs(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The seeded outputs near `point`, and the point as rounding left it."""
        arrays, start = self.host.fresh(), 0
        for view in (view for name in self.names for view in dtypes.reals(arrays[name])):
            view[:], start = point[start : start + view.size], start + view.size
        rounded = _flat(*(arrays[name] for name in self.names))
        return self.forward(arrays), rounded

    def compare(
        self,
        label: str,
        point: np.ndarray,
        direction: np.ndarray,
        scale: np.ndarray,
        gradient: np.ndarray,
    ) -> None:
        """A mismatch counts only where two step sizes agree, and no kink can account for it."""
        tolerance, estimates = self.precision.tolerance, []
        centre = self.outputs(point)[0]
        for step in self.precision.steps:
            try:
                (up, high), (down, low) = (
                    self.outputs(point + s * step * scale * direction) for s in (1, -1)
                )
            except KernelFault:
                continue
            with np.errstate(all="ignore"):
                moved, changed = high != low, (up != down) & ~(np.isnan(up) & np.isnan(centre))
                moved &= scale > 0
                terms = gradient[moved] * (high - low)[moved]
                found, wanted = terms.sum(), (up - down)[changed].sum()
                noise = self.precision.noise * np.linalg.norm(up[changed])
                slack = tolerance * max(np.linalg.norm(terms), abs(wanted)) + noise
                bend = np.abs(up + down - 2 * centre)[changed].sum()
            if np.isfinite(slack) and abs(found - wanted) <= slack:
                self.agreed += 1
                return
            if np.isfinite(wanted) and not abs(found - wanted) <= bend + slack:
                length = (high - low)[moved].sum() if moved.sum() == 1 else 2 * step
                estimates.append((found / length, wanted / length))
        if len(estimates) > 1 and np.isclose(
            estimates[-1][1], estimates[-2][1], rtol=min(10 * tolerance, 0.1), atol=0
        ):
            found, wanted = estimates[-1]
            self.failures.append(
                f"{label}: the gradient gives {found:.6g}, finite differences {wanted:.6g}"
            )
        else:
            self.skipped += 1
