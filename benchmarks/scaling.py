"""Time adlir against the hand-written gradients at a tenth of the work and at ragged sizes.

One gradient function serves a kernel's sizes, the full one first, from an empty cache.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod
from typing import Any
from unittest.mock import patch

import closed_form
import cupy as cp
import hand
import in_adlir
import nvcc
from check import compare
from isolate import chosen_cases, empty_caches, run_cases
from result import Result
from sizes import FULL, NEARLY_RAGGED, RAGGED, TENTH, make_sized
from table import Cell, markdown, mean, report
from timing import device_name, event_ms, release
from workloads import Dims


@dataclass
class Times(Result):
    adlir_ms: dict[Dims, float] = field(default_factory=dict)
    hand_ms: dict[Dims, float] = field(default_factory=dict)
    compilations: dict[Dims, int] = field(default_factory=dict)


def compared(name: str) -> tuple[Dims, Dims, Dims]:
    """The full, tenth and ragged sizes at which both versions run."""
    return FULL[name], TENTH[name], NEARLY_RAGGED.get(name, RAGGED[name])


def check(back: Any, name: str, size: Dims) -> None:
    w = make_sized(name, cp, size)
    expected = hand.job(w)() if size in compared(name) else closed_form.GRADIENTS[name](w)
    compare(in_adlir.bind(back, w)(), expected, small=False)


def prepare(name: str) -> Callable[[], Result]:
    from adlir import compiler

    back, times = in_adlir.gradient(make_sized(name, cp, TENTH[name]), "cuda"), Times()
    sizes = dict.fromkeys((*compared(name), RAGGED[name]))
    for size in sizes:
        with patch.object(compiler, "build", wraps=compiler.build) as build:
            check(back, name, size)
        times.compilations[size] = build.call_count
        release()

    def measure() -> Result:
        for size in sizes:
            w = make_sized(name, cp, size)
            times.adlir_ms[size] = event_ms(in_adlir.bind(back, w))
            if size in compared(name):
                times.hand_ms[size] = event_ms(hand.job(w))
        return times

    return measure


def ratio_table(times: dict[str, Times]) -> str:
    rows: list[list[Cell]] = []
    for name, t in times.items():
        ratios = [t.adlir_ms[size] / t.hand_ms[size] for size in compared(name)]
        changes = [f"{ratio / ratios[0] - 1:+.0%}" for ratio in ratios[1:]]
        again = sum(t.compilations.values()) - t.compilations[FULL[name]]
        milliseconds = [t.adlir_ms[size] for size in compared(name)]
        rows.append([name, *milliseconds, *ratios, *changes, str(again)])
    titles = ["kernel", "full ms", "tenth ms", "ragged ms", "full/hand", "tenth/hand"]
    titles += ["ragged/hand", "tenth change", "ragged change", "recompiled"]
    means = [mean([row[k] for row in rows]) for k in range(1, 7)]
    return markdown([titles, *rows, ["geomean", *means, "", "", ""]])


def element_table(times: dict[str, Times]) -> str:
    rows: list[list[Cell]] = []
    for name in filter(times.__contains__, NEARLY_RAGGED):
        columns = times[name].adlir_ms, times[name].hand_ms
        for size in (FULL[name], NEARLY_RAGGED[name], RAGGED[name]):
            cells = [1e9 * ms[size] / prod(size) if size in ms else "" for ms in columns]
            rows.append([name, " x ".join(map(str, size)), *cells])
    titles = ["kernel", "size", "adlir ps/element", "hand ps/element"]
    return markdown([titles, *rows]) if rows else ""


def main() -> int:
    names, limit = chosen_cases(__doc__)
    nvcc.build_all(hand.SOURCES / f"{name}.cu" for name in names)
    with empty_caches():
        results = run_cases(prepare, names, limit)
    times = {name: t for name, t in results.items() if isinstance(t, Times)}
    title = f"{device_name()}: adlir's time, its ratio to hand-written, and that ratio's change"
    return report([title, ratio_table(times), element_table(times)], {"scaling": results})


if __name__ == "__main__":
    sys.exit(main())
