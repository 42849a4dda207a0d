"""Holds adlir to the oracle on one random program."""

import random
import re
from dataclasses import replace
from typing import NamedTuple
from unittest import mock

import numpy as np
from oracle import OUTPUTS, TYPES, Oracle, arguments, draw_memory, typed, views

import adlir
from adlir.pipeline import OPTIONAL_PASSES
from adlir.runtime.cpu import CpuRunner
from adlir.runtime.cuda import CudaRunner
from adlir.runtime.runner import KernelFault

RIGHT, REFUSED, UNSTEADY, WRONG, CRASH = "right", "refused", "unsteady", "WRONG", "CRASH"
OVERFLOW = "overflow"
"""A derivative in float is not finite, and the same program is right in double."""
ABOVE = "__device__ bool above(real value, double level) { return value > real(level); }\n"
STEPS = (1e-6, 1e-7, 1e-5, 1e-8)


class Verdict(NamedTuple):
    kind: str
    stage: str = ""
    detail: str = ""


class Mismatch(Exception):
    pass


class Unsteady(Exception):
    """The program is too near a branch, or too chaotic, for differences to say anything."""


def full_source(program):
    return f"typedef {program.real} real;\n{ABOVE}{program.source}"


def _flat(array):
    array = array.get() if hasattr(array, "get") else array
    return np.stack([array["u"], array["v"]], 1) if array.dtype.names else array.astype(np.float64)


class Case:
    """A program at one size, with its data and what the oracle makes of them."""

    def __init__(self, program, oracle, sizes, wrt, of, rng):
        self.program, self.oracle, self.sizes, self.wrt, self.of = program, oracle, sizes, wrt, of
        self.real, is_single = TYPES[program.real], program.real == "float"
        for _ in range(6):
            self.memory, self.keys = draw_memory(program, sizes, rng)
            self.outputs, margin = oracle.run(sizes, self.memory, self.keys)
            if margin > (2e-5 if is_single else 1e-6):
                break
        else:
            raise Unsteady
        moved = {
            name: values * (1 + 1e-9 * rng.uniform(-1, 1, values.shape))
            for name, values in self.memory.items()
        }
        nearby, _ = oracle.run(sizes, moved, self.keys)
        rounded, _ = oracle.run(sizes, self.memory, self.keys, program.real)
        growth, rounding = (
            max(np.abs(other[k] - v).max() / (1 + np.abs(v).max()) for k, v in self.outputs.items())
            for other in (nearby, rounded)
        )
        is_tame = all(np.abs(values).max() < 1e5 for values in self.outputs.values())
        if not (is_tame and growth < 1e-9 * (30 if is_single else 1e3) and rounding < 1e-5):
            raise Unsteady
        self.tolerance = 2e-3 if is_single else 1e-8
        self.seeds = {name: rng.uniform(-1, 1, self.outputs[name].shape) for name in of}
        self.direction = {
            name: rng.uniform(-1, 1, values.shape) * (name in wrt)
            for name, values in self.memory.items()
        }

    def slopes(self, step):
        up, down = (
            self.oracle.run(
                self.sizes,
                {k: v + s * self.direction[k] for k, v in self.memory.items()},
                self.keys,
            )[0]
            for s in (step, -step)
        )
        return {name: (up[name] - down[name]) / (2 * step) for name in self.of}

    def call(self, f, xp, **named):
        """Gives the results, and the arguments afterwards."""

        def put(arrays):
            found = {name: xp.empty(a.shape, a.dtype) for name, a in arrays.items() if name != "a"}
            for name, array in found.items():
                np.copyto(array, arrays[name]) if xp is np else array.set(arrays[name])
            return found | {name: float(arrays[name]) for name in arrays.keys() & {"a"}}

        arrays = views(self.program, put(typed(self.memory, self.real) | {"keys": self.keys}))
        if "seeds" in named:
            named["seeds"] = put(typed(self.seeds, self.real))
        if "tangents" in named:
            tangents = views(self.program, put(typed(self.direction, self.real, counts=0)))
            named["tangents"] = {name: tangents[name] for name in self.wrt}
        given = arguments(self.program, self.sizes, arrays, arrays["a"])
        if self.program.host:
            return f(*given, **named), arrays
        launch = self.sizes.grid, self.program.block, given
        return f(*launch, shared_mem=self.program.shared_mem, **named), arrays

    def require_close(self, found, wanted):
        for name, values in wanted.items():
            error = np.abs(_flat(found[name]) - _flat(values)).max()
            if not error <= self.tolerance * (1 + np.abs(_flat(values)).max()):
                raise Mismatch(f"{name} is off by {error:.2g}")

    def require_slope(self, error_at):
        """Some step must agree. If none does and they differ among themselves, nothing is known."""
        errors = []
        for step in STEPS:
            errors.append(error_at(self.slopes(step)))
            if np.abs(errors[-1]).max() <= max(self.tolerance / 10, 1e-6):
                return
        if np.abs(errors[0] - errors[1]).max() > np.abs(errors[1]).max() / 4:
            raise Unsteady
        raise Mismatch(f"off by {np.abs(errors[1]).max():.2g} from central differences")

    def gradient(self, back, xp):
        grads, after = self.call(back, xp, seeds=True)
        before = views(self.program, self.memory)
        if any((_flat(after[name]) != before[name]).any() for name in OUTPUTS):
            raise Mismatch("an argument was changed")
        directions = views(self.program, self.direction)
        terms = np.concatenate([(_flat(grads[k]) * directions[k]).ravel() for k in self.wrt])

        def error_at(slopes):
            wanted = sum(np.vdot(self.seeds[name], slopes[name]) for name in self.of)
            return (terms.sum() - wanted) / (1 + np.linalg.norm(terms))

        self.require_slope(error_at)
        return grads

    def tangents(self, push, xp):
        found = np.concatenate(list(map(_flat, self.call(push, xp, tangents=True)[0].values())))
        scale = (1 + np.abs(found).max()) * (10 if self.real is np.float32 else 1)
        self.require_slope(lambda slopes: (found - np.concatenate(list(slopes.values()))) / scale)


def _stages(program, oracle, on_gpu):
    """Yields the name of each check before it makes it."""
    draw, rng = random.Random(program.seed), np.random.default_rng(program.seed)
    names = ("x", "w", "points", "y", "z", "sums", "a")
    wrt = (
        {"x", *draw.sample(names, draw.choice([0, 2, 4, 7]))} if draw.random() < 0.9 else {"w", "a"}
    )
    shared = {"x=w": {"x", "w"}, "w in x": {"x", "w"}, "x=y": {"x", "y"}}.get(
        program.aliasing, set()
    )
    wrt = sorted(wrt | (shared if wrt & shared else set()))
    of = draw.choice([OUTPUTS, OUTPUTS, ("y",), ("y", "sums")])
    disabled = draw.sample(OPTIONAL_PASSES, draw.choice([1, 2, 4, 9]))
    options = {"disable": disabled} if draw.random() < 0.85 else {"deterministic": True}
    xp = __import__("cupy") if on_gpu else np
    first, second = (Case(program, oracle, sizes, wrt, of, rng) for sizes in program.sizes)

    yield "forward"
    f = adlir.compile(full_source(program))["run" if program.host else "k"]
    first.require_close(first.call(f, xp)[1], first.outputs)
    yield "vjp"
    grads = first.gradient(back := adlir.vjp(f, wrt, of), xp)
    yield "vjp at a second size"
    second.gradient(back, xp)
    yield "jvp"
    first.tangents(adlir.jvp(f, wrt, of), xp)
    yield f"vjp with {options}" + " on the CPU" * on_gpu
    first.require_close(first.call(adlir.vjp(f, wrt, of, **options), np, seeds=True)[0], grads)


def judge(program, on_gpu=False):
    """The device is said to be of a random size, so that small launches meet each cost model."""
    oracle, stage = Oracle(program), ""
    draw = random.Random(-program.seed)
    limits = {"threads": draw.choice([64, 512, 2048, 2**18]), "memory": draw.choice([2**12, 2**30])}
    limit = lambda _, key: limits[key]  # noqa: E731
    try:
        with (
            mock.patch.object(CpuRunner, "limit", limit),
            mock.patch.object(CudaRunner, "limit", limit),
        ):
            for stage in _stages(program, oracle, on_gpu):  # noqa: B007
                pass
    except Unsteady:
        return Verdict(UNSTEADY, stage)
    except (Mismatch, KernelFault) as problem:
        may_overflow = program.real == "float" and re.search("off by (nan|inf)", str(problem))
        if may_overflow and judge(replace(program, real="double"), on_gpu).kind == RIGHT:
            return Verdict(OVERFLOW, stage, str(problem))
        return Verdict(WRONG, stage, str(problem))
    except adlir.AdlirError as refusal:
        is_fault = "fault in adlir" in refusal.hint or "CUDA reports" in refusal.cause
        return Verdict(CRASH if is_fault else REFUSED, stage, refusal.cause)
    except Exception as problem:
        return Verdict(CRASH, stage, f"{type(problem).__name__}: {problem}")
    finally:
        oracle.close()
    return Verdict(RIGHT)
