"""Cuts short the code from which a host function cannot return.

Such code reports an error: it builds a message, prints it, and throws or exits. All of that becomes
one call that says why. The branch to it then becomes a check, so loops keep their single exit.
"""

from __future__ import annotations

import re
from collections import defaultdict

from adlir.frontend.llvm.calls import readable
from adlir.frontend.llvm.inliner import NAME, callees
from adlir.frontend.llvm.syntax import VOID, Instruction, ModuleText, blocks_of, unescape

FAIL = "@__adlir.fail"
"""Takes the number of a cause."""
CHECK = "check"
"""The opcode of a failure under a condition. Its word tells which truth value fails."""
_THROWN = "an exception was thrown"
_CAUSES = {
    r"__(adlir_)?assert_fail(ed)?": "an assertion failed",
    r"__cxa_(re)?throw|__throw_\w+|__libcpp_verbose_abort": _THROWN,
    r"__cxa_pure_virtual": "a pure virtual function was called",
    r"llvm\.trap": "the function trapped",
}
_LIBRARY = {
    "__throw_length_error": "a container is too long, or its size is negative",
    "__throw_bad_array_new_length": "an array is too long, or its size is negative",
    "__throw_out_of_range": "an index is out of range",
}


class Failures:
    def __init__(self) -> None:
        self.causes: list[str] = []

    def call(self, cause: str) -> str:
        if cause not in self.causes:
            self.causes.append(cause)
        return f"call void {FAIL}(i32 {self.causes.index(cause)})"

    def cut(self, module: ModuleText, symbol: str, body: str) -> str:
        if "  unreachable" not in body and "  ret " in body:
            return body
        blocks = blocks_of(body)
        after = {label: re.findall(rf"label (%{NAME})", s[-1]) for label, s in blocks.items()}
        before = defaultdict(list)
        for label, targets in after.items():
            for target in targets:
                before[target].append(label)

        def leading_to(end: str) -> dict[str, str]:
            """The blocks that lead to one which ends so, each with the nearest."""
            found = {label: label for label, s in blocks.items() if s[-1].startswith(end)}
            for label in (pending := list(found)):
                new = [source for source in before[label] if source not in found]
                found |= dict.fromkeys(new, found[label])
                pending += new
            return found

        returning, failing = leading_to("  ret "), leading_to("  unreachable")
        cut = {}
        for label in (label for label in blocks if label not in returning):
            lines = blocks[failing.get(label, label)]
            if label not in failing:
                call = self.call("this loop never ends")
            elif known := re.search(rf"call void {FAIL}\(.*?\)", "\n".join(lines)):
                call = known[0]
            else:
                call = self.call(_cause(module, symbol, lines))
            debug = "".join(re.findall(r", !dbg !\d+", "".join(lines[-2:]))[:1])
            cut[label] = [f"  {call}{debug}", "  unreachable"]
        return "".join(
            "\n".join([f"{label[1:]}:", *lines, ""]) for label, lines in (blocks | cut).items()
        )


def _cause(module: ModuleText, symbol: str, lines: list[str]) -> str:
    """For a block of `symbol` that ends in `unreachable`."""
    last = callees("".join(lines[-2:-1]))
    names = [readable(name) for name in (symbol, *last)]
    for name in [*(key for key in _LIBRARY if key in "".join([symbol, *last])), *names]:
        known = (cause for pattern, cause in _CAUSES.items() if re.fullmatch(pattern, name))
        if cause := _LIBRARY.get(name) or next(known, ""):
            texts = (module.definitions[s] for s in re.findall(r"@\.str[\w.]*", "".join(lines)))
            message = re.search(r'c"(.*?)\\00"', next(texts, ""))
            if message and name == "__cxa_throw":
                return f"{cause}: {unescape(message[1]).decode(errors='replace').strip()}"
            return cause
    return f"{names[1]} was called" if last else "code that cannot be reached was reached"


def with_checks(blocks: dict[str, list[Instruction]]) -> dict[str, list[Instruction]]:
    """Makes a check of each branch to a block that only fails."""
    failing = {
        label: body[0]
        for label, body in blocks.items()
        if body[-1].opcode == "unreachable" and body[0].operands
        if body[0].operands[0].data == FAIL
    }
    for body in blocks.values():
        last = body[-1]
        sides = [k for k, target in enumerate(last.labels) if target in failing]
        if last.opcode == "br" and len(last.labels) == 2 and sides:
            fail = failing[last.labels.pop(sides[0])]
            operands, words = [last.operands.pop(), fail.operands[1]], [str(1 - sides[0])]
            body.insert(-1, Instruction(CHECK, VOID, operands, words, debug=fail.debug))
    return blocks
