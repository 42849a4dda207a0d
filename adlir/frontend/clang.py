"""From CUDA C++ to LLVM IR, with clang's errors as ours."""

from __future__ import annotations

import os
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from adlir.backends import zig
from adlir.errors import AdlirError, Place
from adlir.frontend.source import Source

INCLUDE = Path(__file__).resolve().parent / "include"
MAIN = "__adlir_main.cu"
"""The name under which clang sees the source."""
ENTRY = "__adlir_entry"
"""The variable that is made to point to the entry."""

_FLAGS = """
    -x cuda --target=x86_64-linux-musl --cuda-device-only -nocudainc -nocudalib -nostdinc
    --cuda-path=/nonexistent --cuda-gpu-arch=sm_90 --cuda-feature=+ptx80 -std=c++20 -fno-exceptions
    -O2 -Xclang -disable-llvm-passes -Xclang -disable-lifetime-markers -fno-strict-aliasing
    -g -fstandalone-debug --cuda-noopt-device-debug -fno-discard-value-names
    -fdebug-compilation-dir=.
    -w -Wno-register -Wno-c++11-narrowing -ferror-limit=1 -fno-caret-diagnostics
    -fno-color-diagnostics -MMD -MF dependencies -MT target
""".split()  # noqa: SIM905
_LIBRARIES = ["libcxx/include", "libcxxabi/include", "include"]
_LIBRARIES += (
    f"libc/include/{name}"
    for name in ("x86_64-linux-musl", "generic-musl", "x86-linux-any", "any-linux-any")
)
_ENTRY_NAME = re.compile(r"(::)?\w+(::\w+)*\s*(<[\w\s:,<>*&()+\-.]*>)?")
_MESSAGE = re.compile(r"^(.*?):(\d+):(\d+): (fatal error|error|note): (.*)$", re.MULTILINE)


class Compiled(NamedTuple):
    llvm: str
    headers: list[str]
    """The user's files that the source includes."""


def is_ours(file: str) -> bool:
    """Whether `file` is a header that comes with adlir, rather than the user's."""
    return Path(file).is_relative_to(INCLUDE) or Path(file).is_relative_to(zig.home())


def compile_cuda(source: Source, entry: str | None) -> Compiled:
    """With no entry, this only checks the source."""
    text = source.text
    if entry is not None:
        if not _ENTRY_NAME.fullmatch(entry):
            hint = "write it as in C++: 'name', 'space::name' or 'name<float, 4>'"
            raise AdlirError(f"{entry!r} is not the name of a function", Place(source.name), hint)
        text += f'\n\n#line 1 "{ENTRY}"\n__attribute__((device)) auto* {ENTRY} = &{entry};\n'
    paths = [INCLUDE, *(zig.home() / "lib" / library for library in _LIBRARIES)]
    arguments = [*_FLAGS, *source.options, "-iquote", source.directory]
    arguments += [word for path in paths for word in ("-isystem", str(path))]
    arguments += ["-include", str(INCLUDE / "prelude.h"), MAIN]
    arguments += ["-fsyntax-only"] if entry is None else ["-S", "-emit-llvm", "-o", "-"]
    try:
        with tempfile.TemporaryDirectory(prefix="adlir-") as directory:
            Path(directory, MAIN).write_text(text, encoding="utf-8")
            run = zig.clang(arguments, directory)
            if run.returncode:
                raise _diagnose(source, entry, run.stderr)
            rule = os.fsdecode(Path(directory, "dependencies").read_bytes())
    except OSError as problem:
        raise AdlirError(f"cannot write a temporary file: {problem}") from None
    words = re.findall(r"(?:\\[ #]|\S)+", rule.replace("\\\n", " "))[1:]
    files = (re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words)
    return Compiled(run.stdout, [file for file in files if file != MAIN and not is_ours(file)])


def _diagnose(source: Source, entry: str | None, output: str) -> AdlirError:
    messages = _MESSAGE.findall(output)
    first = next((k for k, message in enumerate(messages) if message[3] != "note"), None)
    if first is None:
        errors = [line.partition("error: ")[2] for line in output.splitlines() if "error: " in line]
        return AdlirError(errors[0] if errors else "the C++ compiler failed", Place(source.name))
    cause = messages[first][4]
    places = [Place(file, int(line), int(column)) for file, line, column, *_ in messages[first:]]
    included = re.findall(r"^In file included from (.*):(\d+):$", output, re.MULTILINE)
    places += [Place(file, int(line)) for file, line in reversed(included)]
    mine = [place for place in places if place.file != ENTRY and not is_ours(place.file)]
    place = mine[0] if mine else Place(MAIN)
    place = place._replace(file=source.name) if place.file == MAIN else place
    if places[0].file != ENTRY:
        hint = "give its directory with -I, if it is yours" if "file not found" in cause else ""
        return AdlirError(cause, place, hint)
    if "undeclared identifier" in cause or "no member named" in cause:
        found = re.findall(r"__global__[^;{]*?(?<!\w)(?!__)(\w+)\s*\(", source.text)
        hint = f"its kernels are: {', '.join(dict.fromkeys(found))}" if found else ""
        return AdlirError(f"there is no function '{entry}'", Place(source.name), hint)
    if "__host__ function" in cause:
        return AdlirError(f"'{entry}' is a host function, and only kernels are supported", place)
    hint = f"a template needs all its arguments, as in '{str(entry).partition('<')[0]}<float>'"
    return AdlirError(f"'{entry}' does not name exactly one function: {cause}", place, hint)
