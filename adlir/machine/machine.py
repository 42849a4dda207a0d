"""What a compiled host function calls for its device work."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from adlir.dialects.signature import Layout
from adlir.errors import AdlirError, Place
from adlir.launches.windows import Span
from adlir.machine.activity import Activity
from adlir.machine.addresses import AddressSpace, Kernels
from adlir.machine.bits import CopiedBits
from adlir.machine.history import History
from adlir.machine.kinds import Reals, kind_of, kinds_of
from adlir.machine.launches import NONE, Launch
from adlir.machine.linear import LinearLaunch
from adlir.machine.operations import (
    Adoption,
    Copy,
    Download,
    Fill,
    Operation,
    SmallUpload,
    Upload,
    Varied,
)
from adlir.machine.planes import Piece, Plane
from adlir.machine.pool import ALIGNMENT, LINE, Block, Pool
from adlir.machine.reversal import Reversal
from adlir.machine.sums import Found, Sums
from adlir.machine.transfers import Transfers
from adlir.runtime.arrays import Array
from adlir.tape.progress import Progress
from adlir.tape.store import Store

Mode = Literal["forward", "vjp", "jvp", "hvp"]
_NO_TICKET = -1
_LOGGED_BYTES = 1024


class Machine:
    """One for each call. Use it in a `with`, inside `on_device(runner)` and the store's own.

    `where` is always the line of host code. Host memory is given as arrays of bytes, which the
    machine does not keep. In "vjp" and "hvp", give all seeds before anything is reversed, and
    reverse tickets from the last to the first. Any may be left out.
    """

    def __init__(
        self,
        kernels: Kernels,
        transfers: Transfers,
        store: Store,
        mode: Mode,
        progress: Progress,
    ) -> None:
        self._launchers = launchers = kernels.launchers
        self._transfers, self.recorder, runner = transfers, transfers.recorder, transfers.runner
        self._runner, self._mode, self._is_structural = runner, mode, kernels.is_structural
        self._planes = 2 if mode in ("jvp", "hvp") else 1
        self._pool = Pool(store, self._transfers, self._shortage)
        self._space, self._activity = AddressSpace(kernels), Activity()
        self._history = History(self._pool, self._planes, progress)
        self._is_logged = mode in ("vjp", "hvp")
        self._reversal = Reversal(self._history, Sums(launchers, self._pool, self._planes))
        self._where, self._uploaded = runner.place, 0
        self._brought: list[Reals] = []
        self._held: list[Array] = []

    def __enter__(self) -> Machine:
        return self

    def __exit__(self, *problem: object) -> None:
        self.close()

    def close(self) -> None:
        """Lets go of the log and the caller's arrays, though a traceback may hold the machine."""
        self._history.close()
        vars(self).clear()

    def adopt(
        self, array: Array, name: str, varied: Layout | None = None, tangent: Array | None = None
    ) -> int:
        """The address of a caller's array or a module's variable. Only "forward" changes it.

        `varied` is the layout of one that is in `wrt`. In "jvp" and "hvp" that has a `tangent`.
        """
        start, end, *_ = self._space.allocate(array.nbytes, self._where, name, array)
        if start == end:
            return start
        pieces = [self._in_place(array, start), []][: self._planes]
        if self._mode == "forward" and array.is_mutable and not self._runner.finds_faults:
            pieces[0][0][2][0].is_frozen = False
        if varied:
            self._activity.replace(start, end, [(start, end, kind_of(varied, start))], self._where)
        if varied and tangent and self._planes > 1:
            plane = Plane(self._pool)
            self._add(plane, start, tangent, varied)
            pieces[1] = plane.shared(start, end)
        self._do(Adoption(self._where, (start, end), pieces))
        return start

    def allocate(self, nbytes: int, where: Place) -> int:
        start, end, *_ = self._space.allocate(nbytes, where)
        if start < end:
            self._do(Fill(where, start, end))
        return start

    def release(self, address: int, where: Place) -> None:
        start, end, *_ = self._space.release(address, where)
        if start < end:
            self._activity.replace(start, end, (), where)
            self._do(Fill(where, start, end))

    def launch(
        self,
        kernel: int,
        geometry: tuple[int, ...],
        words: Sequence[int],
        where: Place,
        varied: frozenset[int] = NONE,
        tangents: Mapping[int, int] | None = None,
    ) -> int:
        """`words` has one for each slot: an address, a signed integer or the bits of a real.

        `varied` has the slots of the active reals, and `tangents` the bits of their tangents.
        """
        footprint, outputs = self._space.footprint(kernel, geometry, words, where), NONE
        launcher = self._launchers[kernel]
        if self.recorder and not self.recorder.is_spoilt:
            footprint, tangents = self.recorder.with_registers(footprint, words, tangents)
            for start, _, _ in footprint.writes:
                self._note_write(start)
        if self._mode != "forward":
            varied, outputs = self._activity.launch(launcher, footprint, varied, where)
        kind = LinearLaunch if launcher.is_linear else Launch
        op = kind(where, (kernel, where), footprint, varied, tangents, self._is_logged)
        if not self._is_logged:
            return self._do(op)
        self._where = where
        op.expect_use(outputs)
        return self._history.append(op)

    def copy(self, target: int, source: int, nbytes: int, where: Place) -> int:
        """From device to device."""
        if not self._check(nbytes, where, target, source) or target == source:
            return _NO_TICKET
        if self._mode == "forward":
            values = self._history.state[0]
            if abs(target - source) < nbytes:
                values.copy_to(staged := self._pool.scratch(nbytes), source, source + nbytes)
                self._transfers.copy(self._target(target, nbytes), staged, nbytes)
            else:
                values.copy_to(self._target(target, nbytes), source, source + nbytes)
            return _NO_TICKET
        varied, far = self._activity.within(source, source + nbytes, where), target - source
        moved = [(start + far, end + far, kind.moved(far)) for start, end, kind in varied]
        bits = [(start + far, end + far) for start, end in self.bits_in(source, nbytes)]
        self._activity.replace(target, target + nbytes, moved, where)
        self._activity.bits.replace(target, target + nbytes, bits)
        ticket = self._do(Copy(where, target, source, nbytes, varied))
        for span in bits:
            self._do(CopiedBits(where, span, ()))
        return ticket

    def fill(self, target: int, byte: int, nbytes: int, where: Place) -> int:
        if not self._check(nbytes, where, target):
            return _NO_TICKET
        if self._mode == "forward":
            self._transfers.fill(self._target(target, nbytes), byte, nbytes)
            return _NO_TICKET
        self._activity.replace(target, target + nbytes, (), where)
        return self._do(Fill(where, target, target + nbytes, byte))

    def upload(
        self,
        target: int,
        data: np.ndarray,
        reals: Sequence[Reals],
        where: Place,
        tangent: np.ndarray | None = None,
    ) -> int:
        """`reals` are the varied numbers in `data`."""
        if not self._check(data.nbytes, where, target):
            return _NO_TICKET
        if self._mode == "forward":
            self._transfers.upload(self._target(target, data.nbytes), data)
            return _NO_TICKET
        span, varied = (target, target + data.nbytes), kinds_of(reals, target)
        self._activity.replace(*span, varied, where)
        given = (data, tangent if varied else None)[: self._planes]
        if data.nbytes <= _LOGGED_BYTES:
            copies = [None if part is None else self._transfers.kept(part) for part in given]
            return self._do(SmallUpload(where, span, copies, varied))
        pieces = [self._uploaded_at(target, part) for part in given]
        self._uploaded += data.nbytes + 2 * LINE
        return self._do(Upload(where, span, pieces, varied))

    def download(
        self,
        data: np.ndarray,
        source: int,
        where: Place,
        useful: bool = True,
        tangent: np.ndarray | None = None,
    ) -> int:
        """Fills `data` and `tangent`. Unless it is `useful`, it will have no adjoint."""
        self._brought = []
        if not self._check(data.nbytes, where, source):
            return _NO_TICKET
        span = (source, source + data.nbytes)
        varied = self._activity.within(*span, where) if useful else ()
        self._brought = _reals(varied, source)
        state = self._history.catch_up() if self._is_logged else self._history.state
        for plane, part in zip(state, (data, tangent), strict=False):
            if part is not None:
                self._read(plane, source, part)
        return self._do(Download(where, span, varied))

    def reals_of(self, ticket: int) -> list[Reals]:
        """The varied numbers that the latest download brought."""
        return self._brought

    def bits_in(self, address: int, nbytes: int) -> list[Span]:
        """Where a kernel has stored varied reals as integers."""
        return self._activity.bits.within(address, address + nbytes)

    def finish(self) -> None:
        """Call it when the host function and its reverse have returned, in every mode."""
        if self._is_logged:
            self._reversal.back_to(0)
        elif self._mode == "forward":
            self._write_back()

    def seed(self, address: int, seed: Array, layout: Layout) -> None:
        """Adds to the adjoint of an adopted array's final contents. Any time before the reverse."""
        if seed.nbytes:
            self._add(self._history.adjoints[0], address, seed, layout)

    def reverse(self, ticket: int) -> Found:
        """For a launch, the adjoint of varied reals by slot, and its tangent. Others' are zero.

        Copies on the device and fills need not be reversed by the caller at all.
        """
        return {} if ticket == _NO_TICKET else self._reversal.sums_of(ticket)

    def reverse_upload(
        self, ticket: int
    ) -> tuple[np.ndarray, np.ndarray | None, list[Reals]] | None:
        """What to add to the data's adjoint and to its tangent, and where, unless it is zero."""
        op, adjoints = self._reach(ticket), self._history.adjoints
        if not isinstance(op, Upload) or not op.varied:
            return None
        if not any(plane.pieces.meets(op.start, op.end) for plane in adjoints):
            return None
        found = [self._read(p, op.start, np.empty(op.end - op.start, np.uint8)) for p in adjoints]
        return found[0], found[1] if found[1:] else None, _reals(op.varied, op.start)

    def reverse_download(
        self,
        ticket: int,
        adjoint: np.ndarray,
        reals: Sequence[Reals],
        second: np.ndarray | None = None,
    ) -> None:
        """Takes the adjoint of the data and its tangent, which are zero outside `reals`."""
        if not isinstance(op := self._reach(ticket), Download):
            return
        for plane, part in zip(self._history.adjoints, (adjoint, second), strict=False):
            if part is not None and op.varied and self.counts(part):
                pieces = self._uploaded_at(op.start, part, is_frozen=False)
                for start, end, kind in op.varied:
                    plane.add(start, end, kind, pieces)

    def counts(self, adjoint: np.ndarray) -> bool:
        """Zeros need no reverse, unless what is asked is whether other values would."""
        return self._is_structural or bool(adjoint.any())

    def gradient(self, address: int) -> Any:
        """After `finish`: a new array like the adopted one; in "hvp", the product."""
        return self._result(self._history.adjoints[-1], address)

    def tangent(self, address: int) -> Any:
        """After `finish`, in "jvp": a new array with the tangent of its final contents."""
        return self._result(self._history.state[1], address)

    def zero_result(self, target: int, nbytes: int) -> None:
        """Fills a new array of the caller's."""
        if self.recorder:
            self.recorder.note_result(target, nbytes)
        if nbytes:
            self._transfers.fill(target, 0, nbytes)

    def _note_write(self, address: int) -> None:
        if (
            self.recorder
            and self._mode == "forward"
            and self._space.find(address, 0, self._where).array
        ):
            self.recorder.commit()

    def _do(self, op: Operation) -> int:
        self._where = op.where
        if self._is_logged:
            return self._history.append(op)
        self._pool.pinned.clear()
        op.run(self._history.state)
        return _NO_TICKET

    def _check(self, nbytes: int, where: Place, *addresses: int) -> bool:
        """Whether there is anything to do."""
        self._where = where
        self._pool.pinned.clear()
        for address in addresses if nbytes else ():
            self._space.find(address, nbytes, where)
        return nbytes > 0

    def _reach(self, ticket: int) -> Operation | None:
        """Reverses all that came after an entry, if that is not itself reversed yet."""
        if not 0 <= ticket < len(self._history.log):
            return None
        self._reversal.back_to(ticket + 1)
        return self._history.log[ticket]

    def _target(self, address: int, nbytes: int) -> int:
        self._note_write(address)
        return self._history.state[0].writable(address, address + nbytes, is_kept=False)

    def _in_place(self, array: Array, start: int) -> list[Piece]:
        self._held.append(array)
        skew = array.address % ALIGNMENT
        block = Block(array.nbytes + skew, array.address - skew)
        block.is_frozen, block.origin = True, start - skew
        return [(start, start + array.nbytes, (block, block.origin))]

    def _add(self, plane: Plane, start: int, array: Array, layout: Layout) -> None:
        end = start + array.nbytes
        if not layout.is_all_real:
            plane.writable(start, end)  # so that what the array has in integers is left out
        plane.add(start, end, kind_of(layout, start), self._in_place(array, start))

    def _uploaded_at(
        self, start: int, data: np.ndarray | None, is_frozen: bool = True
    ) -> list[Piece]:
        if data is None:
            return []
        plane, end = Plane(self._pool), start + data.nbytes
        self._transfers.upload(plane.writable(start, end, is_kept=False), data)
        return plane.shared(start, end) if is_frozen else plane.taken(start, end)

    def _read(self, plane: Plane, start: int, data: np.ndarray) -> np.ndarray:
        pieces = plane.pieces.within(start, start + data.nbytes)
        if sum(last - first for first, last, _ in pieces) < data.nbytes:
            self._transfers.clear(data)
        for first, last, (block, origin) in pieces:
            source = self._pool.address(block, is_pinned=False) + first - origin
            self._transfers.download(data[first - start : last - start], source)
        return data

    def _result(self, plane: Plane, address: int) -> Any:
        start, end, _, like = self._space.find(address, 0, self._where)
        assert like
        try:
            array, target = like.library.allocator(like.shape, like.dtype, like.device)()
        except MemoryError:
            raise AdlirError("out of memory for a result", self._runner.place) from None
        if self.recorder:
            self.recorder.note_result(target, end - start)
        plane.copy_to(target, start, end)
        return like.library.export(array)

    def _write_back(self) -> None:
        """What a run has written beside the caller's arrays, and not into them."""
        values, changes = self._history.state[0], []
        for found in self._space.adopted:
            pieces = values.pieces.within(found.start, found.end)
            changes += [(found, first, last) for first, last, view in pieces if view[0].lease]
        for found, *_ in changes:
            if found.array and not found.array.is_mutable:
                raise AdlirError(f"{found.name} is written, but is read-only", self._runner.place)
        for found, first, last in changes:
            assert found.array
            values.copy_to(found.array.address + first - found.start, first, last)

    def _shortage(self, held: int, asked: int) -> AdlirError:
        """One step may need old and new values, a copy in one piece, adjoints, and all uploads."""
        store, copies = self._pool.store, 4 if self._is_logged else 1
        arrays = self._space.peak + sum(a.end - a.start for a in self._space.adopted)
        usual = self._planes * (copies * (arrays + 16 * LINE) + self._is_logged * self._uploaded)
        needed = store.budget_for(max(usual + asked, held + 2 * asked))
        if (given := store.budget.device) is None or store.budget_for(store.limit + 1) < given:
            cause = f"out of device memory: one step needs about {needed} bytes"
            return AdlirError(cause, self._where)
        needed = max(needed, store.budget_for(2 * given))
        cause = f"the device's budget is too small for one step, which needs about {needed} bytes"
        more = "; each upload stays until it is reversed, so later ones need more, or a host layer"
        hint = f"pass memory=adlir.Budget(device={needed})"
        return AdlirError(cause, self._where, hint + more * (4 * self._uploaded > given))


def _reals(varied: Varied, origin: int) -> list[Reals]:
    return [reals for start, end, kind in varied for reals in kind.reals(start, end, origin)]
