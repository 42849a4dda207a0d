"""Code on which a compiler is apt to be silently wrong. Each kernel is right, or is refused."""

import numpy as np
import pytest
from support import (
    Device,
    assert_close,
    assert_matches_differences,
    kernel,
    kernel_of,
    random,
    refusal,
)

import adlir

N = 64
LANES = np.arange(N)


def compiled(body):
    return kernel(f"""__global__ void k(const float* x, float* y, int* count, int n) {{
        int t = threadIdx.x;
        {body}
    }}""")


def arguments(x):
    return {"x": x, "y": np.zeros(N, np.float32), "count": np.zeros(1, np.int32), "n": 4}


# Each kernel gathers: y = x[source].
GATHERS = {
    "int4-copy": (
        """__align__(16) float r[4];
           *(int4*)r = n ? __ldg((const int4*)x + t / 4) : make_int4(0, 0, 0, 0);
           y[t] = r[3 - t % 4];""",
        LANES ^ 3,
    ),
    "shuffled-as-int": (
        "y[t] = __int_as_float(__shfl_xor_sync(~0u, __float_as_int(x[t]), 1));",
        LANES ^ 1,
    ),
    "dynamic-shared-vectors": (
        """extern __shared__ float4 s[];
           if (t < 16) s[t] = ((const float4*)x)[t];
           __syncthreads();
           if (t < 8) s[t] = s[t + 8];
           __syncthreads();
           y[t] = ((float*)s)[t];""",
        LANES | 32,
    ),
    "indices-beside-floats": (
        """extern __shared__ float s[];
           int* index = (int*)(s + blockDim.x);
           s[t] = x[t], index[t] = t;
           __syncthreads();
           if (t < 32) index[t] = index[t + 32];
           __syncthreads();
           y[t] = s[index[t]];""",
        LANES | 32,
    ),
    "pointer-rounded-up": (
        """extern __shared__ char raw[];
           float* s = (float*)(((size_t)(raw + n) + 15) & ~(size_t)15);
           s[t] = x[t];
           __syncthreads();
           y[t] = s[t / 2];""",
        LANES // 2,
    ),
    "one-past-a-member-array": (
        """__shared__ struct { int c; float a[4]; } s;
           if (!t) s.c = n, s.a[0] = x[0], s.a[1] = x[1], s.a[2] = x[2], s.a[3] = x[3];
           __syncthreads();
           float* end = &s.a[s.c];
           y[t] = end[-1];""",
        np.full(N, 3),
    ),
    "across-the-rows-of-a-member": (
        """__shared__ struct { int c; float a[2][2]; } s;
           if (!t) s.c = 3, s.a[0][0] = x[0], s.a[0][1] = x[1], s.a[1][0] = x[2], s.a[1][1] = x[3];
           __syncthreads();
           y[t] = s.a[0][t & s.c];""",
        LANES & 3,
    ),
    "shift-by-the-width": ("y[t] = x[__popc((1u << (t % 32 + 1)) - 1)];", LANES % 32 + 1),
    "guarded-shift": (
        "y[t] = x[t < 32 && (1u << t) > n ? t : 0];",
        np.where(LANES < 32, LANES, 0) * (LANES > 2),
    ),
    "huge-unsigned-bound": (
        """int last = 0;
           for (unsigned long long j = 0; j < (3ull << 62) - n; j += 1ull << 61) last = j >> 61;
           y[t] = x[last];""",
        np.full(N, 5),
    ),
}


@pytest.mark.parametrize(("body", "source"), GATHERS.values(), ids=GATHERS)
def test_gather(device, body, source):
    f, x, seed = compiled(body), random(N, dtype=np.float32), random(N, dtype=np.float32, seed=1)
    assert_close(device.forward(f, 1, N, arguments(x), shared_mem=512)["y"], x[source])
    found = device.gradient(f, 1, N, arguments(x), "x", {"y": seed}, shared_mem=512)["x"]
    assert_close(found, np.bincount(source, seed, N))


@pytest.mark.parametrize(
    ("value", "slope"),
    [
        ("v / (1 + expf(-v))", [0, 0.5, 1]),
        ("1 / (1 + v * v * expf(v))", [0, 0, 0]),
        ("1 / coshf(v)", [0, 0, 0]),
        ("expf(-1 / (v * v))", [-2e-6, 0, 2e-6]),
    ],
)
def test_an_infinity_on_the_way_to_a_finite_result(device, value, slope):
    x, ones = np.resize(np.float32([-100, 0, 100]), N), np.ones(N, np.float32)
    f = compiled(f"float v = x[t]; y[t] = {value};")
    assert_close(device.gradient(f, 1, N, arguments(x), "x", {"y": ones})["x"], np.resize(slope, N))


def test_integers_that_are_kept_among_floats(device):
    f = kernel_of(
        "const float* x, float* y",
        """int count = *(const int*)x;
           y[2 * t] = 1e6f * (1e-6f * x[t + 1] / count);
           y[2 * t + 1] = __int_as_float(min(__float2int_rd(1e6f * x[t + 1]), 7));""",
    )
    x = np.array([0, 0.3, 0.6], np.float32)
    x.view(np.int32)[0] = 4
    args, seeds = {"x": x, "y": np.zeros(4, np.float32)}, {"y": np.ones(4, np.float32)}
    assert_close(device.gradient(f, 1, 2, args, "x", seeds)["x"], np.float32([0, 0.25, 0.25]))


REFUSED = {
    "fast-log": ("y[t] = __float_as_int(x[t]) * 1.19e-7f - 127;", "integer's bits"),
    "fast-exp": ("y[t] = __int_as_float((int)(12102203 * x[t]) + 1064866805);", "integer's bits"),
    "fast-log-of-the-fraction": (
        "y[t] = (__float_as_int(x[t]) & 0x7fffff) / 8388608.f;",
        "integer's bits",
    ),
    "fast-exp-rounded-down": (
        "y[t] = __int_as_float((int)floorf(12102203 * x[t] + 1064866805));",
        "integer's bits",
    ),
    "fast-log-from-memory": ("y[t] = *(int*)&x[t] * 1.19e-7f - 127;", "integer's bits"),
    "fast-log-of-a-double": ("y[t] = __double2hiint(x[t]) * 9.54e-7 - 1023;", "integer's bits"),
    "fast-exp-rounded": (
        "y[t] = __int_as_float(min(__float2int_rn(12102203 * x[t]), n << 24) + 1064866805);",
        "integer's bits",
    ),
    "fast-exp-of-a-double": (
        "y[t] = __hiloint2double((int)(1512775 * x[t]) + 1072632447, 0);",
        "integer's bits",
    ),
    "floats-moved-as-doubles": (
        """__shared__ __align__(8) float a[64], b[64];
           a[t] = x[t];
           __syncthreads();
           if (t < 32) ((double*)b)[t] = ((double*)a)[t / 2];
           __syncthreads();
           y[t] = b[t];""",
        "two types",
    ),
    "floats-chosen-as-doubles": (
        """__shared__ __align__(8) float a[64], b[64];
           a[t] = x[t];
           __syncthreads();
           if (t < 32) ((double*)b)[t] = t > n ? ((double*)a)[t / 2] : 0.0;
           __syncthreads();
           y[t] = b[t];""",
        "two types",
    ),
    "pointer-moved-as-a-double": (
        """union U { double d; const float* p; } a[2], b[2];
           a[0].p = x, a[1].p = x + 1, b[t % 2] = a[n % 2];
           y[t] = *b[t % 2].p;""",
        "pointer",
    ),
    "last-thread-reads-the-sum": (
        "atomicAdd(y, x[t]); if (atomicAdd(count, 1) == 63) y[1] = sinf(y[0]);",
        "with no barrier",
    ),
    "fence-and-ticket-in-a-block": (
        """__shared__ float s[64];
           s[t] = x[t];
           __threadfence_block();
           if (atomicAdd(count, 1) == 63) y[0] = s[0] * s[9];""",
        "with no barrier",
    ),
    "shuffle-across-arms": (
        """unsigned all = __ballot_sync(~0u, n);
           y[t] = t & 1 ? __shfl_xor_sync(all, x[t], 1) : __shfl_xor_sync(all, 3 * x[t], 1);""",
        "both arms",
    ),
    "barrier-across-arms": (
        """__shared__ float s[64];
           if (t < 32) { __syncthreads(); y[t] = s[t + 32]; }
           else { s[t] = x[t]; __syncthreads(); }""",
        "both arms",
    ),
}


@pytest.mark.parametrize(("body", "cause"), REFUSED.values(), ids=REFUSED)
def test_refusal(body, cause):
    x = random(N, dtype=np.float32)
    with pytest.raises(adlir.AdlirError, match=rf"<source>:\d+.*{cause}"):
        Device("cpu").gradient(compiled(body), 1, N, arguments(x), "x", {"y": x})


def test_vector_access_on_a_view_that_starts_off_alignment(device):
    f = compiled("if (t < 8) { float4 v = ((const float4*)(x + 3))[t]; y[t] = v.x * v.w; }")
    x, seed = random(N + 1, dtype=np.float32), random(N + 1, dtype=np.float32, seed=1)
    args, seeds = device.put(arguments(x)), device.put({"y": seed})
    args["x"] = args["x"][1:]
    grads = adlir.vjp(f, "x", "y")(1, N, tuple(args.values()), seeds={"y": seeds["y"][1:]})
    wanted = np.zeros(N)
    wanted[3:35:4], wanted[6:38:4] = seed[1:9] * x[7:39:4], seed[1:9] * x[4:36:4]
    assert_close(device.get(grads)["x"], wanted)


def test_many_cases_of_a_switch(device):
    cases = "".join(f"case {3 * k - 20}: v *= {k + 2}; break;" for k in range(17))
    f = compiled(f"float v = x[t]; switch (t - 30) {{ {cases} default: v = -v; }} y[t] = v;")
    x, k = random(N, dtype=np.float32), (LANES - 10) / 3
    factor = np.where((k % 1 == 0) & (k >= 0) & (k < 17), k + 2, -1)
    assert_close(device.gradient(f, 1, N, arguments(x), "x", {"y": x})["x"], factor * x)


def test_an_array_that_is_too_small_is_refused_before_anything_is_written(device):
    f = compiled("if (t < 20 * n) y[t] = x[t];")
    args = device.put(arguments(random(N, dtype=np.float32)))
    with pytest.raises(adlir.AdlirError, match=r"<source>:3:.*'[xy]' out of bounds"):
        f(1, N + 1, tuple(args.values()))
    with pytest.raises(adlir.AdlirError, match="out of bounds"):
        adlir.vjp(f)(1, N + 1, tuple(args.values()), seeds={"y": args["x"]})
    assert not device.get(args)["y"].any()


ROW_KERNELS = {
    "one-tile-filled-from-another": """
        __shared__ double a[32], b[32];
        for (int base = 0; base < n; base += 32) {
          a[t] = 0;
          __syncthreads();
          a[31 - t] = x[base + t];
          __syncthreads();
          b[t] = a[t] * a[(t + 1) % 32];
          __syncthreads();
          for (int k = 0; k < 32; k++) sum += sin(b[k] + t);
          __syncthreads();
        }""",
    "loops-whose-indices-only-look-alike": """
        const double* p = x + 32;
        for (int j = 0; j < n; j++) sum += sin(p[(j - 3) % 8]);
        for (int j = 0; j < n; j++) sum += cos(p[(j - 3) & 7]);""",
}


@pytest.mark.parametrize("body", ROW_KERNELS.values(), ids=ROW_KERNELS)
def test_rows(device, body):
    f = kernel(f"""__global__ void k(const double* x, double* y, int n) {{
        int t = threadIdx.x;
        double sum = 0;
        {body}
        y[t] = sum;
    }}""")
    args = {"x": random(N), "y": np.zeros(32), "n": N}
    assert_matches_differences(device, f, 1, 32, args, ("x",), {"y": random(32, seed=1)})


def test_llvm_is_not_asked_to_unroll_a_shuffle_that_it_cannot(capfd):
    f = kernel_of(
        "const float* x, float* y, int n",
        "float s = x[i]; for (int k = 0; k < n; k++) s += __shfl_down_sync(~0u, s, 3); y[i] = s;",
    )
    x = np.zeros(32, "f4")
    assert "shfl" in adlir.jvp(f).ptx(1, 32, (x, x + 1, 5))
    assert not capfd.readouterr().err


def test_the_checking_mode_finds_a_misaligned_vector():
    f = kernel_of("const float* x, float* y, int n", "*y = ((const float2*)(x + n))->x;")
    x, y = np.ones(8, "f4"), np.zeros(1, "f4")
    f(1, 1, (x, y, 2))
    with refusal("a misaligned access to 'x'"):
        f(1, 1, (x, y, 1))
