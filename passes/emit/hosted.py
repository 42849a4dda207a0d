"""A host function as LLVM IR for the CPU: checked accesses to the arena, and loops that poll."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from xdsl.dialects import arith, scf
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem, protocol, rt, simt
from adlir.dialects.hosted import is_region, split_plane
from adlir.dialects.protocol import ADJOINTS, LIVE, PRIMAL, Fault
from adlir.dialects.signature import padded
from adlir.passes.analysis.steering import measured, steering
from adlir.passes.emit.cpu import CpuEmitter
from adlir.passes.emit.llvm import Emitter
from adlir.passes.emit.requests import Requests
from adlir.passes.emit.stack import Stack
from adlir.passes.emit.writer import Unit
from adlir.passes.support.launch import Launch
from adlir.passes.support.values import (
    DIVISIONS,
    ID_OPS,
    LOOPS,
    accessed_type,
    bits,
    constant,
    is_float,
    is_pointer,
    is_speculatable,
    number,
    refusal,
    size_of,
    text,
    walk,
)

_FUEL = 2**28
"""About how many instructions run between two looks for Ctrl-C."""
_ON_STACK = 4096
"""A larger variable is in memory that the caller supplies, since a thread's stack may be small."""
_UNPOLLED_TRIPS = 64


class HostEmitter(CpuEmitter):
    """`%thread` is the call's record. See `protocol`."""

    LOCAL_LIMIT = 2**40
    TOLERATES_DIVISION = False

    def __init__(self, launch: Launch, unit: Unit) -> None:
        super().__init__(launch, unit, check=False)
        pointers = (a for a in launch.body.args if is_pointer(a.type))
        labels = {argument: launch.label(argument) for argument in pointers}
        self.regions: dict[SSAValue, tuple[int, str]] = {
            a: split_plane(name) for a, name in labels.items() if is_region(name)
        }
        """The plane and the name of each."""
        ops = walk(launch.body)
        self.tagged = self._named(op for op in ops if _reads_tags(op))
        """The regions whose stores say what they leave."""
        if any(type(op) is rt.ExpectOp for op in ops):  # what it finds may be copied from anywhere
            self.tagged = {name for _, name in self.regions.values()}
        self.copied = self._named(op for op in ops if type(op) is rt.ReverseCopyOp)
        """The regions whose adjoints need their kinds."""
        self.requests, self.stack = Requests(self), Stack(self)
        self.locals = 0
        self.is_polled = True
        self.fuel = self.variable("i64", str(_FUEL))

    def _named(self, ops: Iterable[Operation]) -> set[str]:
        operands = (operand for op in ops for operand in op.operands if is_pointer(operand.type))
        roots = (root for operand in operands for root in self.memory.targets(operand))
        return {self.regions[root][1] for root in roots if root in self.regions}

    def emit(self) -> dict[str, Any]:
        self.tags = self.member("ptr", "tags")
        self.kinds = self.member("ptr", "kinds")
        details, found = super().emit(), steering(self.launch.body, self.memory)
        inputs = (a for a in self.launch.body.args if a in found)
        inputs = (a for a in inputs if is_float(a.type) or is_pointer(a.type))
        copies = (site for site, op in self.requests.copies.items() if op.region in found)
        addresses = (a for a in self.launch.body.args if a in measured(found, self.memory))
        return details | {
            "steering": {
                "inputs": list(map(self.launch.label, inputs)),
                "addresses": list(map(self.launch.label, addresses)),
                "copies": list(copies),
            },
            "locals": self.locals,
            "frame": self.stack.largest,
            "words": self.requests.most_words,
            "requests": self.requests.served,
        }

    def variable(self, kind: str, initial: str) -> str:
        name = f"%{self.fresh('variable')}"
        self.entry += [f"  {name} = alloca {kind}", f"  store {kind} {initial}, ptr {name}"]
        return name

    def place_of_member(self, name: str) -> str:
        return self.value(f"getelementptr i64, ptr %thread, i64 {protocol.FIELDS.index(name)}")

    def member(self, kind: str, name: str) -> str:
        return self.value(f"load {kind}, ptr {self.place_of_member(name)}")

    def when(self, condition: str, action: Callable[[], None]) -> None:
        def taken() -> list[str]:
            action()
            return []

        self.choose(condition, (), taken, list)

    def rarely(self, condition: str, action: Callable[[], None]) -> None:
        self.when(self.call("i1", "llvm.expect.i1", f"i1 {condition}", "i1 false"), action)

    def leave(self) -> None:
        self.line("br label %exit")
        self.begin(self.fresh("dead"))

    def attempt(self, function: str, *arguments: str, attributes: str = "") -> None:
        """Calls the run time, and ends the call if that says so."""
        name, attributes = f"adlir_host_{function}", f"nounwind {attributes}"
        status = self.call("i32", name, "ptr %thread", *arguments, attributes=attributes)
        self.rarely(self.value(f"icmp eq i32 {status}, 0"), self.leave)

    def fail(self, site: str, fault: Fault, address: str = "0") -> None:
        details = (site, f"i32 {fault.value}", f"i64 {address}")
        self.call("i32", "adlir_host_fail", "ptr %thread", *details, attributes="cold nounwind")
        self.leave()

    def require(self, holds: str, site: str, fault: Fault, address: str = "0") -> None:
        self.when(self.value(f"xor i1 {holds}, true"), lambda: self.fail(site, fault, address))

    def fail_unless(self, holds: str, site: str, function: str) -> None:
        self.require(holds, site, Fault.FAILED if function == "adlir_trap" else Fault.OUT_OF_BOUNDS)

    def hardware_id(self, kind: type[Operation], axis: int) -> str:
        return "1" if ID_OPS.index(kind) > 1 else "0"

    def shared(self, op: Operation) -> str:
        raise refusal(op, "host code has no shared memory")

    def collective(self, op: Operation) -> str | None:
        if type(op) not in (simt.PrintOp, simt.TrapOp, simt.FenceOp):
            raise refusal(op, "host code has no block and no warp")
        return super().collective(op)

    def results(self, op: Operation) -> Sequence[str | None]:
        if isinstance(op, rt.Request):
            return self.requests.emit(op)
        if type(op) is rt.PushOp:
            self.stack.push(op.operands)
            return []
        if type(op) is rt.PopOp:
            return self.stack.pop(op.results)
        if isinstance(op, rt.ExpectOp):
            self._expect(op)
            return []
        if type(op) is rt.FailOp:
            self.fail(self.site(op, text(op, "cause")), Fault.FAILED)
            return []
        if type(op) is mem.AllocaOp and number(op, "size") > _ON_STACK:
            start, self.locals = self.locals, self.locals + padded(number(op, "size"))
            base = self.member("ptr", "locals")
            return [self.value(f"getelementptr i8, ptr {base}, i64 {start}")]
        if type(op) in DIVISIONS and not is_speculatable(op):
            self._check_division(op)
        return super().results(op)

    def _check_division(self, op: Operation) -> None:
        dividend, divisor = map(self.typed, op.operands)
        site = self.site(op, "an integer is divided by zero")
        self.require(self.value(f"icmp ne {divisor}, 0"), site, Fault.FAILED)
        if type(op) in (arith.DivSIOp, arith.RemSIOp):
            least = -(1 << (bits(op.operands[0].type) - 1))
            tests = [
                self.value(f"icmp ne {dividend}, {least}"),
                self.value(f"icmp ne {divisor}, -1"),
            ]
            site = self.site(op, "an integer division overflows")
            self.require(self.any_of(tests), site, Fault.FAILED)

    def structured(self, op: Operation) -> Sequence[str]:
        outer, self.is_polled = self.is_polled, not _is_brief(op)
        try:
            return super().structured(op)
        finally:
            self.is_polled = outer

    def cycle(
        self,
        kinds: Sequence[str],
        inits: Sequence[str],
        body: Callable[[list[str]], tuple[str, list[str]]],
        unroll: int = 0,
    ) -> list[str]:
        def polled(carried: list[str]) -> tuple[str, list[str]]:
            start = len(self.lines)
            found = body(carried)
            if self.is_polled:
                self._burn(len(self.lines) - start + 8)
            return found

        return super().cycle(kinds, inits, polled, unroll)

    def _burn(self, cost: int) -> None:
        def poll() -> None:
            self.attempt("poll", attributes="memory(inaccessiblemem: readwrite)")
            self.line(f"store i64 {_FUEL}, ptr {self.fuel}")

        left = self.value(f"sub i64 {self.value(f'load i64, ptr {self.fuel}')}, {cost}")
        self.line(f"store i64 {left}, ptr {self.fuel}")
        self.rarely(self.value(f"icmp slt i64 {left}, 0"), poll)

    def atomic(self, op: Operation, spaces: set[str], scope: str = "") -> str:
        if type(op) in (ad.AccumulateOp, ad.TakeOp) and bits(accessed_type(op)) > 16:
            return self.plain(op) or ""
        return super().atomic(op, spaces, scope)

    def access(self, op: Operation) -> str | None:
        roots = list(self.memory.targets(op.operands[0]))
        regions = [root for root in roots if root in self.regions]
        if not regions:
            return super().access(op)
        if len(regions) < len(roots) or len({self.regions[root][0] for root in roots}) > 1:
            raise refusal(op, "this pointer may point both into a region and elsewhere")
        plane, names = self.regions[roots[0]][0], {self.regions[root][1] for root in roots}
        here, base = (
            self.value(f"ptrtoint {self.typed(p)} to i64") for p in (op.operands[0], roots[0])
        )
        address, site = self.value(f"sub i64 {here}, {base}"), self.site(op)
        kind = accessed_type(op)
        plain = bytes([LIVE]) * size_of(kind)
        left = protocol.tags_of(str(kind)) if _leaves_real(op) else plain
        self._require_below_top(address, site)
        if plane == PRIMAL:
            word, live = f"i{8 * len(plain)}", _number(plain)
            found = self.value(f"and {self._tags_at(address, len(plain))}, {live}")
            is_live = self.value(f"icmp eq {word} {found}, {live}")
            self.require(is_live, site, Fault.BAD_ADDRESS, address)
            if names & self.tagged and type(op) is not mem.LoadOp:
                self._mark(self.tags, address, left)
        elif plane >= ADJOINTS and names & self.copied and _leaves_real(op):
            self._mark(self.kinds, address, left)
        return Emitter.access(self, op)

    def _expect(self, op: rt.ExpectOp) -> None:
        address, site, size = self.names[op.address], self.site(op), size_of(op.kind)
        self._require_below_top(address, site)
        tags, live = self._tags_at(address, size), _number(bytes([LIVE]) * size)
        reals = self.value(f"and {tags}, {protocol.KIND_BITS * live}")
        tests = [self.value(f"icmp eq i{8 * size} {reals}, 0")]
        if is_float(op.kind):
            tests.append(self.value(f"icmp eq {tags}, {_number(protocol.tags_of(str(op.kind)))}"))
        self.require(self.any_of(tests), site, Fault.PUNNED)

    def _require_below_top(self, address: str, site: str) -> None:
        """The planes go on for a little past it, so that the size of an access does not matter."""
        is_below = self.value(f"icmp ult i64 {address}, {self.member('i64', 'top')}")
        self.require(is_below, site, Fault.BAD_ADDRESS, address)

    def _tags_at(self, address: str, size: int) -> str:
        word, place = f"i{8 * size}", self._in_plane(self.tags, address)
        return f"{word} {self.value(f'load {word}, ptr {place}, align 1')}"

    def _in_plane(self, plane: str, address: str) -> str:
        return self.value(f"getelementptr i8, ptr {plane}, i64 {address}")

    def _mark(self, plane: str, address: str, tags: bytes) -> None:
        place = self._in_plane(plane, address)
        self.line(f"store i{8 * len(tags)} {_number(tags)}, ptr {place}, align 1")


def _reads_tags(op: Operation) -> bool:
    """A launch may, since it uploads managed memory."""
    flag = "active" if type(op) is rt.CopyOp else "tangent" if type(op) is rt.LaunchOp else ""
    return flag in op.properties or type(op) is rt.ReverseLaunchOp


def _is_brief(op: Operation) -> bool:
    """Whether it is an innermost loop of a few trips, which LLVM may unroll."""
    if type(op) is not scf.ForOp or any(type(inner) in LOOPS for inner in walk(op)):
        return False
    start, end = map(constant, op.operands[:2])
    return start is not None and end is not None and end - start <= _UNPOLLED_TRIPS


def _number(tags: bytes) -> int:
    return int.from_bytes(tags, "little")


def _leaves_real(op: Operation) -> bool:
    return type(op) not in (mem.LoadOp, ad.TakeOp) and is_float(accessed_type(op))
