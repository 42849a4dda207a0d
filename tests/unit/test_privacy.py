"""Which threads share an element: indices with divisions, rotations, and tiles between barriers."""

import numpy as np
import pytest
from support import assert_close, kernel, kernel_of, random

import adlir

W, H = 11, 6
CELL = "int c = i % w, r = i / w;"
# The index that thread `i` reads, in CUDA and in NumPy, and whether each element has one reader.
INDICES = {
    "a remainder by subtraction": (
        "int r = i / w, c = i - r * w, j = r * w + w - 1 - c;",
        lambda i: i // W * W + W - 1 - i % W,
        True,
    ),
    "three digits": (
        "int j = (i / w % 3 * 2 + i / (3 * w)) * w + i % w;",
        lambda i: (i // W % 3 * 2 + i // (3 * W)) * W + i % W,
        True,
    ),
    "three digits, the last first": (
        "int j = (i % (3 * w) / w * 2 + i / (3 * w)) * w + i % w;",
        lambda i: (i // W % 3 * 2 + i // (3 * W)) * W + i % W,
        True,
    ),
    "shifts and masks by an argument": (
        "int low = (1 << (s - 2)) - 1, j = (i >> (s - 2) << (s - 2)) + low - (i & low);",
        lambda i: i ^ 1,
        True,
    ),
    "a mask with a gap": ("int j = i & (s + 2);", lambda i: i & 5, False),
    "a digit left out": ("int j = i / (3 * w) * w + i % w;", lambda i: i // 33 * W + i % W, False),
    "a rotation by remainder": (
        f"{CELL} int j = (r + h - 1) % h * w + ((c - s) % w + w) % w;",
        lambda i: (i // W - 1) % H * W + (i - 3) % W,
        True,
    ),
    "a rotation by tests": (
        f"{CELL} c -= s; if (c < 0) c += w; if (c >= w) c -= w; int j = r * w + c;",
        lambda i: i // W * W + (i - 3) % W,
        True,
    ),
    "a rotation that falls short": (
        f"{CELL} c -= s; if (c < 0) c += w - 1; int j = r * w + c;",
        lambda i: i // W * W + np.where(i % W < 3, i % W + W - 4, i % W - 3),
        False,
    ),
}


@pytest.mark.parametrize("case", INDICES)
def test_an_index_in_a_grid_stride_loop(device, remarks, case):
    index, wanted, is_private = INDICES[case]
    f = kernel(f"""__global__ void k(const double* x, double* y, int w, int h, int s) {{
        int first = blockIdx.x * blockDim.x + threadIdx.x;
        for (int i = first; i < w * h; i += gridDim.x * blockDim.x) {{
            {index}
            y[i] = x[j] * x[j];
        }}
    }}""")
    x, seed, at = random(W * H), random(W * H, seed=1), wanted(np.arange(W * H))
    args = {"x": x, "y": np.zeros(W * H), "w": W, "h": H, "s": 3}
    found = device.gradient(f, 3, 8, args, "x", {"y": seed})["x"]
    assert_close(found, np.bincount(at, 2 * x[at] * seed, W * H))
    is_plain = "x is a plain store: one thread owns each element, and the buffer needs no fill"
    assert (is_plain in remarks()) == is_private
    if case == "three digits":  # in a block of two rows, two threads store each result
        assert_close(device.gradient(f, 3, (8, 2), args, "x", {"y": seed})["x"], found)


def test_shared_memory_changes_hands_at_barriers(device, remarks):
    f = kernel("""__global__ void k(const double* x, double* y) {
        __shared__ double s[32];
        int t = threadIdx.x;
        s[t] = x[blockIdx.x * 32 + t];
        __syncthreads();
        double mirrored = s[31 - t];
        __syncthreads();
        s[t] *= mirrored * (t + 1);
        for (int half = 16; half > 0; half /= 2) {
            __syncthreads();
            if (t < half) s[t] += s[t + half];
        }
        if (t == 0) y[blockIdx.x] = s[0];
    }""")
    args, seed = {"x": random((2, 32)), "y": np.zeros(2)}, random(2, seed=1)
    found = device.gradient(f, 2, 32, args, "x", {"y": seed})["x"]
    assert_close(found, 33 * args["x"][:, ::-1] * seed[:, None])
    assert "stays atomic" not in remarks()


@pytest.mark.parametrize("shape", [(12, 10, 1), (8, 8, 2)])
def test_tiles_that_rows_and_columns_of_threads_read(device, remarks, shape):
    """The tiles are 8 deep, so in a larger block only some threads fill them."""
    f = kernel(
        """__global__ void k(const double* a, const double* b, double* c, int m, int n, int depth) {
        __shared__ double left[Z][Y][8], right[Z][8][X];
        int tx = threadIdx.x, ty = threadIdx.y, z = threadIdx.z;
        int row = blockIdx.y * Y + ty, column = blockIdx.x * X + tx;
        double sum = 0;
        for (int at = 0; at < depth; at += 8) {
            if (tx < 8)
              left[z][ty][tx] =
                  row < m && at + tx < depth ? a[(z * m + row) * depth + at + tx] : 0;
            if (ty < 8)
              right[z][ty][tx] =
                  column < n && at + ty < depth ? b[(z * depth + at + ty) * n + column] : 0;
            __syncthreads();
            for (int j = 0; j < 8; j++) sum += left[z][ty][j] * right[z][j][tx];
            __syncthreads();
        }
        if (row < m && column < n) c[(z * m + row) * n + column] = sum;
    }""",
        options=[f"-D{name}={size}" for name, size in zip("XYZ", shape, strict=True)],
    )
    z, grid = shape[2], (-(-19 // shape[0]), -(-13 // shape[1]))
    for depth in (21, 0):
        a, b, seed = (
            random((z, 13, depth)),
            random((z, depth, 19), seed=1),
            random((z, 13, 19), seed=2),
        )
        args = {"a": a, "b": b, "c": np.zeros_like(seed), "m": 13, "n": 19, "depth": depth}
        found = device.gradient(
            f, grid, shape, args, ("a", "b"), {"c": seed}, disable=["scalarize"]
        )
        assert_close(found["a"], seed @ b.swapaxes(1, 2))
        assert_close(found["b"], a.swapaxes(1, 2) @ seed)
    assert "left is gathered" in remarks() and "right is gathered" in remarks()


FILLS = {
    "both arms": "if (at + t < n) tile[t] = x[at + t]; else tile[t] = 0;",
    "in part": "if (at + t < n) tile[t] = x[at + t];",
    "a loop": "for (int e = t; e < 12; e += 5) if (t < 5) tile[e] = at + e < n ? x[at + e] : 0;",
}


@pytest.mark.parametrize("fill", FILLS)
def test_a_tile_is_filled_again(device, remarks, fill):
    f = kernel(f"""__global__ void k(const double* x, double* y, int n) {{
        __shared__ double tile[12];
        int t = threadIdx.x;
        double sum = 0;
        for (int at = 0; at < n; at += 12) {{
            {FILLS[fill]}
            __syncthreads();
            for (int j = 0; j < {"min(12, n - at)" if fill == "in part" else 12}; j++)
                sum += tile[j] * tile[j] * (t + at);
            __syncthreads();
        }}
        y[t] = sum;
    }}""")
    x, seed = random(31), random(12, seed=1)
    found = device.gradient(f, 1, 12, {"x": x, "y": np.zeros(12), "n": 31}, "x", {"y": seed})
    assert_close(found["x"], 2 * x * (seed @ np.arange(12) + np.arange(31) // 12 * 12 * seed.sum()))
    assert "tile is filled again" in remarks() and "on tape" not in remarks()


def test_a_guard_on_the_first_of_several_elements_covers_them_all(device):
    f = kernel_of(
        "const double* x, double* y, int n",
        "if (2 * i < n) y[2 * i] = x[2 * i] * x[2 * i + 1], y[2 * i + 1] = x[2 * i + 1];",
    )
    x, seed = random(100), np.ones(100)
    for n in (100, 99, 98):
        found = device.gradient(f, 2, 32, {"x": x, "y": 0 * x, "n": n}, "x", {"y": seed})["x"]
        wanted = np.stack([x[1::2], x[::2] + 1], 1).ravel()
        assert_close(found, wanted * (np.arange(100) // 2 * 2 < n))
    assert "needs no fill" in adlir.vjp(f).explain(2, 32, (x, 0 * x, 100))


def test_planes_of_two_forms_that_alternate(device, remarks):
    f = kernel_of(
        "const double* x, double* y, int n, int pitch",
        """if (i >= n) return;
        int back = n - 1 - i;
        y[i] = x[i] * x[pitch + back] + x[2 * pitch + i] * x[3 * pitch + back];""",
    )
    n = 50
    i, seed = np.arange(n), random(n, seed=1)
    for pitch in (n, n + 3, n - 1, 0):  # the first call's code must not serve the last two
        x = random(3 * pitch + n)
        at = np.array([i, pitch + i[::-1], 2 * pitch + i, 3 * pitch + i[::-1]])
        args = {"x": x, "y": np.zeros(n), "n": n, "pitch": pitch}
        found = device.gradient(f, 2, 32, args, "x", {"y": seed})["x"]
        assert_close(found, np.bincount(at.ravel(), (x[at[[1, 0, 3, 2]]] * seed).ravel(), len(x)))
        assert ("x stays atomic" in remarks()) == (pitch < n)


def test_a_term_stays_in_its_loop_if_its_buffer_may_be_overwritten(device):
    f = kernel_of(
        "const double* x, const double* w, double* kept, double* y, double* z, int n",
        """const double* p = t % 3 == 0 ? x : t % 3 == 1 ? w : kept;
        for (int k = 0; k < n; k++) y[i * n + k] = 2 * p[i * n + k];
        kept[i * n] = 5;
        for (int k = 0; k < n; k++) z[i * n + k] = 3 * p[i * n + k];""",
    )
    args = {name: random((3, 2)) for name in ("x", "w", "kept", "y", "z")} | {"n": 2}
    seeds = {"y": np.ones((3, 2)), "z": np.ones((3, 2))}
    found = device.gradient(f, 1, 3, args, ("x", "w", "kept"), seeds)
    assert_close(found["kept"], [[0, 0], [0, 0], [2, 5]])


FACTOR = 6364136223846793005
# The type of an index, one step of it in CUDA and in Python, and the number of steps.
CHAINS = {
    "a ring": ("int", "j += a; if (j >= 32) j -= 32;", lambda j, a: ((j + a) % 32, a), 20),
    "squares": ("size_t", "j *= a; a *= a;", lambda j, a: (j * a, a * a % 2**64), 32),
    "a generator": ("size_t", f"j = j * {FACTOR} + 1;", lambda j, a: (j * FACTOR + 1, a), 240),
}


@pytest.mark.parametrize("case", CHAINS)
def test_an_index_at_the_end_of_a_long_chain(device, case):
    kind, code, step, count = CHAINS[case]
    f = kernel_of(
        f"const double* x, double* y, {kind} a",
        f"{kind} j = i; {code * count} y[i] = x[{'j' if kind == 'int' else 'j % 32'}];",
    )
    j, a = np.arange(32, dtype=object), 3
    for _ in range(count):
        j, a = step(j, a)
    x = random(32)
    found = device.forward(f, 1, 32, {"x": x, "y": 0 * x, "a": 3})["y"]
    assert_close(found, x[(j % 32).astype(int)])
