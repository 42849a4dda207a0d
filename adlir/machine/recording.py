"""Transfers that also write a script of all that a call does on the device."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np

from adlir.dialects.protocol import Opcode
from adlir.machine.launches import Footprint
from adlir.machine.script import STREAM, Buffer, Register, Script
from adlir.machine.transfers import Transfers
from adlir.runtime.arrays import CPU, cupy
from adlir.runtime.cuda import driver_function
from adlir.runtime.runner import At, Step, driver_call

MOST_INSTRUCTIONS = 2**17
MOST_HOST_BYTES = 2**20
_STAGED_BYTES = 2**12


class _Taken(int):
    """The bits of a real, which are in this `register` when the script runs."""

    register: Register


class Recorder(Transfers):
    """Once it `is_spoilt`, it only does the work."""

    def __init__(self, inner: Transfers, script: Script) -> None:
        super().__init__(inner.runner, inner.stream)
        self._inner, self.script, self.recorder = inner, script, self
        self.is_spoilt = self.is_committed = False
        self.reals: Mapping[int, Register] = {}
        self.tangents: Mapping[int, Register] = {}
        """By slot, those of the launch that is being asked for."""
        self.next_result = 0
        """The register for the address of the next new array."""
        self._result: Buffer | None = None
        self._host_bytes = 0

    def emit(self, opcode: Opcode, *operands: int, is_optional: bool = False) -> None:
        self.is_spoilt |= len(self.script) > MOST_INSTRUCTIONS
        if not self.is_spoilt:
            self.script.emit(opcode, *operands, is_optional=is_optional)

    def host(self, data: np.ndarray) -> int:
        """An operand for an array of the arena, or for one that the script then keeps."""
        self._count(data.nbytes)
        if not self.is_spoilt:
            self.script.kept.append(data)
        return self.script.address(data.ctypes.data)

    def image(self, data: np.ndarray) -> int:
        self._count(data.nbytes)
        return 0 if self.is_spoilt else self.script.image(data.tobytes())

    def _count(self, nbytes: int) -> None:
        self._host_bytes += nbytes
        self.is_spoilt |= self._host_bytes > MOST_HOST_BYTES

    def commit(self) -> None:
        """From here on, the caller's arrays may have changed."""
        if not self.is_committed:
            self.is_committed = True
            self.emit(Opcode.COMMIT)

    def with_registers(
        self, footprint: Footprint, words: Sequence[int], tangents: Mapping[int, int] | None
    ) -> tuple[Footprint, dict[int, int]]:
        """So that a launch's reals are known wherever they end up."""
        marked = [_taken(w, self.reals[k]) if k in self.reals else w for k, w in enumerate(words)]
        along = {k: _taken(word, self.tangents[k]) for k, word in (tangents or {}).items()}
        return Footprint(footprint.shape, marked, footprint.accesses), along

    def note_block(self, address: int, nbytes: int, unused: int) -> None:
        if not self.is_spoilt:
            self.script.declare(Buffer(address, nbytes, unused=unused))

    def note_result(self, address: int, nbytes: int) -> None:
        self._result = Buffer(address, nbytes, self.next_result)
        self.script.declare(self._result)
        self.next_result += 1

    def read(self, address: int) -> int:
        self.is_spoilt = True
        return super().read(address)

    def run(self, steps: Sequence[Step], words: list[int], addresses: Collection[int]) -> None:
        super().run(steps, words, addresses)
        for step in () if self.is_spoilt else steps:
            operands = [self._operand(word, k in addresses) for k, word in enumerate(words)]
            if (call := driver_call(step)) is None:
                self.script.call(step, operands)
                continue

            def find(argument: object) -> int:
                if isinstance(argument, tuple):
                    return self.script.row([self.script.pointer(find(part)) for part in argument])
                if isinstance(argument, At):
                    return operands[argument]
                return argument if isinstance(argument, int) else Register(STREAM)

            self.script.kept.append(call.owner)
            self._drive(call.function, *map(find, call.arguments))

    def _operand(self, word: int, is_address: bool) -> int:
        if isinstance(word, _Taken):
            return word.register
        return self.script.address(word) if is_address else word

    def _drive(self, function: str, *arguments: int) -> None:
        self.emit(Opcode.DRIVER, driver_function(function), *arguments)

    def _move(self, target: int, source: int, nbytes: int) -> None:
        if self.runner.device == CPU:
            self.emit(Opcode.MOVE, target, source, nbytes)
        else:
            self._drive("cuMemcpyAsync", target, source, nbytes, Register(STREAM))

    def copy(self, target: int, source: int, nbytes: int) -> None:
        """A temporary that only ends up as a result can be that result from the start."""
        self._inner.copy(target, source, nbytes)
        script, result = self.script, self._result
        is_whole = result and (target, nbytes) == (result.start, result.nbytes)
        if is_whole and script.may_move(found := script.buffer_at(source), source, nbytes):
            assert found and result
            found.base, found.shift = result.base, -found.unused
        else:
            self._move(script.address(target), script.address(source), nbytes)

    def fill(self, target: int, byte: int, nbytes: int) -> None:
        self._inner.fill(target, byte, nbytes)
        operands = (self.script.address(target), byte, nbytes)
        if self.runner.device == CPU:
            self.emit(Opcode.SET, *operands)
        else:
            self._drive("cuMemsetD8Async", *operands, Register(STREAM))

    def upload(self, target: int, data: np.ndarray) -> None:
        self._inner.upload(target, data)
        self._move(self.script.address(target), self.host(data), data.nbytes)

    def download(self, data: np.ndarray, source: int) -> None:
        self._inner.download(data, source)
        target, is_on_gpu = self.host(data), self.runner.device != CPU
        is_staged = is_on_gpu and data.nbytes <= _STAGED_BYTES
        self._move(self._stage if is_staged else target, self.script.address(source), data.nbytes)
        if is_on_gpu:
            self._drive("cuStreamSynchronize", Register(STREAM))
        if is_staged:
            self.emit(Opcode.MOVE, target, self._stage, data.nbytes)

    @cached_property
    def _stage(self) -> int:
        """Pinned memory, to which a few bytes come sooner than to any other."""
        self.script.kept.append(memory := cupy().cuda.alloc_pinned_memory(_STAGED_BYTES))
        return int(memory.ptr)

    def wait(self) -> None:
        self._inner.wait()

    def kept(self, data: np.ndarray) -> np.ndarray:
        copy = super().kept(data)
        self.emit(Opcode.MOVE, self.host(copy), self.host(data), data.nbytes)
        return copy

    def clear(self, data: np.ndarray) -> None:
        super().clear(data)
        self.emit(Opcode.SET, self.host(data), 0, data.nbytes)


def _taken(word: int, register: Register) -> int:
    taken = _Taken(word)
    taken.register = register
    return taken
