"""Carries out a request: gives each array a home, runs the code, and collects the results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from adlir.dialects.hosted import RETURN, is_region, split_plane
from adlir.dialects.protocol import ADJOINTS, PRIMAL, SECONDS, TANGENTS
from adlir.dialects.signature import Layout
from adlir.hosted.arena import Arena
from adlir.hosted.callouts import Callouts
from adlir.hosted.execution import Execution
from adlir.hosted.homes import Adopted, Home, InArena, Plain, zeros
from adlir.hosted.request import Request
from adlir.hosted.returned import Returned
from adlir.hosted.transfers import Transfers
from adlir.launches.launcher import Launcher
from adlir.runtime import dtypes
from adlir.runtime.arrays import CPU, Array
from adlir.runtime.program import Plan, Program
from adlir.runtime.runner import WORD, Runner
from adlir.runtime.variables import Cell
from adlir.runtime.work import Fresh
from adlir.tape.budget import Stats

RESULTS = {"vjp": ADJOINTS, "jvp": TANGENTS, "hvp": SECONDS}
"""The plane that has them, in each mode."""


class Outcome(NamedTuple):
    value: Any
    results: dict[str, Any]
    stats: Stats


class Session:
    """`runner` is that of the device. Without device work there is no machine."""

    def __init__(self, request: Request, execution: Execution, runner: Runner) -> None:
        self.request, self.execution, self.runner = request, execution, runner
        self.arena: Arena = execution.arena
        self.homes: dict[str, Home] = {}
        self._offsets: dict[str, int] = {}
        self._variables: dict[Cell, int] = {}
        self._callouts: Callouts | None = None
        self.likes = request.likes(request.outputs if request.mode == "jvp" else request.inputs)
        self.arguments: list[tuple[str, int]] = []
        """The function's own, each with the name of its input if it has one."""
        if request.hosted.regions:
            self.arena.reserve()

    def connect(
        self, transfers: Transfers, launchers: Sequence[Launcher], variables: Sequence[Cell]
    ) -> None:
        machine = transfers.machine

        def address_of(cell: Cell) -> int:
            if cell not in self._variables:
                is_written = self.request.mode == "forward"
                array = cell.on(self.runner.library, self.runner.device, is_written)
                self._variables[cell] = machine.adopt(array, cell.variable.name)
            return self._variables[cell]

        self._callouts = Callouts(self.execution, transfers, launchers, variables, address_of)

    def settle(self, program: Program, plan: Plan) -> None:
        """Gives each array its home."""
        request = self.request
        for group in request.groups:
            span = request.span(group)
            self.homes |= dict.fromkeys(group, self._home(group, span))
            self._offsets |= {n: request.call.arrays[n].address - span.address for n in group}
        for name, like in request.likes(request.inputs).items():
            if like and name not in self.homes:
                self.homes[name] = Plain(like, like.dtype.itemsize, None, False)
        for name, seed in request.seeds.items():
            self.homes[name].seed(seed, self._layout(name))
        (launch,), first = plan.launches, len(request.call.geometry)
        inputs = dict(enumerate(program.inputs[first:], first))
        self.execution.on_gpu = request.unreachable
        self.arguments = [
            (inputs[k], self._word(inputs[k])) if k in inputs else ("", plan.registers[k])
            for k in launch.arguments
        ]

    def run(self) -> None:
        self.execution.run([word % WORD for _, word in self.arguments])

    def finish(self) -> None:
        if isinstance(home := self.homes.get(RETURN), Returned):
            home.open(0)
        if self._callouts:
            self._callouts.machine.finish()

    def _layout(self, name: str) -> Layout:
        layout = self.request.signature.buffer(name).pointee
        assert layout is not None
        return layout

    def _home(self, group: Sequence[str], array: Array) -> Home:
        request, callouts = self.request, self._callouts
        if RETURN in group and (side := request.hosted.returns):
            assert callouts is not None
            callouts.returned = Returned(callouts.machine, self.runner, array, side == "host")
            return callouts.returned
        placements = [found for name in group if (found := request.hosted.placement(name))]
        is_forward, is_written = request.mode == "forward", not request.written.isdisjoint(group)
        varied = request.varied(group)
        layout = varied.pointee if varied else None
        tangent = request.tangents.get(varied.name) if varied else None
        # Where the CPU is the device, any array may be meant for a kernel.
        is_either = bool(placements and request.hosted.kernels) and self.runner.device == CPU
        is_needed_here = any(found.is_dereferenced for found in placements) or (
            is_forward and is_written and not array.is_mutable
        )
        if array.device != CPU or (callouts and is_either and not is_needed_here):
            assert callouts is not None
            return Adopted(
                callouts.machine, callouts.machine.adopt(array, group[0], layout, tangent)
            )
        home: InArena | Plain
        if placements:
            home = InArena(self.arena, array, layout, is_written)
            if callouts and is_either:
                callouts.managed.add(home.start, array.nbytes)
        else:
            like = next(filter(None, map(self.likes.get, group)), None)
            like = like or Fresh(array.library, array.shape, array.dtype)
            is_copied = is_written and not is_forward and group[0] != RETURN
            home = Plain(like, array.nbytes, array, is_copied)
        if layout and tangent:
            home.move(tangent, layout)
        return home

    def _word(self, name: str) -> int:
        if name in self.request.numbers:
            return self.request.numbers[name]
        plane, stem = split_plane(name)
        if is_region(stem):
            return int(self.arena.record[plane])
        if (home := self.homes.get(stem)) is None:
            return 0
        return home.word(plane) + (self._offsets[stem] if plane == PRIMAL else 0)

    def value(self) -> Any:
        """What the function has returned: a Python number, or an array for a vector."""
        if isinstance(home := self.homes.get(RETURN), Returned):
            return home.value() if self.request.mode == "forward" else None
        if not (scalar := self.request.signature.returned):
            return None
        return dtypes.plain_number(self.request.call.arrays[RETURN].owner, scalar)

    def results(self) -> dict[str, Any]:
        """Of the names for one array, the first in `wrt` gets its gradient."""
        request, found, served = self.request, dict[str, Any](), set[Home]()
        if request.mode == "forward":
            for name, *_ in request.groups:
                if not self.homes[name].write_back():
                    raise request.signature.error(
                        f"'{name}' is read-only, and the function writes it"
                    )
        for name, like in self.likes.items():
            if like is None:
                found[name] = None
            elif (home := self.homes[name]) in served and request.mode != "jvp":
                found[name] = self._zeros(like, request.call.arrays[name], home)
            else:
                found[name] = home.result(RESULTS[request.mode], like, self._layout(name))
                served.add(home)
        return found

    def _zeros(self, like: Fresh, array: Array, home: Home) -> Any:
        if not isinstance(home, Adopted):
            return like.library.export(zeros(like, array.nbytes)[0])
        owner, address = like.library.allocator(like.shape, like.dtype, array.device)()
        home.machine.zero_result(address, array.nbytes)
        return like.library.export(owner)
