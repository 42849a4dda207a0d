"""The host's side in C++: a function for each variant, and the launcher that checks and chooses."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects import arith, gpu
from xdsl.ir import Operation, SSAValue

from adlir.dialects import formula, host
from adlir.dialects.signature import GEOMETRY, SCALAR_BYTES, SEED, Slot
from adlir.export import formulas
from adlir.export.declarations import header
from adlir.export.formulas import INT
from adlir.export.syntax import Expr, Names, scalar_type, string, unary
from adlir.job import Derivative
from adlir.passes.support.launch import OUTPUTS, Launch, callee
from adlir.passes.support.regions import body_ops
from adlir.passes.support.values import constant, place_of, text
from adlir.runtime.arguments import Signature

_TAKEN = """Int Call Array call grid block shared_mem stream why least greatest floor_div ceil_div
power is_power distinct dense apart guesses std"""


class Parameter(NamedTuple):
    name: str
    type: str
    size: str = ""
    """For an array: an expression for its bytes."""
    alignment: int = 0


class Parameters:
    """Those of the launcher. Inputs have the names of the IR, and gradients those of `wrt`."""

    def __init__(self, signature: Signature, derivative: Derivative, uses_vectors: bool) -> None:
        self.names = Names(_TAKEN.split())
        self.inputs: dict[str, Parameter] = {}
        self.gradients: dict[str, Parameter] = {}
        self.declared = ["dim3 grid", "dim3 block", "size_t shared_mem", "cudaStream_t stream"]
        self._changing = signature.written | set(derivative.of)
        least = 16 if uses_vectors else 1
        slots = [slot for slot in signature.slots if not slot.name.endswith(".")]
        own = {slot.name: self.names.new(slot.name) for slot in slots}
        for slot in slots:
            name = own[slot.name]
            if slot.pointee:
                size = self.names.new(f"{name}_bytes")
                given = Parameter(name, f"const {_element(slot)}*", size, max(slot.align, least))
                self.inputs[slot.name] = self._declare(given)
                self.declared.append(f"size_t {size}")
            else:
                self.inputs[slot.name] = self._declare(Parameter(name, scalar_type(slot.scalar)))
        for output in derivative.of:
            like = self.inputs[output]
            self.inputs[SEED + output] = self._declare(
                like._replace(name=self.names.new(f"seed_{output}"))
            )
        for varied in derivative.wrt:
            slot, size = signature.buffer(varied), self.inputs.get(varied, Parameter("", "")).size
            assert slot.pointee is not None
            size, alignment = (size, 16) if size else (str(slot.pointee.size), slot.align)
            found = Parameter(self.names.new(f"d_{varied}"), f"{_element(slot)}*", size, alignment)
            self.gradients[varied] = self._declare(found)

    def _declare(self, parameter: Parameter) -> Parameter:
        self.declared.append(f"{parameter.type} {parameter.name}")
        return parameter

    @property
    def passed(self) -> list[str]:
        return [declaration.rpartition(" ")[2] for declaration in self.declared]

    def arrays(self) -> list[str]:
        """The initialiser of an `Array` for each."""
        roles = [
            (
                p,
                "seed"
                if name.startswith(SEED)
                else "output"
                if name in self._changing
                else "input",
            )
            for name, p in self.inputs.items()
        ]
        return [
            f"{{{string(p.name)}, {p.name}, {p.size}, {p.alignment}, Array::{role}}}"
            for p, role in (*roles, *((p, "gradient") for p in self.gradients.values()))
            if p.size
        ]


def _element(slot: Slot) -> str:
    layout = slot.pointee
    scalar = layout and layout.only_scalar
    is_plain = layout and scalar and layout.size == SCALAR_BYTES[scalar] and not slot.also
    return scalar_type(scalar) if scalar and is_plain else "void"


class VariantWriter:
    """Its function gives false, and does nothing, for a call that breaks an assumption."""

    def __init__(self, launch: Launch, parameters: Parameters, kernels: Mapping[str, str]) -> None:
        self._launch, self._parameters, self._kernels = launch, parameters, kernels
        self._names = Names([*_TAKEN.split(), *parameters.passed, *kernels.values()])
        self._values: dict[SSAValue, Expr] = {}
        self._sizes: dict[SSAValue, str] = {}
        self._numbers: list[str] = []
        self._requirements: list[str] = []
        self._work: list[str] = []
        self._guesses = 0
        geometry = [f"{part}.{a}" for part in ("grid", "block") for a in "xyz"] + ["shared_mem"]
        given = {name: Parameter(own, "") for name, own in zip(GEOMETRY, geometry, strict=True)}
        for name, value in launch.inputs.items():
            parameter = (given | parameters.inputs).get(name, Parameter("0", ""))
            self._values[value] = Expr(parameter.name, parameter.type)
            self._sizes[value] = parameter.size
        pairs = zip(launch.returned, launch.read(OUTPUTS), strict=True)
        self._results = {value: parameters.gradients[name] for value, name in pairs}

    def write(self, name: str) -> list[str]:
        for op in body_ops(self._launch.function.body.block):
            self._step(op)
        kept = [f"static std::atomic<long long> guesses[{self._guesses}];"] * bool(self._guesses)
        body = [*kept, *self._numbers, *self._requirements, *self._work, "return true;"]
        start = header(f"bool {name}", ["Call& call", *self._parameters.declared])
        lines = (line for statement in body for line in statement.split("\n"))
        return [f"{start} {{", *(f"    {line}" for line in lines), "}"]

    def _number(self, value: SSAValue) -> Expr:
        """Formulas take a narrow integer for a signed one, as the IR does."""
        found = self._values[value]
        if not found.type.startswith("unsigned"):
            return found._replace(type=found.type if found.type in (INT, "bool") else "int")
        signed = {"unsigned": "int", "unsigned char": "signed char"}.get(found.type)
        return found.to(signed or found.type.removeprefix("unsigned "))._replace(type="int")

    def _define(self, value: SSAValue, expression: Expr) -> None:
        kind = "bool" if expression.type == "bool" else INT
        name = self._names.new(value.name_hint or "t")
        self._numbers.append(f"const {kind} {name} = {expression.text};")
        self._values[value] = Expr(name, kind)

    def _step(self, op: Operation) -> None:
        result = op.results[0] if op.results else None
        if result is None:
            self._statement(op)
        elif isinstance(op, arith.ConstantOp):
            self._values[result] = formulas.number(constant(result))
        elif isinstance(op, host.FormulaOp):
            names = zip(formula.variables(op.text.data), map(self._number, op.values), strict=True)
            found = formulas.translate(op.text.data, dict(names))
            if result.has_one_use() and type(result.get_user_of_unique_use()) is host.AssumeOp:
                self._values[result] = found
            else:
                self._define(result, found)
        elif isinstance(op, host.SizeOp):
            self._values[result] = Expr(self._sizes[op.buffer], "int")
        elif isinstance(op, host.DeviceOp):
            self._values[result] = Expr(f"call.{text(op, 'key')}", INT)
        elif isinstance(op, host.CapacityOp):
            guess, self._guesses = f"guesses[{self._guesses}]", self._guesses + 1
            self._define(result, Expr(f"call.guess({guess})", INT))
            self._buffer(op.report, "report", f"call.report({guess})")
        else:
            self._allocate(op, result)

    def _allocate(self, op: Operation, buffer: SSAValue) -> None:
        given = self._values[op.operands[0]].text
        size = self._sizes[buffer] = (
            self._sizes[op.operands[0]] if type(op) is host.CloneOp else given
        )
        if gradient := self._results.get(buffer):
            self._values[buffer] = Expr(gradient.name, gradient.type)
        else:
            label = "work" if text(op, "label") in self._parameters.inputs else text(op, "label")
            made = f"call.allocate({size})"
            self._buffer(
                buffer, label, f"{size} ? {made} : (void*){given}" if size != given else made
            )
        name = self._values[buffer].text
        if type(op) is host.ZerosOp:
            self._work.append(f"call.zero({name}, {size});")
        elif type(op) is host.CloneOp:
            self._work.append(f"call.copy({name}, {given}, {size});")

    def _buffer(self, value: SSAValue, label: str, made: str) -> None:
        self._values[value] = Expr(name := self._names.new(label), "void*")
        self._work.append(f"void* {name} = {made};")

    def _statement(self, op: Operation) -> None:
        if isinstance(op, gpu.LaunchFuncOp):
            geometry = [self._number(value).text for value in op.operands[:7]]
            shapes = [f"{{{', '.join(geometry[k : k + 3])}}}" for k in (0, 3)]
            arguments = [self._values[value].text for value in op.operands[7:]]
            start = [self._kernels[callee(op)], *shapes, geometry[6]]
            self._work.append(header("call.launch", [*start, *arguments]) + ";")
            return
        fails = unary("!", formulas.truth(self._number(op.operands[0]))).text
        if isinstance(op, host.RequireOp):
            place = place_of(op)
            cause = f"{place._replace(file=place.file.rpartition('/')[2])}: " if place else ""
            self._requirements.append(
                f"if ({fails}) return call.refuse({string(cause + op.cause.data)});"
            )
        else:
            self._numbers.append(f"if ({fails}) return false;")


def write_launcher(
    start: str, parameters: Parameters, variants: Collection[str], block: Sequence[int]
) -> list[str]:
    """`start` is its header."""
    lines = ["Call call(stream, why);", "call.check(grid, {"]
    lines += [f"    {array}," for array in parameters.arrays()]
    lines += ["});", "while (call.must_run()) {"]
    for variant in variants:
        tried = header(f"if ({variant}", ["call", *parameters.passed]) + ") continue;"
        lines += [f"    {line}" for line in tried.split("\n")]
    cause = string(f"this gradient is for blocks of {' by '.join(map(str, block))} threads")
    lines += [f"    call.refuse({cause});", "}", "return call.status;"]
    return [f"{start} {{", *(f"    {line}" for line in lines), "}"]
