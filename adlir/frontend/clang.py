"""From CUDA C++ to LLVM IR, with clang's errors as ours."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from adlir import cache
from adlir.errors import AdlirError, Place
from adlir.frontend import flags
from adlir.frontend.driver import CHECK, EMIT, ENTRY, MAIN, driver, is_ours
from adlir.frontend.pruning import Pruner
from adlir.frontend.source import Source
from adlir.frontend.watching import watched

__all__ = [
    "ENTRY",
    "MAIN",
    "compile_cuda",
    "entry_symbol",
    "is_ours",
    "launched_side",
    "split_sides",
]

_ENTRY_NAME = re.compile(r"(::)?\w+(::\w+)*\s*(<[\w\s:,<>*&()+\-.]*>)?")
_POINTER = re.compile(rf'^(@{ENTRY} = [^@\n]* ptr )(@"[^"]*"|@[-\w.$]+)', re.MULTILINE)
_HOST_SIDE = "\n; The host's side\n"
_REMEDIES = {
    "-includeadlir/containers.h": r"'(std::)?(tuple|array|make_tuple|tie|initializer_list)\b",
    "-std=c++17": r"no matching constructor|ambiguous|expected unqualified-id|result_of",
    "-includeadlir/implied.h": r"in namespace 'std'|undefined template 'std::",
}
"""Options that bring clang closer to nvcc, and the errors after which each is tried."""


class Compiled(NamedTuple):
    llvm: str
    headers: list[str]
    """The user's files that the source includes, and the paths at which one was not found."""


def compile_cuda(source: Source, entry: str | None) -> Compiled:
    """With no entry, this only checks the source."""
    try:
        llvm, headers = _compile(source, entry)
    except AdlirError as refusal:
        for option, cause in _REMEDIES.items():
            is_set = any(o.startswith(option.partition("=")[0]) for o in source.options)
            if re.search(cause, refusal.cause) and not is_set:
                with suppress(AdlirError):
                    return compile_cuda(replace(source, options=(*source.options, option)), entry)
        raise
    return Compiled(flags.arithmetic(llvm, source.options), headers)


def split_sides(llvm: str) -> tuple[str, str]:
    """The device's module, and the host's. That is empty unless the entry is a host function."""
    device, _, host = llvm.partition(_HOST_SIDE)
    return device, host


def launched_side(llvm: str, symbol: str) -> str:
    """From the IR of a host function, that of a kernel which it launches."""
    return _POINTER.sub(lambda line: f"{line[1]}@{symbol}", split_sides(llvm)[0], count=1)


def entry_symbol(llvm: str) -> str:
    """What `ENTRY` points to, if that is a whole function or variable."""
    pointer = _POINTER.search(llvm)
    return pointer[2] if pointer else ""


def _compile(source: Source, entry: str | None) -> Compiled:
    if entry is not None and not _ENTRY_NAME.fullmatch(entry):
        hint = "write it as in C++: 'name', 'space::name' or 'name<float, 4>'"
        raise AdlirError(f"{entry!r} is not the name of a function", Place(source.name), hint)
    device = _device_side(source, entry)
    if not (head := _entry_head(device.llvm)) or "ptx_kernel" in head:
        return device
    host, symbol = _side(source, entry, for_host=True), re.escape(entry_symbol(device.llvm))
    if not re.search(rf"^define [^@\n]*{symbol}\(", host.llvm, re.MULTILINE):
        return device
    llvm = "".join([device.llvm, _HOST_SIDE, host.llvm])
    return Compiled(llvm, [*dict.fromkeys(device.headers + host.headers)])


def _entry_head(llvm: str) -> str:
    """What comes before the entry's symbol in its declaration. Nothing, for a variable."""
    symbol = re.escape(entry_symbol(llvm))
    head = re.search(rf"^(define|declare) [^@\n]*(?={symbol}\()", llvm, re.MULTILINE)
    return head[0] if symbol and head else ""


def _device_side(source: Source, entry: str | None) -> Compiled:
    """A kernel may share its name with functions that return a value, such as CUDA's `norm`."""
    try:
        return _side(source, entry, for_host=False)
    except AdlirError as refusal:
        if "<overloaded function type>" in refusal.cause:
            with suppress(AdlirError):
                found = _side(source, entry, False, f"decltype(__adlir::procedure(&{entry}))")
                if "ptx_kernel" in _entry_head(found.llvm):
                    return found
        raise


def _side(source: Source, entry: str | None, for_host: bool, kind: str = "auto*") -> Compiled:
    attributes = "used" if for_host else "device, used"
    tail = f'\n\n#line 1 "{ENTRY}"\n__attribute__(({attributes})) {kind} {ENTRY} = &{entry};\n'
    tail += f"static_assert(__adlir::instantiates<decltype({ENTRY})> >= 0);\n" * for_host
    tail, action = ("", CHECK) if entry is None else (tail, EMIT)
    key = ["pruned", source.name, source.text, source.directory, source.options, for_host]
    with driver(source, for_host) as clang:
        record = cache.get(key)
        if record and cache.is_unchanged(record["files"]):
            pruner = Pruner.from_data(clang, record["pruner"])
        else:
            if not clang.absent:
                run = clang.run(clang.text + tail, *action, "-ferror-limit=1")
                if not run.returncode and clang.is_complete():
                    return Compiled(run.stdout, watched(clang))
            pruner = Pruner.of(clang)
            files = {file: cache.file_digest(file) for file in watched(clang)}
            cache.put(key, record := {"files": files, "pruner": pruner.to_data()})
        return Compiled("" if entry is None else pruner.compile(entry, tail), [*record["files"]])
