"""`check`: a gradient against finite differences, and both kernels under the checking mode."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, overload

import numpy as np

from adlir.dialects.signature import Layout, Slot
from adlir.differences import PRECISIONS, HostCopy, Tally, copied, flat
from adlir.gradient import Gradient, vjp
from adlir.hosted.derivatives import HostGradient
from adlir.hosted.function import Function, Settings
from adlir.module import Extents, Kernel
from adlir.options import Names
from adlir.parameters import select
from adlir.runtime import dtypes
from adlir.runtime.arguments import Call, Signature, Spread
from adlir.runtime.arrays import CPU, Array, as_array, from_numpy
from adlir.runtime.runner import KernelFault
from adlir.variants import Entry


@dataclass(frozen=True)
class Report:
    """What `check` found. It prints as a table, and is true if it is `ok`."""

    ok: bool
    _lines: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return "\n".join(self._lines)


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
    try:
        inspect.signature(describe).bind(f, back, *given, **named)
    except TypeError as problem:
        raise f._entry.signature.error(f"check cannot take this call: {problem}") from None
    subject = describe(f, back, *given, **named)
    signature, call, name = subject.signature, subject.call, f._entry.name
    wrt, of = back._derivative.wrt, back._derivative.of
    signature.same(call, signature.written | {*of})  # refuses overlaps that the copies would hide
    host, rng = HostCopy(signature, call), np.random.default_rng(0)
    seeds = {name: np.zeros_like(a) for name in of if (a := host.arrays[name]) is not None}
    for view in (view for seed in seeds.values() for view in dtypes.reals(seed)):
        view[:] = rng.uniform(0.5, 1.5, view.shape) * rng.choice([-1, 1, 1], view.shape)

    def forward(arrays: dict[str, Any], check: bool = False) -> np.ndarray:
        subject.forward(host.arguments(arrays), check)
        return flat(*(arrays[name] for name in seeds)) * flat(*seeds.values())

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
            name: g if g is None else copied(as_array(g), _layout(signature, name))
            for name, g in subject.gradient(subject.args, there, False).items()
        }

    lines, ok = ["  no race, divergent barrier or access out of bounds"], True
    computed = {scalar for entry in subject.entries for scalar in _formats(entry)}
    for names, slots in _inputs(wrt, host).items():
        gradient = sum(flat(grads[name]) for name in names)
        used = computed | {field.scalar for field in _layout(signature, names[0]).fields}
        precision = next(found for scalar, found in PRECISIONS.items() if scalar in used)
        tally = Tally(host, [slot.name for slot in slots], forward, precision)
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
        copy = HostCopy(signature, call)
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


def _inputs(wrt: Sequence[str], host: HostCopy) -> dict[tuple[str, ...], list[Slot]]:
    """The names in `wrt` by the memory that they stand for, with the slots of the first."""
    groups: dict[int, list[str]] = {}
    for name in wrt:
        if (array := host.arrays.get(name, name)) is not None:
            groups.setdefault(id(array), []).append(name)
    slots = select(host.signature.slots, wrt, None)
    return {tuple(g): [s for s in slots if s.gradient == g[0]] for g in groups.values()}
