"""Time the gradient of a volume renderer against hand-written ones that keep no tape."""

import argparse
import sys
from collections.abc import Callable

import cupy as cp
import hand
import in_adlir
import nvcc
from check import verify
from result import Result, attempt
from table import markdown, report
from timing import device_name, event_ms, extra_bytes
from workloads import Draw, Gradients, Workload, ceil_div, f32, i32


def workload(r: Draw, rays: int) -> Workload:
    """About a quarter of the rays turn opaque before their last sample."""
    first = r.xp.zeros(rays + 1, i32)
    first[1:] = r.xp.cumsum(r.integers(rays, 0, 128))
    samples = int(first[-1])
    args = {
        "first": first,
        "density": r.uniform(samples, 0, 19),
        "colour": r.uniform((samples, 3), 0, 1),
        "step": r.uniform(samples, 0.005, 0.015),
        "pixel": r.xp.zeros((rays, 3), f32),
        "rays": i32(rays),
    }
    wrt = ("density", "colour")
    return Workload("volume", (ceil_div(rays, 128),), (128,), args, wrt, r.seeds(args, "pixel"))


def by_hand(w: Workload, name: str, threads_a_ray: int) -> Callable[[], Gradients]:
    *inputs, _, rays = w.arguments
    grid = (ceil_div(int(rays) * threads_a_ray, 128),)

    def job() -> Gradients:
        gradients = {key: cp.zeros_like(w.args[key]) for key in w.wrt}
        hand.kernel(name)(grid, (128,), (*inputs, w.seeds["pixel"], *gradients.values(), rays))
        return gradients

    return job


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rays", type=int, default=2**19)
    rays = parser.parse_args().rays
    if not 2 <= rays <= 2**23:
        parser.error("--rays must be from 2 to 2^23")
    w = workload(Draw(cp), rays)
    nvcc.build_all([w.source, hand.SOURCES / "volume.cu"])
    kernel = nvcc.load(w.source).get_function(w.name)
    forward_ms = event_ms(lambda: kernel(w.grid, w.block, w.arguments))
    jobs = {
        "hand, a ray a thread": lambda: by_hand(w, "volume_by_thread", 1),
        "hand, a ray a warp": lambda: by_hand(w, "volume_by_warp", 32),
        "adlir": lambda: in_adlir.job(w, "cuda"),
    }
    expected = by_hand(w, "volume_by_thread", 1)()

    def measure(job: Callable[[], Gradients]) -> Result:
        error = verify(job, w, expected, small=False)
        return Result(ms=event_ms(job), error=error, extra_bytes=extra_bytes(job))

    cells = {name: attempt(lambda job=job: measure(job())) for name, job in jobs.items()}
    rows = [["version", "ms", "over forward", "extra MiB"], ["forward", forward_ms, 1.0, ""]]
    for name, cell in cells.items():
        if cell.ms:
            rows.append([name, cell.ms, cell.ms / forward_ms, str(cell.extra_bytes >> 20)])
    title = f"{device_name()}, {rays} rays, {len(w.args['step'])} samples"
    return report([title, markdown(rows)], {name: {w.name: cell} for name, cell in cells.items()})


if __name__ == "__main__":
    sys.exit(main())
