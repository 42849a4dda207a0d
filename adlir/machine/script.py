"""The script of a call's device work, with addresses that a later call can move."""

from __future__ import annotations

import ctypes
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from adlir.dialects.protocol import Opcode
from adlir.machine.intervals import Intervals
from adlir.machine.pool import ALIGNMENT, LINE
from adlir.runtime.runner import WORD, Step

PLANES = 6
STREAM, WORKSPACE, FIRST_GIVEN = range(PLANES, PLANES + 3)
"""The registers after those of the arena's planes. From the last on, the caller sets them."""


class Register(int):
    """An operand that is the number of a register. Any other integer stands for itself."""


@dataclass(eq=False)
class Buffer:
    """Memory whose address is in a register, or else is still to be found in the workspace."""

    start: int
    nbytes: int
    base: int | None = None
    unused: int = 0
    """The bytes at its start that nothing touches."""
    shift: int = 0
    first: int = -1
    last: int = -1
    """The instructions that use it."""


class Program(NamedTuple):
    registers: Any
    script: Any
    relocations: Any
    workspace: int
    steps: list[Callable[[Any], None]]
    """What each `PYTHON` runs, on the registers."""
    kept: list[object]


class Script:
    def __init__(self, given: int) -> None:
        self._values = [0] * (FIRST_GIVEN + given)
        self._constants: dict[int, int] = {}
        self._instructions: list[tuple[Opcode, list[int], bool]] = []
        self._buffers: Intervals[Buffer] = Intervals()
        self._places: dict[tuple[Buffer, int], Register] = {}
        self._copies: list[tuple[int, int, int]] = []
        self._pointers: list[tuple[int, int]] = []
        self._steps: list[Callable[[Any], None]] = []
        self.kept: list[object] = []
        """The owners of the host's memory that instructions name by its very address."""

    def __len__(self) -> int:
        return len(self._instructions)

    def register(self, value: int = 0) -> Register:
        self._values.append(value % WORD)
        return Register(len(self._values) - 1)

    def declare(self, buffer: Buffer) -> None:
        """It takes the place of whatever had that memory before."""
        if buffer.nbytes:
            self._buffers.set(buffer.start, buffer.start + buffer.nbytes, buffer)

    def buffer_at(self, address: int) -> Buffer | None:
        return self._buffers.around(address, address + 1)

    def address(self, address: int) -> int:
        """An operand for the next instruction."""
        if (buffer := self.buffer_at(address)) is None:
            return address
        buffer.first, buffer.last = len(self) if buffer.first < 0 else buffer.first, len(self)
        if (key := (buffer, address - buffer.start)) not in self._places:
            self._places[key] = self.register()
        return self._places[key]

    def row(self, operands: Sequence[int]) -> Register:
        """The address of an array with their values at the start of the call."""
        sources = list(map(self._number, operands))
        cells = [self.register() for _ in (sources or [0])]
        self._copies += ((cell, source, 0) for cell, source in zip(cells, sources, strict=False))
        return self.pointer(cells[0])

    def pointer(self, operand: int) -> Register:
        """To the register that holds it."""
        target = self._number(operand)
        self._pointers.append((made := self.register(), target))
        return made

    def image(self, data: bytes) -> int:
        """The address of a copy."""
        self.kept.append(copy := ctypes.create_string_buffer(data, len(data)))
        return ctypes.addressof(copy)

    def emit(self, opcode: Opcode, *operands: int, is_optional: bool = False) -> None:
        self._instructions.append((opcode, list(map(self._number, operands)), is_optional))

    def call(self, step: Step, operands: Sequence[int]) -> None:
        numbers = list(map(self._number, operands))
        self._steps.append(lambda words: step([words[k] for k in numbers], words[STREAM]))
        self.emit(Opcode.PYTHON, len(self._steps) - 1)

    def may_move(self, buffer: Buffer | None, start: int, nbytes: int) -> bool:
        """Whether this range is all that a temporary holds."""
        if buffer is None or buffer.base is not None or buffer.unused % ALIGNMENT:
            return False
        return (start, start + nbytes) == (
            buffer.start + buffer.unused,
            buffer.start + buffer.nbytes,
        )

    def _number(self, operand: int) -> int:
        if type(operand) is Register:
            return operand
        if operand not in self._constants:
            self._constants[operand] = self.register(operand)
        return self._constants[operand]

    def _lay_out(self) -> int:
        """Temporaries of one size take turns. Gives the bytes of the workspace."""
        used = {buffer: None for buffer, _ in self._places if buffer.base is None}
        events = [(b.first, False, b) for b in used] + [(b.last, True, b) for b in used]
        free, end = defaultdict[int, list[int]](list), 0
        for _, is_over, buffer in sorted(events, key=lambda event: event[:2]):
            size = buffer.nbytes + -buffer.nbytes % LINE
            if is_over:
                free[size].append(buffer.shift)
            elif free[size]:
                buffer.base, buffer.shift = WORKSPACE, free[size].pop()
            else:
                buffer.base, buffer.shift, end = WORKSPACE, end, end + size
        return end

    def finish(self, with_optional: bool) -> Program:
        workspace, code = self._lay_out(), list[int]()
        for opcode, operands, is_optional in self._instructions:
            code += (opcode, len(operands), *operands) if with_optional or not is_optional else ()
        moves = [(r, b.base or 0, (b.shift + at) % WORD) for (b, at), r in self._places.items()]
        registers = _array(self._values)
        for register, target in self._pointers:
            registers[register] = ctypes.addressof(registers) + 8 * target
        relocations = _array([word for move in (*moves, *self._copies) for word in move])
        code += (Opcode.REQUEST, 0)
        return Program(registers, _array(code), relocations, workspace, self._steps, self.kept)


def _array(words: Sequence[int]) -> Any:
    return (ctypes.c_uint64 * len(words))(*words)
