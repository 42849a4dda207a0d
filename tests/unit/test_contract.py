"""What `load`, a kernel and `vjp` take, and what they give."""

import numpy as np
import pytest
from support import SQUARE, assert_close, assert_squares, kernel, kernel_of, random, refusal, wrap

import adlir

PARTICLE = "struct Particle { float mass; int id; double speed; };"
PARTICLE_TYPE = np.dtype([("mass", "f4"), ("id", "i4"), ("speed", "f8")])


def test_default_names_are_the_reals_read_and_written():
    back = adlir.vjp(
        kernel_of(
            "const float* x, const int* at, float c, float* unused, float* sum, float* out, int* n",
            "out[i] = c * x[at[i]]; sum[i] += x[i]; n[i] = 1;",
        )
    )
    assert (back.wrt, back.of) == (("x", "c", "sum"), ("sum", "out"))


def test_gradients_are_fresh_and_shaped_like_the_arguments(device):
    back = adlir.vjp(kernel_of("double* x", "x[i] += 1;"))
    x, seed = device.put({"x": random((2, 3, 4)), "seed": np.ones((2, 3, 4))}).values()
    first, second = (back(1, 24, (x,), seeds={"x": seed})["x"] for _ in range(2))
    assert (type(first), first.shape, first.dtype) == (type(x), x.shape, x.dtype)
    first += 5
    assert (second == 1).all()
    assert (seed == 1).all()


def test_elements_and_inputs_that_are_not_read_get_zero(device):
    f = kernel_of("const double* x, const double* unused, double* out", "out[i] = 3 * x[i];")
    args = {"x": random(40), "unused": random(7), "out": np.zeros(8)}
    grads = device.gradient(f, 1, 8, args, ("x", "unused"), {"out": np.ones(8)})
    assert_close(grads["x"], 3 * (np.arange(40) < 8))
    assert_close(grads["unused"], np.zeros(7))


def test_empty_arrays(device):
    args = {"x": np.zeros(0), "out": np.zeros(0), "n": 0}
    grads = device.gradient(kernel(SQUARE), 1, 32, args, "x", {"out": np.zeros(0)})
    assert grads["x"].shape == (0,)


def test_only_the_outputs_in_of_count(device):
    f = kernel_of("const double* x, double* a, double* b", "a[i] = 2 * x[i]; b[i] = a[i] * x[i];")
    x, da, db = (random(4, seed=k) for k in range(3))
    args = {"x": x, "a": 0 * x, "b": 0 * x}
    assert_close(device.gradient(f, 1, 4, args, "x", {"b": db})["x"], 4 * x * db)
    assert_close(device.gradient(f, 1, 4, args, "x", {"a": da, "b": db})["x"], 2 * da + 4 * x * db)


def test_launch_in_three_dimensions(device):
    f = kernel_of(
        "const double* x, double* out",
        """int b = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        int at = ((b * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + t;
        out[at] = x[at] * (threadIdx.y + 10 * blockIdx.z);""",
    )
    shape = (2, 3, 2, 3, 5, 4)
    x, index = random(shape), np.indices(shape)
    grads = device.gradient(f, (2, 3, 2), (4, 5, 3), {"x": x, "out": 0 * x}, "x", {"out": x})
    assert_close(grads["x"], x * (index[4] + 10 * index[0]))


def test_names_that_only_read_one_array_get_their_own_gradients(device):
    f = kernel_of("const double* a, const double* b, double* out", "out[i] = a[i] * b[i] * b[i];")
    x, seed = random(8), random(8, seed=1)
    grads = device.gradient(f, 1, 8, {"a": x, "b": x, "out": 0 * x}, ("a", "b"), {"out": seed})
    assert_close(grads["a"], x * x * seed)
    assert_close(grads["b"], 2 * x * x * seed)


def test_seeds_of_one_array_under_two_names_add_up(device):
    f = kernel_of("const double* x, double* a, double* b", "a[i] = x[i]; b[i] = 3 * a[i];")
    x, out, da, db = (random(8, seed=k) for k in range(4))
    grads = device.gradient(f, 1, 8, {"x": x, "a": out, "b": out}, "x", {"a": da, "b": db})
    assert_close(grads["x"], 3 * (da + db))


def test_partial_overlap_is_refused_only_if_written(device):
    f = kernel_of("const double* a, const double* b, double* out", "out[i] = a[i] * b[i];")
    back, host = adlir.vjp(f), random(12)
    x, out, seed = device.put({"x": host, "out": np.zeros(8), "seed": np.ones(8)}).values()
    grads = device.get(back(1, 8, (x[:8], x[4:], out), seeds={"out": seed}))
    assert_close([grads["a"], grads["b"]], [host[4:], host[:8]])
    with refusal("'a' and 'out' overlap in part", "<source>:2"):
        back(1, 8, (x[:8], out, x[4:]), seeds={"out": seed})


def test_views_at_odd_offsets(device):
    back = adlir.vjp(kernel_of("const float* x, float* out", "out[i] = x[i] * x[i];"))
    host = {name: random(1027, dtype=np.float32, seed=k) for k, name in enumerate("xos")}
    x, out, seed = device.put(host).values()
    for a, b in ((0, 0), (1, 0), (0, 3)):
        grads = back(4, 256, (x[a:][:1024], out[:1024]), seeds={"out": seed[b:][:1024]})
        assert_close(device.get(grads)["x"], 2 * host["x"][a:][:1024] * host["s"][b:][:1024])


def test_none_is_a_null_pointer(device):
    f = kernel_of(
        "const double* x, const double* scale, double* out, double* copy",
        "out[i] = scale ? x[i] * scale[i] : x[i]; if (copy) copy[i] = x[i];",
    )
    x, seed = random(4), random(4, seed=1)
    args = {"x": x, "scale": None, "out": 0 * x, "copy": None}
    assert_close(device.forward(f, 1, 4, args)["out"], x)
    grads = device.gradient(f, 1, 4, args, ("x", "scale"), {"out": seed, "copy": None})
    assert_close(grads["x"], seed)
    assert grads["scale"] is None
    grads = device.gradient(f, 1, 4, args | {"scale": x + 1}, ("x", "scale"), {"out": seed})
    assert_close([grads["x"], grads["scale"]], [(x + 1) * seed, x * seed])


def test_scalars_convert_and_get_gradients_of_no_dimension(device):
    f = kernel_of(
        "float a, double b, bool flag, signed char c, unsigned u, long long big, double* out",
        "out[i] = flag ? a * b * c + u + big : 0;",
    )
    args = {"a": 3, "b": np.float32(0.5), "flag": True, "c": np.int64(-7)}
    args |= {"u": 2**32 - 1, "big": -(2**40), "out": np.zeros(64)}
    assert_close(device.forward(f, 2, 32, args)["out"], -10.5 + 2**32 - 1 - 2**40, 1e-15)
    grads = device.gradient(f, 2, 32, args, ("a", "b"), {"out": np.ones(64)})
    assert [(g.shape, g.dtype) for g in grads.values()] == [((), np.float32), ((), np.float64)]
    assert_close([grads["a"], grads["b"]], [64 * -3.5, 64 * -21])


@pytest.mark.parametrize("form", ["structured", "dict", "tuple"])
def test_struct_by_value(device, form):
    f = kernel_of("Particle p, double* out", "out[i] = p.mass * p.speed * p.id;", PARTICLE)
    p = {
        "structured": np.array((2, 3, 0.25), PARTICLE_TYPE)[()],
        "dict": {"mass": 2, "id": 3, "speed": 0.25},
        "tuple": (2, 3, 0.25),
    }[form]
    dp = device.gradient(f, 1, 4, {"p": p, "out": np.zeros(4)}, "p", {"out": np.ones(4)})["p"]
    assert (dp.shape, dp.dtype) == ((), PARTICLE_TYPE)
    assert dp.item() == (3, 0, 24)


def test_a_struct_that_is_given_as_a_row_has_a_whole_gradient(device):
    f = kernel_of("float3 p, float* out", "out[i] = p.x * p.y * p.z;")
    placed = device.put({"out": np.ones(1, "f4")})
    grads = adlir.vjp(f)(1, 1, (np.array([1, 2, 3], "f4"), placed["out"]), seeds=placed)
    assert device.get(grads)["p"].item() == (6, 3, 2)


def test_struct_by_pointer_has_zeros_in_its_integer_fields(device):
    f = kernel_of("Particle* p", "Particle q = p[i]; q.speed *= q.mass * q.id; p[i] = q;", PARTICLE)
    p = np.array([(2, 3, 0.25), (-1, 5, 4)], PARTICLE_TYPE)
    seed = np.array([(1, 7, 2), (0, 7, 1)], PARTICLE_TYPE)
    dp = device.gradient(f, 1, 2, {"p": p}, "p", {"p": seed})["p"]
    assert dp.dtype == PARTICLE_TYPE
    assert dp.tolist() == [(2.5, 0, 12), (20, 0, -5)]


def test_struct_with_pointers_is_a_dict(device):
    f = kernel_of(
        "Layer p, double* out",
        "if (i < p.n) out[i] = p.weights[i] * p.weights[i] * p.gain;",
        "struct Layer { int n; const double* weights; double gain; };",
    )
    w, seed = random(6), random(6, seed=1)
    args = {"p": {"n": 6, "weights": w, "gain": 1.5}, "out": 0 * w}
    grads = device.gradient(f, 1, 8, args, ("p.weights", "p"), {"out": seed})
    assert_close(grads["p.weights"], 3 * w * seed)
    assert_close(grads["p"]["gain"], np.sum(w * w * seed))
    with refusal("lacks 'p.gain'", "<source>:2"):
        f(1, 8, ({"n": 6, "weights": w}, seed))
    with refusal("'p' holds pointers", "<source>:2"):
        f(1, 8, ((6, w, 1.5), seed))


@pytest.mark.parametrize("dtype", ["f4", "f4,f4,f4,f4"], ids=["plain", "structured"])
def test_vector_types(device, dtype):
    f = kernel_of(
        "const float4* v, float2 c, float2* out",
        "float4 a = v[i]; out[i] = make_float2(a.x * a.w * c.x, a.y * c.y);",
    )
    v, seed = random((8, 4), dtype=np.float32), random((8, 2), dtype=np.float32, seed=1)
    args = {"v": v.view(dtype), "c": (2, 3), "out": 0 * seed}
    dv = device.gradient(f, 1, 8, args, "v", {"out": seed})["v"]
    assert dv.dtype == dtype
    first, second = 2 * seed[:, 0], 3 * seed[:, 1]
    assert_close(dv.view("f4").T, [first * v[:, 3], second, 0 * first, first * v[:, 0]])


@pytest.mark.parametrize(
    ("name", "dtype", "power"),
    [
        ("a::b::power<float, 2>", np.float32, 2),
        ("::a::b::power<double,3>", np.float64, 3),
        ("a::b::power<double>", np.float64, 4),
        ("plain", np.float64, 5),
    ],
)
def test_templates_and_namespaces(device, name, dtype, power):
    source = """
    namespace a::b {
    template <class T, int N = 4> __global__ void power(T* x) { *x = pow(*x, N); }
    }
    extern "C" __global__ void plain(double* x) { *x = pow(*x, 5); }"""
    grads = device.gradient(kernel(source, name), 1, 1, {"x": dtype([2])}, "x", {"x": dtype([1])})
    assert_close(grads["x"], power * 2 ** (power - 1))


@pytest.mark.parametrize(
    ("options", "factor"),
    [
        (["-DN=3"], 3),
        (["-D", "N=4", "-O3", "-std=c++17"], 4),
        (["--define-macro=N=5", "-UN"], 7),
    ],
)
def test_options(cpu, options, factor):
    source = wrap("double* x", "x[i] *= N;", "#ifndef N\n#define N 7\n#endif")
    assert cpu.forward(kernel(source, options=options), 1, 1, {"x": np.ones(1)})["x"] == factor


def test_headers_beside_the_file_and_on_the_include_path(cpu, tmp_path, monkeypatch):
    for name, text in {
        "include/far.h": SQUARE,
        "src/near.h": "#include <far.h>",
        "src/k.cu": '#include <cuda_runtime.h>\n#include "near.h"',
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    module = adlir.load("src/k.cu", ["-Iinclude"])
    monkeypatch.chdir("src")
    assert_squares(cpu, module["k"])
