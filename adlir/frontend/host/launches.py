"""Ties the host's stand-ins for kernels and for device variables to the device's side.

A kernel's stub is written anew, to load each slot of the kernel from its arguments.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from adlir.dialects.hosted import Launched
from adlir.dialects.signature import GEOMETRY, Slot, Variable
from adlir.errors import AdlirError, Place
from adlir.frontend.clang import launched_side
from adlir.frontend.host.splicing import slots_of, splice
from adlir.frontend.llvm import inliner
from adlir.frontend.llvm.calls import readable
from adlir.frontend.llvm.debug_info import DebugInfo, debug_of
from adlir.frontend.llvm.inliner import NAME, llvm_type
from adlir.frontend.llvm.kernel import import_kernel, variables_of
from adlir.frontend.llvm.syntax import ModuleText, Unsupported
from adlir.frontend.llvm.variables import Declaration, is_settable
from adlir.frontend.source import Source
from adlir.passes.analysis.distances import Ranges, ranges_of
from adlir.passes.analysis.memory import Memory
from adlir.passes.support.launch import kernels

LAUNCH = "@__adlir.launch"
"""Takes the number of a kernel in `Device.kernels`, the geometry, and a value for each slot."""
_REGISTERED = re.compile(rf"@__cudaRegister(Function|Var)\(ptr %\d+, ptr (@{NAME}), ptr (@\d+)")
_SETUP = re.compile(rf"call i32 @cudaSetupArgument\(ptr (%{NAME}),.*")
_NO_POINTERS = "the elements of a Thrust range, and what a functor points to, must hold no pointers"


class Kernel(NamedTuple):
    launched: Launched
    slots: list[Slot]
    """Of its parameters."""
    written: set[str]
    """The names of the slots through which it may write."""
    variables: list[str]
    """The symbols of those that it uses."""
    refusal: AdlirError | Unsupported | None = None
    """Which counts only if a launch is left once the host function is simplified."""
    is_ours: bool = False
    """Whether it comes from one of our headers, and so has no place of its own."""
    ranges: Ranges = ()


class _Unfused(Exception):
    pass


def import_launched(llvm: str, launched: Launched, source: Source) -> ModuleOp:
    """With a pointer for each variable. `llvm` is the device's side."""

    def imported(symbol: str) -> ModuleOp:
        call = Place(*launched.call) if launched.call else None
        return import_kernel(launched_side(llvm, symbol), launched.name, source, True, call)

    module = imported(launched.symbol)
    for symbol, *names in launched.spliced:
        if not splice(kernels(module)[0], kernels(imported(symbol))[0], names):
            raise _Unfused
    return module


class Device:
    def __init__(self, llvm: str, host: ModuleText, source: Source) -> None:
        self._llvm, self._source = llvm, source
        self._module = ModuleText(llvm)
        self._debug = DebugInfo(self._module, source.name)
        self._names: dict[str, dict[str, str]] = {"Function": {}, "Var": {}}
        for kind, symbol, name in _REGISTERED.findall(host.text):
            self._names[kind][symbol] = re.findall(r'c"(.*)\\00"', host.definitions[name])[0]
        self.kernels: list[Kernel] = []

    def is_variable(self, symbol: str) -> bool:
        """Whether this symbol of the host stands for a variable of the device."""
        return symbol in self._names["Var"]

    def variable(self, symbol: str) -> Variable:
        symbol = f"@{self._names['Var'][symbol]}"
        if not is_settable(self._debug, self._module.definitions.get(symbol, "")):
            raise Unsupported(f"'{readable(symbol)}' is const, so it is compiled into the kernels")
        return Declaration(self._module, self._debug, symbol).variable()

    def with_launches(self, host: ModuleText, reached: list[str]) -> str:
        """The host's text, in which the stubs among `reached` launch their kernels."""
        stubs = [s for s in reached if s in self._names["Function"] and s in host.functions]
        self.kernels = [self._kernel(self._names["Function"][stub]) for stub in stubs]
        text = inliner.edit(
            host, lambda f, body: _stub(body, stubs.index(f)) if f in stubs else body
        )
        text = re.sub(r"^(define .*__device_stub__.*) !dbg !\d+", r"\1", text, flags=re.MULTILINE)
        text += "".join(_launcher(k, kernel) for k, kernel in enumerate(self.kernels))
        return inliner.declare(text + _dispatcher(stubs), [LAUNCH, "@__adlir_take_geometry"])

    def fused(self, reader: Kernel, producer: Kernel, names: tuple[str, ...]) -> Kernel | None:
        """The reader, with the producer's elements in place of what the slots `names` point to."""
        symbol = producer.launched.symbol.replace("produce_kernel", "element_kernel", 1)
        launched = reader.launched._replace(spliced=(*reader.launched.spliced, (symbol, *names)))
        if reader.variables or producer.variables:
            return None
        try:
            (kernel,) = kernels(import_launched(self._llvm, launched, self._source))
        except _Unfused:
            return None
        return reader._replace(launched=launched, slots=slots_of(kernel), ranges=())

    def _kernel(self, name: str) -> Kernel:
        function = self._module.functions.get(f"@{name}")
        if not function:
            cause = (
                f"the kernel '{readable(name)}' has another name in device code than in host code"
            )
            hint = "no lambda, type or launch may depend on __CUDA_ARCH__"
            return Kernel(Launched(name, name), [], set(), [], Unsupported(cause, hint))
        launched = Launched(self._debug.function_name(function[2]) or readable(name), name)
        is_ours = self._debug.place(debug_of(function[2])) is None
        if is_ours:
            launched = launched._replace(name=launched.name.partition("<")[0])
        try:
            module = import_kernel(launched_side(self._llvm, name), launched.name, self._source)
        except AdlirError as refusal:
            if is_ours and "holds pointers" in refusal.cause:
                refusal.cause = _NO_POINTERS
            return Kernel(launched, [], set(), [], refusal)
        (kernel,) = kernels(module)
        slots = slots_of(kernel)
        memory, pairs = Memory(kernel.body.block), zip(slots, kernel.body.block.args, strict=True)
        written = {slot.name for slot, argument in pairs if argument in memory.written}
        if table := next((slot for slot in slots if slot.members), None):
            cause = (
                f"cannot launch '{launched.name}' from host code: '{table.name}' points to pointers"
            )
            cause = _NO_POINTERS if is_ours else cause
            hint = "pass the pointers themselves, or a struct of them by value"
            return Kernel(launched, [], set(), [], Unsupported(cause, hint))
        variables = [data["symbol"] for data in variables_of(module)]
        parameters = [slot for slot in slots if not slot.is_variable]
        ranges = [ks for ks in ranges_of(kernel.body.block, memory) if max(ks) < len(parameters)]
        return Kernel(launched, parameters, written, variables, None, is_ours, ranges)


def _stub(body: str, number: int) -> str:
    """clang's own passes the address of each argument to `cudaSetupArgument`."""
    body = re.sub(r", !dbg !\d+", "", body)
    addresses = _SETUP.findall(body)
    lines = [f"%stub.all = alloca [{len(addresses) + 1} x ptr]"]
    for k, address in enumerate(addresses):
        lines += [f"%stub.{k} = getelementptr ptr, ptr %stub.all, i64 {k}"]
        lines += [f"store ptr {address}, ptr %stub.{k}"]
    lines += [f"call void {LAUNCH}.{number}(ptr %stub.all)", "ret void"]
    end = re.search(r"^  %\S+ = call i32 @cuda(SetupArgument|Launch)\(", body, re.MULTILINE)
    assert end is not None
    return body[: end.start()] + "".join(f"  {line}\n" for line in lines)


def _launcher(number: int, kernel: Kernel) -> str:
    """A function of the array of the arguments' addresses."""
    lines = [f"%geometry = alloca [{len(GEOMETRY)} x i64]"]
    lines += ["call void @__adlir_take_geometry(ptr %geometry)"]
    values = [f"i32 {number}"]
    for k in range(len(GEOMETRY)):
        lines += [f"%g{k}.at = getelementptr i64, ptr %geometry, i64 {k}"]
        lines += [f"%g{k} = load i64, ptr %g{k}.at"]
        values.append(f"i64 %g{k}")
    parameters = list(dict.fromkeys(slot.parameter for slot in kernel.slots))
    for k, slot in enumerate(kernel.slots):
        kind, index = llvm_type(slot.scalar), parameters.index(slot.parameter)
        lines += [f"%a{k}.in = getelementptr ptr, ptr %all, i64 {index}"]
        lines += [f"%a{k}.of = load ptr, ptr %a{k}.in"]
        lines += [f"%a{k}.at = getelementptr i8, ptr %a{k}.of, i64 {slot.offset}"]
        if slot.name.endswith("."):  # an empty struct
            lines += [f"%a{k} = add i8 0, 0"]
        elif kind == "i1":
            lines += [f"%a{k}.byte = load i8, ptr %a{k}.at", f"%a{k} = trunc i8 %a{k}.byte to i1"]
        else:
            lines += [f"%a{k} = load {kind}, ptr %a{k}.at"]
        values.append(f"{kind} %a{k}")
    lines += [f"call void {LAUNCH}({', '.join(values)})", "ret void"]
    return inliner.define(f"void {LAUNCH}.{number}(ptr %all)", lines)


def _dispatcher(stubs: list[str]) -> str:
    """What `cudaLaunchKernel` calls."""
    lines = []
    for k, stub in enumerate(stubs):
        lines += [f"%is{k} = icmp eq ptr %kernel, {stub}"]
        lines += [f"br i1 %is{k}, label %launch{k}, label %next{k}"]
        lines += [f"launch{k}:", f"call void {LAUNCH}.{k}(ptr %all)", "ret void", f"next{k}:"]
    lines += ["call void @__adlir_no_kernel()", "ret void"]
    function = inliner.define("void @__adlir_dispatch_launch(ptr %kernel, ptr %all)", lines)
    return inliner.declare(function, ["@__adlir_no_kernel"])
