"""Time a job on the GPU, and measure its memory."""

import time
from collections.abc import Callable
from statistics import median

import cupy as cp
from workloads import Gradients

BUDGET_MS = 400  # for the timed repeats of one job


def repeats(once_ms: float) -> int:
    return max(3, min(30, int(BUDGET_MS / once_ms)))


def event_ms(job: Callable[[], object]) -> float:
    """Median time between CUDA events on the default stream.

    A 2 GiB fill comes before each repeat. It evicts the inputs from L2, and it keeps the GPU busy
    while the host queues the job, so up to about 0.6 ms of Python overhead is not counted.
    """
    filler = cp.empty(2**31, cp.uint8)

    def sample(count: int) -> float:
        events = [(cp.cuda.Event(), cp.cuda.Event()) for _ in range(count)]
        for start, stop in events:
            filler.data.memset_async(0, filler.nbytes)
            start.record()
            job()
            stop.record()
        events[-1][1].synchronize()
        return median(cp.cuda.get_elapsed_time(start, stop) for start, stop in events)

    job()
    return sample(repeats(sample(2)))


def wall_ms(job: Callable[[], object], wait: Callable[[object], object]) -> float:
    """For a library with a private stream: the median over batches of back-to-back calls."""

    def sample(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count - 1):
            job()
        wait(job())
        return 1e3 * (time.perf_counter() - start) / count

    wait(job())
    count = repeats(3 * sample(2))
    sample(count)
    return median(sample(count) for _ in range(3))


def copy_bytes_per_ms() -> float:
    """Bytes read plus bytes written by a 1 GiB device-to-device copy."""
    source = cp.arange(2**28, dtype=cp.uint32)
    target = cp.empty_like(source)
    size = source.nbytes
    return 2 * size / event_ms(lambda: target.data.copy_from_device_async(source.data, size))


def extra_bytes(job: Callable[[], Gradients]) -> int:
    """The most the job takes from CuPy's allocator, less the gradients it returns."""
    pool = cp.cuda.MemoryPool()
    with cp.cuda.using_allocator(pool.malloc):
        gradients = job()
    cp.cuda.Device().synchronize()
    return max(0, pool.total_bytes() - sum(g.nbytes for g in gradients.values()))


def brief_ms(job: Callable[[], object]) -> float:
    """Like `event_ms` for a job that has run before, but a slow one is timed only once."""
    start, stop = cp.cuda.Event(), cp.cuda.Event()
    start.record()
    job()
    stop.record()
    stop.synchronize()
    once = cp.cuda.get_elapsed_time(start, stop)
    return once if once > BUDGET_MS / 8 else event_ms(job)


def host_us(job: Callable[[], object]) -> float:
    """The host's time for a call: the median over batches too short to fill the GPU's queue."""

    def sample(count: int) -> float:
        cp.cuda.Device().synchronize()
        start = time.perf_counter()
        for _ in range(count):
            job()
        return 1e6 * (time.perf_counter() - start) / count

    return median(sample(50) for _ in range(21))


def release() -> None:
    """Waits for the GPU, and gives idle memory back for other processes to use."""
    cp.cuda.Device().synchronize()
    cp.get_default_memory_pool().free_all_blocks()


def device_name() -> str:
    return cp.cuda.runtime.getDeviceProperties(cp.cuda.Device().id)["name"].decode()
