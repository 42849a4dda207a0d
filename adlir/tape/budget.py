"""How much memory a call may use, and how much it did."""

from __future__ import annotations

import math
import operator
import os
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from adlir.errors import AdlirError

_CONTAINER = Path("/sys/fs/cgroup")


@dataclass(frozen=True, kw_only=True)
class Budget:
    """The bytes that a derivative may use in each layer, beyond its arguments and results.

    `device` and `host` default to a share of the memory that is free when a call starts. `disk` is
    used in `directory`, by default the system's temporary one. On the CPU back end, `device`
    bounds the first layer.
    """

    __module__ = "adlir"

    device: int | None = None
    host: int | None = None
    disk: int = 0
    directory: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        for layer in ("device", "host"):
            if getattr(self, layer) is not None:
                object.__setattr__(self, layer, _bytes(layer, getattr(self, layer)))
        object.__setattr__(self, "disk", 0 if self.disk is None else _bytes("disk", self.disk))
        if self.directory is not None:
            object.__setattr__(self, "directory", _directory(self.directory))


@dataclass
class Stats:
    """What one call used."""

    peak_device_bytes: int = 0
    peak_host_bytes: int = 0
    peak_disk_bytes: int = 0
    recomputed_steps: int = 0


def as_budget(given: Any) -> Budget:
    """Checks the argument `memory`."""
    if given is not None and not isinstance(given, Budget):
        hint = "write memory=adlir.Budget(device=BYTES)"
        raise AdlirError(f"memory must be an adlir.Budget, not {given!r}", hint=hint)
    return given or Budget()


def _bytes(layer: str, given: Any) -> int:
    if isinstance(given, bool) or not isinstance(given, Real) or not 0 <= given < math.inf:  # type: ignore[operator]
        raise AdlirError(f"a budget's {layer} must be a number of bytes from 0 up, not {given!r}")
    return min(operator.index(math.floor(given)), 2**62)


def _directory(given: Any) -> str:
    if not isinstance(given, str | os.PathLike):
        raise AdlirError(f"a budget's directory must be a path, not {given!r}")
    if not os.path.isdir(given):
        raise AdlirError(f"a budget's directory must exist, and '{given}' is no directory")
    return os.path.abspath(given)


def total_host_bytes() -> int:
    try:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, OSError, ValueError):
        return 2**33


def free_host_bytes() -> int:
    """What the system could give without swapping, within the limit of a container."""
    free = total_host_bytes() // 2
    with suppress(OSError, IndexError, ValueError):
        free = 1024 * _field(Path("/proc/meminfo"), "MemAvailable:")
    with suppress(OSError, IndexError, ValueError):
        limit = int((_CONTAINER / "memory.max").read_text())
        free = min(free, limit - _field(_CONTAINER / "memory.stat", "anon"))
    return max(free, 0)


def _field(file: Path, name: str) -> int:
    words = file.read_text().split()
    return int(words[words.index(name) + 1])
