"""Functions for the tests of both frameworks' operations, with their declarations."""

from functools import cache, partial

import numpy as np

import adlir

SOURCE = r"""
#include <cuComplex.h>
#include <cuda_bf16.h>
#include <thrust/device_vector.h>
#include <thrust/scan.h>
#define EACH(n) int i = threadIdx.x + blockIdx.x * blockDim.x; if (i < n)

template <class T> __global__ void wave(const T* x, const T* bias, T gain, T* out, int n) {
    EACH(n) out[i] = sinf(1) * gain * x[i] * x[i] * x[i] + (bias ? bias[i % 3] * x[i] : 0);
}
__global__ void several(const double* x, double* y, double* total, int* signs, int n) {
    EACH(n) {
        y[i] *= x[i];
        atomicAdd(total, y[i] * x[i]);
        if (x[i] > 0) signs[i] = 1;
    }
}
__global__ void over_batch(const double* x, const double* w, double* out, int batch, int n) {
    EACH(n) for (int b = 0; b < batch; b++) out[b * n + i] = tanh(x[b * n + i] * w[i]);
}
struct Spring { const double* rest; double stiffness; int n; };
__global__ void spring(Spring s, const double* x, double* out) {
    EACH(s.n) out[i] = s.stiffness * (x[i] - s.rest[i]) * (x[i] - s.rest[i]);
}
__global__ void twist(const cuDoubleComplex* z, cuDoubleComplex* out, int n) {
    EACH(n) out[i] = cuCmul(cuCmul(z[i], z[i]), make_cuDoubleComplex(z[i].x, 2));
}
__global__ void halve(const __nv_bfloat16* x, float gain, __nv_bfloat16* out, int n) {
    EACH(n) out[i] = gain * float(x[i]) * float(x[i]);
}
__global__ void spread(const float* x, const int* bins, float* out, int n) {
    EACH(n) atomicAdd(out + bins[i], x[i]);
}
__global__ void queue(const double* x, double* out, int* count, int n) {
    EACH(n) out[atomicAdd(count, 1)] = x[i];
}
__constant__ double level = 2;
__global__ void leveled(const double* x, double* out, int n) { EACH(n) out[i] = level * x[i]; }

double energy(const double* x, const double* coefficients, double gain, double* out, int n) {
    cudaMemcpyToSymbol(level, coefficients, 8);
    leveled<<<1, 64>>>(x, out, n);
    wave<double><<<1, 64>>>(out, nullptr, gain, out, n);
    double first;
    cudaMemcpy(&first, out, 8, cudaMemcpyDeviceToHost);
    return first * coefficients[1];
}
double on_host(Spring s, const double* x) { return s.stiffness * x[0] * s.rest[s.n - 1]; }
thrust::device_vector<double> running(thrust::device_vector<double> x) {
    thrust::inclusive_scan(x.begin(), x.end(), x.begin(), thrust::multiplies<double>());
    return x;
}
"""
SINE = float(np.float32(np.sin(1)))
LINE = {"grid": lambda x: -(-len(x) // 32), "block": 32, "args": {"n": lambda x: len(x)}}
DECLARATIONS = {
    **{name: {"outputs": {"out": "x"}, **LINE} for name in ("wave<double>", "wave<float>")},
    **{name: {"outputs": {"out": "x"}, **LINE} for name in ("halve", "leveled")},
    "several": {"outputs": {"y": "y", "total": (), "signs": "x"}, **LINE},
    "over_batch": {
        "outputs": {"out": lambda x: x.shape},
        "grid": lambda w: -(-len(w) // 32),
        "block": 32,
        "args": {"batch": lambda x: x.shape[0] * x.shape[1], "n": lambda w: len(w)},
    },
    "spring": {"outputs": {"out": "s_n"}, "grid": 1, "block": 32},
    "twist": {"outputs": {"out": "z"}, "grid": 1, "block": 32, "args": {"n": lambda z: len(z)}},
    "spread": {"outputs": {"out": 4}, **LINE},
    "queue": {"outputs": {"out": "x", "count": 1}, **LINE},
    "energy": {"outputs": {"out": "x"}, "args": LINE["args"]},
    "on_host": {},
    "running": {"outputs": {"return": "x"}},
}


@cache
def module(name):
    """Thrust takes a while to read, so only its own case has it."""
    source = SOURCE if name == "running" else SOURCE[: SOURCE.index("thrust::device_vector<")]
    lines = (line for line in source.split("\n") if name == "running" or "<thrust" not in line)
    return adlir.compile("\n".join(lines))


def declare(op, name, is_fresh=False, **options):
    found = (module.__wrapped__ if is_fresh else module)(name)
    return op(found[name], **DECLARATIONS[name] | options)


def declared(op):
    """A framework's operations by name, each made once."""
    return cache(partial(declare, op))


def wave(x, bias, gain):
    """The kernel of that name, for the arrays of any framework."""
    return SINE * gain * x**3 + (0 if bias is None else bias[np.arange(len(x)) % 3] * x)
