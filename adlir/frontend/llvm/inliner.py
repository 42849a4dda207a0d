"""Runs LLVM's inliner over a module's text, and edits the functions in it.

A call is kept from being inlined by making it one of a placeholder, which has no definition.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import llvmlite.binding as llvm

from adlir.backends.optimize import nvptx_machine
from adlir.frontend.llvm.flow_graph import components
from adlir.frontend.llvm.syntax import ModuleText, unescape

NAME = r'(?:"[^"]*"|[-\w.$]+)'
TYPE = rf"(?:void|i\d+|half|bfloat|float|double|ptr|%{NAME}|[<{{\[].*[>}}\]])"
SYMBOL = re.compile(rf"@{NAME}")
REALS = {"f16": "half", "bf16": "bfloat", "f32": "float", "f64": "double"}

_LIFETIME = re.compile(r"^  call void @llvm\.lifetime\..*\n", re.MULTILINE)
"""The inliner adds these, and they would forbid us to move a variable."""
_ROUND = ("always_inliner", "sroa", "sroa", "sccp")
INLINE = ("global_dead_code_eliminate", *_ROUND, *_ROUND, "aggressive_dce", "instruction_namer")
"""The first round can reveal the target of a function pointer. More would blur loops and types."""


def parse(text: str, context: Any) -> Any:
    if re.search(
        r'declare void @("|__adlir\.)', text
    ):  # we have edited it, and LLVM aborts if it finds a fault itself
        bare = text.replace('!"Debug Info Version"', '!"unchecked"')
        bare = re.sub(r",? !dbg !\d+|^!llvm\.dbg\.cu .*", "", bare, flags=re.MULTILINE)
        llvm.parse_assembly(bare, llvm.create_context()).verify()
    return llvm.parse_assembly(text, context)


def run(text: str, keep: Collection[str], passes: Iterable[str] = INLINE) -> ModuleText:
    """Every function may be inlined, and all but those in `keep` may then be dropped."""
    module = parse(text, llvm.create_context())
    kept = {unescape(symbol.strip('@"')).decode() for symbol in keep}
    for function in module.functions:
        if not function.is_declaration:
            function.linkage = "external" if function.name in kept else "internal"
            function.add_function_attribute("alwaysinline")
    builder = llvm.create_pass_builder(nvptx_machine(90), llvm.create_pipeline_tuning_options(0))
    manager = llvm.create_new_module_pass_manager()
    for name in passes:
        getattr(manager, f"add_{name}_pass")()
    manager.run(module, builder)
    return ModuleText(_LIFETIME.sub("", str(module)))


def placeholder(kind: str, symbol: str) -> str:
    return f'@"{kind} {symbol[1:].strip(chr(34))}"'


def declare(text: str, symbols: Iterable[str]) -> str:
    """A call need not have the type that its callee is declared with."""
    known = set(re.findall(rf"^de(?:clare|fine) [^@\n]*(@{NAME})", text, re.MULTILINE))
    return text + "".join(f"declare void {s}()\n" for s in dict.fromkeys(symbols) if s not in known)


def define(head: str, lines: Iterable[str]) -> str:
    body = "".join(f"{line}\n" if line.endswith(":") else f"  {line}\n" for line in lines)
    return f"define {head} {{\nentry:\n{body}}}\n"


def llvm_type(scalar: str) -> str:
    """That of a scalar of a `Layout`."""
    return REALS.get(scalar) or {"bool": "i1", "ptr": "ptr"}.get(scalar) or f"i{scalar[1:]}"


def renamed(code: str, names: Mapping[str, str]) -> str:
    return SYMBOL.sub(lambda match: names.get(match[0], match[0]), code)


def edit(module: ModuleText, change: Callable[[str, str], str]) -> str:
    """The module's text, with each function's body as `change` makes it of its symbol and body."""
    pieces, end = [], 0
    for symbol, function in module.functions.items():
        pieces += [module.text[end : function.start(3)], change(symbol, function[3])]
        end = function.end(3)
    return "".join([*pieces, module.text[end:]])


def callees(body: str) -> list[str]:
    return re.findall(rf"call [^@\n]*(@{NAME})\(", body)


def result_type(function: re.Match[str]) -> str:
    found = re.search(rf"({TYPE}) $", function[0][: function[0].index("@")])
    assert found is not None
    return found[1]


def code_of(module: ModuleText, symbol: str) -> str:
    """A function's body, or a variable's definition."""
    function = module.functions.get(symbol)
    return function[3] if function else module.definitions.get(symbol, "")


def reached(
    module: ModuleText, start: str, also: Callable[[str], Iterable[str]] = lambda _: ()
) -> dict[str, None]:
    """The symbols that `start` names, and those that they name, in a fixed order."""
    groups = components([start], lambda s: [*SYMBOL.findall(code_of(module, s)), *also(s)])
    return dict.fromkeys(symbol for group in groups for symbol in group)


def split_list(text: str) -> list[str]:
    """The items of the list in parentheses that `text` starts with."""
    items, depth, start = [], 0, 1
    for token in re.finditer(r'"[^"]*"|[][(){}<>,]', text):
        depth += (token[0] in "([{<") - (token[0] in ")]}>")
        if depth == 0 or (depth == 1 and token[0] == ","):
            items.append(text[start : token.start()].strip())
            start = token.end()
        if depth == 0:
            break
    return [item for item in items if item]
