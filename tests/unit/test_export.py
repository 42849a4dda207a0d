"""`adlir grad --emit cuda`: nvcc builds it with no warning, and its launcher gives the gradient."""

import random as seeded
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from exported import Exported, Rejected
from support import SQUARE, assert_close, kernel_differences, random

import adlir
from adlir import cli
from adlir.dialects import formula
from adlir.export import formulas
from adlir.export.syntax import Expr

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="no nvcc")
MIXED = """
struct Shape { const int* links; double bend; unsigned n; };
__constant__ const double taps[3] = {0.5, -1.25, 2};
__global__ void k(const double* x, Shape s, double* stream, double* out) {
    __shared__ double tile[64];
    int t = threadIdx.x, i = t + blockIdx.x * blockDim.x;
    double min = i < s.n ? x[s.links[i]] : 0, history[4];
    while (fabs(min) > 0.1) min *= 0.7 + 0.1 * sin(min) * cos(min);  // a tape
    for (int k = 0; k < 4; k++) history[k] = pow(2 + min, s.bend * k);
    tile[t] = history[i % 4] * taps[i % 3];
    __syncthreads();
    double sum = tile[63 - t] + __shfl_xor_sync(~0u, min, 3);
    if (i < s.n) stream[i] *= sum, atomicAdd(out + (i * 2654435761u >> 30), sum * x[i]);
}
"""
PACKED = """struct __attribute__((packed)) Item { char tag; float value; };
__global__ void k(const Item* p, float* out) { out[threadIdx.x] = p[p[threadIdx.x].tag].value; }"""
INDICES = """gpu.module @kernels {
  gpu.func @k(%x: memref<?xf64>, %out: memref<?xf64>, %m: i32, %n: index) kernel {
    %t = gpu.thread_id x
    %zero = arith.constant 0 : index
    %narrow = arith.index_cast %t : index to i32
    %gap = arith.subi %narrow, %m : i32
    %wide = arith.index_cast %gap : i32 to index
    %is_first = arith.cmpi eq, %t, %zero : index
    %chosen = arith.select %is_first, %t, %n : index
    %sum = arith.addi %wide, %chosen : index
    %long = arith.index_cast %sum : index to i64
    %factor = arith.sitofp %long : i64 to f64
    %v = memref.load %x[%t] : memref<?xf64>
    %product = arith.mulf %v, %factor : f64
    memref.store %product, %out[%t] : memref<?xf64>
    gpu.return
  }
}"""


def export(device, folder, source, wrt, of, *options):
    (path := folder / "k.cu").write_text(source)
    return Exported(device, folder, path, "k", wrt, of, options), adlir.load(path)["k"]


@needs_nvcc
def test_the_launcher_chooses_and_checks(device, tmp_path):
    back, f = export(device, tmp_path, SQUARE, ["x"], ["out"], "--block=32")

    def call(grid, block, x, out, n):
        arrays = device.put({"x": x, "out": out, "seed": 2 + out})
        return back(f, grid, block, (arrays["x"], arrays["out"], n), {"out": arrays["seed"]})["x"]

    x, out = random(70), np.zeros(70)
    assert_close(call(3, 32, x, out, 70), 4 * x)
    assert_close(call((3, 2), 32, x, out, 50), 4 * x * (np.arange(70) < 50))
    if device.name == "cpu":
        assert back.launched == ["k_grad_fast_kernel", "k_grad_general_kernel"]
    for launch, cause in (
        ((2, 64, x, out, 70), "blocks of 32 by 1 by 1 threads"),
        ((3, 32, x[:60], out, 70), r"k.cu:3:\d+: this launch would access 'x' out of bounds"),
        ((3, 32, x, x, 70), "out overlaps x"),
    ):
        with pytest.raises(Rejected, match=cause):
            call(*launch)


@needs_nvcc
@pytest.mark.parametrize(
    "options", [[], pytest.param(["--deterministic"], marks=pytest.mark.thorough)]
)
def test_tapes_shared_memory_structs_and_awkward_names(device, tmp_path, options):
    wrt, seeds = ["x", "s", "stream"], {"stream": random(100, seed=2), "out": random(4, seed=3)}
    back, f = export(device, tmp_path, MIXED, wrt, list(seeds), "--block=64", *options)
    shape = {"links": (np.arange(100, dtype=np.int32) * 7) % 40, "bend": 0.3, "n": 100}
    args = {"x": random(100, 1, 9), "s": shape, "stream": random(100, seed=1), "out": np.zeros(4)}
    grads = back(f, 2, 64, tuple(device.put(args).values()), device.put(seeds))
    for name in ("x", "stream"):
        assert_close(grads[name], kernel_differences(f, 2, 64, args, name, seeds), 1e-6)
    assert grads["s"]["n"] == 0


@needs_nvcc
def test_halves_and_vectors(device, tmp_path):
    source = """#include <cuda_fp16.h>
    __global__ void k(const float4* p, const half* w, const unsigned char* at, float* out) {
        float4 v = p[at[threadIdx.x]];
        out[threadIdx.x] = (v.x + 2 * v.y + 3 * v.z) / v.w * float(w[threadIdx.x]);
    }"""
    back, f = export(device, tmp_path, source, ["p", "w"], ["out"], "--block=8", "--grid=1")
    p, w, at = random((200, 4), 1, 2, np.float32), np.full(8, 0.5, "f2"), np.full(8, 199, "u1")
    args = device.put({"p": p, "w": w, "at": at, "out": np.zeros(8, "f4")})
    grads = back(f, 1, 8, tuple(args.values()), device.put({"out": np.ones(8, "f4")}))
    value = p[199, :3] @ [1, 2, 3] / p[199, 3]
    assert_close(grads["p"][199], 4 * np.array([1, 2, 3, -value]) / p[199, 3])
    assert_close(grads["w"], np.full(8, value), 1e-3)


@needs_nvcc
def test_pointers_that_are_loaded(device, tmp_path):
    source = """__global__ void k(const float* x, const float* w, float* out, int n) {
        const float* rows[2] = {x, w};
        *out = *rows[n] * *rows[n];
    }"""
    back, f = export(device, tmp_path, source, ["x"], ["out"], "--block=1")
    args = device.put({"x": np.float32([3]), "w": np.float32([5]), "out": np.float32([0]), "n": 0})
    assert back(f, 1, 1, tuple(args.values()), device.put({"out": np.float32([1])}))["x"] == 6


@needs_nvcc
def test_an_index_has_a_sign_and_64_bits(device, tmp_path):
    (path := tmp_path / "k.mlir").write_text(INDICES)
    back = Exported(device, tmp_path, path, "k", ["x"], ["out"], ["--block=2"])
    args = device.put({"x": np.ones(2), "out": np.zeros(2), "m": 5, "n": 2**40})
    grads = back(adlir.load(path)["k"], 1, 2, tuple(args.values()), {"out": args["x"]})
    assert grads["x"].tolist() == [-5, 2**40 - 4]


@needs_nvcc
def test_one_program_may_include_several(tmp_path):
    for name in ("k", "other"):
        (path := tmp_path / "source.cu").write_text(SQUARE.replace(" k(", f" {name}("))
        options = ["--entry", name, "--emit=cuda", "-o", str(tmp_path / f"{name}.cu")]
        assert cli.main(["grad", str(path), *options]) == 0
    path.write_text('struct Array; \n#include "k.cu"\n#include "other.cu"\nauto* f = other_grad;')
    assert subprocess.run(["nvcc", "-ptx", path], cwd=tmp_path).returncode == 0


def test_it_has_the_users_names_and_lines(capsys):
    path = Path(__file__).parents[2] / "examples/softplus.cu"
    assert cli.main(["grad", str(path), "--entry=softplus", "--emit=cuda"]) == 0
    text = capsys.readouterr().out
    assert re.search(r"// softplus.cu:5: float z = gain \* x\[i\];\n.*\n *float z = gain \*", text)
    assert str(path.parent) not in text


@pytest.mark.parametrize(
    ("source", "option", "cause"),
    [
        ("double k(double x) { return x; }", "--wrt=x", "is a host function"),
        ("__global__ void k(float** p) { p[0][0] *= 2; }", "--wrt=p", "points to pointers"),
        (PACKED, "--wrt=p", "a packed struct"),
        (SQUARE, "--example=m=1", "'m', which is no array or integer"),
        (SQUARE, "--example=n=99999999999", "'n' is out of range"),
    ],
)
def test_refusals(tmp_path, capsys, source, option, cause):
    (path := tmp_path / "k.cu").write_text(source)
    assert cli.main(["grad", str(path), "--entry=k", option, "--emit=cuda"]) == 1
    assert cause in capsys.readouterr().err


@needs_nvcc
def test_formulas_mean_the_same_in_cxx(tmp_path):
    texts = [
        *("floor(a, b)", "ceil(a - c, b)", "min(a, -c, b * b)", "max(a, b) < c <= 7", "a < c"),
        *("a and b", "a or b or c", "not (a and b < 0) or is_power(c)", "power(b) - 1 < c * 4"),
        *("dense((1, c), (a, b))", "distinct([0, a], (b, c), (7, a))", "apart((a, b), (c, 5))"),
        *(f"a * {2**70} < {-(2**64)}", "(a < b) * c - -3", "-c < 0 <= a"),
    ]
    rng = seeded.Random(0)
    rows = [(rng.randint(-9, 9), rng.randint(-3, 6), rng.randint(0, 9)) for _ in range(300)]
    names = {name: Expr(name, "int") for name in "abc"}
    prints = [
        f'printf("%lld ", (long long)Int({formulas.translate(t, names).text}).n);' for t in texts
    ]
    support = Path(formulas.__file__).with_name("support.cuh").read_text()
    start, end = support.index("// An integer of the"), support.index("struct Array")
    (tmp_path / "f.cpp").write_text(f"""
        #include <algorithm>\n#include <cmath>\n#include <cstdio>\n#include <vector>
        {support[start:end]}
        void show(int a, int b, size_t c) {{ {" ".join(prints)} }}
        int main() {{ {" ".join(f"show{row};" for row in rows)} }}""")
    subprocess.run(["nvcc", "-cudart=none", "--no-device-link", "f.cpp"], cwd=tmp_path, check=True)
    found = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True).stdout.split()
    wanted = [
        formula.evaluate(t, dict(zip("abc", row, strict=True))) for row in rows for t in texts
    ]
    assert list(map(int, found)) == wanted
