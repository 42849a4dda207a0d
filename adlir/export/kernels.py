"""One kernel as C++. A value that is used once becomes part of the expression that uses it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from xdsl.dialects import arith, gpu, math, scf
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import ad, mem, ptx, simt
from adlir.export import arithmetic, declarations, intrinsics, syntax
from adlir.export.accesses import Accesses
from adlir.export.origins import Origins
from adlir.export.syntax import ATOM, Expr, Names, binary, c_type, unary
from adlir.passes.analysis.memory import Memory
from adlir.passes.emit import gpu as choices
from adlir.passes.emit.vectors import vector_additions
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import Loop, arms, body_ops, terminator
from adlir.passes.support.values import (
    ID_OPS,
    axis,
    constant,
    is_pointer,
    is_pure,
    place_at,
    refusal,
    walk,
)

_LONGEST = 56
"""An expression with more characters gets a variable."""
_INDICES = {
    gpu.ThreadIdOp: "threadIdx",
    gpu.BlockIdOp: "blockIdx",
    gpu.BlockDimOp: "blockDim",
    gpu.GridDimOp: "gridDim",
}


class KernelWriter:
    def __init__(
        self, launch: Launch, origins: Origins, names: Mapping[SSAValue, str], has_pairs: bool
    ) -> None:
        """`names` are the wanted ones. With `has_pairs`, sines and cosines come together."""
        self.launch, self._origins, self._wanted, self._has_pairs = (
            launch,
            origins,
            names,
            has_pairs,
        )
        self.accesses = Accesses(memory := Memory(launch.body))
        self._vectors = vector_additions(launch, memory)
        ops = walk(launch.body)
        self.names = Names(arithmetic.library_name(op) for op in ops if _is_call(op))
        self.values: dict[SSAValue, Expr] = {}
        self.lines: list[str] = []
        self._depth, self._quoted = 1, ("", 0)
        self._op: Operation = launch.kernel
        self._indices: dict[tuple[type[Operation], int], Expr] = {}
        self._sines: dict[tuple[SSAValue, Block | None], list[Expr]] = {}
        self._uses: Counter[SSAValue] = Counter()
        self._distant: set[SSAValue] = set()
        """Those that are used in a nested block."""
        for op in reversed(ops):
            if not is_pure(op) or self._uses[op.results[0]]:
                self._uses.update(needed := self._needs(op))
                self._distant.update(
                    v for v in needed if getattr(v.owner, "parent", 0) is not op.parent
                )

    def _needs(self, op: Operation) -> list[SSAValue]:
        if type(op) is mem.OffsetOp:
            return [op.operands[0], *filter(None, self.accesses.subscript(op)[:1])]
        if op in self._vectors:
            members = [member for member in self._vectors[op] if member]
            return [m.operands[0] for m in members[:1]] + [m.operands[1] for m in members]
        return list(op.operands)

    def write(self, name: str) -> list[str]:
        parameters, may_restrict = [], choices.is_alone(self.launch)
        for argument in self.launch.body.args:
            own = self._variable(argument, self._type(argument))
            is_restricted = is_pointer(argument.type) and (may_restrict or own.type[:6] == "const ")
            parameters.append(f"{own.type}{' __restrict__' * is_restricted} {own.text}")
        self._block(self.launch.body)
        threads, least = self.launch.block_size, ", 1" * choices.is_long(self.launch)
        bounds = f"__launch_bounds__({threads}{least}) " if threads else ""
        header = declarations.header(f"__global__ void {bounds}{name}", parameters)
        return [f"{header} {{", *self.lines, "}"]

    def line(self, statement: str) -> None:
        place = place_at(self._op.location)
        if place and place[:2] != self._quoted and statement[0] not in "}#":
            self._quoted = place[:2]
            is_added = self._op.location == self.launch.kernel.location
            quote = "// Added by adlir." if is_added else self._origins.quote(place)
            self.lines.append("    " * self._depth + quote)
        self.lines.append("    " * self._depth + statement)

    @contextmanager
    def _nested(self, opening: str, closing: str = "}") -> Iterator[None]:
        op = self._op
        self.line(f"{opening} {{")
        self._depth += 1
        yield
        self._depth, self._op = self._depth - 1, op
        if closing:
            self.line(closing)

    def _type(self, value: SSAValue) -> str:
        return self.accesses.type_of(value) if is_pointer(value.type) else c_type(value.type)

    def _variable(self, value: SSAValue, kind: str, *alike: SSAValue) -> Expr:
        wanted = next((self._wanted[v] for v in (value, *alike) if v in self._wanted), "t")
        self.values[value] = Expr(self.names.new(wanted), kind)
        return self.values[value]

    def define(self, value: SSAValue, expression: Expr) -> None:
        is_signed = expression.type == "unsigned" and arithmetic.is_used_with_sign(value)
        variable = self._variable(value, "int" if is_signed else expression.type)
        self.line(f"{variable.type} {variable.text} = {expression.text};")

    def _block(self, block: Block) -> list[Expr]:
        for self._op in body_ops(block):
            op = self._op
            if not is_pure(op):
                self._effect(op, [self.values[value] for value in self._needs(op)])
            elif self._uses[op.results[0]]:
                self._pure(op, op.results[0], [self.values[value] for value in self._needs(op)])
        return [self.values[value] for value in terminator(block).operands]

    def _pure(self, op: Operation, result: SSAValue, operands: list[Expr]) -> None:
        kind, is_short = type(op), True
        if kind is arith.ConstantOp:
            found = arithmetic.literal(result)
        elif kind in ID_OPS:
            own = Expr(f"{_INDICES[kind]}.{'xyz'[axis(op)]}", "unsigned")
            found = self._indices.get((kind, axis(op)), own)
        elif kind is mem.NullOp:
            found = Expr("nullptr", "").to("char*")
        elif kind is mem.TableOp:
            found = declarations.declare(self, op, operands)
        elif isinstance(op, ptx.AsmOp):
            found = intrinsics.assembly(self, op, operands)
        elif kind in (math.SinOp, math.CosOp) and self._has_pairs:
            if (key := (op.operands[0], op.parent)) not in self._sines:
                self._sines[key] = intrinsics.sine_and_cosine(self, operands[0])
            found = self._sines[key][kind is math.CosOp]
        elif kind is mem.OffsetOp:
            found = self.accesses.offset(op, operands[0], operands[1] if operands[1:] else None)
            is_short = result not in self._wanted and bool(re.fullmatch(r"\w+\[\w+\]", found.place))
        elif kind is mem.AddressOp:
            found, is_short = operands[0].to("uint64"), False
        elif op.name.startswith(("arith.", "math.")) or kind is simt.MathOp:
            if is_pointer(result.type):
                operands[1:] = [pointer.to(self._type(result)) for pointer in operands[1:]]
            found = arithmetic.compute(op, operands)
            is_short = found is operands[0] and found.level == ATOM
        else:
            raise refusal(op, f"'{op.name}' cannot be written as C++")
        is_once = self._uses[result] == 1 and result not in self._distant
        if is_short or (is_once and result not in self._wanted and len(found.text) <= _LONGEST):
            self.values[result] = found
        else:
            self.define(result, found)

    def _effect(self, op: Operation, operands: list[Expr]) -> None:
        kind, accesses = type(op), self.accesses
        found: Expr | None = None
        if kind is scf.IfOp:
            self._branch(op, operands[0])
        elif kind is simt.BlocksOp:
            self._blocks(op, operands, 2)
        elif op.regions:
            self._loop(Loop(op), operands)
        elif kind in (mem.AllocaOp, mem.DynamicSharedOp):
            self.values[op.results[0]] = declarations.declare(self, op, operands)
        elif kind is mem.LoadOp:
            if self._uses[op.results[0]] or "volatile" in op.properties:
                self.define(op.results[0], accesses.load(op, operands[0]))
        elif kind is mem.StoreOp:
            self.line(accesses.store(op, *operands))
        elif op in self._vectors:
            if operands:
                terms = iter(operands[1:])
                listed = [next(terms) if member else "-0.0f" for member in self._vectors[op]]
                found = syntax.call("adlir::add_vector", "void", operands[0].to("float*"), *listed)
        elif kind is ad.AccumulateOp and accesses.is_private(op):
            self.line(accesses.add_privately(op, *operands))
        elif kind is ad.TakeOp and accesses.is_private(op):
            self.define(op.results[0], old := accesses.load(op, operands[0]))
            self.line(accesses.store(op, operands[0], syntax.real(0.0, old.type)))
        elif isinstance(op, mem.Access):
            found = accesses.atomic(op, operands)
        else:
            found = intrinsics.collective(op, operands)
        if found and op.results and self._uses[op.results[0]]:
            self.define(op.results[0], found)
        elif found:
            self.line(f"{found.text};")

    def _assign(self, variables: Sequence[Expr], values: Sequence[Expr]) -> None:
        """As if all at once."""
        pairs, assigned = [], set[str]()
        for variable, value in zip(variables, values, strict=True):
            value = value.to(variable.type) if variable.type[-1] == "*" else value
            if not assigned.isdisjoint(re.findall(r"\w+", value.text)):
                self.line(f"{variable.type} {(name := self.names.new('next'))} = {value.text};")
                value = Expr(name, variable.type)
            if value.text != variable.text:
                pairs.append((variable, value))
                assigned.add(variable.text)
        for variable, value in pairs:
            self.line(f"{variable.text} = {value.text};")

    def _branch(self, op: Operation, condition: Expr) -> None:
        ends = zip(op.results, *(terminator(arm).operands for arm in arms(op)), strict=True)
        results = [self._variable(result, self._type(result), *given) for result, *given in ends]
        for result in results:
            self.line(f"{result.type} {result.text};")
        taken = [arm for arm in arms(op) if results or body_ops(arm)]
        if not body_ops(arms(op)[0]) and taken:
            condition, taken = unary("!", condition), taken[::-1]
        openings = (f"if ({condition.text})", "} else")
        for opening, arm in zip(openings, taken, strict=False):
            with self._nested(opening, "}" * (arm is taken[-1])):
                self._assign(results, self._block(arm))

    def _loop(self, loop: Loop, operands: list[Expr]) -> None:
        variables, first = [], 3 * loop.is_counted
        for carried, following, result, init in zip(
            loop.carried, loop.nexts, loop.op.results, operands[first:], strict=True
        ):
            variable = self.values[result] = self._variable(carried, self._type(carried), following)
            self.line(f"{variable.type} {variable.text} = {init.to(variable.type).text};")
            variables.append(variable)
        if not loop.is_counted:
            with self._nested("while (true)"):
                again, *nexts = self._block(loop.body)
                self.line(f"bool {(name := self.names.new('again'))} = {again.text};")
                self._assign(variables, nexts)
                self.line(f"if (!{name}) break;")
            return
        k = self.values[loop.body.args[0]] = Expr(self.names.new("k"), c_type(loop.bounds[0].type))
        start, end, step = (bound.to(k.type) for bound in operands[:3])
        # Left to itself, nvcc copies even a long body four times.
        is_long = not loop.trips and any(op.regions for op in loop.body.ops)
        if count := choices.unroll_count(loop) or int(is_long):
            self.line(f"#pragma unroll {count}")
        test = binary(k, "<", end).text
        with self._nested(
            f"for ({k.type} {k.text} = {start.text}; {test}; {k.text} += {step.text})"
        ):
            self._assign(variables, self._block(loop.body))

    def _blocks(self, op: Operation, extents: list[Expr], k: int) -> None:
        """Strides over the grid along axis `k` and those below."""
        if k < 0:
            self._block(op.regions[0].block)
            return
        extent = self._indices[gpu.GridDimOp, k] = extents[k].to("unsigned")
        if constant(op.operands[k]) == 1:
            self._indices[gpu.BlockIdOp, k] = Expr("0u", "unsigned")
            self._blocks(op, extents, k - 1)
        else:
            own, name = "xyz"[k], self.names.new(f"block_{'xyz'[k]}")
            self._indices[gpu.BlockIdOp, k] = Expr(name, "unsigned")
            self.line(f"unsigned {name} = blockIdx.{own};")
            self.line("#pragma unroll 1")
            test = binary(Expr(f"({name} += gridDim.{own})", "unsigned"), "<", extent)
            with self._nested("do", f"}} while ({test.text});"):
                self._blocks(op, extents, k - 1)
        del self._indices[gpu.BlockIdOp, k], self._indices[gpu.GridDimOp, k]


def _is_call(op: Operation) -> bool:
    return "math" in op.name or type(op) in (arith.MinnumfOp, arith.MaxnumfOp)
