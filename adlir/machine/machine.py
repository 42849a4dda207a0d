"""What a compiled host function calls for its device work."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from adlir.dialects.signature import Layout
from adlir.errors import Place
from adlir.launches.launcher import Launcher
from adlir.runtime.arrays import Array
from adlir.runtime.runner import Runner

FIRST_ADDRESS = 2**56
"""Device addresses lie between this and 2**62."""

Mode = Literal["forward", "vjp", "jvp", "hvp"]


class Reals(NamedTuple):
    """Floating-point numbers among some bytes."""

    offset: int
    length: int
    """How many there are."""
    stride: int
    scalar: str


class Machine:
    """One for each call. Use it in a `with`, inside `on_device(runner)` and the store's own.

    `where` is always the line of host code. Host memory is given as arrays of bytes, which the
    machine does not keep. In "vjp" and "hvp", give all seeds before anything is reversed, and
    reverse tickets from the last to the first. Any may be left out.
    """

    def __init__(
        self, launchers: Sequence[Launcher], runner: Runner, store: Any, mode: Mode, progress: Any
    ) -> None: ...

    def __enter__(self) -> Machine:
        return self

    def __exit__(self, *problem: object) -> None:
        self.close()

    def close(self) -> None: ...

    def adopt(
        self, array: Array, name: str, varied: Layout | None = None, tangent: Array | None = None
    ) -> int:
        """The address of a caller's array or a module's variable. Only "forward" changes it.

        `varied` is the layout of one that is in `wrt`. In "jvp" and "hvp" that has a `tangent`.
        """
        raise NotImplementedError

    def allocate(self, nbytes: int, where: Place) -> int:
        raise NotImplementedError

    def release(self, address: int, where: Place) -> None:
        raise NotImplementedError

    def launch(
        self,
        kernel: int,
        geometry: tuple[int, ...],
        words: Sequence[int],
        where: Place,
        varied: frozenset[int] = frozenset(),
        tangents: Mapping[int, int] | None = None,
    ) -> int:
        """`words` has one for each slot: an address, a signed integer or the bits of a real.

        `varied` has the slots of the active reals, and `tangents` the bits of their tangents.
        """
        raise NotImplementedError

    def copy(self, target: int, source: int, nbytes: int, where: Place) -> int:
        """From device to device."""
        raise NotImplementedError

    def fill(self, target: int, byte: int, nbytes: int, where: Place) -> int:
        raise NotImplementedError

    def upload(
        self,
        target: int,
        data: np.ndarray,
        reals: Sequence[Reals],
        where: Place,
        tangent: np.ndarray | None = None,
    ) -> int:
        """`reals` are the varied numbers in `data`."""
        raise NotImplementedError

    def download(
        self,
        data: np.ndarray,
        source: int,
        where: Place,
        useful: bool = True,
        tangent: np.ndarray | None = None,
    ) -> int:
        """Fills `data` and `tangent`. Unless it is `useful`, it will have no adjoint."""
        raise NotImplementedError

    def reals_of(self, ticket: int) -> list[Reals]:
        """The varied numbers that the latest download brought."""
        raise NotImplementedError

    def finish(self) -> None:
        """Call it when the host function and its reverse have returned, in every mode."""

    def seed(self, address: int, seed: Array, layout: Layout) -> None:
        """Adds to the adjoint of an adopted array's final contents. Any time before the reverse."""
        raise NotImplementedError

    def reverse(self, ticket: int) -> dict[int, tuple[float, float]]:
        """For a launch, the adjoint of varied reals by slot, and its tangent. Others' are zero.

        Copies on the device and fills need not be reversed by the caller at all.
        """
        raise NotImplementedError

    def reverse_upload(
        self, ticket: int
    ) -> tuple[np.ndarray, np.ndarray | None, list[Reals]] | None:
        """What to add to the adjoint of the data and to its tangent, and where, unless it is zero."""
        raise NotImplementedError

    def reverse_download(
        self,
        ticket: int,
        adjoint: np.ndarray,
        reals: Sequence[Reals],
        second: np.ndarray | None = None,
    ) -> None:
        """Takes the adjoint of the data and its tangent, which are zero outside `reals`."""
        raise NotImplementedError

    def gradient(self, address: int) -> Any:
        """After `finish`: a new array like the adopted one; in "hvp", the product."""
        raise NotImplementedError

    def tangent(self, address: int) -> Any:
        """After `finish`, in "jvp": a new array with the tangent of its final contents."""
        raise NotImplementedError
