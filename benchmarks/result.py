"""One cell of the table."""

from collections.abc import Callable
from dataclasses import dataclass

from check import Wrong


class Absent(Exception):
    """The column's library cannot be imported."""


class Refused(Exception):
    """The column's library declined the kernel."""


@dataclass
class Result:
    status: str = "ok"  # or WRONG, absent, refused, failed, timeout
    reason: str = ""
    ms: float | None = None
    error: float | None = None
    extra_bytes: int | None = None


def attempt(measure: Callable[[], Result]) -> Result:
    """The measurement, or what went wrong with it."""
    try:
        return measure()
    except Exception as problem:
        status = {Wrong: "WRONG", Absent: "absent", Refused: "refused"}.get(type(problem))
        if status:
            return Result(status, str(problem))
        return Result("failed", f"{type(problem).__name__}: {problem}")
