"""Shows the IR after passes and times them, as ADLIR_PRINT_AFTER and ADLIR_TIME_PASSES ask."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from adlir.errors import AdlirError

PRINT_AFTER, TIME_PASSES = "ADLIR_PRINT_AFTER", "ADLIR_TIME_PASSES"


def printed() -> list[str]:
    return os.environ.get(PRINT_AFTER, "").replace(",", " ").split()


def require_known(names: Collection[str]) -> None:
    for name in printed():
        if name != "all" and name not in names:
            raise AdlirError(f"{PRINT_AFTER} has '{name}', which is no pass of this pipeline")


def is_timing() -> bool:
    return os.environ.get(TIME_PASSES, "0") not in ("", "0")


def is_watching() -> bool:
    """The disk cache must then not answer."""
    return bool(printed()) or is_timing()


@contextmanager
def watching(name: str, text: Callable[[], str], count: Callable[[], int]) -> Iterator[None]:
    """Around one pass. All that it writes is valid IR, on standard error."""
    start = time.perf_counter()
    yield
    milliseconds, is_printed = 1e3 * (time.perf_counter() - start), {name, "all"} & {*printed()}
    if is_printed or is_timing():
        heading = f"// after {name:<18} {milliseconds:8.1f} ms {count():7} operations"
        print(f"{heading}\n{text()}\n// -----" if is_printed else heading, file=sys.stderr)
