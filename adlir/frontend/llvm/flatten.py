"""Makes one function of a kernel and all that it calls."""

from __future__ import annotations

import re

from adlir.frontend.llvm import inliner
from adlir.frontend.llvm.custom import inline_all
from adlir.frontend.llvm.dispatch import has_indirect_calls, with_dispatch
from adlir.frontend.llvm.syntax import ModuleText, Unsupported

MAX_INSTRUCTIONS = 300_000
"""After inlining, and before any of them is simplified away."""


def flatten(text: str, module: ModuleText, symbol: str, entry: str) -> ModuleText:
    """`module` is `text`, indexed. `symbol` is the kernel that the user calls `entry`."""

    def check_size(module: ModuleText) -> None:
        if _inlined_size(module, symbol, {}) > MAX_INSTRUCTIONS:
            cause = f"'{entry}' has more than {MAX_INSTRUCTIONS} instructions"
            raise Unsupported(f"{cause} once its calls are inlined")

    check_size(module)
    module = ModuleText(inlinable(text))
    flat = inline_all(module, symbol, check_size)
    if not has_indirect_calls(flat.functions[symbol][3]):
        return flat
    check_size(module := with_dispatch(module, symbol))
    return inline_all(module, symbol, check_size)


def inlinable(text: str) -> str:
    text = re.sub(r"^ +#dbg_.*\n", "", text, flags=re.MULTILINE)
    return re.sub(
        r"^attributes .*",
        lambda m: re.sub(r" (noinline|optnone)\b", " nounwind", m[0]),
        text,
        flags=re.MULTILINE,
    )


def _inlined_size(module: ModuleText, symbol: str, sizes: dict[str, int]) -> int:
    if symbol not in sizes and symbol in module.functions:
        sizes[symbol], body = 0, module.functions[symbol][3]
        callees = inliner.callees(body)
        sizes[symbol] = body.count("\n") + sum(_inlined_size(module, c, sizes) for c in callees)
    return sizes.get(symbol, 0)
