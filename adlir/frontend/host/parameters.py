"""Wraps a host function in one that takes a value for each slot, and that stores its result."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import replace

from adlir.dialects.hosted import RETURN
from adlir.dialects.signature import SCALAR_BYTES, Layout, Slot, is_real
from adlir.frontend.clang import is_ours
from adlir.frontend.host.failures import Failures
from adlir.frontend.llvm import inliner
from adlir.frontend.llvm.debug_info import DebugInfo, Node, debug_of
from adlir.frontend.llvm.inliner import NAME, llvm_type, split_list
from adlir.frontend.llvm.slots import MAX_VALUE_BYTES, Slots
from adlir.frontend.llvm.syntax import ModuleText, Unsupported

WRAPPER = "@__adlir.host"
HELD = "%held."
"""Begins the name of the copy of a struct that a parameter points to."""
_MOVED = "@__adlir.moved"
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
        self.slots: list[Slot] = []

    def text(self, first: Collection[str], resized: Collection[str]) -> str:
        """It begins with the calls of `first`, and works on copies of the vectors in `resized`."""
        self.slots, self._after = [], list[str]()
        self._lines = [f"call void {function}()" for function in first]
        described = debug_of(self._function[2])
        result = self._result(described)
        declared = split_list(self._function[2])
        if "..." in declared:
            raise Unsupported("a function with a variable number of arguments is not supported")
        arguments = [
            f"{head.rpartition(' ')[0]} {self._parameter(name, kind, name in resized)}"
            for head, (name, kind) in zip(declared, self._debug.parameters(described), strict=True)
        ]
        kind = inliner.result_type(self._function)
        call = f"call {kind} {self._symbol}({', '.join(arguments)})"
        self._lines += [f"%result = {call}" if result else call, *self._after]
        if result:
            (pointer,) = self._take([Slot(RETURN, "ptr", Layout.of(result), SCALAR_BYTES[result])])
            self._store(result, "%result", pointer)
        taken = ", ".join(f"{llvm_type(s.scalar)} %slot.{k}" for k, s in enumerate(self.slots))
        return inliner.define(f"void {WRAPPER}({taken})", [*self._lines, "ret void"])

    def _result(self, subprogram: str) -> str:
        debug = self._debug
        node = debug.resolve(debug.members(debug.node(debug.node(subprogram)["type"])["types"])[0])
        if node and "encoding" not in node:
            cause = "a host function must return a number or nothing"
            raise Unsupported(cause, "call it from one that stores the result through a pointer")
        return debug.scalar(node) if node else ""

    def _take(self, slots: list[Slot]) -> list[str]:
        self.slots += slots
        return [f"%slot.{k}" for k in range(len(self.slots) - len(slots), len(self.slots))]

    def _emit(self, lines: list[str], operation: str) -> str:
        name = f"%v.{len(self._lines) + len(self._after)}"
        lines.append(f"{name} = {operation}")
        return name

    def _store(self, scalar: str, value: str, pointer: str) -> None:
        if scalar == "bool":
            scalar, value = "u8", self._emit(self._lines, f"zext i1 {value} to i8")
        self._lines.append(f"store {llvm_type(scalar)} {value}, ptr {pointer}")

    def _require(self, condition: str, cause: str) -> None:
        """After the call."""
        label = f"check.{len(self._after)}"
        self._after += [f"br i1 {condition}, label %{label}.yes, label %{label}.no", f"{label}.no:"]
        self._after += [self._failures.call(cause), "unreachable", f"{label}.yes:"]

    def _parameter(self, name: str, reference: str, is_resized: bool) -> str:
        debug, node = self._debug, self._debug.resolve(reference)
        is_reference = node.get("tag") in _REFERENCES
        is_indirect = is_reference or node.get("tag") == "DW_TAG_pointer_type"
        target = debug.resolve(node.get("baseType", "")) if is_indirect else node
        is_const = not is_indirect or debug.is_const(node.get("baseType", ""))
        if self._is_library(target) and target["name"].startswith("vector<"):
            return self._vector(name, target, is_resized or not is_indirect, is_const)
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
        if is_value and (is_indirect or slots[0].whole):
            return self._held(name, slots, is_const)
        return self._take(slots)[0]

    def _is_library(self, node: Node) -> bool:
        return "name" in node and is_ours(
            self._debug.node(node.get("file", "")).get("filename", "")
        )

    def _held(self, name: str, slots: list[Slot], is_const: bool) -> str:
        """The caller's value is put together here, so no change to it would get back."""
        members, end = [], 0
        for slot in slots:
            members += [f"[{slot.offset - end} x i8]", llvm_type(slot.scalar)]
            end = slot.offset + SCALAR_BYTES[slot.scalar]
        members.append(f"[{max(0, slots[0].whole - end)} x i8]")
        members = ["i8" if member == "i1" else member for member in members]
        copy = f"{HELD}{len(self.slots)}"
        self._lines.append(f"{copy} = alloca <{{ {', '.join(members)} }}>, align 16")
        for slot, value in zip(slots, self._take(slots), strict=True):
            at = self._emit(self._lines, f"getelementptr i8, ptr {copy}, i64 {slot.offset}")
            self._store(slot.scalar, value, at)
            if not is_const:
                kind = llvm_type("u8" if slot.scalar == "bool" else slot.scalar)
                old, new = (
                    self._emit(s, f"load {kind}, ptr {at}") for s in (self._lines, self._after)
                )
                test = "fcmp ueq" if is_real(slot.scalar) else "icmp eq"
                cause = f"the function changes '{slot.name}', but '{name}' is passed by value"
                self._require(self._emit(self._after, f"{test} {kind} {old}, {new}"), cause)
        return copy

    def _vector(self, name: str, node: Node, is_copied: bool, is_const: bool) -> str:
        """A `std::vector` is the caller's array: its start, its end, and the end of its room."""
        debug, before, after = self._debug, self._lines, self._after
        element = debug.resolve(debug.node(debug.members(node["templateParams"])[0])["type"])
        data, *pools = Slots(debug).of_pointer(name, element)
        if pools or node["name"].startswith("vector<bool") or debug.size(node) != 24:
            raise Unsupported(f"the vector '{name}' must hold numbers, or structs of them")
        given, count = self._take(
            [replace(data, shape=(-1,)), Slot(f"{name}.shape0", "i64", axis=0)]
        )
        size = self._emit(before, f"mul i64 {count}, {debug.size(element)}")
        start, move = given, f"call void @__adlir_copy(ptr {{}}, ptr {{}}, i64 {size})"
        if is_copied:
            start = self._emit(before, f"call ptr @_Znwm(i64 {size})")
            before.append(move.format(start, given))
        end = self._emit(before, f"getelementptr i8, ptr {start}, i64 {size}")
        vector, finals = self._emit(before, "alloca { ptr, ptr, ptr }, align 8"), []
        for k, value in enumerate((start, end, end)):
            at = self._emit(before, f"getelementptr ptr, ptr {vector}, i64 {k}")
            before.append(f"store ptr {value}, ptr {at}")
            finals.append(self._emit(after, f"load ptr, ptr {at}"))
        if is_copied and not is_const:
            same = self._emit(after, f"getelementptr i8, ptr {finals[0]}, i64 {size}")
            cause = f"the function changes the size of '{name}', which is the caller's array"
            self._require(self._emit(after, f"icmp eq ptr {same}, {finals[1]}"), cause)
            after.append(move.format(given, finals[0]))
        elif not is_const:
            pointers = ", ".join(f"ptr {value}" for value in (start, end, *finals[:2]))
            after.append(f"call void {_MOVED}(i32 {self.slots.index(self.slots[-2])}, {pointers})")
        return vector

    def resized(self, body: str) -> tuple[set[str], str]:
        """The vectors that may not be where they were, and the flat `body` without the marks."""
        found = set()
        for marked in re.findall(rf"call void {_MOVED}(\(.*\))", body):
            number, start, end, *finals = split_list(marked)
            if [start, end] != finals:
                found.add(self.slots[int(number.split()[1])].name)
        return found, re.sub(rf"  call void {_MOVED}\(.*\n", "", body)

    @staticmethod
    def declare(text: str) -> str:
        return inliner.declare(text, [_MOVED, "@__adlir_copy", "@_Znwm"])
