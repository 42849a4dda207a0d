"""From the third call on, a host function's device work is replayed. No result may show it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hosts import derive, forward, function, module_on
from support import assert_close, random, refusal

import adlir
from adlir.hosted.replay import Replay

SOURCE = """
__global__ void step(const double* x, double* y, double a) {
    y[threadIdx.x] = a * x[threadIdx.x] * x[threadIdx.x];
}
__global__ void bump(double* y) { y[threadIdx.x] += 1; }
double first(const double* p) {
    double found;
    cudaMemcpy(&found, p, 8, cudaMemcpyDeviceToHost);
    return found;
}
double plain(const double* d_x, double* d_y, const double* params, double a) {
    step<<<1, 4>>>(d_x, d_y, a * params[0]);
    return first(d_y) * params[1];
}
void by_number(double* d_y, double a) {
    bump<<<1, 4>>>(d_y);
    if (a > 0) bump<<<1, 4>>>(d_y);
}
void by_host_array(double* d_y, const double* a) { by_number(d_y, *a); }
void by_earlier_data(double* d_y, const double* d_a) { by_number(d_y, first(d_a)); }
void by_later_data(double* d_y, const double* d_a) {
    bump<<<1, 4>>>(d_y);
    if (first(d_a) > 0) bump<<<1, 4>>>(d_y);
}
double until(double* d_y) {
    while (first(d_y) < 100) step<<<1, 4>>>(d_y, d_y, 1);
    return first(d_y);
}
void by_address(double* d_y, const double* p, const double* q) { by_number(d_y, p < q); }
void checked(double* d_y, double a) {
    bump<<<1, 4>>>(d_y);
    assert(a > 0);
}
"""


@pytest.fixture
def replays(monkeypatch):
    """Whether each one so far has served its call."""
    served, run = [], Replay.__call__

    def noting(self, words):
        served.append((outcome := run(self, words)) is not None)
        return outcome

    monkeypatch.setattr(Replay, "__call__", noting)
    return served


def test_every_mode_follows_new_numbers_and_arrays(device, replays):
    f, names = function(device, SOURCE, "plain"), (("d_x", "params", "a"), ("d_y", "return"))
    back, push, curve = (make(f, *names) for make in (adlir.vjp, adlir.jvp, adlir.hvp))
    for k in range(4):
        (x, s, v), (p, q), a, r = random((3, 4), seed=k), random(2, seed=9 + k), k + 1.5, k - 0.5
        args = {"d_x": x, "d_y": np.ones(4), "params": np.array([p, q]), "a": a}
        seeds, along = {"d_y": s, "return": r}, {"d_x": v, "params": np.zeros(2), "a": r}
        y, w = a * p * x * x, s + r * q * (np.arange(4) == 0)
        after, grads = forward(device, f, args), derive(device, back, args, seeds=seeds)
        assert_close([*after["d_y"], after["return"]], [*y, y[0] * q])
        assert_close(grads["d_x"], 2 * a * p * x * w)
        assert_close([*grads["params"], grads["a"]], [w @ y / p, r * y[0], w @ y / a])
        assert_close(derive(device, push, args, tangents=along)["d_y"], y * (2 * v / x + r / a))
        second = derive(device, curve, args, seeds=seeds, tangents=along)
        assert_close(second["d_x"], 2 * p * w * (a * v + r * x))
    assert replays == [True] * 8


@pytest.mark.parametrize("name", ["by_number", "by_host_array", "by_earlier_data", "by_later_data"])
def test_a_forward_call_that_goes_another_way_acts_once(device, replays, name):
    f = function(device, SOURCE, name)
    for a in (1.0, 1.0, 1.0, -1.0, -1.0, -1.0, 1.0):
        given = {"d_a" if "data" in name else "a": a if "number" in name else np.array([a])}
        assert forward(device, f, {"d_y": np.zeros(4), **given})["d_y"][0] == 1 + (a > 0)
    assert replays == ([] if name == "by_later_data" else [True, False, True, False])


def test_addresses_on_the_host_may_steer(device, replays):
    f, memory = function(device, SOURCE, "by_address"), np.zeros(9)
    low, high = memory[:2], memory[4:6]
    for p, q in [(low, high)] * 3 + [(high, low)]:
        (y,) = device.put({"y": np.zeros(4)}).values()
        f(y, p, q)
        assert y[0] == 1 + (p is low)
    assert replays == [True, False]


def test_a_gradient_follows_a_loop_that_data_ends(device, replays):
    back = adlir.grad(function(device, SOURCE, "until"))
    for y, power in ((11.0, 2), (12.0, 2), (13.0, 2), (4.0, 4), (200.0, 1)):
        found = derive(device, back, {"d_y": np.full(4, y)})["d_y"]
        assert_close(found, [power * y ** (power - 1), 0, 0, 0])
    assert replays[:2] == [True, False]


def test_arrays_that_come_to_overlap_are_noticed(device, replays):
    back = adlir.vjp(function(device, SOURCE, "plain"), "d_x", "d_y")
    (memory,) = device.put({"memory": np.arange(12.0)}).values()
    seeds = {"d_y": memory[8:]}
    for y in (memory[4:8], memory[4:8], memory[4:8], memory[:4]):
        grads = back(memory[:4], y, np.ones(2), 1.0, seeds=seeds)
        assert_close(device.get(grads)["d_x"], [0, 18, 40, 66])
    with refusal("overlap in part"):
        back(memory[:4], memory[2:6], np.ones(2), 1.0, seeds=seeds)
    assert replays == [True, False]


def test_a_failure_in_a_replay_has_its_line(device, replays):
    f = function(device, SOURCE, "checked")
    for _ in range(3):
        forward(device, f, {"d_y": np.zeros(4), "a": 1.0})
    with refusal("an assertion failed", f"<source>:{SOURCE.count(chr(10)) - 1}"):
        forward(device, f, {"d_y": np.zeros(4), "a": -1.0})
    assert forward(device, f, {"d_y": np.zeros(4), "a": 1.0})["d_y"][0] == 1
    assert replays == [True]


def test_threads_share_a_derivative(device, replays):
    back = adlir.grad(module_on(device, SOURCE)["plain"], "a")

    def slope(k):
        args = {"d_x": np.full(4, float(k)), "d_y": np.ones(4), "params": np.ones(2), "a": 2.0}
        return float(derive(device, back, args)["a"])

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(slope, range(60))) == [k * k for k in range(60)]
    assert any(replays)
