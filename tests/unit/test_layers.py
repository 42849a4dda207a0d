"""The store gives back what it was given, stays within its budget, and fails cleanly."""

import ctypes
import errno
import gc
import os
import random
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
from lazy_gpu import LazyGpu
from support import has_gpu, refusal

from adlir import Budget
from adlir.errors import Place
from adlir.runtime.arrays import CPU, CUPY, NUMPY, TORCH
from adlir.runtime.devices import runner_for
from adlir.tape import links, pool
from adlir.tape.progress import Progress
from adlir.tape.stack import ALLOWANCE, Stack
from adlir.tape.store import Store

KB, MB = 2**10, 2**20
PLACE = Place("k.cu", 1)
LAYERS = {
    "host": Budget(device=256 * KB, host=MB),
    "disk": Budget(device=256 * KB, host=0, disk=MB),
    "both": Budget(device=256 * KB, host=128 * KB, disk=MB),
    "little-host": Budget(device=256 * KB, host=9 * KB, disk=MB),
    "little-disk": Budget(device=256 * KB, host=128 * KB, disk=24 * KB),
}


def cpu_runner():
    return runner_for(NUMPY, CPU, PLACE)


@pytest.fixture(params=["cpu", "lazy", "gpu", "torch-gpu"])
def runner(request, monkeypatch):
    if request.param == "cpu":
        return cpu_runner()
    if request.param == "lazy":
        gpu = LazyGpu()
        monkeypatch.setattr(links, "cupy", lambda: gpu)
        monkeypatch.setattr(links, "_pool_stream", lambda *_: gpu.Stream())
        monkeypatch.setattr(links.CudaLink, "slabs", pool.Pool(links._pinned, MB))
        return gpu
    if not has_gpu():
        pytest.skip("no GPU")
    if request.param == "torch-gpu":
        pytest.importorskip("torch").cuda.init()
    found = runner_for(TORCH if request.param == "torch-gpu" else CUPY, 0, PLACE)
    found.enter()
    return found


class Work:
    """Fills and reads blocks on the caller's stream, and compares them at the end."""

    def __init__(self, store, seed=0):
        self.store, self.runtime = store, getattr(store.link, "runtime", None)
        self.random = np.random.default_rng(seed)
        self.sources, self.pairs = [], []

    def copy(self, target, source, nbytes):
        if self.runtime:
            kind = self.runtime.memcpyDefault
            self.runtime.memcpyAsync(target, source, nbytes, kind, self.store.stream)
        else:
            ctypes.memmove(target, source, nbytes)

    def fill(self, address, nbytes):
        self.sources.append(data := np.frombuffer(self.random.bytes(nbytes), np.uint8))
        self.copy(address, data.ctypes.data, nbytes)
        return data

    def spill(self, nbytes):
        data = self.fill(address := self.store.take(nbytes), nbytes)
        return self.store.spill(address, nbytes), data

    def expect(self, address, data):
        self.pairs.append((np.zeros_like(data), data))
        self.copy(self.pairs[-1][0].ctypes.data, address, data.nbytes)
        self.store.give(address)

    def finish(self):
        if self.runtime:
            self.runtime.streamSynchronize(self.store.stream)
        assert self.pairs
        assert all(np.array_equal(*pair) for pair in self.pairs)


def out_and_back(budget, runner, count=20, nbytes=40_000, between=lambda store: None, seed=0):
    with Store(budget, runner) as store:
        work = Work(store, seed)
        spills = [work.spill(nbytes) for _ in range(count)]
        between(store)
        for spilled, data in reversed(spills):
            work.expect(store.fetch(spilled), data)
        work.finish()
    return store.stats


@pytest.mark.parametrize("layers", LAYERS)
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(k, marks=pytest.mark.thorough) for k in (1, 2))]
)
def test_any_order_of_requests(runner, layers, seed):
    budget, choose = LAYERS[layers], random.Random(seed)
    with Store(budget, runner) as store:
        work, blocks, spills, lower_room = Work(store), [], [], store.lower_room
        for step in range(1500):
            action = choose.choice("tttsssfpdg" if step // 250 % 2 == 0 else "tsffffppdgg")
            at = choose.randrange(len(spills)) if spills and choose.random() < 0.3 else -1
            if action == "t":
                nbytes = choose.choice([1, 300, 4096, 20_000, 20_000, 90_000])
                if (address := store.take(nbytes)) is not None:
                    assert address % 256 == 0
                    blocks.append((address, work.fill(address, nbytes)))
            elif action == "s" and blocks:
                fits = store.lower_room >= blocks[-1][1].nbytes
                spilled = store.spill(blocks[-1][0], blocks[-1][1].nbytes)
                assert bool(spilled) == fits
                if spilled:
                    spills.append((spilled, blocks.pop()[1]))
            elif action == "f" and spills:
                if (address := store.fetch(spills[at][0])) is not None:
                    work.expect(address, spills.pop(at)[1])
            elif action == "p" and spills:
                store.prefetch(spills[at][0])
            elif action == "d" and spills:
                store.drop(spills.pop(at)[0])
            elif action == "g" and blocks:
                work.expect(*blocks.pop(choose.randrange(len(blocks))))
        for block in blocks:
            work.expect(*block)
        for spilled, _ in spills:
            store.drop(spilled)
        work.finish()
        assert (store.room, store.lower_room) == (budget.device, lower_room)
        assert store.take(budget.device) is not None
    for layer in ("device", "host", "disk"):
        peak, limit = getattr(store.stats, f"peak_{layer}_bytes"), getattr(budget, layer)
        assert peak <= limit and bool(peak) == bool(limit)


def test_a_block_larger_than_the_staging_slabs_passes_through_them(runner):
    stats = out_and_back(Budget(device=MB, host=0, disk=4 * MB), runner, 3, MB)
    assert stats.peak_host_bytes == 0 and 2 * MB < stats.peak_disk_bytes <= 3 * MB


def test_the_disk_is_not_touched_while_the_host_has_room(runner):
    stats = out_and_back(Budget(device=MB, host=4 * MB, disk=4 * MB), runner)
    assert stats.peak_host_bytes >= 800_000 and stats.peak_disk_bytes == 0


def test_equal_blocks_fill_a_budget_exactly(runner):
    with Store(Budget(device=100 * 768, host=0), runner) as store:
        addresses = sorted(store.take(700) for _ in range(100))
        assert min(np.diff(addresses)) == 768
        assert (store.take(1), store.room, store.spill(addresses[0], 700)) == (None, 0, None)
        assert store.spill_seconds(700) == np.inf


def test_a_default_budget_grows_in_few_chunks():
    with Store(None, cpu_runner()) as store:
        assert all(store.take(100_000) for _ in range(3000))
        assert len(store.heap.chunks) < 8
        assert sum(chunk.nbytes for chunk in store.heap.chunks) < 1.6 * 3000 * 100_000


def test_a_device_with_less_than_the_budget(monkeypatch):
    def chunk(link, nbytes):
        if nbytes + sum(chunk.nbytes for chunk in store.heap.chunks) > 5 * MB:
            raise MemoryError
        return pool.pageable(nbytes)

    monkeypatch.setattr(links.Link, "chunk", chunk)
    with Store(Budget(device=32 * MB), cpu_runner()) as store:
        blocks = [store.take(MB) for _ in range(6)]
        assert all(blocks[:5]) and blocks[5] is None and store.room < MB
        for address in blocks[:5]:
            store.give(address)
        assert store.take(5 * MB), "the empty chunks make way for a larger one"


def test_the_budget_that_is_named_suffices():
    needed = 100 * MB + 1
    with Store(None, cpu_runner()) as store:
        budget = Budget(device=store.budget_for(needed))
    with Store(budget, cpu_runner()) as store:
        assert store.take(needed)


def test_a_later_call_gets_its_memory_from_the_pool(monkeypatch):
    out_and_back(LAYERS["host"], cpu_runner())
    monkeypatch.setattr(pool.PAGEABLE, "make", None)
    out_and_back(LAYERS["host"], cpu_runner())


def test_a_spill_costs_more_the_further_it_goes(runner):
    with Store(LAYERS["both"], runner) as store:
        assert 0 < store.spill_seconds(KB) < store.spill_seconds(MB) < np.inf
        assert store.room == store.limit and store.stats.peak_disk_bytes == 0


def test_threads_have_stores_at_once():
    with ThreadPoolExecutor(4) as threads:
        stats = threads.map(lambda k: out_and_back(LAYERS["both"], cpu_runner(), seed=k), range(8))
        assert all(found.peak_disk_bytes for found in stats)


def test_nvml_sees_no_more_than_the_budget():
    if not has_gpu():
        pytest.skip("no GPU")
    cupy, budget, arrays = pytest.importorskip("cupy"), 10**9, []
    runner = runner_for(CUPY, 0, PLACE)
    runner.enter()
    for _ in range(3):
        arrays.append(cupy.empty(4 * MB, np.uint8))
        before = cupy.cuda.runtime.memGetInfo()[0]
        with Store(Budget(device=budget, host=0), runner) as store:
            assert sum(bool(store.take(3 * MB)) for _ in range(400)) == store.limit // (3 * MB)
            grown = before - cupy.cuda.runtime.memGetInfo()[0]
        assert grown <= (budget if len(arrays) == 1 else 0)


def full(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def interrupt(store):
    raise KeyboardInterrupt


def flip_a_bit(store):
    file = store.shelf.disk.file.fileno()
    os.pwrite(file, bytes([os.pread(file, 1, 77)[0] ^ 1]), 77)


def cut_short(store):
    for page in store.shelf.pages:
        if page.job:
            page.job.result()
    store.shelf.disk.file.truncate(100)


FAULTS = {
    "full": (None, refusal("cannot write the tape's file in .*: No space left", "k.cu:1")),
    "short": (cut_short, refusal("cannot read the tape's file in .*: a short read", "k.cu:1")),
    "damaged": (flip_a_bit, refusal("a slab is damaged", "k.cu:1")),
    "interrupt": (interrupt, pytest.raises(KeyboardInterrupt)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failure_leaves_nothing_behind(fault, monkeypatch, tmp_path):
    between, expected = FAULTS[fault]
    budget = Budget(device=8 * MB, host=MB, disk=8 * MB, directory=tmp_path)
    if fault == "full":
        monkeypatch.setattr(os, "pwrite", full)
    pool.PAGEABLE.clear()
    gc.collect()
    files, threads = len(os.listdir("/dev/fd")), threading.active_count()
    tracemalloc.start()
    try:
        with expected, Store(budget, cpu_runner()) as store:
            spills = [store.spill(store.take(MB), MB) for _ in range(6)]
            assert not os.listdir(tmp_path)
            between(store)
            for spilled in reversed(spills):
                store.give(store.fetch(spilled))
        assert tracemalloc.get_traced_memory()[0] < MB // 2
    finally:
        tracemalloc.stop()
    assert (len(os.listdir("/dev/fd")), threading.active_count()) == (files, threads)


def test_reads_and_writes_that_come_in_parts(monkeypatch):
    write, read = os.pwrite, os.preadv
    monkeypatch.setattr(os, "pwrite", lambda file, data, at: write(file, data[:5000], at))
    monkeypatch.setattr(os, "preadv", lambda file, parts, at: read(file, [parts[0][:5000]], at))
    assert out_and_back(LAYERS["disk"], cpu_runner()).peak_disk_bytes


def test_a_directory_that_has_gone(tmp_path):
    budget = Budget(device=MB, host=0, disk=MB, directory=tmp_path)
    tmp_path.rmdir()
    with refusal("cannot create the tape's file in"):
        out_and_back(budget, cpu_runner())


@pytest.mark.parametrize("disk", [0, MB])
def test_a_host_with_less_than_the_budget(monkeypatch, disk):
    slabs = iter([pool.pageable(64 * KB) for _ in range(3)])

    def make(nbytes):
        for slab in slabs:
            return slab
        raise MemoryError

    monkeypatch.setattr(links.Link, "slabs", pool.Pool(make, 0))
    expected = refusal("out of host memory") if disk else nullcontext()
    with expected, Store(Budget(device=MB, host=MB, disk=disk), cpu_runner()) as store:
        spills = [store.spill(store.take(64 * KB), 64 * KB) for _ in range(4)]
        assert all(spills[:3]) and spills[3] is None and store.lower_room == 0


class Tape:
    """What compiled code does with a stack, in frames of 1000 bytes."""

    def __init__(self, stack):
        self.stack, self.frames = stack, 0
        self.base = self.cursor = self.end = 0

    def push(self, count):
        for _ in range(count):
            if self.cursor + 1000 > self.end:
                self.base, self.end = self.stack.next(self.cursor)
                self.cursor = self.base
            ctypes.memset(self.cursor, self.frames % 251, 1000)
            self.cursor, self.frames = self.cursor + 1000, self.frames + 1

    def pop(self, count):
        for _ in range(count):
            if self.cursor == self.base:
                self.base, self.cursor, self.end = self.stack.previous()
            self.cursor, self.frames = self.cursor - 1000, self.frames - 1
            assert ctypes.string_at(self.cursor, 1000) == bytes([self.frames % 251]) * 1000


@pytest.mark.parametrize("layers", LAYERS)
def test_the_scalar_tape_rises_and_falls_through_the_layers(layers):
    budget = LAYERS[layers]
    with Store(budget, cpu_runner()) as store, Stack(store, 1000) as stack:
        tape, most = Tape(stack), (budget.device + budget.host + budget.disk) // 1150
        for height in (most, most // 2, most, 3, most // 2, 0):
            tape.push(height - tape.frames)
            tape.pop(tape.frames - height)
        assert stack.previous() is None
        assert store.stats.peak_device_bytes == budget.device
        assert store.stats.peak_host_bytes <= budget.host
        assert budget.disk < MB or 0 < store.stats.peak_disk_bytes <= budget.disk
        with refusal(r"outgrows the budget: it needs at least \d+ bytes"):
            tape.push(2 * most)


def test_crossing_one_boundary_to_and_fro_moves_nothing(monkeypatch):
    with Store(LAYERS["disk"], cpu_runner()) as store, Stack(store, 1000) as stack:
        tape = Tape(stack)
        tape.push(16 * 40 + 1)
        assert tape.cursor == tape.base + 1000
        monkeypatch.setattr(store.shelf.disk, "_start", None)
        for _ in range(5):
            tape.pop(2)
            tape.push(2)


def test_a_program_with_kernels_keeps_the_device_for_them(runner):
    budget = Budget(device=MB, host=MB)
    with Store(budget, runner) as store, Stack(store, 1000, has_kernels=True) as stack:
        tape = Tape(stack)
        tape.push(ALLOWANCE // 1001)
        assert store.stats.peak_host_bytes == 0
        tape.push(500)
        tape.pop(tape.frames)
        assert store.stats.peak_host_bytes and not store.stats.peak_device_bytes


@pytest.mark.parametrize("layer", ["device", "host", "disk"])
@pytest.mark.parametrize("given", [-1, "8GB", True, float("nan"), float("inf"), [1], 1j])
def test_a_budget_takes_only_bytes(layer, given):
    with refusal(f"a budget's {layer} must be a number of bytes"):
        Budget(**{layer: given})


def test_a_budget_takes_any_number_and_any_path(tmp_path):
    budget = Budget(device=8e9, host=np.int64(5), disk=None, directory=tmp_path)
    assert (budget.device, budget.host, budget.disk) == (8 * 10**9, 5, 0)
    assert type(budget.device) is type(budget.host) is int
    with refusal("is no directory"):
        Budget(directory=tmp_path / "absent")
    with refusal("must be a path"):
        Budget(directory=3)
    with refusal("memory must be an adlir.Budget, not 1000"):
        Store(1000, cpu_runner())


def test_progress(capsys):
    calls = []
    for shown in (lambda *counts: calls.append(counts), False, True):
        with Progress(shown) as progress:
            progress.total = 50
            for _ in range(50):
                progress.advance()
        assert ("100% |" in capsys.readouterr().err) == (shown is True)
    assert (calls[0], calls[-1]) == ((1, 50), (50, 50))
    with refusal("progress must be True, False or a function"):
        Progress("yes")
