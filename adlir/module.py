"""`load` and `compile`, and the modules and kernels that they give."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from adlir.errors import AdlirError, Place
from adlir.frontend.source import Source
from adlir.hosted.function import Function
from adlir.job import Job
from adlir.runtime.arguments import Call, Spread
from adlir.runtime.runner import Runner
from adlir.runtime.shortcuts import Shortcuts
from adlir.runtime.tables import Packing, TableSignature
from adlir.runtime.variables import Cell, Variables
from adlir.runtime.work import Work
from adlir.variants import Entry, check_source, find_variable, quoting

Extents = int | Sequence[int]


class Kernel:
    """A `__global__` function, called like `cupy.RawKernel`."""

    def __init__(self, entry: Entry, is_ordered: bool = False) -> None:
        self._entry, self._is_ordered = entry, is_ordered
        self._shortcuts = Shortcuts(entry.signature, entry.quote)

    def __repr__(self) -> str:
        entry = self._entry
        return (
            f"<adlir kernel {entry.name}({', '.join(entry.signature.declared)}) at {entry.place}>"
        )

    def __call__(
        self, grid: Extents, block: Extents, args: Sequence[Any], shared_mem: int = 0
    ) -> None:
        """Runs on the device that holds the arrays, on its current stream."""
        if self._shortcuts.run((grid, block, args, shared_mem, None, None, False)) is None:
            if not isinstance(self._entry.signature, TableSignature):
                self._run(grid, block, args, shared_mem, check=False)
                return
            with quoting(self._entry.source):
                packing = Packing(self._entry.signature, args)
                packing.require_writable()
                self._run(grid, block, packing.spread, shared_mem, check=False)
                packing.write_back()

    def _run(
        self,
        grid: Extents,
        block: Extents,
        args: Sequence[Any] | Spread,
        shared_mem: int,
        check: bool,
    ) -> None:
        entry, signature = self._entry, self._entry.signature
        with quoting(entry.source):
            call = signature.bind(grid, block, args, shared_mem)
            for name, array in call.arrays.items():
                if name in signature.written and not array.is_writable:
                    raise signature.error(f"'{name}' is read-only, and the kernel writes it")
            runner = entry.runner(call, check)
            job, work = self._prepare(call, runner)
            _, routine = entry.perform(job, work, runner)
        if not check:
            given = (grid, block, args, shared_mem, None, None, False)
            self._shortcuts.learn(given, work, routine, signature.written)

    def _prepare(self, call: Call, runner: Runner) -> tuple[Job, Work]:
        aliases = call.aliases(self._entry.signature.written)
        job = Job(runner.target, call.geometry[3:6], None, *aliases, is_ordered=self._is_ordered)
        return job, Work(call.geometry, call.values)

    def _rehearse(self, launch: tuple[Any, ...]) -> None:
        entry = self._entry
        with quoting(entry.source):
            runner = entry.runner(call := entry.signature.bind(*launch))
            entry.rehearse(*self._prepare(call, runner), runner)


class Module:
    """A source file. `module["name"]` gives a kernel or a host function.

    A name may also be `"name<double>"` or `"space::name"`.
    """

    __iter__ = None

    def __init__(self, source: Source, device: str | None) -> None:
        if device not in (None, "cpu", "cuda"):
            raise AdlirError(f'device must be "cpu" or "cuda", not {device!r}')
        check_source(source)
        self._source = source
        self._device = device
        self._functions: dict[str, Kernel | Function] = {}
        self._variables = Variables(Place(source.name))
        self._cells: dict[str, Cell] = {}

    def __repr__(self) -> str:
        return f"<adlir module {self._source.name}>"

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str):
            raise AdlirError(f"a kernel's name must be a string, not {type(name).__name__}")
        if name not in self._functions:
            entry = Entry(self._source, name.strip(), self._variables)
            with quoting(self._source):
                found = (
                    Function(entry, self._variables, self._device)
                    if entry.hosted
                    else Kernel(entry)
                )
            self._functions.setdefault(name, found)
        return self._functions[name]

    def set_global(self, name: str, value: Any) -> None:
        """Copies an array, a number or a struct into a `__constant__` or `__device__` variable.

        A shorter array sets its first elements. It holds for all later calls, on any device.
        """
        self._cell(name).set(value)

    def get_global(self, name: str) -> Any:
        """A NumPy copy of what such a variable holds."""
        return self._cell(name).get()

    def _cell(self, name: str) -> Cell:
        if not isinstance(name, str):
            raise AdlirError(f"a variable's name must be a string, not {type(name).__name__}")
        if name not in self._cells:
            self._cells[name] = self._variables.cell(find_variable(self._source, name.strip()))
        return self._cells[name]


def load(
    path: str | os.PathLike[str], options: Sequence[str] = (), *, device: str | None = None
) -> Module:
    """Reads a CUDA C++ file, or an MLIR file if its name ends in `.mlir`.

    `options` are nvcc's, such as `-D`, `-I`, `-std` and `--use_fast_math`. Headers and host code
    that a kernel does not need may be absent or broken. `device` is for host functions: with
    "cuda" their kernels run on the current GPU, even if no argument is there. A kernel that is
    called directly runs where its arrays are.
    """
    return Module(Source.from_file(path, options), device)


def compile(source: str, options: Sequence[str] = (), *, device: str | None = None) -> Module:
    """Like `load`, from CUDA C++ or MLIR text."""
    return Module(Source.from_text(source, options), device)
