"""Which passes a job runs, in which order and with what options."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from adlir.errors import AdlirError
from adlir.job import Derivative, Job

OPTIONAL_PASSES = (
    *("scalarize", "activity-analysis", "to-be-recorded", "atomic-to-plain", "fuse-sweeps"),
    *("scatter-to-gather", "regrid", "unroll", "tabulate", "split-loop", "reduce-atomics"),
    *("coarsen", "hoist-guards", "hoist-loads", "detect-sparsity", "fold-arguments"),
    *("narrow-buffers", "checkpoint-loops", "rematerialize", "hoist-divisions"),
)
TUNABLE_PASSES = (
    *("fuse-sweeps", "scatter-to-gather", "regrid", "unroll", "tabulate", "split-loop", "coarsen"),
    *("hoist-guards", "hoist-loads", "rematerialize"),
)
"""Those that a cost model decides on, so that a gradient may be faster without one."""

_HOST_PASSES = (
    *("specialize", "drop-diagnostics", "simplify", "scalarize", "check-bounds", "fix-rounding"),
    *("activity-analysis", "reverse-diff", "to-be-recorded", "fuse-sweeps", "forward-diff"),
    *("atomic-to-plain", "lower-tape"),
)
"""Those that host code goes through, in order. Its additions stay whole until loops are fused."""
_PATTERNS = ("structure", "trace", "trace-second")

Steps = dict[str, dict[str, Any]]
"""The options of each pass, by its name."""


def pipeline(
    job: Job, grid: Sequence[int], example: Mapping[str, int], is_host: bool = False
) -> Steps:
    """Those that are disabled keep their places in it."""
    steps = _kernel_steps(job, grid, example)
    if not is_host:
        return steps
    shared = {"share-regions": {"groups": tuple(map("=".join, (*job.same, *job.overlap)))}}
    return shared | {name: steps[name] for name in _HOST_PASSES if name in steps}


def _kernel_steps(job: Job, grid: Sequence[int], example: Mapping[str, int]) -> Steps:
    steps: Steps = {
        "specialize": {
            "block": job.block,
            "grid": tuple(grid),
            "values": tuple(f"{name}={value}" for name, value in example.items()),
            "same": tuple(map("=".join, job.same)),
            "overlap": tuple(map("=".join, job.overlap)),
            "shifted": job.shifted,
            "aligned": job.aligned,
            "null": job.null,
            "present": job.present,
            "general": job.is_general,
            "exclusive": job.is_ordered or bool(job.derivative and job.derivative.deterministic),
        },
        **({"drop-diagnostics": {}} if job.derivative else {}),
        "simplify": {},
        # A kept pattern is keyed on the integers that its kernel reads, so those must stay.
        **({} if job.derivative and job.derivative.mode in _PATTERNS else {"fold-arguments": {}}),
        "scalarize": {},
        "find-footprints" if job.is_survey else "check-bounds": {},
    }
    hoisting: Steps = {"hoist-loads": {}}
    if job.is_ours:
        hoisting = {"hoist-divisions": {}, "hoist-loads": {"guarded": True}}
    if job.derivative is None:
        tuning: Steps = {"coarsen": {}, **hoisting, "lower-tape": {}} if job.is_ours else {}
        ordering: Steps = {"converge": {}, "fix-order": {}} if job.is_ordered else {}
        return steps | {"fix-rounding": {}} | tuning | ordering
    return steps | _differentiation(job.derivative, hoisting)


def _differentiation(derivative: Derivative, hoisting: Steps) -> Steps:
    names = {"wrt": derivative.wrt, "of": derivative.of}
    if derivative.mode == "structure":
        return {"detect-sparsity": names}
    if derivative.mode in ("trace", "trace-second"):
        return {"trace-dependences": names | {"order": 1 + (derivative.mode != "trace")}}
    results = {"into": derivative.into, "primal": derivative.primal}
    structural = {"structural": True} if derivative.is_structural else {}
    reverse = {"order": 2} if derivative.mode == "hvp" else structural
    forward = names | {
        "directions": derivative.directions,
        "loaded": derivative.loaded,
        **structural,
    }
    options = {"names": derivative.in_place, "repeated": derivative.mode != "jvp"}
    in_place = {} if derivative.in_place is None else {"in-place": options}
    last: Steps = {
        **{name: {} for name in ("reduce-atomics", "coarsen", "hoist-guards")},
        **hoisting,
        "lower-tape": {"deterministic": derivative.deterministic},
        **({"fix-order": {}} if derivative.deterministic else {}),
        "narrow-buffers": {},
        "round-derivatives": {},
        "rematerialize": {},
    }
    if derivative.mode == "jvp":
        return {
            "detect-sparsity": names | {"bands": False},
            "forward-diff": forward | {"primal": derivative.primal},
            **in_place,
            "atomic-to-plain": {},
            **last,
        }
    return {
        "activity-analysis": names,
        "reverse-diff": names | {name: given for name, given in results.items() if given} | reverse,
        **in_place,
        "to-be-recorded": {},
        "atomic-to-plain": {},
        "fuse-sweeps": {},
        **({"forward-diff": forward | {"of": None}} if derivative.mode == "hvp" else {}),
        **({"checkpoint-loops": {}} if derivative.is_cramped else {}),
        "scatter-to-gather": {},
        "regrid": {},
        "unroll": {},
        "tabulate": {},
        "split-loop": {},
        **last,
    }


def disabled_passes(names: Iterable[str]) -> tuple[str, ...]:
    found = tuple(sorted(set(names)))
    for name in found:
        if name not in OPTIONAL_PASSES:
            hint = f"the optimising passes are: {', '.join(OPTIONAL_PASSES)}"
            raise AdlirError(f"'{name}' is not a pass that can be disabled", hint=hint)
    return found
