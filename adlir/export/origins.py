"""Where a gradient's values come from in the user's source: its lines, and its variables' names."""

from __future__ import annotations

import linecache
import re
from pathlib import PurePath

from xdsl.ir import Operation, SSAValue

from adlir.errors import Place
from adlir.export.syntax import comment
from adlir.frontend.llvm.debug_info import DebugInfo, debug_of
from adlir.frontend.llvm.syntax import ModuleText
from adlir.frontend.source import Source
from adlir.passes.emit.writer import llvm_type
from adlir.passes.support.builder import DERIVED
from adlir.passes.support.launch import Launch
from adlir.passes.support.values import is_pointer, place_at, walk

_VALUE = r"%[-\w.$]+"
_STORE = re.compile(rf"^  store (\w+) ({_VALUE}), ptr ({_VALUE})", re.MULTILINE)


class Origins:
    def __init__(self, source: Source, llvm: str) -> None:
        self._source, self._lines = source, source.text.split("\n")
        self._variables: dict[tuple[Place | None, str], str] = {}
        """By the place and type of an expression that is assigned to one."""
        module = ModuleText(llvm)
        debug = DebugInfo(module, source.name)
        for function in module.functions.values():
            body = function[3]
            declared = dict(re.findall(rf"#dbg_declare\(ptr ({_VALUE}), (!\d+)", body))
            made = dict(re.findall(rf"^  ({_VALUE}) = (.*)$", body, re.MULTILINE))
            for kind, value, slot in _STORE.findall(body):
                place = debug.place(debug_of(made.get(value, "")))
                if place and (name := debug.node(declared.get(slot, "")).get("name")):
                    self._variables.setdefault((place, kind), name)

    def quote(self, place: Place) -> str:
        is_main = place.file == self._source.name and 0 < place.line <= len(self._lines)
        code = self._lines[place.line - 1] if is_main else linecache.getline(place.file, place.line)
        return comment(f"{PurePath(place.file).name}:{place.line}: {code.strip()[:100]}")

    def names(self, launch: Launch, own: set[SSAValue]) -> dict[SSAValue, str]:
        """For the kernel's own values. A derivative has their places, and gets no name."""
        derived: set[SSAValue] = {
            a for a in launch.body.args if is_pointer(a.type) and a not in own
        }
        ops = walk(launch.body)
        for op in ops:
            if op.properties.get("fastmath") == DERIVED or not derived.isdisjoint(op.operands):
                derived.update(op.results)
                holder = op if op.next_op else op.parent_op()
                if holder and holder.regions and holder is not launch.kernel:
                    derived.update([*holder.results, *holder.regions[0].block.args])
        return {
            op.results[0]: name
            for op in ops
            if len(op.results) == 1 and op.results[0] not in derived and not op.regions
            if (name := self._variables.get((place_at(op.location), llvm_type(op.results[0].type))))
            and _is_last(op, derived)
        }


def _is_last(op: Operation, derived: set[SSAValue]) -> bool:
    """Of the operations that one expression has become."""
    users = (use.operation for use in op.results[0].uses)
    return not any(
        user.location == op.location and user.results and user.results[0] not in derived
        for user in users
    )
