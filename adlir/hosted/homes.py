"""Where an array and its derivatives are while a host function runs."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from adlir.dialects.protocol import ADJOINTS, KINDS, PRIMAL, TAGS, TANGENTS
from adlir.dialects.signature import Layout
from adlir.hosted import tags
from adlir.hosted.arena import Arena
from adlir.machine.machine import Machine
from adlir.runtime.arrays import CPU, Array
from adlir.runtime.cpu import add_reals
from adlir.runtime.work import Fresh


class Home(ABC):
    """That of one array, or of the names that share memory."""

    @abstractmethod
    def word(self, plane: int) -> int:
        """What the function gets for it."""

    @abstractmethod
    def seed(self, seed: Array, layout: Layout) -> None: ...

    @abstractmethod
    def result(self, plane: int, like: Fresh, layout: Layout) -> Any:
        """A new array with the reals that the function has left in a plane."""

    def write_back(self) -> bool:
        """After a forward run. False if the array has changed, and may not."""
        return True


def zeros(like: Fresh, nbytes: int) -> tuple[Any, int]:
    """On the CPU, with its address."""
    owner, address = like.library.allocator(like.shape, like.dtype, CPU)()
    ctypes.memset(address, 0, nbytes)
    return owner, address


def _bytes_of(array: Array) -> np.ndarray:
    memory = (ctypes.c_uint8 * array.nbytes).from_address(array.address)
    return np.frombuffer(memoryview(memory), np.uint8) if array.nbytes else np.empty(0, np.uint8)


class _OnHost(Home):
    nbytes: int

    @abstractmethod
    def address(self, plane: int) -> int: ...

    def seed(self, seed: Array, layout: Layout) -> None:
        add_reals(self.address(ADJOINTS), seed.address, self.nbytes, layout)

    def move(self, tangent: Array, layout: Layout) -> None:
        add_reals(self.address(TANGENTS), tangent.address, self.nbytes, layout)

    def result(self, plane: int, like: Fresh, layout: Layout) -> Any:
        owner, address = zeros(like, self.nbytes)
        add_reals(address, self.address(plane), self.nbytes, layout)
        return like.library.export(owner)


class Plain(_OnHost):
    """The function has pointers to it and to its twins. With no array, it is passed by value."""

    def __init__(self, like: Fresh, nbytes: int, array: Array | None, is_copied: bool) -> None:
        self.like, self.nbytes = like, nbytes
        self._twins: dict[int, tuple[Any, int]] = {}
        if array:
            copy = _bytes_of(array).copy() if is_copied else None
            self._twins[PRIMAL] = copy, array.address if copy is None else copy.ctypes.data

    def address(self, plane: int) -> int:
        if plane not in self._twins:
            self._twins[plane] = zeros(self.like, self.nbytes)
        return self._twins[plane][1]

    def word(self, plane: int) -> int:
        return self.address(plane)

    def result(self, plane: int, like: Fresh, layout: Layout) -> Any:
        if not layout.is_all_real or like is not self.like:
            return super().result(plane, like, layout)
        self.address(plane)
        self.like = Fresh(*like)  # so that the twin is handed out only once
        return like.library.export(self._twins[plane][0])


class InArena(_OnHost):
    def __init__(self, arena: Arena, array: Array, varied: Layout | None, is_written: bool) -> None:
        self.arena, self.array, self.nbytes = arena, array, array.nbytes
        self.is_written = is_written
        self.start = arena.take(array.nbytes)
        self._plane(PRIMAL)[:] = _bytes_of(array)
        if varied:
            tags.mark(self._plane(TAGS), tags.in_layout(varied, self.nbytes))

    def _plane(self, plane: int) -> np.ndarray:
        return self.arena.bytes_at(plane, self.start, self.nbytes)

    def address(self, plane: int) -> int:
        return int(self.arena.record[plane]) + self.start

    def word(self, plane: int) -> int:
        return self.start

    def seed(self, seed: Array, layout: Layout) -> None:
        super().seed(seed, layout)
        tags.mark(self._plane(KINDS), tags.in_layout(layout, self.nbytes))

    def write_back(self) -> bool:
        if self.is_written and not self.array.is_mutable:
            return np.array_equal(_bytes_of(self.array), self._plane(PRIMAL))
        if self.is_written:
            _bytes_of(self.array)[:] = self._plane(PRIMAL)
        return True


class Adopted(Home):
    """In the machine's care."""

    def __init__(self, machine: Machine, start: int) -> None:
        self.machine, self.start = machine, start

    def word(self, plane: int) -> int:
        return self.start

    def seed(self, seed: Array, layout: Layout) -> None:
        self.machine.seed(self.start, seed, layout)

    def result(self, plane: int, like: Fresh, layout: Layout) -> Any:
        return (self.machine.tangent if plane == TANGENTS else self.machine.gradient)(self.start)
