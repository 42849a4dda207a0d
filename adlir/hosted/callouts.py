"""Hands the device work of compiled host code to the machine."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import partial

from adlir.dialects.signature import GEOMETRY, is_real
from adlir.errors import Place
from adlir.hosted import returned
from adlir.hosted.execution import Execution, Handler
from adlir.hosted.managed import Managed
from adlir.hosted.transfers import Transfers
from adlir.launches.launcher import Launcher
from adlir.machine.addresses import FIRST_ADDRESS
from adlir.runtime.runner import KernelFault
from adlir.runtime.variables import Cell


class Callouts:
    """A method for each kind of site in `passes/emit/requests.py` makes that site's handler."""

    def __init__(
        self,
        execution: Execution,
        transfers: Transfers,
        launchers: Sequence[Launcher],
        variables: Sequence[Cell],
        address_of: Callable[[Cell], int],
    ) -> None:
        self.transfers, self.machine, self.launchers = transfers, transfers.machine, launchers
        self.variables, self.address_of = variables, address_of
        self.words, self.subjects = execution.words, execution.code.subjects
        self.managed = Managed(self.transfers)
        self.returned: returned.Returned | None = None
        self._active: dict[int, Sequence[int]] = {}
        """By ticket, the active slots of launches that may be reversed."""
        self._is_reversed = execution.arena.mode in ("vjp", "hvp")
        for site, kind, *known in execution.code.details["requests"]:
            make = getattr(self, f"_{kind}")
            execution.handlers[site] = make(site, execution.code.places[site], *known)

    def _allocate(self, site: int, where: Place) -> Handler:
        words = self.words

        def on_device() -> None:
            words[0] = self.machine.allocate(words[0], where)

        is_managed = self.subjects[site] == "managed"
        return (lambda: self.managed.add(words[1], words[0])) if is_managed else on_device

    def _release(self, site: int, where: Place) -> Handler:
        def release() -> None:
            address = self.words[0]
            (self.managed.remove if address < FIRST_ADDRESS else self.machine.release)(
                address, where
            )

        return release

    def _symbol(self, site: int, where: Place, variable: int) -> Handler:
        return partial(self.words.__setitem__, 0, self.address_of(self.variables[variable]))

    def _copy(self, site: int, where: Place, is_active: bool) -> Handler:
        words, transfers, is_active = self.words, self.transfers, bool(is_active)

        def copy() -> None:
            target, source, nbytes = words[:3]
            if target == returned.ADDRESS and self.returned:
                target = self.returned.open(nbytes)
            if target < FIRST_ADDRESS:
                words[0] = transfers.download(target, source, nbytes, where, is_active)
            elif source < FIRST_ADDRESS:
                words[0] = transfers.upload(source, target, nbytes, where, is_active)
            else:
                words[0] = self.machine.copy(target, source, nbytes, where)

        return copy

    def _reverse_copy(self, site: int, where: Place) -> Handler:
        def reverse() -> None:
            target, source, nbytes, ticket = self.words[:4]
            if target < FIRST_ADDRESS:
                self.transfers.reverse_download(target, nbytes, ticket)
            else:
                self.transfers.reverse_upload(source, nbytes, ticket)

        return reverse

    def _fill(self, site: int, where: Place) -> Handler:
        words = self.words

        def fill() -> None:
            words[0] = self.machine.fill(words[0], words[1] % 256, words[2], where)

        return fill

    def _launch(
        self, site: int, where: Place, kernel: int, count: int, active: list[int], along: int
    ) -> Handler:
        launcher, words, launch = self.launchers[kernel], self.words, self.machine.launch
        slots, first = launcher.slots[:count], len(GEOMETRY)
        kinds = "".join("Q" if s.pointee or is_real(s.scalar) else "q" for s in slots)
        unpack = struct.Struct(f"{first}q{kinds}{along}Q").unpack_from
        variables = tuple(self.address_of(cell) for _, cell in launcher.variables)
        pointers, varied = [k for k, s in enumerate(slots) if s.pointee], frozenset(active)
        remembered = self._active if active and self._is_reversed else None

        def handler() -> None:
            found = unpack(words)
            geometry, arguments = found[:first], found[first : first + count] + variables
            tangents = dict(zip(active, found[first + count :], strict=True)) if along else None
            for k in pointers:
                if 0 < arguments[k] < FIRST_ADDRESS:
                    rest = (where, varied, tangents)
                    ticket = self._launch_managed(kernel, geometry, list(arguments), pointers, rest)
                    break
            else:
                ticket = launch(kernel, geometry, arguments, where, varied, tangents)
            words[0] = ticket
            if remembered is not None:
                remembered[ticket] = active

        return handler

    def _launch_managed(
        self,
        kernel: int,
        geometry: tuple[int, ...],
        words: list[int],
        pointers: Sequence[int],
        rest: tuple[Place, frozenset[int], dict[int, int] | None],
    ) -> int:
        launcher, used, written, where = self.launchers[kernel], [], [], rest[0]
        for k in (k for k in pointers if 0 < words[k] < FIRST_ADDRESS):
            name = launcher.slots[k].name
            if (block := self.managed.find(words[k], where)) is None:
                cause = f"the kernel '{launcher.entry.name}' gets host memory for '{name}'"
                hint = "use cudaMalloc or cudaMallocManaged; on a GPU, pass device arrays"
                raise KernelFault(cause, where, hint)
            words[k] += block.mirror - block.address
            used.append(block)
            written += [block] if name in launcher.entry.signature.written else []
        launch = partial(self.machine.launch, kernel, geometry, words, *rest)
        return self.managed.around(launch, used, written, where)

    def _reverse_launch(self, site: int, where: Place, count: int, has_tangents: int) -> Handler:
        pack, orders = struct.Struct(f"{count}d").pack_into, range(1 + has_tangents)

        def reverse() -> None:
            found = self.managed.reverse(ticket := self.words[0])
            if count:
                slots = self._active.pop(ticket)
                sums = [found[k][order] if k in found else 0.0 for order in orders for k in slots]
                pack(self.words, 0, *sums)
                self.transfers.note_adjoints(sums)

        return reverse
