"""What all derivatives have in common, of kernels and of host functions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

Arrays = Mapping[str, Any]
"""Seeds, tangents or gradients, by name."""


class Derived:
    """`wrt` and `of` hold the names that it is for, as the caller gave them."""

    def __init__(self, kind: str, name: str, wrt: tuple[str, ...], of: tuple[str, ...]) -> None:
        self._title, self._wrt, self._of = f"{kind} of {name}", wrt, of

    @property
    def wrt(self) -> tuple[str, ...]:
        return self._wrt

    @property
    def of(self) -> tuple[str, ...]:
        return self._of

    def __repr__(self) -> str:
        return f"<adlir {self._title}: wrt={self.wrt}, of={self.of}>"
