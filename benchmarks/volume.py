"""Time the gradient of a volume renderer against a hand-written one that keeps no tape."""

import argparse
import sys

import cupy as cp
import hand
import in_adlir
import nvcc
from check import verify
from result import Result, attempt
from table import markdown, report
from timing import device_name, event_ms, extra_bytes
from workloads import Draw, Workload, ceil_div, f32, i32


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
    hand_ms = event_ms(hand.job(w))

    def measure() -> Result:
        job = in_adlir.job(w, "cuda")
        error = verify(job, w, hand.job(w)(), small=False)
        return Result(ms=event_ms(job), error=error, extra_bytes=extra_bytes(job))

    cell = attempt(measure)
    titles, row = ["kernel", "forward", "hand", "adlir"], [w.name, forward_ms, hand_ms]
    row.append(cell.ms or cell.status)
    if cell.ms:
        titles += ["adlir/hand", "adlir/forward", "adlir MiB"]
        row += [cell.ms / hand_ms, cell.ms / forward_ms, str(cell.extra_bytes >> 20)]
    title = f"{device_name()}, {rays} rays, {len(w.args['step'])} samples, times in ms"
    return report([title, markdown([titles, row])], {"adlir": {w.name: cell}})


if __name__ == "__main__":
    sys.exit(main())
