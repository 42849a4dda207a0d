"""The disk cache: JSON by the hash of what it was made from. Any failure of it is just a miss."""

from __future__ import annotations

import hashlib
import importlib.util
import json
import os
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

_SOURCES = (".py", ".h", ".cuh", ".c")


def directory() -> Path:
    if chosen := os.environ.get("ADLIR_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "adlir")


def digest(data: Any) -> str:
    return hashlib.sha256(
        data if isinstance(data, bytes) else json.dumps(data).encode()
    ).hexdigest()


def file_digest(path: str) -> str:
    try:
        return digest(Path(path).read_bytes())
    except OSError:
        return ""


@cache
def _fingerprint() -> str:
    """Of adlir's own files and of its compilers, so that an upgrade or an edit starts afresh."""
    files = []
    for folder, _, names in os.walk(Path(__file__).parent, followlinks=True):
        files += [os.path.join(folder, name) for name in names if name.endswith(_SOURCES)]
    specs = map(importlib.util.find_spec, ("llvmlite", "xdsl", "ziglang"))
    stamps = [os.stat(spec.origin).st_mtime_ns for spec in specs if spec and spec.origin]
    return digest([*map(file_digest, sorted(files)), *stamps])


def _path(key: Any) -> Path:
    return directory() / digest([_fingerprint(), key])


def get(key: Any) -> Any:
    """None if there is no sound entry. Entries hold machine code, so only our user's count."""
    with suppress(OSError, ValueError, zlib.error), _path(key).open("rb") as file:
        if not hasattr(os, "getuid") or os.fstat(file.fileno()).st_uid == os.getuid():
            return json.loads(zlib.decompress(file.read()))
    return None


def put(key: Any, value: Any) -> None:
    with suppress(OSError, ValueError):
        path = _path(key)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, temporary = tempfile.mkstemp(dir=path.parent, suffix=".part")
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(zlib.compress(json.dumps(value).encode(), 1))
            os.replace(temporary, path)
        finally:
            Path(temporary).unlink(missing_ok=True)


def remembered(key: Any, make: Callable[[], Any]) -> Any:
    if (value := get(key)) is None:
        put(key, value := make())
    return value
