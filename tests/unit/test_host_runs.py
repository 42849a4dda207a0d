"""A host function as it runs: its scalar tape, interruptions, and threads."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_close, refusal

import adlir
from adlir.machine.machine import Machine

SOURCE = """\
double drift(double x, double shift, long steps) {
    for (long k = 0; k < steps; ++k) x += shift / (1.0 + x * x);
    return x;
}
double spin(double* x, long steps) {
    double* t = new double[1]{*x};
    for (long k = 0; k < steps; ++k) *t = *t * 0.5 + 1;
    return *t;
}
__global__ void square(double* x) { x[threadIdx.x] *= x[threadIdx.x]; }
void twice(double* x, int n) { for (int k = 0; k < 2; k++) square<<<1, n>>>(x); }
"""
MIB = 2**20


@pytest.fixture(scope="module")
def module():
    return adlir.compile(SOURCE)


def taped_drift(module, memory=None):
    """With its sweeps fused it would have no tape."""
    return adlir.grad(module["drift"], "x", memory=memory, disable="fuse-sweeps")


def assert_drifts(module, steps, memory=None):
    """Gives the stats."""
    grad, x, shift, wanted = taped_drift(module, memory), 0.25, 3 / steps, 1.0
    found = grad(x, shift, steps)["x"]
    for _ in range(steps):
        x, wanted = x + shift / (1 + x * x), wanted * (1 - 2 * shift * x / (1 + x * x) ** 2)
    assert_close(found, wanted, 1e-9)
    return grad.stats


def test_a_short_tape_needs_no_budget(module):
    stats = assert_drifts(module, 1000, adlir.Budget(device=0, host=0))
    assert stats.peak_device_bytes == stats.peak_host_bytes == 0


@pytest.mark.parametrize("steps", [2047, 2048, 2049, 2_000_000])
def test_a_tape_leaves_the_inline_buffer_and_comes_back(module, steps):
    assert 8 * steps - 2**14 <= assert_drifts(module, steps).peak_device_bytes < 8 * steps + 8 * MIB


def test_a_tape_goes_through_every_layer(module, tmp_path):
    budget = adlir.Budget(device=MIB, host=2 * MIB, disk=64 * MIB, directory=tmp_path)
    stats = assert_drifts(module, 1_000_000, budget)
    assert 0 < stats.peak_device_bytes <= MIB and 0 < stats.peak_host_bytes <= 2 * MIB
    assert stats.peak_disk_bytes > 4 * MIB
    assert not list(tmp_path.iterdir())


def test_a_tape_that_outgrows_its_budget_is_refused(module):
    with refusal("outgrows the budget"):
        assert_drifts(module, 1_000_000, adlir.Budget(device=MIB, host=0))


def test_ctrl_c_ends_a_loop_in_machine_code(module, capfd):
    f, x = module["spin"], np.ones(1)
    assert f(x, 1) == 1.5
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        f(x, 2**62)
    assert f(x, 1) == 1.5
    assert not capfd.readouterr().err


def test_an_exception_passes_through_machine_code(module, monkeypatch):
    back, x = adlir.vjp(module["twice"]), np.full(2, 2.0)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Machine, "launch", lambda *_: 1 / 0)
        back(x, 2, seeds={"x": np.ones(2)})
    assert back(x, 2, seeds={"x": np.ones(2)})["x"].tolist() == [32, 32]


def test_threads_share_a_gradient_but_not_its_stats(module):
    grad, back = taped_drift(module), adlir.vjp(module["twice"])
    counts = [100, 600_000] * 2
    wanted = [(grad(0.25, 3 / n, n)["x"], grad.stats) for n in counts]
    barrier = threading.Barrier(len(counts), timeout=60)

    def work(n):
        barrier.wait()
        found = grad(0.25, 3 / n, n)["x"]
        for _ in range(20):
            assert back(np.full(2, n * 1.0), 2, seeds={"x": np.ones(2)})["x"][1] == 4.0 * n**3
        barrier.wait()
        return found, grad.stats

    with ThreadPoolExecutor(len(counts)) as pool:
        assert list(pool.map(work, counts)) == wanted
    assert wanted[0][1] != wanted[1][1]
