"""The home of a vector that a host function returns. Its size is known only at the very end."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlir.dialects.hosted import RETURN
from adlir.dialects.signature import Layout
from adlir.errors import AdlirError
from adlir.hosted.homes import Home
from adlir.machine.machine import Machine
from adlir.runtime.arrays import CPU, Array, as_array, from_numpy, to_numpy
from adlir.runtime.runner import Runner
from adlir.runtime.work import Fresh

ADDRESS = 2**62 - 2**45
"""Of the device, and of no allocation. The function's last request is a copy to it."""


class Returned(Home):
    """It is on the device meanwhile. `empty` is an array of its type."""

    def __init__(self, machine: Machine, runner: Runner, empty: Array, is_on_host: bool) -> None:
        self._machine, self._runner, self._is_on_host = machine, runner, is_on_host
        self._empty = empty
        self._seed: tuple[Array, Layout] | None = None
        self._array: Array | None = None
        self._start = 0

    def word(self, plane: int) -> int:
        return ADDRESS

    def seed(self, seed: Array, layout: Layout) -> None:
        self._seed = seed, layout

    def open(self, nbytes: int) -> int:
        """Gives its real address. An empty one is opened when it is asked for."""
        if self._array:
            return self._start
        library, device, empty = self._runner.library, self._runner.device, self._empty
        rest = empty.shape[1:]
        shape = (nbytes // (empty.dtype.itemsize * int(np.prod(rest))), *rest)
        owner, _ = library.allocator(shape, empty.dtype, device)()
        self._array = array = as_array(owner)
        self._start = self._machine.adopt(array, RETURN)
        if self._seed:
            seed, layout = self._seed
            if seed.nbytes != nbytes:
                cause = f"the seed of '{RETURN}' has the shape {list(seed.shape)}"
                raise AdlirError(f"{cause}, and the result {list(shape)}", self._runner.place)
            if seed.device != device:
                seed = as_array(from_numpy(to_numpy(seed), array))
            self._machine.seed(self._start, seed, layout)
        return self._start

    def value(self) -> Any:
        assert self._array
        return self._placed(self._runner.library.export(self._array.owner))

    def result(self, plane: int, like: Fresh, layout: Layout) -> Any:
        return self._placed(self._machine.tangent(self._start))

    def _placed(self, array: Any) -> Any:
        is_astray = self._is_on_host and self._runner.device != CPU
        return to_numpy(as_array(array)) if is_astray else array
