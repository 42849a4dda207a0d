"""Warp intrinsics, cooperative groups and CUB's reductions, against NumPy."""

import numpy as np
import pytest
from support import assert_close, assert_matches_differences, kernel_of, random

T = np.arange(64)
LANE = T % 32
V = np.random.default_rng(0).integers(-3, 9, 64, np.int32)
HEADERS = """#include <cooperative_groups/reduce.h>
#include <cub/cub.cuh>
namespace cg = cooperative_groups;"""


def over(reduce, values, width=32):
    """For each thread, the reduction over its group."""
    return reduce(values.reshape(-1, width), axis=1).repeat(width)


def ballot(votes, width=32):
    return over(np.sum, votes.astype(np.int64) << T % width, width)


def matches(width):
    return np.array([ballot(V[t] == V, width)[t] for t in T])


INTEGERS = {
    "__shfl_sync(~0u, v, 5)": V[T - LANE + 5],
    "__shfl_sync(~0u, v, t + 3, 8)": V[T // 8 * 8 + (T + 3) % 8],
    "__shfl_up_sync(~0u, v, 3, 16)": V[np.where(T % 16 >= 3, T - 3, T)],
    "__shfl_down_sync(~0u, v, 3, 16)": V[np.where(T % 16 < 13, T + 3, T)],
    "__shfl_xor_sync(~0u, v * (1ll << 40), 5)": V[T ^ 5] * np.int64(2**40),
    "t % 32 < 8 ? __shfl_xor_sync(0xff, v, 1) : 0": V[T ^ 1] * (LANE < 8),
    "__ballot_sync(~0u, v > 2)": ballot(V > 2),
    "__any_sync(~0u, t == 40)": T >= 32,
    "__all_sync(~0u, t != 40)": T < 32,
    "__uni_sync(~0u, t > 40)": T < 32,
    "__match_any_sync(~0u, v)": matches(32),
    "__match_all_sync(~0u, t / 40, &flag) + 2ll * flag": (T < 32) * (2**32 + 1),
    "__reduce_add_sync(~0u, v)": over(np.sum, V),
    "__reduce_min_sync(~0u, v)": over(np.min, V),
    "__reduce_max_sync(~0u, unsigned(v))": over(np.max, V.astype(np.uint32)),
    "__reduce_and_sync(~0u, unsigned(t + 64))": over(np.bitwise_and.reduce, T + 64),
    "__reduce_or_sync(~0u, unsigned(t))": over(np.bitwise_or.reduce, T),
    "__reduce_xor_sync(~0u, unsigned(v + 3))": over(np.bitwise_xor.reduce, V + 3),
    "t % 2 ? __reduce_add_sync(0xaaaaaaaa, v) : 0": over(np.sum, V * (T % 2)) * (T % 2),
    "__syncthreads_count(v > 2)": np.sum(V > 2),
    "__syncthreads_and(t != 40) + 2 * __syncthreads_and(t < 64)": 2,
    "__syncthreads_or(t == 40) + 2 * __syncthreads_or(t > 64)": 1,
    "block.thread_rank() + 100 * block.size()": T + 6400,
    "cg::this_grid().thread_rank() + 100 * cg::this_grid().size()": T + 6400,
    "tile.thread_rank() + 10 * tile.meta_group_rank()": T % 8 + 10 * (T // 8),
    "tile.meta_group_size()": 8,
    "tile.shfl(v, 2)": V[T // 8 * 8 + 2],
    "tile.shfl_up(v, 1)": V[T - (T % 8 > 0)],
    "tile.shfl_down(v, 1)": V[T + (T % 8 < 7)],
    "tile.shfl_xor(make_int2(t, v), 3).y": V[T ^ 3],
    "tile.ballot(v > 2)": ballot(V > 2, 8),
    "tile.any(v > 7) + 2 * tile.all(v > -3)": over(np.any, V > 7, 8) + 2 * over(np.all, V > -3, 8),
    "tile.match_any(v)": matches(8),
    "cg::reduce(tile, v, cg::bit_xor<int>())": over(np.bitwise_xor.reduce, V, 8),
}


@pytest.mark.parametrize("expression", INTEGERS)
def test_integer_collective(device, expression):
    row = list(INTEGERS).index(expression)
    batch = list(INTEGERS)[row // 9 * 9 :][:9]  # Cases share kernels, which is quicker.
    f = kernel_of(
        "const int* values, long long* out",
        "auto block = cg::this_thread_block(); auto tile = cg::tiled_partition<8>(block);"
        "int v = values[t], flag;"
        + "".join(f"\nout[{r} * 64 + t] = {text}; block.sync();" for r, text in enumerate(batch)),
        HEADERS,
    )
    out = device.forward(f, 1, 64, {"values": V, "out": np.zeros((9, 64), np.int64)})["out"]
    np.testing.assert_array_equal(out[row % 9], INTEGERS[expression])


def tile(size, operator):
    group = f"cg::tiled_partition<{size}>(cg::this_thread_block())"
    return f"r = cg::reduce({group}, v, cg::{operator}<double>());"


def cub(kind, call):
    return f"using R = cub::{kind}; __shared__ R::TempStorage s; r = R(s).{call};"


@pytest.mark.parametrize(
    ("statement", "block", "width", "reduce"),
    [
        (tile(32, "plus"), 64, 32, np.sum),
        (tile(8, "greater"), 32, 8, np.max),
        (tile(16, "less"), 32, 16, np.min),
        (cub("WarpReduce<double>", "Sum(v, 20)"), 32, 32, lambda x, axis: x[:, :20].sum(axis)),
        (cub("WarpReduce<double, 8>", "Max(v)"), 32, 8, np.max),
        (cub("WarpReduce<double, 12>", "Sum(v)"), 12, 12, np.sum),
        (cub("BlockReduce<double, 96>", "Sum(v)"), 96, 96, np.sum),
        (cub("BlockReduce<double, 50>", "Reduce(v, cub::Min())"), 50, 50, np.min),
        (cub("BlockReduce<double, 64>", "Sum(v, 40)"), 64, 64, lambda x, axis: x[:, :40].sum(axis)),
        (
            "double items[] = {v, v * v}; " + cub("BlockReduce<double, 64>", "Sum(items)"),
            *(64, 64, lambda x, axis: np.sum(x + x * x, axis)),
        ),
    ],
    ids=[
        *("tile-sum", "tile-max", "tile-min", "warp-valid", "warp-of-8", "warp-of-12"),
        *("block-sum", "block-of-50", "block-valid", "block-items"),
    ],
)
def test_reduction_and_its_gradient(device, statement, block, width, reduce):
    f = kernel_of(
        "const double* x, double* out",
        f"double v = x[i], r; {statement} if (t % {width} == 0) out[i / {width}] = r;",
        HEADERS,
    )
    x = random(2 * block).reshape(-1, width)
    args = {"x": x, "out": np.zeros(len(x))}
    assert_close(device.forward(f, 2, block, args)["out"], reduce(x, axis=1))
    assert_matches_differences(device, f, 2, block, args, ["x"], {"out": random(len(x), seed=1)})
