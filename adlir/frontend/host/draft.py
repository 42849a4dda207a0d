"""The text of the function that wraps a host function, while it is being written."""

from __future__ import annotations

from adlir.dialects.signature import Slot
from adlir.frontend.host.failures import Failures
from adlir.frontend.llvm.inliner import llvm_type


class Draft:
    """Its lines are those `before` the call of the host function, and those `after` it."""

    def __init__(self, failures: Failures) -> None:
        self.slots: list[Slot] = []
        self.before: list[str] = []
        self.after: list[str] = []
        self._failures = failures

    def take(self, slots: list[Slot]) -> list[str]:
        """Gives the wrapper these parameters."""
        self.slots += slots
        return [f"%slot.{k}" for k in range(len(self.slots) - len(slots), len(self.slots))]

    def emit(self, lines: list[str], operation: str) -> str:
        name = f"%v.{len(self.before) + len(self.after)}"
        lines.append(f"{name} = {operation}")
        return name

    def store(self, lines: list[str], scalar: str, value: str, pointer: str) -> None:
        if scalar == "bool":
            scalar, value = "u8", self.emit(lines, f"zext i1 {value} to i8")
        lines.append(f"store {llvm_type(scalar)} {value}, ptr {pointer}")

    def require(self, condition: str, cause: str) -> None:
        """After the call."""
        label = f"check.{len(self.after)}"
        self.after += [f"br i1 {condition}, label %{label}.yes, label %{label}.no", f"{label}.no:"]
        self.after += [self._failures.call(cause), "unreachable", f"{label}.yes:"]
