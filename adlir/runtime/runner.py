"""What a device can do for a call. A subclass knows one kind of device."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from operator import itemgetter
from typing import Any, NamedTuple

from adlir.dialects.signature import Layout
from adlir.errors import AdlirError, Place
from adlir.runtime.arrays import Library
from adlir.runtime.program import KernelLaunch, Plan, Program

WORD = 2**64
Step = Callable[[list[int], int], None]
"""Work on the device, given a call's words and its stream.

A word is an address or the bits of a number, from 0 to 2**64 - 1; of a narrower number's, only the
low bytes count. A step is made once, from the positions of its words, and serves many calls.
"""


class At(int):
    """The word at this position."""


class DriverCall(NamedTuple):
    """An argument is a number, None for the stream, or a tuple for an array of pointers to such."""

    function: str
    arguments: tuple[int | tuple[int, ...] | None, ...]
    owner: object
    """Of the handles among them."""


def described(
    step: Step, function: str, *arguments: int | tuple[int, ...] | None, owner: object = None
) -> Step:
    """Notes that the step is no more than this call of CUDA's driver."""
    vars(step)["call"] = DriverCall(function, arguments, owner)
    return step


def driver_call(step: Step) -> DriverCall | None:
    return vars(step).get("call")


def picker(positions: Sequence[int]) -> Callable[[Any], tuple[int, ...]]:
    """`itemgetter` gives a tuple only for two positions or more."""
    if len(positions) > 1:
        return itemgetter(*positions)
    if positions:
        (position,) = positions
        return lambda words: (words[position],)
    return lambda _: ()


class KernelFault(AdlirError):
    """The kernel went wrong as it ran, or would have."""


class Runner(ABC):
    finds_faults = False
    """Whether a launch may raise `KernelFault` when it has done some of its work."""
    errors: tuple[type[Exception], ...] = ()
    """What the device's driver raises."""

    def __init__(self, device: int, library: Library, place: Place) -> None:
        self.device = device
        self.library = library
        self.place = place
        self.share = 1.0
        """Of the usual memory for tapes. It shrinks when an allocation fails."""
        self.memory: int | None = None
        """The bytes that tapes may take, in place of the device's usual `limit`."""
        self.grid_scale = 1.0
        """A factor on the threads that the device is said to hold, and so on a gradient's grid."""

    @property
    @abstractmethod
    def target(self) -> str:
        """What to compile for: "sm_90", say, or "cpu"."""

    @property
    @abstractmethod
    def model(self) -> Any:
        """What kind of processor the device is, as plain data."""

    @abstractmethod
    def limit(self, key: str) -> int:
        """The answer to a `host.device`."""

    @abstractmethod
    def fill(self, buffers: Sequence[tuple[int, int]]) -> list[Step]:
        """Zeroes buffers, each given by its position and its bytes."""

    @abstractmethod
    def copy(self, target: int, source: int, nbytes: int) -> Step: ...

    @abstractmethod
    def add(self, target: int, source: int, nbytes: int, layout: Layout) -> list[Step]:
        """Adds the floating-point fields of one buffer to those of another."""

    @abstractmethod
    def launch(self, program: Program, launch: KernelLaunch, arguments: Sequence[int]) -> Step: ...

    @abstractmethod
    def read(self, address: int, stream: int) -> int:
        """The i64 there, once the stream's work is done."""

    def settings(self) -> Hashable:
        """All that a call's code depends on and its arguments do not show."""
        return self.library.wants_determinism()

    def enter(self) -> int:
        """Makes the device current on this thread, and returns the one that was."""
        return self.device

    def leave(self, previous: int) -> None:  # noqa: B027
        """Makes that other device current again."""

    def stream(self) -> int:
        return 0

    def is_capturing(self, stream: int) -> bool:
        """Whether work on the stream goes into a CUDA graph, and does not run yet."""
        return False

    def failure(self, problem: Exception) -> AdlirError:
        hint = "adlir.check finds accesses out of bounds and races"
        return AdlirError(f"CUDA reports {problem}", self.place, hint)

    @property
    def tape_limit(self) -> int:
        return self.limit("memory") if self.memory is None else self.memory

    def ask(self, key: str) -> int:
        """The part of a `limit` that a gradient is to use."""
        if key == "memory":
            return int(self.tape_limit * self.share)
        return int(self.limit(key) * self.grid_scale)

    def plan(self, program: Program, numbers: Sequence[int]) -> Plan | None:
        return program.plan(numbers, (self.device, self.grid_scale, self.memory), self.ask)

    def tape_bytes(self, program: Program, numbers: Sequence[int], memory: int) -> int:
        """What the program's tapes would take, if they might take that much."""
        trial = copy(self)
        trial.memory = memory
        plan = trial.plan(program, numbers)
        return plan.tape_bytes if plan else 0


@contextmanager
def on_device(runner: Runner) -> Iterator[None]:
    previous = runner.device
    try:
        previous = runner.enter()
        yield
    except runner.errors as problem:
        raise runner.failure(problem) from None
    finally:
        if previous != runner.device:
            runner.leave(previous)
