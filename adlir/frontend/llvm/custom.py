"""Inlines the custom derivatives of `<adlir.h>` beside the calls of their functions.

A call becomes one of the function's wrapper, from `adlir/rules.h`. That holds each rule in a branch
which is never taken, and markers that `markers.py` makes operations of.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from math import gcd

from adlir.frontend.llvm import inliner
from adlir.frontend.llvm.calls import readable
from adlir.frontend.llvm.inliner import NAME, REALS, SYMBOL, TYPE, edit, placeholder, renamed
from adlir.frontend.llvm.recursion import remove_recursion
from adlir.frontend.llvm.syntax import ModuleText, Parser, Unsupported

MAX_SCALARS = 1024
"""In one value that a rule takes, or whose gradient is stopped."""
_MODES = ("vjp", "jvp")
_ENTRY = re.compile(r'^(@"?\w*__adlir_(vjp|jvp)_\d[^=]* = [^{\n]*)(\{ .* \})', re.MULTILINE)
_EACH = re.compile(
    rf"  call void @__adlir_each_(\w+)\(ptr[^,\n]* (%{NAME}), ptr[^,\n]* (\S+), ptr[^,\n]* (\S+), "
    r"i32[^,\n]* (\S+)\).*"
)
_STORE = re.compile(r"  store (volatile )?(half|bfloat|float|double) (%\S+)(, ptr .*)")
_ATOMIC = re.compile(
    r"(  .*call .*@__adlir_atomic_\w+\(ptr .*, (half|bfloat|float|double) .*?)(%\S+)(\).*)"
)


@dataclass
class _Rules:
    """Those of one function."""

    wrapper: str
    outputs: str
    rules: dict[str, str] = field(default_factory=dict)
    adapters: dict[str, str] = field(default_factory=dict)


def _marker(kind: str, detail: str = "") -> str:
    return placeholder(f"__adlir_{kind}", f"@{detail}")


def inline_all(module: ModuleText, kernel: str, check: Callable[[ModuleText], None]) -> ModuleText:
    """`check` sees the module before each round of inlining."""
    if "@__adlir_each_" in module.text:
        module = ModuleText(_declared(edit(module, lambda _, body: _by_scalar(module, body))))
    found = _reached(module, kernel)
    if "__adlir_vjp_" in module.text or "__adlir_jvp_" in module.text:
        module = ModuleText(_ENTRY.sub(r"\1zeroinitializer", module.text))
    if not found:
        return inliner.run(remove_recursion(module, [kernel]), [kernel])

    adapters = [adapter for rules in found.values() for adapter in rules.adapters.values()]
    keep = [kernel, *found, *adapters, *(rules.wrapper for rules in found.values())]
    plain = {placeholder("ruled", f): f for f in found}
    module = ModuleText(_declared(edit(module, lambda f, body: _tied(found, f, body))))
    check(module)
    module = inliner.run(remove_recursion(module, keep), keep)
    # What a function with a rule calls is never differentiated, and needs no rule.
    text = edit(module, lambda f, body: renamed(body, plain) if f in found else body)
    module = inliner.run(remove_recursion(ModuleText(text), keep), keep)
    text = _declared(edit(module, lambda f, body: _finished(module, kernel, found, f, body)))

    # A second derivative differentiates the rules, so the calls in them have rules too.
    wrapped = {name: found[f].wrapper for name, f in plain.items()}
    adapted = {placeholder("adapter", adapter): adapter for adapter in adapters}
    module = ModuleText(text)
    for names in (wrapped, adapted, wrapped, adapted, plain):
        text = edit(module, lambda f, body: renamed(body, names) if f == kernel else body)
        if text != module.text:
            check(ModuleText(text))
            module = inliner.run(text, keep)
    return inliner.run(module.text, [kernel])


def functions_with_rules(text: str) -> set[str]:
    return {SYMBOL.findall(fields)[0] for _, _, fields in _ENTRY.findall(text)}


def _declared(text: str) -> str:
    return inliner.declare(text, re.findall(r'@"(?:__adlir_\w+|ruled|plain|adapter) [^"]*"', text))


def _reached(module: ModuleText, kernel: str) -> dict[str, _Rules]:
    """The functions with rules that the kernel may call, itself or through a rule."""
    found: dict[str, _Rules] = {}
    faults: dict[str, str] = {}
    for _, mode, fields in _ENTRY.findall(module.text):
        *functions, rule, wrapper, adapter, outputs = SYMBOL.findall(fields)
        if not (function := "".join(functions)):
            raise Unsupported(
                f"'{readable(rule)}' is the rule of a virtual function, which can have none"
            )
        rules = found.setdefault(function, _Rules(wrapper, outputs))
        if rules.rules.setdefault(mode, rule) != rule:
            faults[function] = f"has two rules from ADLIR_{mode.upper()}"
        elif rules.outputs != outputs:
            faults[function] = "has rules that disagree on what it writes"
        elif function not in module.functions:
            faults[function] = "has a rule, but no definition"
        rules.adapters.setdefault(mode, adapter)

    def rules_of(symbol: str) -> Iterable[str]:
        return found[symbol].rules.values() if symbol in found else ()

    reached = inliner.reached(module, kernel, rules_of) if found else {}
    for function in faults.keys() & reached:
        raise Unsupported(f"'{readable(function)}' {faults[function]}")
    return {f: rules for f, rules in found.items() if f in reached and f != kernel}


def _tied(found: dict[str, _Rules], symbol: str, body: str) -> str:
    """Fills in what the header leaves open, and keeps functions with rules from being inlined."""
    for function, rules in found.items():
        for mode in _MODES if symbol == rules.wrapper else ():
            if adapter := rules.adapters.get(mode):
                body = renamed(body, {f"@__adlir_{mode}_adapter": placeholder("adapter", adapter)})
            else:
                body = re.sub(rf"call [^@\n]*@__adlir_{mode}\(.*", "and i1 false, false", body)
        if symbol == rules.wrapper:
            names = {"@__adlir_original": placeholder("plain", function)}
            return renamed(body, names | {"@__adlir_call": _marker("call", readable(function))})
        for mode, adapter in rules.adapters.items():
            if symbol == adapter:
                names = {"@__adlir_reached": placeholder("__adlir_reached", function)}
                body = renamed(body, names | {"@__adlir_rule": rules.rules[mode]})
    return renamed(body, {f: placeholder("ruled", f) for f in found})


def _finished(
    module: ModuleText, kernel: str, found: dict[str, _Rules], symbol: str, body: str
) -> str:
    """Once each function with a rule is whole, marks what it does behind its parameters' backs."""
    if symbol in found:
        return _guarded(body, _marker("written", readable(symbol)))
    for function in found:
        reached = re.escape(placeholder("__adlir_reached", function))
        if call := re.search(rf"(tail )?call void {reached}\((.*?\)).*", body):
            pointers = _variables_read(module, function, kernel)
            lines = (f"call void {_marker('uncovered')}(ptr {p}, {call[2]}" for p in pointers)
            body = body.replace(call[0], "\n  ".join(lines))
    return renamed(body, {placeholder("plain", f): f for f in found})


def _variables_read(module: ModuleText, function: str, kernel: str) -> Iterator[str]:
    """But for those that are declared in a function, unless the kernel reaches them too."""
    outside = set(SYMBOL.findall(module.functions[kernel][3]))
    for symbol in dict.fromkeys(SYMBOL.findall(module.functions[function][3])):
        space = re.search(r"addrspace\(\d\)", module.definitions.get(symbol, "").partition("[")[0])
        is_own = symbol.startswith("@_ZZ") and symbol not in outside
        if space and not is_own and not symbol.startswith(("@.", "@__const")):
            yield f"addrspacecast (ptr {space[0]} {symbol} to ptr)"


def _guarded(body: str, marker: str) -> str:
    lines = []
    for k, line in enumerate(body.split("\n")):
        debug, name = "".join(re.findall(r", !dbg !\d+", line)), f"%written.w{k}"
        if store := _STORE.fullmatch(line):
            kind, value = store[2], store[3]
            line = f"  store {store[1] or ''}{kind} {name}{store[4]}"
        elif atomic := _ATOMIC.fullmatch(line):
            kind, value, line = atomic[2], atomic[3], f"{atomic[1]}{name}{atomic[4]}"
        if store or atomic:
            lines.append(f"  {name} = call {kind} {marker}({kind} {value}){debug}")
        lines.append(line)
    return "\n".join(lines)


def _by_scalar(module: ModuleText, body: str) -> str:
    """Spells out each `__adlir_each_...` for the scalars of its type."""

    def spelled(call: re.Match[str]) -> str:
        action, shape, first, second, token = call.groups()
        alloca = re.search(rf"{re.escape(shape)} = alloca ({TYPE}), align (\d+)", body)
        assert alloca is not None
        kind, lines = Parser(module, alloca[1]).type(), []
        scalars = [
            (offset, scalar)
            for offset, scalar in kind.scalars()
            if action != "uncovered" or scalar == "ptr"
        ]
        if len(scalars) > MAX_SCALARS:
            cause = f"a value of more than {MAX_SCALARS} numbers cannot have a custom derivative"
            raise Unsupported(cause, "pass it by a pointer to const")
        for offset, scalar in scalars:
            name, align = f"%each.{call.start()}.{offset}", gcd(int(alloca[2]), offset)
            lines += [f"{name}.p = getelementptr i8, ptr {first}, i64 {offset}"]
            lines += [f"{name}.q = getelementptr i8, ptr {second}, i64 {offset}"]
            lines += _action(action, name, REALS.get(scalar, scalar), align, token)
        return "\n".join(f"  {line}" for line in lines)

    return _EACH.sub(spelled, body) if "@__adlir_each_" in body else body


def _action(action: str, name: str, kind: str, align: int, token: str) -> list[str]:
    """For one scalar, whose two addresses are `name.p` and `name.q`."""
    x, y = (f"{name}.{v} = load {kind}, ptr {name}.{p}, align {align}" for v, p in ("xp", "yq"))
    first, second = f"{kind} {name}.x", f"{kind} {name}.y"

    def store(*arguments: str, of: str = action) -> list[str]:
        call = f"{name} = call {kind} {_marker(of)}({', '.join(arguments)})"
        return [call, f"store {kind} {name}, ptr {name}.p, align {align}"]

    is_real = kind in REALS.values()
    if action == "zero" or (action == "derivative" and not is_real):
        return [f"store {kind} zeroinitializer, ptr {name}.p, align {align}"]
    if action == "stop" or (action == "attach" and not is_real and kind != "ptr"):
        return [x, *store(first, of="stop")]
    if action == "uncovered":
        return [x, f"call void {_marker(action)}({first}, i32 {token})"]
    if not is_real:
        return []
    return {
        "port": store(f"i32 {token}"),
        "attach": [x, y, *store(first, second)],
        "derivative": [y, *store(second)],
        "give": [x, y, f"call void {_marker(action)}({first}, {second})"],
    }[action]
