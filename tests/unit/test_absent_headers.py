"""A kernel is compiled without the headers and host code that it does not need, or is refused."""

import numpy as np
import pytest
from support import SQUARE, assert_close, assert_squares, marked_line, random, refusal
from test_files import ENCODINGS

import adlir
from adlir.backends import zig

LIBRARY = """
#include <cublas_v2.h>
#include <cuda_fp8.h>
#include <mpi.h>
#include <sys/time.h>
#ifndef CUBLAS_VERSION
#error no cuBLAS
#endif
#ifndef POWER
#define POWER 2
#endif
static cublasHandle_t handle, out;
__device__ double one() { return __half(1.f); }
cublasStatus_t square(cublasHandle_t handle, double* x) { return cublasDscal(handle, x); }
struct Unused { MPI_Comm comm; };
struct Scale {
    double by;
    Scale(MPI_Comm comm) : by(1) {}
    void send() { MPI_Send(&by); }
    __device__ Scale() : by(one()) {}
};
template <class T> __device__ T square(T x) {
    T y = Scale().by;
    #pragma unroll POWER
    for (int j = 0; j < POWER; ++j) y *= x;
    return y;
}
__device__ float square(float x) { return CUBLAS_OP_N * x; }
__device__ float square(__nv_fp8_e4m3 x) { return float(x) * float(x); }
template __device__ MPI_Aint square(MPI_Aint);
__global__ void other(double* x) { *x = square(x); }
namespace { __global__ void k(const double* x, double* out, int n) {
    if (threadIdx.x < n) out[threadIdx.x] = square(x[threadIdx.x]);
} }
__global__ void broken(float* x) { *x = square(*x); }
int main(int count, char** words) { MPI_Init(&count, &words); k<< <1, 1>> >(0, 0, 0); }
"""


def test_what_the_kernel_does_not_need_may_be_absent_or_broken(cpu):
    module = adlir.compile(LIBRARY)
    assert_squares(cpu, module["k"])
    line = LIBRARY[: LIBRARY.index("CUBLAS_OP_N")].count("\n") + 1
    with refusal(r"'CUBLAS_OP_N'[\s\S]*need 'cublas_v2.h', which", f"<source>:{line}"):
        module["broken"]


def test_type_that_points_to_a_member_does_not_bring_its_class_in(cpu):
    source = """#include <mpi.h>
    typedef double real;
    struct Domain : MPI_Info { real x(int); };
    typedef real& (Domain::*Field)(int);
    typedef real (Domain::*Value)(int);
    __global__ void k(const real* x, real* out, int n) {
        if (threadIdx.x < n) out[threadIdx.x] = x[threadIdx.x] * x[threadIdx.x];
    }"""
    assert_squares(cpu, adlir.compile(source)["k"])


F = "__device__ double f(double x) { return x; }\n"
GENERIC = "template <class T> __device__ T f(T x) { return x; }\n"
MINE, CUDNN = '#include "mine.h"\n', "#include <cudnn.h>\n"
NEEDED = {
    "overload": f"{MINE}{GENERIC}__device__ real f(real x) {{ return -x; }} // here",
    "qualifier": f"{MINE}{GENERIC}Both float f(float x) {{ return -x; }} // here",
    "qualified-type": f"{MINE}{GENERIC}DEVICE_FLOAT f(float x) {{ return -x; }} // here",
    "specialisation": f"{CUDNN}{GENERIC}template <> float f(cudnnReal x) {{ return -x; }} // here",
    "traits": f"""{CUDNN}template <class T> struct Sign {{ enum {{ value = 1 }}; }};
        template <> struct Sign<cudnnReal> {{ enum {{ value = -1 }}; }}; // here
        __device__ float f(float x) {{ return Sign<float>::value * x; }}""",
    "operator": f"""{MINE}struct V {{ float a; __device__ operator float() {{ return a; }} }};
        __device__ float operator*(V v, real s) {{ return -v.a * s; }} // here
        __device__ float f(float x) {{ return V{{x}} * 2.f; }}""",
    "shadow": f"""{CUDNN}constexpr float scale = 1;
        namespace a {{ constexpr float scale = CUDNN_MAJOR; // here
        __device__ float f(float x) {{ return scale * x; }} }} using a::f;""",
    "using": f"{CUDNN}{F}using cudnn::f; // here",
    "invocation": f"{MINE}{GENERIC}SPECIALISE(f, float); // here",
    "false-assertion": f"{CUDNN}{F}static_assert(sizeof(int) == 2); // here",
    "default": f"{MINE}#ifndef N // here\n#define N 2\n#endif\n#define f(x) (N * x)",
    "default-of-library": f"{CUDNN}#if CUDNN_MAJOR > 7 // here\n#define sinf cosf\n#endif\n"
    "#define f sinf",
    "chain": f"{MINE}#undef B\n#ifdef A\n#define B\n#endif\n"
    "#if 0\n#elif defined(B) // here\n#define f -\n#else\n#define f +\n#endif",
    "undefined-before": f"#undef A\n{MINE}{F}#ifdef A // here\n#define f -f\n#endif",
    "spelling": f'#include "./a b/../$c.h"\n{F}#ifdef A // here\n#define f -f\n#endif',
    "like-a-library": f'#include "cuda_utils.h"\n{F}#ifdef A // here\n#define f -f\n#endif',
    "hidden-overload": f"{MINE}{F}#ifdef FAST // here\n__device__ float f(float);\n#endif",
    "hidden-namespace": f"{MINE}{F}#if FAST // here\nusing namespace fast;\n#endif",
    "hidden-header": f'{MINE}{F}#if FAST // here\n#include "fast.h"\n#endif',
    "hidden-rule": f"#include <adlir.h>\n{MINE}{GENERIC}#if FAST // here\nADLIR_VJP(g, h);\n#endif",
    "broken-rule": f"#include <adlir.h>\n{MINE}{GENERIC}ADLIR_VJP(f<float>, back); // here",
    "statement": f"{MINE}__device__ float f(float x) {{\n#ifdef SIGN // here\nx = -x;\n#endif\n"
    "return x; }",
    "probe": f"{F}#if __has_include(<cuda_fp4.h>) // here\n#define f -f\n#endif",
    "in-a-body": '__device__ float f(float x) {\n#include "steps.inc" // here\nreturn x; }',
    "after-a-template": f'{GENERIC}#include "mine.h" // here',
    "conversion": f"{MINE}{F}__device__ float g(float x) {{ return f(x); }} // here\n#define f g",
}


@pytest.mark.parametrize("name", NEEDED)
def test_what_could_change_the_kernel_is_refused_at_its_line(name):
    source = NEEDED[name] + "\n__global__ void k(float* x) { *x = f(*x); }\n"
    module = adlir.compile(source)
    with refusal("", f"<source>:{marked_line(source)}") as caught:
        module["k"]
    assert "__adlir" not in str(caught.value)
    assert name == "false-assertion" or any(h in str(caught.value) for h in (".h'", ".inc'"))


def test_header_that_appears_later_is_read(cpu, tmp_path, monkeypatch):
    """Until then an option settles the macro, and include guards are in no doubt."""
    (tmp_path / "scale.h").write_text(
        "#ifndef SCALE_H\n#define SCALE_H\n#ifndef S\n#define S 1\n#endif\n#endif"
    )
    (path := tmp_path / "k.cu").write_text(
        f'{MINE}#include "scale.h"\n#ifdef VERBOSE\nvoid report() {{}}\n#endif\n'
        "__global__ void k(double* x) { *x *= S; }"
    )

    def factor(*options):
        return cpu.forward(adlir.load(path, options)["k"], 1, 1, {"x": np.ones(1)})["x"]

    with refusal("'S', which the absent header 'mine.h'", f"{tmp_path / 'scale.h'}:3"):
        factor()
    assert factor("-US") == 1
    with monkeypatch.context() as patch:
        patch.delattr(zig, "clang")
        assert factor("-US") == 1
    (tmp_path / "mine.h").write_text("#define S 3")
    assert factor("-US") == factor() == 3


def test_our_headers_stand_for_those_of_pytorch_and_the_toolkit(cpu, tmp_path):
    for name in ("torch/extension.h", "c10/any/path.h", "cuda_runtime.h"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("#error not ours")
    (tmp_path / "other").mkdir()
    (tmp_path / "other/k.h").write_text(SQUARE.replace("double* out", "Pointer out"))
    source = """#include <torch/extension.h>
    #include "c10/any/path.h"
    #include <cuda_runtime.h>
    using Pointer = at::DefaultPtrTraits<double>::PtrType;
    #include <other/k.h>
    TORCH_LIBRARY(x, n) { n.def("k", &k); }"""
    assert_squares(cpu, adlir.compile(source, [f"-I{tmp_path}"])["k"])


LENIENT = """
struct Pair { Pair() = default; double a, b; };
struct Cell { double a = 7; __device__ double square(); template <int N> __device__ double get(); };
double Cell::square() { return a * a; }
template <int N> __host__ __device__ double Cell::get() { return N * square(); }
template <class T> __device__ T cube(T x) { return x; }
template <> double cube(double x) { return x * x * x; }
template <class T> __device__ double twice(T& cell) { return cell.get<2>(); }
__device__ int store(double* to, double x) { *to = std::move(x); }
__global__ void k(const double* x, double* out) {
    __shared__ Cell cells[4], last;
    __device__ __shared__ double copy[4];
    #pragma unroll
    int t = threadIdx.x;
    copy[t] = cells[t].a = x[t];
    if (t == 3) last = cells[t];
    __syncthreads();
    auto next = [=] { return twice(cells[(t + 1) % 4]); };
    switch ((unsigned)x % 8) {
        case 0:
            const double y = next();
            store(out + t, y + cube(Pair{copy[t], 0}.a) + last.a);
            break;
        default: out[t] = 0;
    }
}"""


def test_what_only_nvcc_accepts(device):
    x, seed = random(4), random(4, seed=1)
    f, args = adlir.compile(LENIENT)["k"], {"x": x, "out": np.zeros(4)}
    wanted = 4 * x * np.roll(seed, 1) + 3 * x**2 * seed + [0, 0, 0, seed.sum()]
    assert_close(device.gradient(f, 1, 4, args, "x", {"out": seed})["x"], wanted)


def test_headers_in_every_encoding(cpu, tmp_path):
    (folder := tmp_path / "größe 1").mkdir()
    for k, encode in enumerate(ENCODINGS.values()):
        text = f"// µ\n#pragma once\n#define LINE{k} \\\n line{k}\nconst int line{k} = __LINE__;\n"
        (folder / f"{k}.h").write_bytes(encode(text))
    source = "".join(f'#include "{k}.h"\n' * 2 for k in range(len(ENCODINGS)))
    total = " + ".join(f"LINE{k}" for k in range(len(ENCODINGS)))
    f = adlir.compile(f"{source}__global__ void k(int* x) {{ *x = {total}; }}", [f"-I{folder}"])[
        "k"
    ]
    assert cpu.forward(f, 1, 1, {"x": np.zeros(1, np.int32)})["x"] == 5 * len(ENCODINGS)
