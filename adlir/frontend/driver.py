"""Runs clang on one source in a temporary directory, with our headers and the user's options."""

from __future__ import annotations

import json
import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from os.path import isabs, isfile
from pathlib import Path
from subprocess import CompletedProcess

from adlir.backends import zig
from adlir.errors import AdlirError, Place
from adlir.frontend import libraries, shields
from adlir.frontend.libraries import INCLUDE
from adlir.frontend.source import Source, read_text

MAIN = "__adlir_main.cu"
"""The name under which clang sees the source."""
ENTRY = "__adlir_entry"
"""The variable that is made to point to the entry."""
_MADE = "__adlir_include"
"""The directory of the headers that are written for one source."""

_FLAGS = """
    -x cuda -nocudainc -nocudalib -nostdinc
    --cuda-path=/nonexistent --cuda-gpu-arch=sm_90 --cuda-feature=+ptx80 -std=c++20
    -O2 -Xclang -disable-llvm-passes -Xclang -disable-lifetime-markers -fno-strict-aliasing
    -g -fstandalone-debug --cuda-noopt-device-debug -fno-discard-value-names
    -fdebug-compilation-dir=.
    -fno-strict-return -Wno-everything
    -fno-caret-diagnostics -fno-color-diagnostics
""".split()  # noqa: SIM905
_DEVICE_FLAGS = ["--target=x86_64-linux-musl", "--cuda-device-only", "-fno-exceptions"]
_HOST_FLAGS = """
    --target=nvptx64-unknown-linux-musl --cuda-host-only -U__CUDA_ARCH__ -U__NVPTX__ -U__PTX__
    -D__x86_64__ -D__x86_64 -D__amd64__ -D__linux__ -D__linux -D__unix__ -D__unix -D_GNU_SOURCE
    -fcxx-exceptions -fignore-exceptions -U__cpp_exceptions -U__EXCEPTIONS
    -fno-threadsafe-statics -fmath-errno -ffp-contract=off -fcomplex-arithmetic=basic
    -Dthread_local= -D__thread=
    -Xclang -fcuda-include-gpubinary -Xclang binary
""".split()  # noqa: SIM905
"""The GPU's ABI has x86's layouts, and packs no struct into integers. With any file for a binary,
clang registers each kernel and variable under the name that it has on the device."""
_LAUNCH = re.compile(r"(?<!operator)(?<!operator )(< *< *<)([^;]{1,1000}?)(> *> *>)(?=\s*\()")
_INCLUDE = re.compile(r'^#include *[<"]([^>"\n]*)', re.MULTILINE)
CHECK = ("-fsyntax-only",)
EMIT = ("-S", "-emit-llvm", "-o", "-")


def is_ours(file: str) -> bool:
    """Whether `file` is a header that comes with adlir, rather than the user's."""
    return file.removeprefix("./").startswith(
        (f"{INCLUDE}{os.sep}", f"{zig.home()}{os.sep}", _MADE)
    )


@contextmanager
def driver(source: Source, for_host: bool = False) -> Iterator[Driver]:
    try:
        with tempfile.TemporaryDirectory(prefix="adlir-") as directory:
            yield Driver(source, Path(directory), for_host)
    except OSError as problem:
        raise AdlirError(f"cannot write a temporary file: {problem}") from None


class Driver:
    def __init__(self, source: Source, directory: Path, for_host: bool) -> None:
        self.source = source
        self._flags = [*_FLAGS, *(_HOST_FLAGS if for_host else _DEVICE_FLAGS)]
        self._early = [
            option
            for option in shields.early(source.options)
            if not (for_host and option.startswith("-D__CUDA_ARCH__="))
        ]
        self.text = _LAUNCH.sub(_close_up, source.text)
        """What clang is to see of it."""
        self._directory = directory
        self._recoded: dict[str, str] = {}
        self.headers: list[str] = []
        """The user's files that the last run included."""
        self.absent: list[str] = list(filter(libraries.brings, _INCLUDE.findall(source.text)))
        """The headers that it did not find, as they were spelled. At first, some that it won't."""
        self.search_path = [option[2:] for option in source.options if option.startswith("-I")]
        self._replaced = list(filter(libraries.is_replaced, self.search_path))
        self._deadline = time.monotonic() + zig.TIMEOUT
        self._standard = [option for option in source.options if option.startswith("-std=")]
        self._hidden: set[str] = set()
        self._write("binary", "")
        self._write(f"{_MADE}/options", macros := shields.late(source.options))
        self._hide(macros + source.text)

    def _hide(self, text: str) -> bool:
        """Hides the macros that `text` defines from our headers. Tells whether any is new."""
        if new := shields.clashes(shields.defined_in(text)) - self._hidden:
            self._hidden |= new
            for name, wrapper in shields.wrappers(self._hidden).items():
                self._write(f"{_MADE}/{name}", wrapper)
        return bool(new)

    def _write(self, name: str, text: str) -> None:
        (path := self._directory / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="surrogateescape", newline="")

    def _read(self, name: str) -> str:
        path = self._directory / name
        return os.fsdecode(path.read_bytes()) if path.exists() else ""

    def run(self, text: str, *action: str) -> CompletedProcess[str]:
        """A header that is not found is no error here, and is left in `absent`."""
        self._write(MAIN, text)
        paths = [_MADE, *libraries.folders()]
        options = self.source.options
        arguments = [*self._flags, *self._standard, *self._early]
        arguments += [f"-I{path}" for path in self.search_path if path not in self._replaced]
        arguments += ["-iquote", self.source.directory]
        arguments += [word for path in paths for word in ("-isystem", str(path))]
        arguments += self._overlay()
        arguments += ["-include", str(INCLUDE / "prelude.h"), "-include", f"{_MADE}/options"]
        arguments += [w for o in options if o.startswith("-include") for w in (o[:8], o[8:])]
        arguments += ["-MD", "-MF", "dependencies", "-MT", "target", "-Xclang", "-MG"]
        arguments += ["-Xclang", "-header-include-file", "-Xclang", "headers"]
        for name in ("headers", "dependencies"):
            self._write(name, "")
        run = self._clang([*arguments, MAIN, *action])
        listed = re.sub(r"\\(.)", r"\1", self._read("headers")).split("\n")[:-1]
        listed += re.findall(r"byte order mark detected in '(.*)', but", run.stderr)
        self.headers = [file for file in dict.fromkeys(listed) if not is_ours(file)]
        found = {MAIN, *map(libraries.plain, self.headers)}
        named = (libraries.plain(file) for file in self._dependencies() if not is_ours(file))
        self.absent = [f for f in named if f not in found and not (isabs(f) and isfile(f))]
        for header in (option[8:] for option in options if option.startswith("-include")):
            if libraries.plain(header) in self.absent and not libraries.brings(header):
                raise AdlirError(f"'{header}' file not found", hint="it is given with -include")
        return run

    def run_preprocessed(self, text: str, *action: str) -> CompletedProcess[str]:
        """Its messages give lines of `text` itself."""
        self._write(MAIN, text)
        arguments = [*self._flags, *self._standard]
        arguments += ["-Xclang", "-fno-diagnostics-use-presumed-location"]
        arguments += ["-ferror-limit=1000", "-ftemplate-backtrace-limit=0", "-fno-spell-checking"]
        return self._clang([*arguments, MAIN, *action])

    def _clang(self, arguments: list[str]) -> CompletedProcess[str]:
        if time.monotonic() > self._deadline:
            cause = f"the C++ compiler did not finish within {zig.TIMEOUT} s"
            raise AdlirError(cause, Place(self.source.name))
        return zig.clang(arguments, self._directory)

    def _overlay(self) -> list[str]:
        """Shows clang the recoded headers, and last of all the rest of each replaced directory."""
        roots = [_root(file, self._directory / copy, False) for file, copy in self._recoded.items()]
        others = {p.name: p for folder in self._replaced[::-1] for p in libraries.others_in(folder)}
        view = self._directory / "others"
        roots += (_root(str(view / name), path, True) for name, path in others.items())
        if not roots:
            return []
        self._write("overlay", json.dumps({"version": 0, "roots": roots}, ensure_ascii=False))
        return ["-ivfsoverlay", "overlay", "-idirafter", str(view)]

    def _dependencies(self) -> list[str]:
        """They include the absent headers, but have every backslash turned into a slash."""
        rule = self._read("dependencies")
        words = re.findall(r"(?:\\[ #]|\S)+", rule.replace("\\\n", " "))[1:]
        return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]

    def is_complete(self) -> bool:
        """Whether the last run found every header that it would have found under nvcc."""
        texts = (self.text, *map(read_text, self.headers))
        return not self.absent and not any(map(libraries.probed_in_vain, texts))

    def supply(self) -> bool:
        """Writes what the last run lacked and we can give. Tells whether there was any."""
        stand_ins = list(filter(libraries.brings, self.absent))
        for header in stand_ins:
            lines = (f"#include <{name}>\n" for name in libraries.brings(header))
            self._write(f"{_MADE}/{header}", "".join(lines))
        known = len(self._recoded)
        for file in self.headers:
            if file not in self._recoded and _needs_recoding(Path(file).read_bytes()):
                self._recoded[file] = f"recoded-{len(self._recoded)}"
                self._write(self._recoded[file], read_text(file))
        is_hidden = self._hide("\n".join(map(read_text, self.headers)))
        return bool(stand_ins) or len(self._recoded) > known or is_hidden


def _root(name: str, path: Path, is_named_by_path: bool) -> dict[str, str | bool]:
    kind = "directory-remap" if path.is_dir() else "file"
    entry = {"type": kind, "name": name, "external-contents": str(path)}
    return {**entry, "use-external-name": is_named_by_path}


def _close_up(launch: re.Match[str]) -> str:
    """nvcc takes `<< <` and `>> >`, which Visual Studio's formatter writes."""
    return f"{'<<<':{len(launch[1])}}{launch[2]}{'>>>':{len(launch[3])}}"


def _needs_recoding(data: bytes) -> bool:
    """clang itself takes any line ending, UTF-8's byte-order mark and any bytes in a comment."""
    return b"\0" in data or data.endswith(b"\x1a")
