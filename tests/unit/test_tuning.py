"""`tune=True` keeps the fastest candidate, and the timing leaves no trace in the user's arrays."""

from types import SimpleNamespace

import numpy as np
import pytest
from support import SQUARE, assert_close, has_gpu, kernel, kernel_of, random, refusal

import adlir
from adlir import tuning


def test_search(monkeypatch):
    """Of these passes `a` and `e` do harm, `b` nothing, `c` too little to tell, and `d` good."""
    monkeypatch.setattr(tuning, "TUNABLE_PASSES", "abcdef")
    factors, timed = {"a": 0.5, "c": 0.99, "d": 2, "e": 0.8}, []

    def build(left_out):
        if "f" in left_out:
            raise adlir.AdlirError("out of memory")
        return SimpleNamespace(digest="".join(left_out).replace("b", ""))

    def time(program):
        timed.append(program.digest)
        return np.prod([factors[name] for name in program.digest])

    assert tuning.search(build, time) == ["a", "e"]
    assert timed == ["", "a", "ac", "ad", "ae"]


def test_timing_changes_no_array(device, empty_cache):
    f = kernel_of("float* x, const float* w", "x[i] *= w[i];")
    x, w, seed, dw = (random(256, dtype="f4", seed=k) for k in range(4))
    put = device.put({"x": x, "w": w, "seed": seed, "dw": dw})
    back = adlir.vjp(f, tune=True)
    back(2, 128, (put["x"], put["w"]), seeds={"x": put["seed"]}, into={"w": put["dw"]}, primal=True)
    assert_close(device.get(put)["dw"], dw + x * seed)
    assert_close(device.get(put)["x"], x * w)


@pytest.mark.skipif(not has_gpu(), reason="no GPU")
def test_the_winner_is_kept_and_shown(monkeypatch, empty_cache):
    times = [2.0, 1.0]
    monkeypatch.setattr(tuning, "TUNABLE_PASSES", ("coarsen",))
    monkeypatch.setattr(tuning._Rehearsal, "time", lambda *_: times.pop(0))
    x = pytest.importorskip("cupy").arange(256.0)
    call = (2, 128, (x, 0 * x, 256))
    for _ in range(2):
        back = adlir.vjp(f := kernel(SQUARE), tune=True)
        assert_close(back(*call, seeds={"out": x})["x"].get(), 2 * np.arange(256.0) ** 2)
        assert "tune: it is fastest without coarsen" in back.explain(*call)
        assert back.ptx(*call) == adlir.vjp(f, disable="coarsen").ptx(*call)
        assert back.ptx(*call) != adlir.vjp(f).ptx(*call)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tune": "yes"}, "tune must be True or False"),
        ({"deterministic": None}, "deterministic must be True or False"),
        ({"tune": True, "deterministic": True}, "exclude each other"),
    ],
)
def test_refusal(options, cause):
    with refusal(cause):
        adlir.vjp(kernel(SQUARE), **options)
