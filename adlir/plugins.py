"""Passes and dialects of other packages, which the entry points of `xdsl.universe` name."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from importlib.metadata import entry_points

from xdsl.ir import Dialect
from xdsl.passes import ModulePass, PassPipeline
from xdsl.universe import Universe

from adlir.errors import AdlirError
from adlir.passes.registry import PASSES

_OURS = ("adlir", "xdsl")


@cache
def _installed() -> Universe:
    found = Universe()
    for point in (p for p in entry_points(group="xdsl.universe") if p.name not in _OURS):
        try:
            universe = point.load()
            found.all_dialects |= universe.all_dialects
            found.all_passes |= universe.all_passes
        except Exception as problem:
            cause = f"cannot load the plugin '{point.name}': {type(problem).__name__}: {problem}"
            raise AdlirError(cause, hint="mend or uninstall its package") from problem
    return found


def dialects() -> Mapping[str, Callable[[], Dialect]]:
    return _installed().all_dialects


def parse(pipeline: str) -> Sequence[ModulePass]:
    """It may have adlir's own passes too. Some of xDSL's are unsound on this IR, so it has none."""
    known = _installed().all_passes | {name: partial(PASSES.__getitem__, name) for name in PASSES}
    try:
        return PassPipeline.parse_spec(known, pipeline).passes
    except Exception as problem:
        cause = (str(problem).strip().splitlines() or [type(problem).__name__])[-1].strip()
        hint = "a package offers passes through the entry point xdsl.universe"
        raise AdlirError(f"bad pipeline {pipeline!r}: {cause}", hint=hint) from None


def check(after: Mapping[str, str], anchors: Sequence[str]) -> None:
    for anchor, pipeline in after.items():
        if anchor not in anchors:
            hint = f"its passes are: {', '.join(anchors)}"
            raise AdlirError(f"this derivative has no pass {anchor!r} to follow", hint=hint)
        parse(pipeline)
