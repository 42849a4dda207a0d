"""Wraps a host function in one that takes a value for each slot, and that stores its result."""

from __future__ import annotations

import re
from collections.abc import Collection

from adlir.dialects.hosted import RETURN
from adlir.dialects.signature import SCALAR_BYTES, Layout, Slot, is_real
from adlir.frontend.host import vectors
from adlir.frontend.host.draft import Draft
from adlir.frontend.host.failures import Failures
from adlir.frontend.host.vectors import Vector
from adlir.frontend.llvm import inliner
from adlir.frontend.llvm.debug_info import DebugInfo, debug_of
from adlir.frontend.llvm.inliner import NAME, llvm_type, split_list
from adlir.frontend.llvm.slots import MAX_VALUE_BYTES, Slots
from adlir.frontend.llvm.syntax import ModuleText, Unsupported

WRAPPER = "@__adlir.host"
HELD = "%held."
"""Begins the name of the copy of a struct that a parameter points to."""
_BY_VALUE = re.compile(rf" byval\(%{NAME}\)")
_REFERENCES = ("DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")


def with_objects_in_place(module: ModuleText, debug: DebugInfo) -> str:
    """The GPU's ABI copies every struct that is passed, even one whose bytes may not be copied."""
    marks = set()
    for function in module.functions.values():
        if "byval(" in function[2] and (described := debug_of(function[2])):
            pairs = zip(split_list(function[2])[::-1], debug.parameters(described)[::-1])  # noqa: B905
            for declared, (_, kind) in pairs:
                if "TypePassByReference" in debug.resolve(kind).get("flags", ""):
                    marks.update(_BY_VALUE.findall(declared))
    return _BY_VALUE.sub(lambda mark: "" if mark[0] in marks else mark[0], module.text)


class Wrapper:
    def __init__(
        self, module: ModuleText, debug: DebugInfo, symbol: str, failures: Failures
    ) -> None:
        self._debug, self._failures, self._symbol = debug, failures, symbol
        self._function = module.functions[symbol]
        self._draft = Draft(failures)
        kinds = debug.node(debug.node(debug_of(self._function[2]))["type"])["types"]
        self._result = debug.resolve(debug.members(kinds)[0])
        self.returns = vectors.side_of(debug, self._result)
        self.copied: tuple[str, ...] = ()
        """Both are as `Hosted` has them."""

    @property
    def slots(self) -> list[Slot]:
        return self._draft.slots

    def text(self, first: Collection[str], resized: Collection[str]) -> str:
        """It begins with the calls of `first`, and works on copies of the vectors in `resized`."""
        draft = self._draft = Draft(self._failures)
        self.copied = tuple(sorted(resized))
        draft.before += [f"call void {function}()" for function in first]
        declared, debug = split_list(self._function[2]), self._debug
        if "..." in declared:
            raise Unsupported("a function with a variable number of arguments is not supported")
        if self._result and "encoding" not in self._result and not self.returns:
            cause = "a host function must return a number, a vector or nothing"
            raise Unsupported(cause, "call it from one that stores the result through a pointer")
        vector = Vector(draft, debug, RETURN, self._result) if self.returns else None
        values = [vector.address] if vector else []
        for name, kind in debug.parameters(debug_of(self._function[2])):
            values.append(self._parameter(name, kind, name in resized))
        arguments = [f"{h.rpartition(' ')[0]} {v}" for h, v in zip(declared, values, strict=True)]
        call = f"call {inliner.result_type(self._function)} {self._symbol}({', '.join(arguments)})"
        if vector:
            vector.give()
        elif self._result:
            call, result = f"%result = {call}", debug.scalar(self._result)
            (pointer,) = draft.take([Slot(RETURN, "ptr", Layout.of(result), SCALAR_BYTES[result])])
            draft.store(draft.after, result, "%result", pointer)
        taken = ", ".join(f"{llvm_type(s.scalar)} %slot.{k}" for k, s in enumerate(self.slots))
        lines = [*draft.before, call, *draft.after, "ret void"]
        return inliner.define(f"void {WRAPPER}({taken})", lines)

    def _parameter(self, name: str, reference: str, is_resized: bool) -> str:
        debug, node = self._debug, self._debug.resolve(reference)
        is_reference = node.get("tag") in _REFERENCES
        is_indirect = is_reference or node.get("tag") == "DW_TAG_pointer_type"
        target = debug.resolve(node.get("baseType", "")) if is_indirect else node
        is_const = not is_indirect or debug.is_const(node.get("baseType", ""))
        if vectors.side_of(debug, target):
            vector = Vector(self._draft, debug, name, target)
            vector.take(is_resized or not is_indirect, is_const)
            return vector.address
        leaves = list(Slots(debug).leaves(target, name, 0))
        if owner := next(
            (leaf for leaf in leaves if leaf.scalar == "ptr" and ".__" in leaf.path), None
        ):
            cause = f"'{owner.path.partition('.__')[0]}' is a container"
            raise Unsupported(
                f"{cause}, which the caller cannot pass", "pass its arrays as pointers"
            )
        is_struct = target.get("tag", "").endswith(("structure_type", "class_type"))
        is_small = 0 < debug.size(target) <= MAX_VALUE_BYTES
        is_value = (
            is_reference and is_const and is_small and target.get("tag") != "DW_TAG_array_type"
        )
        if (
            is_indirect
            and not is_value
            and not (is_struct and any(s.scalar == "ptr" for s in leaves))
        ):
            slots = Slots(debug).of_pointer(name, target)
        else:
            slots, is_value = Slots(debug).of(name, target), True
        if table := next((slot for slot in slots if slot.members), None):
            cause = f"'{table.name}' points to pointers, which a host function cannot take"
            raise Unsupported(cause, "pass the pointers themselves, or one struct of them")
        if any(slot.shape for slot in slots):
            raise Unsupported(f"'{name}' is an accessor, which only a kernel can take")
        if is_value and (is_indirect or is_struct or slots[0].whole):
            return self._held(name, slots, is_const)
        return self._draft.take(slots)[0]

    def _held(self, name: str, slots: list[Slot], is_const: bool) -> str:
        """The caller's value is put together here, so no change to it would get back."""
        draft, members, end = self._draft, [], 0
        for slot in slots:
            members += [f"[{slot.offset - end} x i8]", llvm_type(slot.scalar)]
            end = slot.offset + SCALAR_BYTES[slot.scalar]
        members.append(f"[{max(0, slots[0].whole - end)} x i8]")
        members = ["i8" if member == "i1" else member for member in members]
        copy = f"{HELD}{len(self.slots)}"
        draft.before.append(f"{copy} = alloca <{{ {', '.join(members)} }}>, align 16")
        for slot, value in zip(slots, draft.take(slots), strict=True):
            at = draft.emit(draft.before, f"getelementptr i8, ptr {copy}, i64 {slot.offset}")
            draft.store(draft.before, slot.scalar, value, at)
            if not is_const:
                kind = llvm_type("u8" if slot.scalar == "bool" else slot.scalar)
                old, new = (
                    draft.emit(s, f"load {kind}, ptr {at}") for s in (draft.before, draft.after)
                )
                test = "fcmp ueq" if is_real(slot.scalar) else "icmp eq"
                cause = f"the function changes '{slot.name}', but '{name}' is passed by value"
                draft.require(draft.emit(draft.after, f"{test} {kind} {old}, {new}"), cause)
        return copy

    def resized(self, body: str) -> tuple[set[str], str]:
        """The vectors that may not be where they were, and the flat `body` without the marks."""
        slots, body = vectors.moved(body)
        return {self.slots[k].name for k in slots}, body

    @staticmethod
    def declare(text: str) -> str:
        return inliner.declare(text, vectors.CALLEES)
