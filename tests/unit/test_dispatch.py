"""Function pointers and virtual calls whose targets the kernel names."""

import numpy as np
from support import assert_close, kernel_of, marked_line, random, refusal, wrap

import adlir

ARRAYS = "const double* x, double* out, int n"
TARGETS = """
__device__ double cubed(double v) { return v * v * v; }
__device__ double wavy(double v) { return sin(v); }
__device__ double (*table[3])(double) = {cubed, wavy, nullptr};
struct Shape {
    double size;
    __device__ virtual double at(double2 p) const = 0;
};
struct Bowl : Shape { __device__ double at(double2 p) const override { return size * p.x * p.x; } };
struct Ramp : Shape { __device__ double at(double2 p) const override { return size * p.y; } };
"""


def test_a_table_and_a_virtual_function(device):
    body = """Bowl bowl; Ramp ramp;
        bowl.size = ramp.size = x[i];
        const Shape* shape = i < 2 ? (Shape*)&bowl : &ramp;
        out[i] = table[i % n](x[i]) + shape->at(make_double2(x[i], 5));"""
    f, x, i = kernel_of(ARRAYS, body, TARGETS), random(4), np.arange(4)
    args = {"x": x, "out": np.zeros(4), "n": 2}
    wanted = np.where(i % 2, np.sin(x), x**3) + np.where(i < 2, x**3, 5 * x)
    assert_close(device.forward(f, 1, 4, args)["out"], wanted)
    wanted = np.where(i % 2, np.cos(x), 3 * x**2) + np.where(i < 2, 3 * x**2, 5)
    assert_close(device.gradient(f, 1, 4, args, "x", {"out": np.ones(4)})["x"], wanted)


def test_a_null_pointer_and_one_from_the_caller():
    source = wrap(ARRAYS, "out[i] = table[n](x[i]); // here", TARGETS)
    with refusal("not that of a function", f"<source>:{marked_line(source)}"):
        adlir.compile(source)["k"](1, 1, (np.ones(1), np.zeros(1), 2))
    with refusal("must have from 1 to 32 possible targets"):
        kernel_of("void* f, double* out", "out[i] = ((double (*)(double))f)(out[i]);")


def test_a_virtual_function_of_a_second_base(device):
    before = """struct Tinted { double tint = 3; __device__ virtual int kind() { return 1; } };
    struct Disc : Tinted, Shape { __device__ double at(double2) const { return tint * size; } };"""
    body = """Disc disc; Ramp ramp;
        disc.size = ramp.size = x[i];
        out[i] = (i < n ? (Shape*)&disc : &ramp)->at(make_double2(0, 5));"""
    f, seed = kernel_of(ARRAYS, body, TARGETS + before), random(2)
    args = {"x": random(2), "out": np.zeros(2), "n": 1}
    assert_close(device.gradient(f, 1, 2, args, "x", {"out": seed})["x"], seed * [3, 5])
