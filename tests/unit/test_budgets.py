"""Random sequences of device work within budgets, against a twin in NumPy with complex steps.

One host function plays a script, so that all sequences share their compiled code.
"""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_close, random, refusal

import adlir

SOURCE = """\
#include <utility>
#define EACH int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n)
__global__ void mix(double* to, const double* p, const double* q, double a, int n) {
    EACH to[i] = 0.7 * p[i] + 0.4 * sin(a * q[i]);
}
__global__ void bend(double* v, int n) { EACH v[i] += 0.1 * cos(v[i]); }
__global__ void blend(double* v, const double* p, int n) { EACH v[i] = 0.6 * v[i] + 0.4 * p[i]; }

double play(double* x, double a, const int* script, int length, int rounds, int n) {
    double *b[4] = {x}, sum = 0;
    size_t word = sizeof(double), bytes = n * word;
    for (int k = 1; k < 4; k++) {
        cudaMalloc(&b[k], bytes);
        cudaMemcpy(b[k], x, bytes, cudaMemcpyDeviceToDevice);
    }
    int blocks = (n + 63) / 64;
    for (int k = 0; k < rounds * length; k++) {
        const int* s = script + 5 * (k % length);
        double *p = b[s[1]], *q = b[s[2]], *r = b[s[3]], value;
        int at = s[4];
        switch (s[0]) {
        case 0: mix<<<blocks, 64>>>(p, q, r, a, n); break;
        case 1: bend<<<blocks, 64>>>(p, n); break;
        case 2: blend<<<blocks, 64>>>(p, q, n); break;
        case 3: bend<<<blocks, 64>>>(p + at, n - at); break;
        case 4: cudaMemcpy(p + at, q, bytes - at * word, cudaMemcpyDeviceToDevice); break;
        case 5: cudaMemset(p + at, 0, word * ((n - at) / 4)); break;
        case 6: if (s[1] && s[2]) std::swap(b[s[1]], b[s[2]]); break;
        case 7:
            cudaMemcpy(&value, p + at, word, cudaMemcpyDeviceToHost);
            sum += value * value;
            a = 0.9 * a + 0.1 * cos(value);
            break;
        case 8: value = a * a; cudaMemcpy(p + at, &value, word, cudaMemcpyHostToDevice); break;
        case 9:
            if (!s[1]) break;
            cudaFree(p);
            cudaMalloc(&b[s[1]], bytes);
            mix<<<blocks, 64>>>(b[s[1]], q, r, a, n);
        }
    }
    for (int k = 1; k < 4; k++) {
        blend<<<blocks, 64>>>(x, b[k], n);
        cudaFree(b[k]);
    }
    return sum;
}
"""
N, READ_BACK = 250, 7
FIELD = 8 * N
X, A, SEED = random(N), 0.8, random(N, seed=1)
ALONG = {"x": random(N, seed=2), "a": 0.3}


def twin(x, a, script, rounds):
    """The loss."""
    b, total = [x.copy() for _ in range(4)], 0
    for kind, j, k, m, at in np.tile(script, (rounds, 1)):
        p, q, r = b[j], b[k], b[m]
        if kind == 0 or (kind == 9 and j):
            p[:] = 0.7 * q + 0.4 * np.sin(a * r)
        elif kind in (1, 3):
            p[at * (kind == 3) :] += 0.1 * np.cos(p[at * (kind == 3) :])
        elif kind == 2:
            p[:] = 0.6 * p + 0.4 * q
        elif kind == 4:
            p[at:] = q[: N - at]
        elif kind == 5:
            p[at : at + (N - at) // 4] = 0
        elif kind == 6 and j and k:
            b[j], b[k] = q, p
        elif kind == READ_BACK:
            total, a = total + p[at] ** 2, 0.9 * a + 0.1 * np.cos(p[at])
        elif kind == 8:
            p[at] = a * a
    for other in b[1:]:
        b[0] = 0.6 * b[0] + 0.4 * other
    return total + SEED @ b[0]


def slope(script, rounds, along=ALONG, step=0.0):
    x, a = X + step * ALONG["x"] + 1e-30j * along["x"], A + step * ALONG["a"] + 1e-30j * along["a"]
    return twin(x, a, script, rounds).imag * 1e30


def drawn(seed, reads_back=None):
    rng = np.random.default_rng(seed)
    kinds = [0, 1, 2, *rng.integers(0, 10, rng.integers(1, 6))]
    if reads_back is not None:
        kinds = [kind for kind in kinds if kind != READ_BACK] + [READ_BACK] * reads_back
    offsets = (0, 1, 100, N - 3)
    rows = [[kind, *rng.permutation(4)[:3], rng.choice(offsets)] for kind in rng.permutation(kinds)]
    return np.array(rows, np.int32)


@pytest.fixture(scope="module")
def play():
    return adlir.compile(SOURCE)["play"]


def derive(device, derivative, script, rounds, **more):
    x = device.put({"x": X})["x"]
    more = {key: device.put(values) for key, values in more.items()}
    seeds = device.put({"x": SEED}) | {"return": 1.0}
    try:
        return device.get(derivative(x, A, script, len(script), rounds, N, seeds=seeds, **more))
    finally:
        assert np.array_equal(device.get({"x": x})["x"], X)


def gradient(play, memory=None, **options):
    return adlir.vjp(play, ("x", "a"), ("x", "return"), memory=memory, **options)


def assert_right(device, back, script, rounds):
    found = derive(device, back, script, rounds)
    assert_close(sum(np.vdot(found[k], ALONG[k]) for k in ALONG), slope(script, rounds), 1e-9)
    return back.stats


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(k, marks=pytest.mark.thorough) for k in range(8, 200))]
)
def test_a_random_script_in_every_layer(device, play, tmp_path, seed):
    script, rounds, fields = drawn(seed), 20 + seed % 23, 32 + seed % 19
    assert assert_right(device, gradient(play), script, rounds).recomputed_steps == 0
    for host, disk in ((0, 0), (2**20, 0), (0, 2**22)):
        budget = adlir.Budget(device=fields * FIELD, host=host, disk=disk, directory=tmp_path)
        stats = assert_right(device, gradient(play, budget), script, rounds)
        assert stats.peak_device_bytes <= budget.device and stats.peak_disk_bytes <= disk
        assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("seed", range(2))
def test_second_derivatives_of_a_random_script(device, play, seed):
    script, other = drawn(seed), {"x": random(N, seed=3), "a": -0.6}
    wanted = (slope(script, 30, other, 1e-6) - slope(script, 30, other, -1e-6)) / 2e-6
    for memory in (None, adlir.Budget(device=80 * FIELD, host=0)):
        curvature = adlir.hvp(play, ("x", "a"), ("x", "return"), memory=memory)
        found = derive(device, curvature, script, 30, tangents=ALONG)
        assert_close(sum(np.vdot(found[k], other[k]) for k in other), wanted, 1e-6)


@pytest.mark.parametrize("reads_back", [False, True], ids=["binomial", "online"])
def test_a_long_loop_repeats_each_step_a_few_times(device, play, reads_back):
    script = np.array([[0, 1, 0, 2, 0], [2, 0, 1, 2, 0], [6, 1, 2, 0, 0]], np.int32)
    script = np.array([*script, *[[READ_BACK, 0, 1, 2, 5]] * reads_back], np.int32)
    back = gradient(play, adlir.Budget(device=60 * FIELD, host=0))
    assert 500 < assert_right(device, back, script, 1000).recomputed_steps < 3500


def test_an_upload_in_each_step_takes_no_room(device, play):
    script = np.array([[1, 0, 1, 2, 0], [8, 0, 1, 2, 7]], np.int32)
    assert_right(device, gradient(play, adlir.Budget(device=30 * FIELD, host=0)), script, 400)


def test_linear_steps_save_nothing(device, play):
    script = np.array([[2, 1, 0, 2, 0], [2, 0, 1, 2, 0]], np.int32)
    stats = assert_right(device, gradient(play), script, 300)
    assert stats.peak_device_bytes < 6 * FIELD and stats.recomputed_steps == 0


@pytest.mark.parametrize("seed", range(3))
def test_a_budget_that_is_too_small_names_one_that_serves(device, play, seed):
    with refusal("too small for one step") as caught:
        derive(device, gradient(play, adlir.Budget(device=2 * FIELD, host=0)), drawn(seed), 9)
    needed = int(re.search(r"device=(\d+)", str(caught.value))[1])
    assert_right(device, gradient(play, adlir.Budget(device=needed, host=0)), drawn(seed), 9)


def test_an_interruption_leaves_nothing_behind(device, play, tmp_path):
    def interrupt(done, total):
        raise KeyboardInterrupt

    budget = adlir.Budget(device=40 * FIELD, host=0, disk=2**22, directory=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        derive(device, gradient(play, budget, progress=interrupt), drawn(0), 50)
    assert not list(tmp_path.iterdir())
    assert_right(device, gradient(play, budget), drawn(0), 50)


def test_threads_each_have_a_budget(device, play):
    back = gradient(play, adlir.Budget(device=40 * FIELD, host=2**20))
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda seed: assert_right(device, back, drawn(seed), 40), range(8))
    assert all(stats.peak_device_bytes <= 40 * FIELD for stats in found)
