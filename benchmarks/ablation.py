"""Time each gradient with one optimising pass left out, at a tenth of the full work.

A cell is that time over the time with every pass. "=" says that the PTX is the same.
"""

import argparse
import multiprocessing
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial

import cupy as cp
import hand
import in_adlir
import numpy as np
import nvcc
from check import Wrong, compare
from columns import reference
from isolate import run_cases
from result import Result, attempt
from sizes import TENTH, make_sized
from table import Cell, Results, markdown, mean, number, report
from timing import brief_ms, device_name, release
from workloads import NAMES, Workload, make

from adlir.pipeline import OPTIONAL_PASSES

NONE = "none"


@dataclass
class Timed(Result):
    is_same: bool = False
    has_drifted: bool = False


@dataclass
class Cells(Result):
    without: dict[str, Result] = field(default_factory=dict)


@lru_cache(1)
def workload(name: str) -> Workload:
    release()
    return make_sized(name, cp, TENTH[name])


def variant(name: str, left_out: str) -> tuple[Callable[..., object], str]:
    w = workload(name)
    back = in_adlir.gradient(w, "cuda", () if left_out == NONE else (left_out,))
    return back, back.ptx(w.grid, w.block, w.arguments)


def fill_caches(name: str, left_out: str) -> None:
    with suppress(Exception):  # The measurement meets it again, and reports it.
        cp.cuda.Module().load(variant(name, left_out)[1].encode())


def has_drifted(back: Callable[..., object], w: Workload) -> bool:
    """Checks the gradients, and tells whether a parameter's has been lost to rounding.

    Millions of float32 terms that are added to it one at a time do that. It must then be right at
    the small size.
    """
    found, expected = in_adlir.bind(back, w)(), hand.job(w)()
    sums = [n for n, array in expected.items() if array.size <= 1024 and array.dtype == np.float32]
    found_sums, expected_sums = ({n: side.pop(n) for n in sums} for side in (found, expected))
    compare(found, expected, small=False)
    try:
        compare(found_sums, expected_sums, small=False)
    except Wrong:
        small = make(w.name, cp, small=True)
        compare(in_adlir.bind(back, small)(), reference(w.name, "gradient"), small=True)
        return True
    return False


def prepare(passes: Sequence[str], name: str) -> Callable[[], Result]:
    w, (back, usual) = workload(name), variant(name, NONE)
    compare(in_adlir.bind(back, w)(), hand.job(w)(), small=False)
    release()

    def cell(left_out: str) -> Result:
        back, ptx = variant(name, left_out)
        if left_out != NONE and ptx == usual:
            return Timed(is_same=True)
        return Timed(has_drifted=has_drifted(back, w), ms=brief_ms(in_adlir.bind(back, w)))

    return lambda: Cells(without={p: attempt(partial(cell, p)) for p in (NONE, *passes)})


def ablation_table(results: Results) -> str:
    usual, rows = results[NONE], []
    for left_out, cells in results.items():
        texts: list[Cell] = []
        ratios: list[Cell] = []
        for name, cell in cells.items():
            if not isinstance(cell, Timed) or not usual[name].ms:
                texts.append(cell.status)
                ratios.append(cell.status)
            elif cell.is_same:
                texts.append("=")
                ratios.append(1.0)
            else:
                ratios.append(value := cell.ms if left_out == NONE else cell.ms / usual[name].ms)
                texts.append(number(value) + "\\*" * cell.has_drifted)
        rows.append(["none (ms)" if left_out == NONE else left_out, *texts, mean(ratios)])
    table = markdown([["left out", *usual, "geomean"], *rows])
    legend = "\n\n\\* Rounding spoils a parameter's float32 sum, which is right at the small size."
    return table + legend * ("*" in table)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, metavar="NAME")
    parser.add_argument(
        "--passes", nargs="+", choices=OPTIONAL_PASSES, default=OPTIONAL_PASSES, metavar="PASS"
    )
    parser.add_argument("--limit", type=float, default=180, help="seconds to compile, and to run")
    options = parser.parse_args()
    names, passes = (list(dict.fromkeys(chosen)) for chosen in (options.only, options.passes))
    with multiprocessing.get_context("spawn").Pool() as pool, ThreadPoolExecutor() as threads:
        threads.submit(nvcc.build_all, [hand.SOURCES / f"{name}.cu" for name in names])
        tasks = [(name, left_out) for name in names for left_out in (NONE, *passes)]
        pool.starmap_async(fill_caches, tasks, chunksize=1).wait(options.limit)
    found = run_cases(partial(prepare, passes), names, options.limit)
    results = {
        left_out: {n: c.without[left_out] if isinstance(c, Cells) else c for n, c in found.items()}
        for left_out in (NONE, *passes)
    }
    title = f"{device_name()}, a tenth of the full work: time without a pass over time with it"
    return report([title, ablation_table(results)], results)


if __name__ == "__main__":
    sys.exit(main())
