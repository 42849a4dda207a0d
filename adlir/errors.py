"""The one exception that adlir raises, and the source places that it names."""

from __future__ import annotations

from typing import NamedTuple


class Place(NamedTuple):
    file: str
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        return ":".join([self.file, *(str(n) for n in (self.line, self.column) if n)])


class AdlirError(Exception):
    """A refusal: where, why, and if there is one, the way out."""

    __module__ = "adlir"

    def __init__(self, cause: str, place: Place | None = None, hint: str = "") -> None:
        super().__init__(cause, place, hint)
        self.cause = cause
        self.place = place
        self.hint = hint
        self._line = ""

    def quote(self, file: str, text: str) -> None:
        """Show the offending line, if it is one of `text`, the contents of `file`."""
        if self.place and self.place.file == file:
            lines = text.split("\n")
            if 0 < self.place.line <= len(lines):
                self._line = lines[self.place.line - 1].replace("\t", " ")

    def __str__(self) -> str:
        lines = [f"{self.place}: {self.cause}" if self.place else self.cause]
        if self.place and 0 < len(self._line) <= 200:
            lines.append(f"{self.place.line:5} | {self._line}")
            if self.place.column:
                lines.append(f"      | {'^':>{self.place.column}}")
        if self.hint:
            lines.append(f"hint: {self.hint}")
        return "\n".join(lines)
