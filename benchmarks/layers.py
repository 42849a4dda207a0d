"""The throughput of the tape's host and disk layers, beside that of the links under them.

Blocks are spilled, and then fetched in reverse. On the way back each gets work that takes half of
the raw link's time for it, which prefetching can hide. The raw link has no work to do.
"""

import argparse
import ctypes
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from adlir import Budget
from adlir.errors import Place
from adlir.runtime.arrays import CPU, CUPY, NUMPY, cupy
from adlir.runtime.devices import runner_for
from adlir.tape.disk import THREADS
from adlir.tape.links import link_for
from adlir.tape.shelf import LARGEST_SLAB, STAGING
from adlir.tape.store import Store

BLOCK = 2**25
DEVICE = 8 * BLOCK
SPIN = """extern "C" __global__ void spin(long long nanoseconds) {
    long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < nanoseconds);
}"""

Seconds = tuple[float, float]
"""Out, and back."""


class Bench:
    def __init__(self, on_cpu: bool, directory: str) -> None:
        self.runner = runner_for(NUMPY if on_cpu else CUPY, CPU if on_cpu else 0, Place(__file__))
        self.runner.enter()
        self.link, self.directory = link_for(self.runner), directory
        self.spin = None if on_cpu else cupy().RawKernel(SPIN, "spin")
        self.work(0)

    def work(self, seconds: float) -> None:
        if self.spin:
            self.spin((1,), (1,), (cupy().int64(seconds * 1e9),))
        else:
            time.sleep(seconds)

    def timed(self, action: Callable[[], object]) -> float:
        start = time.perf_counter()
        action()
        if self.spin:
            cupy().cuda.runtime.deviceSynchronize()
        return time.perf_counter() - start

    def raw_host(self, count: int) -> Seconds:
        """One copy for each block, to and from pinned memory."""
        device, host = self.link.chunk(BLOCK), self.link.slabs.make(count * BLOCK)
        parts = range(host.address, host.address + host.nbytes, BLOCK)
        ctypes.memset(host.address, 1, host.nbytes)
        out = self.timed(lambda: [self.link.copy(at, device.address, BLOCK) for at in parts])
        back = self.timed(lambda: [self.link.copy(device.address, at, BLOCK) for at in parts])
        return out, back

    def raw_disk(self, count: int, is_flushed: bool) -> Seconds:
        """The same sizes, order and threads as the layer's, with no device and no checksums."""
        slabs = [self.link.slabs.make(LARGEST_SLAB) for _ in range(STAGING)]
        views = [slab.view(LARGEST_SLAB) for slab in slabs]
        for view in views:
            view[:] = os.urandom(LARGEST_SLAB)
        slots = range(count * BLOCK // LARGEST_SLAB)
        with tempfile.TemporaryFile(dir=self.directory) as file, ThreadPoolExecutor(THREADS) as on:

            def write(k: int) -> None:
                os.pwrite(file.fileno(), views[k % STAGING], k * LARGEST_SLAB)

            def read(k: int) -> None:
                os.preadv(file.fileno(), [views[k % STAGING]], k * LARGEST_SLAB)

            out = self.timed(lambda: list(on.map(write, slots)))
            out += self.timed(lambda: flush(file.fileno())) if is_flushed else 0
            return out, self.timed(lambda: list(on.map(read, reversed(slots))))

    def layer(self, budget: Budget, count: int, work: float, ahead: bool, flushed: bool) -> Seconds:
        with Store(budget, self.runner) as store:
            store.shelf.reads_ahead, spills = ahead, []

            def spill() -> None:
                spills.extend(store.spill(store.take(BLOCK), BLOCK) for _ in range(count))
                for page in store.shelf.pages:
                    if page.job:
                        page.job.result()
                if flushed:
                    flush(store.shelf.disk.file.fileno())

            def fetch() -> None:
                while spills:
                    address = store.fetch(spills.pop())
                    for spilled in spills[:-3:-1] if ahead else ():
                        store.prefetch(spilled)
                    self.work(work)
                    store.give(address)
                    if self.spin and not ahead:  # or the host would read ahead of the device
                        cupy().cuda.runtime.streamSynchronize(store.stream)

            return self.timed(spill), self.timed(fetch)


def flush(file: int) -> None:
    """To the disk itself, and out of the system's cache."""
    os.fsync(file)
    os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)


def best(repeats: int, measure: Callable[[], Seconds]) -> Seconds:
    out, back = zip(*(measure() for _ in range(repeats)), strict=True)
    return min(out), min(back)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2, help="to move in each run")
    parser.add_argument("--directory", default=tempfile.gettempdir())
    parser.add_argument("--cpu", action="store_true", help="use the CPU back end")
    options = parser.parse_args()
    bench = Bench(options.cpu, options.directory)
    count = max(int(options.gigabytes * 2**30) // BLOCK, 1)
    nbytes = count * BLOCK
    host = Budget(device=DEVICE, host=nbytes)
    disk = Budget(device=DEVICE, host=0, disk=nbytes, directory=options.directory)
    rows = (
        ("host", host, False, 2, lambda: bench.raw_host(count)),
        ("disk, in the system's cache", disk, False, 2, lambda: bench.raw_disk(count, False)),
        ("disk, flushed", disk, True, 1, lambda: bench.raw_disk(count, True)),
    )
    print("| GB/s | Raw out | Spill | Raw back | Fetch, prefetch on | Fetch, prefetch off |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, budget, flushed, repeats, measure in rows:
        raw = best(repeats, measure)
        work = raw[1] / count / 2
        on, off = (
            best(repeats, lambda: bench.layer(budget, count, work, ahead, flushed))
            for ahead in (True, False)
        )

        def rate(seconds: float, of: float = 0) -> str:
            return f"{nbytes / seconds / 1e9:.2f}" + (f" ({of / seconds:.0%})" if of else "")

        out = rate(raw[0]), rate(min(on[0], off[0]), raw[0])
        back = rate(raw[1]), rate(on[1], raw[1]), rate(off[1], raw[1])
        print("|", " | ".join((name, *out, *back)), "|", flush=True)


if __name__ == "__main__":
    main()
