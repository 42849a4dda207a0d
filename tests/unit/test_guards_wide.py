"""Near misses of the passes that widen accesses, move or repeat work, or mark sparsity."""

import numpy as np
import pytest
from support import assert_close, kernel_of, random, refusal, wrap
from test_structure import KEPT, UNKNOWN, ZERO, checked, problem_of

import adlir
from adlir import cli, compiler
from adlir.frontend.mlir import parse_mlir
from adlir.passes.registry import PASSES
from adlir.sparse import structure

PARAMETERS = "const float* x, float* y, float* z, int m, int n"
ROW = "float s = 0; for (int k = 0; k < n; k++)"
EIGHT = '_Pragma("unroll") for (int j = 0; j < 8; j++)'
PAIRS = f"""float s = 1;
    {EIGHT} _Pragma("unroll") for (int k = 0; k < j; k++) s *= 1 + old[j] * old[k];
    y[t] = s;"""
CHOSEN = "float *p = y, *q = z; for (int k = 0; k < t; k++) { float* r = p; p = q, q = r; }"
LANE = np.arange(32)
VECTORS, ROWS, BATCHES = "each thread handles", "16 bytes at a time", "iterations at once"


def named(**cases):
    return [pytest.param(*case, id=name) for name, case in cases.items()]


def arguments():
    x, y, z = (random(2400, dtype=np.float32, seed=k) for k in range(3))
    return {"x": x, "y": y, "z": z, "m": 3, "n": 37}


def tuned(monkeypatch, body):
    """A kernel that goes through the passes for Thrust's, and is short of registers."""
    usual = compiler.pipeline

    def pipeline(job, *rest):
        return usual(job._replace(is_ours=True), *rest) | {"rematerialize": {"registers": 4}}

    monkeypatch.setattr(compiler, "pipeline", pipeline)
    return kernel_of(PARAMETERS, body, "// Keeps it apart in the cache.")


@pytest.mark.parametrize(
    ("body", "unwanted"),
    named(
        lanes_choose_their_arrays=(
            "y[t] = (t % 3 ? t % 2 ? x : z : x + 64)[t];",
            VECTORS,
        ),
        a_shift_from_a_branch=(
            "int j = 0; if (m > 0) j = n / m; y[t] = x[t + 4 * j];",
            VECTORS,
        ),
        rows_with_a_barrier=(
            f"""{ROW} {{ z[32 * k + t] = x[t * n + k]; __syncthreads(); s += z[32 * k + 31 - t]; }}
                y[t] = s;""",
            BATCHES,
        ),
        a_recurrence_in_a_chosen_array=(
            f"{CHOSEN} {ROW} p[t + 32 * k + 32] = p[t + 32 * k] + 1;",
            BATCHES,
        ),
        a_volatile_stream=(f"{ROW} y[t + 32 * k] = ((volatile float*)z)[t + 32 * k];", BATCHES),
        a_step_for_each_thread=("for (int k = 0; k < n; k += t + 1) y[t * n + k] = x[k];", ROWS),
        rows_in_turn=(f"{ROW} (k % 3 ? k % 2 ? y : z : y + 1200)[t * n + k] = k;", ROWS),
        a_row_with_gaps=(f"{ROW} s += x[t * n + k + k / 3]; y[t] = s;", ROWS),
        a_shuffled_row=(f"{ROW} s += (x + (k * k & 3))[t * n + k]; y[t] = s;", ROWS),
        a_row_with_jitter=(f"{ROW} s += x[t * n + k + (k * k & 7) / 2]; y[t] = s;", ROWS),
        a_row_that_wraps=(f"{ROW} s += x[(unsigned char)(t * 12 + k)]; y[t] = s;", ROWS),
        a_row_from_a_division=(f"{ROW} y[t * n + (k * (long)m + t % (long)m) / m] = k;", ROWS),
        a_row_of_no_known_length=(
            "for (int k = 0; k < (t ^ 21); k++) y[t * n + k] = x[t * n + k];",
            ROWS,
        ),
        too_many_rows_for_a_vector_of_each=(
            f"{ROW} {{ {EIGHT} s += x[(t + j) * n + k]; }} y[t] = s;",
            ROWS,
        ),
        a_chosen_array_is_overwritten=(
            f"{CHOSEN} float old[8]; p += 32 + 8 * t; {EIGHT} old[j] = p[j];"
            f"{EIGHT} p[j * m % 8] = 0; {PAIRS}",
            VECTORS,
        ),
        a_chosen_array_is_updated=(
            f"{CHOSEN} float old[8]; p += 32 + 8 * t; {EIGHT} old[j] = p[j];"
            f"{PAIRS} {EIGHT} p[j] = s + j;",
            VECTORS,
        ),
        a_neighbour_overwrites_after_a_barrier=(
            f"float old[8]; {EIGHT} old[j] = z[8 * (31 - t) + j]; __syncthreads();"
            f"{PAIRS} {EIGHT} z[8 * t + j] = 0;",
            VECTORS,
        ),
    ),
)
def test_tuning_changes_no_result(device, monkeypatch, remarks, body, unwanted):
    wanted = device.forward(kernel_of(PARAMETERS, body), 1, 32, arguments())
    found = device.forward(tuned(monkeypatch, body), 1, 32, arguments())
    for name in "yz":
        np.testing.assert_array_equal(found[name], wanted[name])
    assert unwanted not in remarks()


@pytest.mark.parametrize("test", ["", "if (k != m)"], ids=["always", "in a branch"])
def test_no_batch_loads_what_a_trap_guards(cpu, monkeypatch, test):
    body = f"{ROW} {{ if (k == n - m) __trap(); {test} y[t + 32 * k] = x[(t + 32 * k) ^ 1]; }}"
    args = arguments() | {"x": np.zeros(32 * 34, np.float32)}
    with refusal("trap"):
        cpu.forward(tuned(monkeypatch, body), 1, 32, args)


@pytest.mark.parametrize(
    ("steps", "reason"),
    named(
        an_unknown_block=("simplify coarsen", "no known multiple"),
        a_gradient=("specialize reverse-diff detect-sparsity", "nothing is marked"),
        merged_threads=("specialize simplify coarsen detect-sparsity", "nothing is marked"),
    ),
)
def test_a_pass_out_of_its_place_declines(tmp_path, capsys, steps, reason):
    (path := tmp_path / "k.cu").write_text(wrap(PARAMETERS, "y[i] = x[i];"))
    assert not cli.main(["import", str(path), "--entry", "k"])
    module = parse_mlir(capsys.readouterr().out, "k.mlir")
    compiler._run(module, [PASSES[name]() for name in steps.split()])
    assert reason in compiler.to_text(module)


@pytest.mark.parametrize(
    ("condition", "factor"),
    named(
        half_a_warp_shuffles=("t < 16", "__shfl_xor_sync(0xffff, 1.0 + k * t, 1)"),
        a_shuffle_is_never_reached=("t < 16", "(k > n ? __shfl_xor_sync(~0u, 1.0 + k, 1) : 2)"),
        the_warp_votes=("true", "__popc(__ballot_sync(~0u, t < k))"),
    ),
)
def test_one_lane_does_not_repeat_a_loop_that_needs_the_others(device, condition, factor):
    """Its tangent is zero where the root's slope is infinite."""
    f = kernel_of(
        "const double* x, double* y, int n",
        f"""double s = 0, v = x[t];
            if ({condition}) for (int k = 0; k < 100; k++) s += sqrt(v * (k + 1)) * {factor};
            y[t] = __shfl_xor_sync(~0u, s, 16);""",
    )
    x = np.where(np.arange(32) == 3, 0, random(32, 1, 2))
    args = {"x": x, "y": np.zeros(32), "n": 200}
    values, tangents = tuple(device.put(args).values()), device.put({"x": x})
    found = device.get(adlir.jvp(f, "x", "y")(1, 32, values, tangents=tangents))
    assert_close(found["y"], device.forward(f, 1, 32, args)["y"] / 2)


@pytest.mark.parametrize("qualifier", ["const", "volatile"])
def test_a_loop_with_a_volatile_load_is_not_repeated(device, remarks, qualifier):
    f = kernel_of(
        "const double* x, double* w, double* y, int n",
        f"""double s = 0, v = x[t];
            for (int k = 0; k < n; k++) s += sqrt(v * (({qualifier} double*)w)[k]);
            y[t] = s;""",
    )
    x, w = random(2, 1, 2), random(5, 1, 2)
    values = tuple(device.put({"x": x, "w": w, "y": np.zeros(2), "n": 5}).values())
    found = device.get(adlir.jvp(f, "x", "y")(1, 2, values, tangents=device.put({"x": x})))
    assert_close(found["y"], np.sqrt(np.outer(x, w)).sum(1) / 2)
    assert ("looked for once" in remarks()) == (qualifier == "const")


def test_a_rule_that_tests_its_adjoint_for_zero_sees_no_nan(device):
    f = kernel_of(
        "const double* x, const double* w, double* y, int n",
        "double s = 0, v = x[t]; for (int k = 0; k < n; k++) s += sqrt(same(v) * w[k]); y[t] = s;",
        """#include <adlir.h>
           __device__ double same(double v) { return v; }
           __device__ void count(double v, double d, double& dv) { dv = d == 0 ? 0 : 1; }
           ADLIR_VJP(same, count);""",
    )
    args = {"x": np.array([0.0, 1.0]), "w": random(5, 1, 2), "y": np.zeros(2), "n": 5}
    assert_close(device.gradient(f, 1, 2, args, "x", {"y": args["x"]})["x"], [0, 5])


SUM, AFRESH = "double s = 0;", "((const volatile double*)x)[i]"


@pytest.mark.parametrize(
    ("body", "marks"),
    named(
        doubles_read_as_floats=("y[i] = ((const float*)x)[i];", [UNKNOWN, ZERO]),
        half_of_a_double_is_stored=(
            "if (i < 4) y[2 * i] = 1, *(float*)(y + 2 * i + 1) = 0;",
            [ZERO, KEPT],
        ),
        doubles_stored_as_integers=("((long*)y)[i] = i;", [ZERO, KEPT]),
        a_tile_read_as_floats=(
            "__shared__ double s[4]; s[t] = x[i]; __syncthreads(); y[i] = ((float*)s)[t];",
            [UNKNOWN, ZERO],
        ),
        a_loop_that_never_runs=(
            f"{SUM} for (int k = 7; k < n; k++) s += {AFRESH}; y[i] = s;",
            [KEPT, ZERO],
        ),
        a_loop_that_one_thread_skips=(
            f"{SUM} for (int k = 0; k < 7 - i; k++) s += {AFRESH}; y[i] = s;",
            [KEPT, ZERO],
        ),
        a_loop_that_ends_on_data=(f"{SUM} while (s < 5) s += x[i] + 2; y[i] = s;", [KEPT, ZERO]),
        the_input_is_overwritten_first=(
            "((double*)x)[i + n - 7] = 0; y[i] = x[i];",
            [KEPT, ZERO],
        ),
        two_loops_with_one_bound=(
            f"""{SUM} if (i > 6) {{
                for (int k = 0; k < i; k++) s += x[k];
                for (int k = 0; k < i; k++) y[k] = s;
            }}""",
            [UNKNOWN, KEPT],
        ),
        a_shift_in_bytes=("y[i] = *(const double*)((char*)(x + i) + n + 1);", [UNKNOWN, ZERO]),
    ),
)
def test_marks_hide_no_entry_and_promise_none_too_many(body, marks):
    f = kernel_of("const double* x, double* y, int n", body)
    assert checked(f, {"x": random(16), "y": random(8, seed=1), "n": 7}, ("x", "y")) == marks


def test_no_band_is_counted_in_elements_with_padding():
    f = kernel_of(
        "const Padded* x, Padded* y",
        "y[i].v = x[i + 1].v;",
        "struct __align__(16) Padded { double v; };",
    )
    kind = np.dtype({"names": ["v"], "formats": ["f8"], "itemsize": 16})
    problem = problem_of(f, {"x": np.zeros(9, kind), "y": np.zeros(8, kind)}, ("x",))
    assert structure.blocks(problem)["y", "x"].kind == "unknown"


@pytest.mark.parametrize(
    ("body", "at"),
    named(
        rows_with_a_pitch=(
            "y[i] = ((half*)((char*)x + t / 8 * 4 * n))[t % 8];",
            LANE // 8 * 16 + LANE % 8,
        ),
        a_table_of_pointers=(
            """__shared__ const half* rows[32];
               rows[t] = x + 2 * t; __syncthreads(); y[i] = *rows[31 - t];""",
            62 - 2 * LANE,
        ),
        a_pointer_that_walks=(
            "const half* p = x + t; for (int k = 0; k < n; k += 2) p += n; y[i] = *p;",
            LANE + 32,
        ),
        a_mirror=("y[i] = x[4 * n - 1 - t];", 31 - LANE),
        a_stencil=("y[i] = x[t + n] + x[t + n + 1] * half(0);", LANE + 8),
    ),
)
def test_halves_are_found_behind_any_address(device, body, at):
    f = kernel_of("const half* x, half* y, int n", body, "#include <cuda_fp16.h>")
    x, seed = (random(size, dtype=np.float16) for size in (64, 32))
    args = {"x": x, "y": 0 * seed, "n": 8}
    found = device.gradient(f, 1, 32, args, "x", {"y": seed})["x"]
    np.testing.assert_array_equal(found, np.bincount(at, seed, 64))
    values, tangents = tuple(device.put(args).values()), device.put({"x": x})
    found = device.get(adlir.jvp(f, "x", "y")(1, 32, values, tangents=tangents))["y"]
    np.testing.assert_array_equal(found, x[at])


def test_a_stencil_of_halves_on_rows_of_any_length(device):
    f = kernel_of(
        "const half* x, half* y, int n",
        "int r = blockIdx.y; if (i < n - 1) y[r * n + i] = x[r * n + i] + x[(r + 1) * n + i + 1];",
        "#include <cuda_fp16.h>",
    )
    x, seed = np.zeros((5, 27), np.float16), random((4, 27), dtype=np.float16)
    found = device.gradient(f, (1, 4), 32, {"x": x, "y": 0 * seed, "n": 27}, "x", {"y": seed})
    wanted = np.pad(seed[:, :-1], (0, 1)) + np.pad(seed[:, :-1], (1, 0))
    np.testing.assert_array_equal(found["x"], wanted)


def test_a_stencil_of_halves_down_columns_of_any_length(device):
    f = kernel_of(
        "const half* x, half* y, int n",
        "int r = blockIdx.y; if (r < n - 1) y[i * n + r] = x[i * n + r] + x[(i + 1) * n + r + 1];",
        "#include <cuda_fp16.h>",
    )
    x, seed = np.zeros((33, 27), np.float16), random((32, 27), dtype=np.float16)
    found = device.gradient(f, (1, 27), 32, {"x": x, "y": 0 * seed, "n": 27}, "x", {"y": seed})
    wanted = np.pad(seed[:, :-1], (0, 1)) + np.pad(seed[:, :-1], (1, 0))
    np.testing.assert_array_equal(found["x"], wanted)


def test_halves_with_padding_keep_their_copy(device, remarks):
    f = kernel_of(
        "const Padded* x, float* y",
        "y[i] = 2 * float(x[i].v);",
        "#include <cuda_fp16.h>\nstruct __align__(4) Padded { half v; };",
    )
    x = np.zeros(32, np.dtype({"names": ["v"], "formats": ["f2"], "itemsize": 4}))
    seed = LANE.astype(np.float32)
    found = device.gradient(f, 1, 32, {"x": x, "y": 0 * seed}, "x", {"y": seed})["x"]
    np.testing.assert_array_equal(found["v"], 2 * LANE)
    assert "hold more than 16-bit numbers" in remarks()


def test_halves_that_the_kernel_leaves_alone_pass_their_seed_on(device):
    f = kernel_of("half* y, float* z", "z[i] *= 2;", "#include <cuda_fp16.h>")
    args = {"y": random(32, dtype=np.float16), "z": random(32, dtype=np.float32)}
    found = device.gradient(f, 1, 32, args, ("y", "z"), args)
    np.testing.assert_array_equal(found["y"], args["y"])
