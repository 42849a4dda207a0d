"""A vector that a host function takes is the caller's array. One that it returns becomes one."""

from __future__ import annotations

import re
from dataclasses import replace

from adlir.dialects.hosted import RETURN
from adlir.dialects.signature import Slot
from adlir.frontend.host.draft import Draft
from adlir.frontend.llvm.debug_info import DebugInfo, Node
from adlir.frontend.llvm.inliner import split_list
from adlir.frontend.llvm.slots import Slots
from adlir.frontend.llvm.syntax import Unsupported

_MOVED = "@__adlir.moved"
CALLEES = (_MOVED, "@__adlir_copy", "@_Znwm", "@cudaMalloc")
_SIDES = {"vector": "host", "host_vector": "host", "device_vector": "device"}


def side_of(debug: DebugInfo, node: Node) -> str:
    """Where the elements of a library's vector are. It is empty for any other type."""
    return _SIDES.get(debug.library_template(node), "")


class Vector:
    """It has three words. On the host they are its start, its end and the end of its room; on the
    device, its start and two counts of elements."""

    def __init__(self, draft: Draft, debug: DebugInfo, name: str, node: Node) -> None:
        self._draft, self._name = draft, name
        self._is_on_device = side_of(debug, node) == "device"
        self._end_type = "i64" if self._is_on_device else "ptr"
        if "templateParams" not in node:
            raise Unsupported(f"the type of '{name}' is only declared", "include its header")
        element = debug.resolve(debug.node(debug.members(node["templateParams"])[0])["type"])
        self._data, *pools = Slots(debug).of_pointer(name, element)
        self._size = debug.size(element)
        is_packed = element.get("name") == "bool" and not self._is_on_device
        if pools or is_packed or debug.size(node) != 24:
            raise Unsupported(f"the vector '{name}' must hold numbers, or structs of them")
        self.address = draft.emit(
            draft.before, f"alloca {{ ptr{f', {self._end_type}' * 2} }}, align 8"
        )

    def take(self, is_copied: bool, is_const: bool) -> None:
        """A copy may be resized or freed. Any other's changes are marked, for `moved` to find."""
        draft, name, kind = self._draft, self._name, self._end_type
        given, count = draft.take(
            [replace(self._data, shape=(-1,)), Slot(f"{name}.shape0", "i64", axis=0)]
        )
        nbytes = draft.emit(draft.before, f"mul i64 {count}, {self._size}")
        start = self._allocate(draft.before, nbytes, self._is_on_device) if is_copied else given
        draft.before += [_copy(start, given, nbytes)] * is_copied
        end = count
        if not self._is_on_device:
            end = draft.emit(draft.before, f"getelementptr i8, ptr {start}, i64 {nbytes}")
        for k, value in enumerate((f"ptr {start}", f"{kind} {end}", f"{kind} {end}")):
            draft.before.append(f"store {value}, ptr {self._word(draft.before, k)}")
        if is_const:
            return
        final, final_end, final_bytes = self._final()
        if is_copied:
            cause = f"the function changes the size of '{name}', which is the caller's array"
            draft.require(draft.emit(draft.after, f"icmp eq i64 {nbytes}, {final_bytes}"), cause)
            draft.after.append(_copy(given, final, nbytes))
        else:
            both = f"ptr {start}, {kind} {end}, ptr {final}, {kind} {final_end}"
            draft.after.append(f"call void {_MOVED}(i32 {len(draft.slots) - 2}, {both})")

    def give(self) -> None:
        """A copy to `RETURN` tells the run time its size. The allocation calls for a device."""
        draft, (start, _, nbytes) = self._draft, self._final()
        (result,) = draft.take([replace(self._data, name=RETURN)])
        self._allocate(draft.after, "0", is_on_device=True)
        draft.after.append(_copy(result, start, nbytes))

    def _word(self, lines: list[str], k: int) -> str:
        return self._draft.emit(lines, f"getelementptr ptr, ptr {self.address}, i64 {k}")

    def _final(self) -> tuple[str, str, str]:
        """Its first two words after the call, and the bytes of its elements."""
        emit, after = self._draft.emit, self._draft.after
        start = emit(after, f"load ptr, ptr {self._word(after, 0)}")
        end = emit(after, f"load {self._end_type}, ptr {self._word(after, 1)}")
        if self._is_on_device:
            return start, end, emit(after, f"mul i64 {end}, {self._size}")
        last, first = (emit(after, f"ptrtoint ptr {pointer} to i64") for pointer in (end, start))
        return start, end, emit(after, f"sub i64 {last}, {first}")

    def _allocate(self, lines: list[str], nbytes: str, is_on_device: bool) -> str:
        emit = self._draft.emit
        if not is_on_device:
            return emit(lines, f"call ptr @_Znwm(i64 {nbytes})")
        cell = emit(self._draft.before, "alloca ptr")
        emit(lines, f"call i32 @cudaMalloc(ptr {cell}, i64 {nbytes})")
        return emit(lines, f"load ptr, ptr {cell}")


def _copy(target: str, source: str, nbytes: str) -> str:
    return f"call void @__adlir_copy(ptr {target}, ptr {source}, i64 {nbytes})"


def moved(body: str) -> tuple[set[int], str]:
    """The slots of the vectors that may have changed, and a flat `body` without the marks."""
    found = set()
    for marked in re.findall(rf"call void {_MOVED}(\(.*\))", body):
        number, start, end, *finals = split_list(marked)
        if [start, end] != finals:
            found.add(int(number.split()[1]))
    return found, re.sub(rf"  call void {_MOVED}\(.*\n", "", body)
