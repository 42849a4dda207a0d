"""What both commands do with errors and with their output."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable

from adlir.errors import AdlirError


def run_command(name: str, body: Callable[[], None]) -> int:
    """Returns the exit status. A refusal is a message, not a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        body()
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (AdlirError, OSError) as problem:
        print(f"{name}: error: {problem}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
