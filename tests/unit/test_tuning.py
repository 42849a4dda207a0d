"""`tune=True` keeps the fastest candidate, and the timing leaves no trace in the user's arrays."""

import numpy as np
import pytest
from support import SQUARE, assert_close, has_gpu, kernel, kernel_of, random, refusal

import adlir
from adlir import tuning
from adlir.runtime.runner import Runner


def test_search(monkeypatch):
    """Of these passes `a` and `e` do harm, `b` nothing, `c` too little to tell, and `d` good."""
    monkeypatch.setattr(tuning, "TUNABLE_PASSES", "abcdef")
    factors = {"a": 0.5, "c": 0.99, "d": 2, "e": 0.8, 1: 1, 0.5: 1.2, 2: 0.9, 0.25: 2, 4: 0.89}
    factors |= {0: 1, 128: 1, 96: 0.9, 64: 1.5}
    timed = []

    def identify(choice):
        if "f" in choice.left_out:
            raise adlir.AdlirError("out of memory")
        return *(name for name in choice.left_out if name != "b"), *choice[1:]

    def time(choice):
        timed.extend(choice.left_out)
        return np.prod([factors[key] for key in identify(choice)])

    assert tuning.search(identify, time) == (("a", "e"), 2, 96)
    assert "b" not in timed


def test_a_device_that_warms_up_favours_no_rival():
    times = iter(0.9**k for k in range(100))
    assert tuning.search(lambda choice: choice, lambda _: next(times)) == tuning.Choice()


def test_another_number_of_blocks_gives_the_same_gradient(device, monkeypatch):
    grids, plan = set(), Runner.plan

    def scaled(runner, *request):
        runner.grid_scale = scale
        found = plan(runner, *request)
        grids.add(found.launches[0].geometry[0])
        return found

    monkeypatch.setenv("ADLIR_CHECK", "0")
    monkeypatch.setattr(Runner, "plan", scaled)
    f, x = kernel_of("const double* x, double c, double* y", "y[i] = c * x[i];"), random(2**22)
    args = {"x": x, "c": 2.0, "y": 0 * x}
    for scale in (0.25, 0.5):  # noqa: B007
        assert_close(device.gradient(f, 2**14, 256, args, "c", {"y": x})["c"], x @ x)
    assert len(grids) == 2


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
    times = [1.0, 2.0]
    monkeypatch.setattr(tuning, "TUNABLE_PASSES", ("coarsen",))
    monkeypatch.setattr(tuning, "GRID_SCALES", ())
    monkeypatch.setattr(tuning, "REGISTER_LIMITS", ())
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
