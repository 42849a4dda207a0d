"""What `vjp`, `jvp`, `hvp` and `grad` give for a host function."""

from __future__ import annotations

import threading
from copy import copy
from typing import Any

from adlir import report
from adlir.derived import Arrays, Derived
from adlir.dialects.hosted import RETURN
from adlir.hosted.function import Function, Settings
from adlir.hosted.session import Outcome
from adlir.hosted.warm import WarmCalls
from adlir.job import Derivative
from adlir.tape.budget import Budget, Stats
from adlir.variants import quoting


class HostDerivative(Derived):
    """`wrt` and `of` hold the names that it is for. Threads may call it at once."""

    def __init__(self, f: Function, derivative: Derivative, settings: Settings) -> None:
        super().__init__(derivative.mode, f._entry.name, derivative.wrt, derivative.of)
        self._function, self._derivative, self._settings = f, derivative, settings
        self._latest = threading.local()
        is_usual = settings in (Settings(), Settings(Budget()))
        self._warm = WarmCalls() if is_usual else None

    @property
    def stats(self) -> Stats:
        """What this thread's latest call used."""
        return copy(getattr(self._latest, "stats", None) or Stats())

    def explain(self, *args: Any) -> str:
        """For each line of host code, what the passes did in such a call, and why."""
        f = self._function
        with quoting(f._entry.source):
            program, _ = f._compiled(f._request(args, self._derivative))
        return report.explain(program.data["remarks"], f._entry.source)

    def _run(self, args: tuple[Any, ...], seeds: Any, tangents: Any) -> Outcome:
        self._latest.stats = None
        f, settings = self._function, self._settings
        outcome = f._run(args, self._derivative, seeds, tangents, settings, self._warm)
        self._latest.stats = outcome.stats
        return outcome


class HostGradient(HostDerivative):
    """The vector-Jacobian product of a host function."""

    def __call__(self, *args: Any, seeds: Arrays | None = None) -> dict[str, Any]:
        """Maps each name in `wrt` to a fresh array. `args` and `seeds` stay as they are."""
        return self._run(args, seeds, None).results


class HostPushforward(HostDerivative):
    """The Jacobian-vector product of a host function."""

    def __call__(self, *args: Any, tangents: Arrays | None = None) -> dict[str, Any]:
        """Maps each name in `of` to the fresh tangent of its final contents."""
        return self._run(args, None, tangents).results


class HostCurvature(HostDerivative):
    """The Hessian-vector product of a host function."""

    def __call__(
        self, *args: Any, seeds: Arrays | None = None, tangents: Arrays | None = None
    ) -> dict[str, Any]:
        """Maps each name in `wrt` to the fresh tangent of its gradient for these `seeds`."""
        return self._run(args, seeds, tangents).results


class Grad(HostDerivative):
    """The gradient of the number that a host function returns."""

    def __call__(self, *args: Any) -> dict[str, Any]:
        """Maps each name in `wrt` to a fresh array. `args` stay as they are."""
        return self._run(args, {RETURN: 1.0}, None).results


class ValueAndGrad(HostDerivative):
    """The number that a host function returns and its gradient, from one run."""

    def __call__(self, *args: Any) -> tuple[float, dict[str, Any]]:
        """`args` stay as they are."""
        outcome = self._run(args, {RETURN: 1.0}, None)
        return outcome.value, outcome.results
