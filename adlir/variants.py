"""Finds the compiled variant of a kernel that serves a call, and makes one if there is none."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from adlir import cache, inspection
from adlir.dialects.hosted import Hosted, Launched
from adlir.dialects.signature import GEOMETRY, VECTOR_BYTES, Slot, is_real
from adlir.errors import AdlirError, Place
from adlir.frontend.clang import compile_cuda, launched_side
from adlir.frontend.source import Source
from adlir.job import Job
from adlir.runtime.arguments import Call, Signature
from adlir.runtime.arrays import CPU, NUMPY, Array
from adlir.runtime.devices import runner_for
from adlir.runtime.program import Program
from adlir.runtime.routine import Routine, perform, require_bounds
from adlir.runtime.runner import Runner
from adlir.runtime.tables import TableSignature
from adlir.runtime.variables import Variables
from adlir.runtime.work import Work

MAX_VARIANTS = 32
"""For one job. Past that, the oldest is forgotten."""
CHECKPOINTS = "checkpoint-loops"
IDLE = 4
"""Running a loop again is worth it, if this many times as many threads then have room."""


@contextmanager
def _compiler(source: Source, place: Place | None = None) -> Iterator[ModuleType]:
    """Imports the compiler, and so xDSL, only when the cache cannot answer."""
    from adlir import compiler

    with quoting(source), compiler.compiling(place or Place(source.name)):
        yield compiler


@contextmanager
def quoting(source: Source) -> Iterator[None]:
    try:
        yield
    except AdlirError as refusal:
        refusal.quote(source.name, source.text)
        raise


def _key(source: Source, *more: Any) -> list[Any]:
    return [source.name, source.text, source.directory, source.options, source.is_mlir, *more]


def _fresh(record: Any) -> Any:
    """A cached record, unless a header has changed since."""
    return record if record and cache.is_unchanged(record["headers"]) else None


def _run_clang(source: Source, entry: str | None) -> dict[str, Any]:
    if source.is_mlir:
        return {"llvm": "", "headers": {}}
    with quoting(source):
        llvm, headers = compile_cuda(source, entry)
    return {"llvm": llvm, "headers": {file: cache.file_digest(file) for file in headers}}


def check_source(source: Source) -> None:
    if not _fresh(cache.get(key := _key(source))):
        if source.is_mlir:
            with _compiler(source) as compiler:
                compiler.read_mlir(source)
        cache.put(key, _run_clang(source, None))


def _variables_of(module: Any) -> list[dict[str, Any]]:
    from adlir.frontend.llvm.kernel import variables_of

    return variables_of(module)


def find_variable(source: Source, name: str) -> dict[str, Any]:
    """The data of a `Variable`."""
    if not (record := _fresh(cache.get(key := _key(source, "variable", name)))):
        missing = AdlirError(f"there is no variable '{name}'", Place(source.name))
        try:
            record = _run_clang(source, name)
        except AdlirError as refusal:
            raise (refusal if refusal.place and refusal.place.line else missing) from None
        with _compiler(source) as compiler:
            from adlir.frontend.llvm.kernel import import_variable

            if source.is_mlir:
                known = {data["name"]: data for data in _variables_of(compiler.read_mlir(source))}
                if not (found := known.get(name.removeprefix("::")) or known.get(f"::{name}")):
                    raise missing
            else:
                found = import_variable(record["llvm"], name, source).to_data()
        cache.put(key, record := {"headers": record["headers"], "variable": found})
    return dict(record["variable"])


class Entry:
    """A kernel, and all that has been compiled from it."""

    def __init__(
        self,
        source: Source,
        name: str,
        variables: Variables,
        compiled: Mapping[str, Any] | None = None,
        in_memory: bool = False,
        launched: Launched | None = None,
        loaded: tuple[str, ...] = (),
    ) -> None:
        """`compiled` is clang's output and the digests of the headers, if they are at hand."""
        self._launched = launched
        self._loaded = loaded
        self.call = Place(*launched.call) if launched and launched.call else None
        """If it is a library's kernel: that of the user's which launches it."""
        self.source = source
        self.name = name
        self._variables = variables
        self._in_memory = in_memory
        self._module: Any = None
        self._variants: dict[Job, list[Program]] = {}
        digest = compiled and cache.digest(compiled["llvm"])
        key = _key(source, name, in_memory, launched, loaded, digest)
        record = _fresh(cache.get(key))
        self._record = record or dict(compiled or _run_clang(source, name))
        if not record:
            with _compiler(source) as compiler:
                module = self._imported(compiler)
                self._record |= compiler.describe(module) | {"variables": _variables_of(module)}
            cache.put(key, self._record)
        self.identity = cache.digest([key, self._record["llvm"]])
        self.place = Place(*self._record["place"])
        self.uses_single_precision: bool = self._record["single"]
        self.uses_vectors: bool = self._record["vectors"]
        self.size: dict[str, int] = self._record["size"]
        """Its floating-point operations, its atomics, and its bytes of shared and local memory."""
        hosted = self._record["hosted"]
        self.hosted: Hosted | None = hosted and Hosted.from_data(hosted)
        slots = [Slot.from_data(data) for data in self._record["slots"]]
        cells = {data["name"]: variables.cell(data) for data in self._record["variables"]}
        kind = TableSignature if any(slot.members for slot in slots) else Signature
        self.signature = kind(slots, self._record["written"], self.place, cells)
        self._tested = [slot.name for slot in slots if slot.is_tested]

    @property
    def llvm(self) -> str:
        """clang's output."""
        return str(self._record["llvm"])

    def _imported(self, compiler: ModuleType) -> Any:
        if self._module is None:
            given = (self._record["llvm"], self._in_memory, self._launched)
            module = compiler.import_entry(self.source, self.name, *given)
            if self._loaded:
                compiler.load_scalars(module, self._loaded)
            self._module = module
        return self._module

    def with_scalars_in_memory(self, names: tuple[str, ...]) -> Entry:
        """The same kernel, with a pointer for each of these numbers."""
        compiled = {"llvm": self._record["llvm"], "headers": self._record["headers"]}
        given = (self.source, self.name, self._variables, compiled)
        return Entry(*given, loaded=names) if names else self

    def with_variables_in_memory(self) -> Entry:
        """The same kernel, with a pointer for each variable that this one takes by value."""
        if any(slot.is_variable and not slot.pointee for slot in self.signature.slots):
            compiled = {"llvm": self._record["llvm"], "headers": self._record["headers"]}
            return Entry(self.source, self.name, self._variables, compiled, in_memory=True)
        return self

    def launched(self, kernel: Launched) -> Entry:
        """One of a host function's kernels, with a pointer for each variable."""
        llvm = launched_side(self._record["llvm"], kernel.symbol)
        compiled = {"llvm": llvm, "headers": self._record["headers"]}
        return Entry(self.source, kernel.name, self._variables, compiled, True, kernel)

    @contextmanager
    def compiling(self) -> Iterator[tuple[ModuleType, Any]]:
        """The compiler, and the kernel's IR, which is not to be changed."""
        with _compiler(self.source, self.place) as compiler:
            yield compiler, self._imported(compiler)

    def quote(self, refusal: AdlirError) -> None:
        refusal.quote(self.source.name, self.source.text)

    def default_names(self) -> list[list[str]]:
        def find() -> Any:
            with self.compiling() as (compiler, module):
                return compiler.default_names(module)

        return list(cache.remembered([self.identity, "defaults"], find))

    def first_decision(self) -> Place | None:
        def find() -> Any:
            with self.compiling() as (compiler, module):
                return compiler.first_decision(module) or []

        found = cache.remembered([self.identity, "decision"], find)
        return Place(*found) if found else None

    def passed_rules(self) -> list[tuple[str, Place]]:
        """The functions whose custom derivatives its host code goes without."""

        def find() -> Any:
            from adlir.frontend.host.function import passed_rules

            return passed_rules(self.llvm, self.source)

        if not (self.hosted and re.search("__adlir_[vj][jv]p_", self.llvm)):
            return []
        return [(name, Place(*at)) for name, at in cache.remembered([self.identity, "rules"], find)]

    def is_aligned(self, values: Mapping[str, Any]) -> bool:
        """Whether a derivative's accesses may be as wide as the kernel's own."""
        arrays = (value for value in values.values() if isinstance(value, Array))
        return not (self.uses_vectors and any(array.address % VECTOR_BYTES for array in arrays))

    def runner(self, call: Call, check: bool = False) -> Runner:
        library, device = (call.first.library, call.first.device) if call.first else (NUMPY, CPU)
        return runner_for(library, device, self.place, check)

    def program(self, job: Job, work: Work, runner: Runner) -> Program:
        """One with checkpoints, if the whole tapes do not fit or leave the device mostly idle."""
        whole, derivative = self._variant(job, work, runner), job.derivative
        numbers, memory = work.numbers(whole), runner.tape_limit
        plan = runner.plan(whole, numbers)
        if not (plan and plan.tape_bytes and derivative) or CHECKPOINTS in derivative.disabled:
            return whole
        least, ideal = (runner.tape_bytes(whole, numbers, given) for given in (0, 2**63))
        # The length of a guessed tape depends on earlier calls, and so the bits would.
        is_pinned = derivative.deterministic and bool(plan.reports)
        if is_pinned or (least <= memory and ideal <= IDLE * memory):
            return whole
        job = job._replace(derivative=derivative._replace(is_cramped=True))
        cut = self._variant(job, work, runner)
        return cut if 2 * runner.tape_bytes(cut, work.numbers(cut), 0) < least else whole

    def rehearse(self, job: Job, work: Work, runner: Runner) -> None:
        """Compiles for a call, and refuses it if its arrays are too small."""
        program = self.program(job, work, runner)
        require_bounds(runner.plan(program, work.numbers(program)))

    def perform(
        self, job: Job, work: Work, runner: Runner, budget: int | None = None
    ) -> tuple[dict[str, Any], Routine]:
        return perform(runner, lambda: self.program(job, work, runner), work, budget)

    def _variant(self, job: Job, work: Work, runner: Runner) -> Program:
        if self._tested and not (job.null or job.present):
            null = tuple(name for name in self._tested if work.values[name] is None)
            job = job._replace(null=null, present=tuple(filter(work.number, self._tested)))
        for program in self._variants.get(job, ()):
            if runner.plan(program, work.numbers(program)):
                return program
        key = [self.identity, job, runner.model if job.target.startswith("cpu") else None]
        # Nothing tells the cache when a plugin has been edited.
        is_kept = not (job.derivative and job.derivative.after) and not inspection.is_watching()
        stored = (is_kept and cache.get(key)) or []
        for program in map(Program, stored):
            if runner.plan(program, work.numbers(program)):
                break
        else:
            reals = {slot.name for slot in self.signature.slots if is_real(slot.scalar)}
            example = {name: work.number(name) for name in work.values if name not in reals}
            example[GEOMETRY[6]] = work.geometry[6]
            example |= {f"device {key}": runner.ask(key) for key in ("threads", "memory")}
            with self.compiling() as (compiler, module):
                program = Program(compiler.build(module, job, work.geometry[:3], example))
                if job.derivative and not (self.hosted or self._launched):
                    self._refuse_moved(module, job, program)
            if is_kept:
                cache.put(key, [*stored, program.data][-MAX_VARIANTS:])
        self._variants[job] = [*self._variants.get(job, ()), program][-MAX_VARIANTS:]
        return program

    def _refuse_moved(self, module: Any, job: Job, program: Program) -> None:
        """A copy of an argument is not as far from the others as the argument is."""
        from adlir.compiler import ranges

        for place, positions in ranges(module):
            names = [self.signature.slots[k].name for k in sorted(positions)]
            is_one = any(set(names) <= set(group) for group in job.same)
            if not (is_one or program.copied_inputs.isdisjoint(names)):
                cause = f"cannot differentiate a use of the distance from '{names[0]}' to"
                cause += f" '{names[1]}', since the kernel writes there"
                raise AdlirError(cause, place or self.place, "pass a length")
