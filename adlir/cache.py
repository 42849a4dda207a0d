"""The disk cache: JSON by the hash of what it was made from. Any failure of it is just a miss."""

from __future__ import annotations

import hashlib
import importlib.util
import json
import os
import tempfile
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

_SOURCES = (".py", ".h", ".cuh", ".c", ".cu")
_SUFFIX = ".adlir"
MAX_BYTES = 2**29
"""Past that, the entries that have gone unused for longest are removed, down to three quarters."""
_LOOKS = 32
"""About how often the size is measured while `MAX_BYTES` are written."""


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
    except (OSError, ValueError):
        return ""


def is_unchanged(digests: Mapping[str, str]) -> bool:
    """Whether each file has the digest that it had, or is still absent."""
    return all(file_digest(file) == known for file, known in digests.items())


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
    return directory() / (digest([_fingerprint(), key]) + _SUFFIX)


def get(key: Any) -> Any:
    """None if there is no sound entry. Entries hold machine code, so only our user's count."""
    with (
        suppress(OSError, ValueError, zlib.error),
        open(path := _path(key), "rb", opener=_open) as file,
    ):
        if not hasattr(os, "getuid") or os.fstat(file.fileno()).st_uid == os.getuid():
            with suppress(OSError):
                os.utime(path)
            name, _, text = zlib.decompress(file.read() or b"").partition(b"\n")
            return json.loads(text) if name == path.name.encode() else None
    return None


def _open(path: str, flags: int) -> int:
    """A pipe in an entry's place must not make it wait."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def put(key: Any, value: Any) -> None:
    with suppress(OSError, ValueError):
        path = _path(key)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, temporary = tempfile.mkstemp(dir=path.parent, suffix=f".part{_SUFFIX}")
        try:
            with os.fdopen(handle, "wb") as file:
                size = file.write(zlib.compress(f"{path.name}\n{json.dumps(value)}".encode(), 1))
            os.replace(temporary, path)
        finally:
            Path(temporary).unlink(missing_ok=True)
        # The name is as good as a random number, and processes need share no counter.
        if int(path.stem, 16) % MAX_BYTES < _LOOKS * size:
            _trim(path.parent)


def _trim(folder: Path) -> None:
    entries = []
    for path in folder.glob(f"*{_SUFFIX}"):
        with suppress(OSError):
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    total = sum(size for _, size, _ in entries)
    for _, size, path in sorted(entries) if total > MAX_BYTES else ():
        if 4 * total > 3 * MAX_BYTES:
            path.unlink(missing_ok=True)
            total -= size


def remembered(key: Any, make: Callable[[], Any]) -> Any:
    if (value := get(key)) is None:
        put(key, value := make())
    return value
