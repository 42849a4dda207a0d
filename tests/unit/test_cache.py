"""The disk cache saves work, and never changes a result."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import SQUARE, assert_squares, kernel, run_python, wrap

import adlir
from adlir import cache

pytestmark = pytest.mark.usefixtures("empty_cache")


def test_second_process_imports_no_xdsl(device, tmp_path):
    (path := tmp_path / "k.cu").write_text(SQUARE)
    script = f"""
import sys, adlir, {"cupy" if device.name == "gpu" else "numpy"} as xp
f, x, out = adlir.load(sys.argv[1])["k"], xp.arange(3.0), xp.zeros(3)
f(1, 4, (x, out, 3))
dx = adlir.vjp(f)(1, 4, (x, out, 3), seeds={{"out": xp.ones(3)}})["x"]
print(out.tolist(), dx.tolist(), "xdsl" in sys.modules)"""
    for imports in (True, False):
        run = run_python("-c", script, path)
        assert run.stdout == f"[0.0, 1.0, 4.0] [0.0, 2.0, 4.0] {imports}\n", run.stderr


def test_second_load_builds_nothing(cpu, builds):
    for _ in range(2):
        assert_squares(cpu, kernel(SQUARE))
    assert len(builds) == 1


@pytest.mark.parametrize("changed", ["k.cu", "outer.h", "inner.h"])
def test_changed_file_is_noticed(cpu, changed, tmp_path):
    files = {
        "k.cu": wrap("double* x", "x[i] *= 7 * A * B;", '#include "outer.h"'),
        "outer.h": '#include "inner.h"\n#define A 7',
        "inner.h": "#define B 7",
    }
    for factor in (7, 5):
        for name, text in files.items():
            (tmp_path / name).write_text(
                text.replace("7", str(factor)) if name == changed else text
            )
        f = adlir.load(tmp_path / "k.cu")["k"]
        assert cpu.gradient(f, 1, 1, {"x": np.ones(1)}, "x", {"x": np.ones(1)})["x"] == 49 * factor


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:20] + b"\xff" * 4 + data[24:]],
    ids=["empty", "cut", "overwritten"],
)
def test_corrupt_entries_are_made_again(cpu, damage, empty_cache, builds):
    assert_squares(cpu, kernel(SQUARE))
    for entry in empty_cache.iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    for _ in range(2):
        assert_squares(cpu, kernel(SQUARE))
    assert len(builds) == 2


def test_directory_that_cannot_be_written_does_no_harm(cpu, empty_cache):
    empty_cache.write_text("a file is in the way")
    assert_squares(cpu, kernel(SQUARE))
    assert empty_cache.read_text() == "a file is in the way"


def test_size_is_bounded_and_what_is_used_stays(empty_cache, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 20_000)
    empty_cache.mkdir()
    (empty_cache / "not ours").write_bytes(bytes(30_000))
    rng = np.random.default_rng(0)
    for k in range(60):
        cache.put(k, rng.bytes(1000).hex())
        os.utime(cache._path(k), (k, k))
        assert cache.get(0)
    assert cache.get(59)
    assert cache.get(1) is None
    assert (empty_cache / "not ours").exists()
    assert sum(entry.stat().st_size for entry in empty_cache.glob("*.adlir")) <= 20_000


def test_an_entry_counts_only_under_its_own_name_and_owner(empty_cache, monkeypatch):
    cache.put("a", 1)
    os.link(cache._path("a"), cache._path("b"))
    os.mkfifo(cache._path("c"))
    assert [cache.get(key) for key in "abc"] == [1, None, None]
    assert not (empty_cache.stat().st_mode | cache._path("a").stat().st_mode) & 0o077
    monkeypatch.setattr(os, "getuid", lambda: -1)
    assert cache.get("a") is None


def test_a_full_disk_does_no_harm_and_leaves_nothing(cpu, empty_cache, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(cache.zlib, "compress", full)  # which runs once the file is open
    assert_squares(cpu, kernel(SQUARE))
    assert not list(empty_cache.iterdir())


def test_many_writers_leave_whole_entries(empty_cache):
    script = """
from adlir import cache
cache.MAX_BYTES = 10_000
for k in range(300):
    cache.put(k % 7, [k % 7] * 10_000 + [k])
    found = cache.get((k + 3) % 7)
    assert found is None or found[:-1] == [(k + 3) % 7] * 10_000
"""
    with ThreadPoolExecutor(4) as threads:
        runs = list(threads.map(lambda _: run_python("-c", script), range(4)))
    assert [run.stderr for run in runs] == [""] * 4
    assert all(cache.get(k)[0] == k for k in range(7))
    assert len(list(empty_cache.iterdir())) == 7
