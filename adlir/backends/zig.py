"""Runs the clang that the `ziglang` wheel holds."""

from __future__ import annotations

import importlib.util
import os
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from adlir.errors import AdlirError

TIMEOUT = 120
_STRAY_PATHS = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")


@cache
def home() -> Path:
    spec = importlib.util.find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise AdlirError("the C++ compiler is missing", hint="install the 'ziglang' package")
    return Path(spec.origin).parent


def clang(arguments: Sequence[str], directory: str | Path) -> subprocess.CompletedProcess[str]:
    environment = {name: value for name, value in os.environ.items() if name not in _STRAY_PATHS}
    try:
        return subprocess.run(
            [str(home() / "zig"), "clang", *arguments],
            cwd=directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=TIMEOUT,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise AdlirError(f"the C++ compiler did not finish within {TIMEOUT} s") from None
    except OSError as problem:
        raise AdlirError(f"cannot run the C++ compiler: {problem}") from None
