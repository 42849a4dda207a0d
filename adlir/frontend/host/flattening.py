"""Makes one function of a host function, its globals' constructors and all that they call."""

from __future__ import annotations

import re

from adlir.frontend.host import library
from adlir.frontend.host.failures import FAIL, Failures
from adlir.frontend.host.launches import Device
from adlir.frontend.host.parameters import WRAPPER, Wrapper, with_objects_in_place
from adlir.frontend.llvm import inliner
from adlir.frontend.llvm.debug_info import DebugInfo
from adlir.frontend.llvm.flatten import flatten, inlinable
from adlir.frontend.llvm.inliner import NAME, callees, edit
from adlir.frontend.llvm.syntax import ModuleText

_PENDING = re.compile(r"(?<== )call [^@\n]*@__adlir_pending_launches\(\)( #\d+)?")
_PENDING_WORDS = 29
"""In the struct `Pending` of adlir/host/cuda.h."""
_RULES = re.compile(r'^(@"?\w*__adlir_[vj][jv]p_\d[^ ]*) = ', re.MULTILINE)
_CLEAN_UP = ("sroa", "sroa", "sccp", "aggressive_dce", "instruction_namer")


def prepared(text: str, file: str, failures: Failures) -> ModuleText:
    """The host's module without what only prints or reports."""
    module = ModuleText(inlinable(text).replace(" ptx_kernel ", " "))
    module = ModuleText(with_objects_in_place(module, DebugInfo(module, file)))

    def shortened(symbol: str, body: str) -> str:
        body = library.without_output(module, failures.cut(module, symbol, body))
        return library.without_atomics(body)

    return ModuleText(inliner.declare(edit(module, shortened), [FAIL, "@clock", library.FORMAT]))


def flatten_host(
    module: ModuleText,
    symbol: str,
    entry: str,
    wrapper: Wrapper,
    device: Device,
    failures: Failures,
) -> ModuleText:
    """The result's one function is `WRAPPER`."""
    rules = _RULES.findall(module.text)
    first = _constructors(module, symbol)
    reached = [s for root in (*first, symbol, *rules) for s in inliner.reached(module, root)]
    text = Wrapper.declare(device.with_launches(module, list(dict.fromkeys(reached))))
    resized: set[str] = set()
    while True:
        whole = library.linked(ModuleText(text + wrapper.text(first, resized)), [WRAPPER, *rules])
        flat = flatten(whole.text, whole, WRAPPER, entry)
        more, body = wrapper.resized(flat.functions[WRAPPER][3])
        if not more:
            break
        resized |= more
    kind = f"[{_PENDING_WORDS} x i64]"
    label, _, rest = _PENDING.sub("getelementptr i8, ptr %pending.all, i64 0", body).partition("\n")
    start = f"  %pending.all = alloca {kind}\n  store {kind} zeroinitializer, ptr %pending.all"
    flat = inliner.run(_with_body(flat, f"{label}\n{start}\n{rest}"), [WRAPPER], _CLEAN_UP)
    body = failures.cut(flat, WRAPPER, flat.functions[WRAPPER][3])
    return inliner.run(inliner.declare(_with_body(flat, body), [FAIL]), [WRAPPER], _CLEAN_UP)


def _with_body(module: ModuleText, body: str) -> str:
    return edit(module, lambda symbol, old: body if symbol == WRAPPER else old)


def _constructors(module: ModuleText, symbol: str) -> list[str]:
    """The initialisers that have a global in common with the function, in their order."""
    found: list[str] = []
    for listed in re.findall(
        rf"i32 \d+, ptr (@{NAME})", module.definitions.get("@llvm.global_ctors", "")
    ):
        if "_GLOBAL__" in listed:
            found += callees(module.functions[listed][3])
        elif listed != "@__cuda_module_ctor":  # it only tells CUDA the names of kernels
            found.append(listed)

    def globals_of(function: str) -> set[str]:
        named = inliner.reached(module, function).keys() & module.definitions.keys()
        return {s for s in named if re.match(r"(?!external)[a-z_ ]*global ", module.definitions[s])}

    touched = {function: globals_of(function) for function in found}
    needed, count = globals_of(symbol), -1
    while count < (count := len(needed)):
        needed.update(*(names for names in touched.values() if names & needed))
    return [function for function in found if touched[function] & needed]
