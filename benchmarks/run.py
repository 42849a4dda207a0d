"""Time the gradients of twelve CUDA kernels, and check them. See docs/performance.md."""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

import in_adlir
import numpy as np
from check import stored, verify
from isolate import run_cases
from result import Result, attempt
from table import Results, notes, render
from workloads import NAMES, make

COLUMNS = ("hand", "adlir", "torch", "jax")


def prepare_cpu(name: str) -> Callable[[], Result]:
    w = make(name, np, small=True)
    job = in_adlir.job(w, "cpu")
    return lambda: Result(error=verify(job, w, stored(name, "gradient"), small=True))


def on_cpu(names: list[str], limit: float) -> tuple[str, Results]:
    cells = {name: run_cases(prepare_cpu, [name], limit)[name] for name in names}
    return "adlir's CPU back end, small sizes", {"adlir": cells}


def on_gpu(names: list[str], chosen: list[str], small: bool, limit: float) -> tuple[str, Results]:
    import cupy as cp
    import hand
    import nvcc
    from columns import prepare
    from timing import copy_bytes_per_ms, device_name
    from workloads import KERNELS

    nvcc.build_all(folder / f"{name}.cu" for name in names for folder in (KERNELS, hand.SOURCES))

    def here(column: str) -> dict[str, Result]:
        return {n: attempt(lambda n=n: prepare(column, n, small)()) for n in names}

    bandwidth = copy_bytes_per_ms()
    floor = {n: Result(ms=make(n, cp, small).compulsory_bytes / bandwidth) for n in names}
    # The hand column always runs: the others are checked against it.
    results = {"forward": here("forward"), "floor": floor, "hand": here("hand")}
    cp.get_default_memory_pool().free_all_blocks()
    for column in COLUMNS[1:]:
        if column in chosen:
            print(f"measuring {column}", file=sys.stderr)
            results[column] = run_cases(partial(prepare, column, small=small), names, limit)
    size = "small" if small else "full"
    return f"{device_name()}, copy {bandwidth / 1e6:.0f} GB/s, {size} sizes, times in ms", results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, metavar="NAME")
    parser.add_argument("--columns", default="adlir,hand", help="any of " + ",".join(COLUMNS))
    parser.add_argument("--small", action="store_true", help="small, ragged sizes")
    parser.add_argument("--cpu", action="store_true", help="check adlir's CPU back end; no GPU")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument("--limit", type=float, default=180, help="seconds to compile, and to run")
    options = parser.parse_args()
    names, chosen = list(dict.fromkeys(options.only)), options.columns.split(",")
    if unknown := set(chosen) - set(COLUMNS):
        parser.error(f"unknown column: {', '.join(sorted(unknown))}")

    if options.cpu:
        title, results = on_cpu(names, options.limit)
    else:
        title, results = on_gpu(names, chosen, options.small, options.limit)
    print("\n\n".join(filter(None, (title, render(results, names), notes(results)))))
    if options.json:
        options.json.write_text(json.dumps({"title": title, **results}, default=asdict, indent=1))
    # PyTorch and JAX may fail to run; nothing may be wrong, and the other columns must be complete.
    failed = any(
        cell.status == "WRONG" or (cell.status != "ok" and column not in ("torch", "jax"))
        for column, cells in results.items()
        for cell in cells.values()
    )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
