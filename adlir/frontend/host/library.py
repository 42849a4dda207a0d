"""Gives host code the functions that it links with, and drops those that only print or wait."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cache

import llvmlite.binding as llvm

from adlir import cache as disk
from adlir.frontend.diagnostics import failure
from adlir.frontend.driver import EMIT, driver
from adlir.frontend.llvm import inliner
from adlir.frontend.llvm.inliner import NAME, TYPE, edit, renamed, split_list
from adlir.frontend.llvm.syntax import ModuleText
from adlir.frontend.source import Source

_PREFIX = "@__adlir_host_"
_HEADERS = ("primitives", "libc", "cuda")
_CALL = re.compile(rf"^  (?:(%{NAME}) = )?call [^@\n]*?({TYPE}) (?:\(.*\) )?(@{NAME})(\(.*)$", re.M)
_IDLE = re.compile(
    r"@(v?f?printf|f?puts|putchar|f?putc|fflush|perror|__cxa_atexit|nvtx(Range|Mark|Name)\w+"
    r"|cuda(GetLastError|PeekAtLastError|(Device|Thread|Stream|Event)Synchronize|Profiler\w+"
    r"|(Stream|Event)(Destroy|Query)|StreamWaitEvent|EventRecord|DeviceReset|SetDeviceFlags"
    r"|(Device|Func)Set\w+|Host(Unr|R)egister|MemPrefetchAsync|MemAdvise)"
    r"|_ZNK?St3__1(8ios_base(9precision|4setf|6unsetf|5width|5flags|15sync_with_stdio)"
    r"|9basic_iosIcNS_11char_traitsIcEEE4fill).*)"
)
"""Their result is zero."""
_PRINTS = re.compile(
    r"@_ZNSt3__1(13basic_ostreamIcNS_11char_traitsIcEEE(ls|3put|5flush|5write).*"
    r"|(ls|4endl|5flush)(B\w+?)?I?c?[^R]*RNS_13basic_ostreamI.*)"
)
"""Their result is the stream."""
_CLOCKS = re.compile(r"@_ZNSt3__16chrono12(steady|system)_clock3nowEv")
_ATOMIC_SUM = re.compile(
    r"^  %([\w.]+) = atomicrmw (add|sub) (ptr [^,]+), (i\d+) (\S+) \w+(, align .*)$", re.MULTILINE
)
_ATOMIC_LOAD = re.compile(r"load atomic (i\d+, ptr \S+) \w+(?=, align)")
FORMAT = "@__adlir_format"


@cache
def _library() -> str:
    def build() -> str:
        source = Source.from_text("".join(f"#include <adlir/host/{h}.h>\n" for h in _HEADERS))
        with driver(source) as clang:
            if (run := clang.run(clang.text, *EMIT, "-g0")).returncode:
                raise failure(source, run.stderr)
        return re.sub(r"^(!llvm|!nvvm|target ).*", "", run.stdout, flags=re.MULTILINE)

    return str(disk.remembered(["host library"], build))


def _location(rest: str) -> str:
    return "".join(re.findall(r", !dbg !\d+", rest))


def without_output(module: ModuleText, body: str) -> str:
    """The user's own function of such a name stays."""

    def change(call: re.Match[str]) -> str:
        name, kind, callee, rest = call.groups()
        is_users = callee in module.functions and not callee.startswith("@_ZN")
        if _CLOCKS.fullmatch(callee):
            ticks = f'%"ticks {name.strip(chr(34) + "%")}"'
            now = f"  {ticks} = call i64 @clock(){_location(rest)}\n"
            return f"{now}  {name} = insertvalue {kind} zeroinitializer, i64 {ticks}, 0, 0"
        if callee in ("@sprintf", "@snprintf") and not is_users:
            result = f"{name} = " if name else ""
            return f"  {result}call i32 {FORMAT}({split_list(rest)[0]}){_location(rest)}"
        if _PRINTS.fullmatch(callee):
            value = split_list(rest)[0].rpartition(" ")[2]
        elif _IDLE.fullmatch(callee) and not is_users:
            value = "zeroinitializer"
        else:
            return call[0]
        return f"  {name} = select i1 true, {kind} {value}, {kind} {value}" if name else ""

    return _CALL.sub(change, body)


def without_atomics(body: str) -> str:
    """Host code has one thread. This serves the counts in a `shared_ptr`."""
    plain = r'  %\1 = load \4, \3\6\n  %"new \1" = \2 \4 %\1, \5\n  store \4 %"new \1", \3\6'
    return _ATOMIC_LOAD.sub(r"load \1", _ATOMIC_SUM.sub(plain, body))


def linked(module: ModuleText, roots: Collection[str]) -> ModuleText:
    """With the library's definition for each function that has none."""
    library = _library()
    offered = {f"@{s.removeprefix(_PREFIX)}": s for s in ModuleText(library).functions}
    names = {name: s for name, s in offered.items() if name not in module.functions}
    reached = {symbol for root in roots for symbol in inliner.reached(module, root)}
    keeps_sizes = str("@realloc" in reached).lower()
    library = re.sub(
        r"= call [^@\n]*@__adlir_keeps_sizes\(\).*", f"= or i1 {keeps_sizes}, false", library
    )
    text = edit(module, lambda f, body: renamed(body, names) if f in reached else body)
    for symbol in reached & module.definitions.keys():  # a table of functions
        if (new := renamed(old := module.definitions[symbol], names)) != old:
            text = text.replace(f"{symbol} = {old}", f"{symbol} = {new}")
    text = inliner.declare(text, sorted(names[s] for s in reached & names.keys()))
    context = llvm.create_context()
    whole, part = inliner.parse(text, context), llvm.parse_assembly(library, context)
    part.triple, part.data_layout = whole.triple, whole.data_layout
    whole.link_in(part)
    return ModuleText(str(whole))
