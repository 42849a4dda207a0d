"""Copies, fills and sums of memory by its real addresses, in the order of one stream."""

from __future__ import annotations

import ctypes
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np

from adlir.dialects.signature import Field, Layout
from adlir.machine.kinds import Reals
from adlir.runtime.arrays import CPU, cupy
from adlir.runtime.runner import Runner, Step

if TYPE_CHECKING:
    from adlir.machine.recording import Recorder


class Transfers:
    """On the CPU back end."""

    def __init__(self, runner: Runner, stream: int) -> None:
        self.runner = runner
        self.stream = stream
        self.recorder: Recorder | None = None
        """Itself, if it is one."""

    def run(self, steps: Sequence[Step], words: list[int], addresses: Collection[int]) -> None:
        """`addresses` are the positions of those among the words."""
        for step in steps:
            step(words, self.stream)

    def read(self, address: int) -> int:
        return self.runner.read(address, self.stream)

    def kept(self, data: np.ndarray) -> np.ndarray:
        """A copy of host memory, to be uploaded later."""
        return data.copy()

    def clear(self, data: np.ndarray) -> None:
        data[...] = 0

    def copy(self, target: int, source: int, nbytes: int) -> None:
        ctypes.memmove(target, source, nbytes)

    def fill(self, target: int, byte: int, nbytes: int) -> None:
        ctypes.memset(target, byte, nbytes)

    def upload(self, target: int, data: np.ndarray) -> None:
        """`data` may be changed as soon as this returns."""
        self.copy(target, data.ctypes.data, data.nbytes)

    def download(self, data: np.ndarray, source: int) -> None:
        self.copy(data.ctypes.data, source, data.nbytes)

    def wait(self) -> None:
        """Returns when the stream's work is done."""

    def add(self, target: int, source: int, reals: Reals) -> None:
        layout = Layout(reals.stride, (Field(reals.scalar),))
        words = [target + reals.offset, source + reals.offset]
        self.run(self.runner.add(0, 1, reals.length * reals.stride, layout), words, (0, 1))


class _OnGpu(Transfers):
    def __init__(self, runner: Runner, stream: int) -> None:
        super().__init__(runner, stream)
        self._runtime = cupy().cuda.runtime

    def copy(self, target: int, source: int, nbytes: int) -> None:
        runtime = self._runtime
        runtime.memcpyAsync(target, source, nbytes, runtime.memcpyDeviceToDevice, self.stream)

    def fill(self, target: int, byte: int, nbytes: int) -> None:
        self._runtime.memsetAsync(target, byte, nbytes, self.stream)

    def upload(self, target: int, data: np.ndarray) -> None:
        # The driver has read memory that is not pinned by the time it returns.
        runtime, source = self._runtime, data.ctypes.data
        runtime.memcpyAsync(target, source, data.nbytes, runtime.memcpyHostToDevice, self.stream)

    def download(self, data: np.ndarray, source: int) -> None:
        runtime, target = self._runtime, data.ctypes.data
        runtime.memcpyAsync(target, source, data.nbytes, runtime.memcpyDeviceToHost, self.stream)
        self.wait()

    def wait(self) -> None:
        self._runtime.streamSynchronize(self.stream)


def transfers_for(runner: Runner, stream: int) -> Transfers:
    return (Transfers if runner.device == CPU else _OnGpu)(runner, stream)
