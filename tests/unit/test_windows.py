"""Seeded random kernels that read a neighbourhood, against finite differences of the kernel."""

import numpy as np
import pytest
from support import Device, assert_close, kernel, random

import adlir

# For an index `q` on an axis of `n`: the index that is read, and whether the term is there.
BORDERS = {
    "guarded": ("{q}", "{q} >= 0 && {q} < {n}"),
    "padded": ("{q} + R", "true"),
    "clamped": ("min(max({q}, 0), {n} - 1)", "true"),
    "clamped by tests": ("({q} < 0 ? 0 : {q} >= {n} ? {n} - 1 : {q})", "true"),
    "periodic": ("({q} + {n}) % {n}", "true"),
    "periodic twice": ("(({q}) % {n} + {n}) % {n}", "true"),
    "periodic by tests": ("({q} < 0 ? {q} + {n} : {q} >= {n} ? {q} - {n} : {q})", "true"),
    "mirrored": ("({q} < 0 ? -({q}) - 1 : {q} >= {n} ? 2 * {n} - 1 - ({q}) : {q})", "true"),
    "to the middle": ("({q} < 0 || {q} >= {n} ? {n} / 2 : {q})", "true"),
    "clamped short": ("min(max({q}, 1), {n} - 2)", "true"),
}
X, Y = (f"(int)(blockIdx.{a} * blockDim.{a} + threadIdx.{a})" for a in "xy")
STRIDE = "gridDim.x * blockDim.x"
# How threads come by a cell, the block, and the grid that just covers `w` by `h` cells.
LAYOUTS = {
    "tiles": (
        f"int c = {X}, r = {Y}; if (c < w && r < h)",
        (8, 3),
        lambda w, h: (-(-w // 8), -(-h // 3)),
    ),
    "flat": (
        f"int i = {X}, r = i / w, c = i - r * w; if (i < w * h)",
        (32,),
        lambda w, h: (-(-w * h // 32),),
    ),
    "strides": (
        f"for (int i = {X}; i < w * h; i += {STRIDE}) if (int c = i % w, r = i / w; true)",
        (16,),
        lambda w, h: (3,),
    ),
    "rows": (
        "int r = blockIdx.x; if (r < h) for (int c = threadIdx.x; c < w; c += blockDim.x)",
        (8,),
        lambda w, h: (h,),
    ),
    "marching": (
        f"int c = {X}; if (c < w) for (int r = 0; r < h; r++)",
        (8,),
        lambda w, h: (-(-w // 8),),
    ),
}
WINDOW = "for (int dr = -{0}; dr <= {0}; dr++) for (int dc = -{0}; dc <= {0}; dc++)"


def source(layout, borders, window, is_squashed, rng):
    """`R` is 2. A window of "points" is a few shifts, written out."""
    (c, has_c), (r, has_r) = (
        [part.format(q=f"{p} + d{p}", n=n) for part in BORDERS[border]]
        for border, p, n in zip(borders, "cr", "wh", strict=True)
    )
    pitch = "(w + 2 * R)" if borders[0] == "padded" else "w"
    term = f"""if ({has_c} && {has_r})
        sum += k[(dr + R) * (2 * R + 1) + dc + R] * square(x[({r}) * {pitch} + ({c})] + mine);"""
    if window == "points":
        shifts = [(-1, 0), (2, 1), *rng.integers(-2, 3, (2, 2)).tolist()]
        terms = "".join(f"{{ int dc = {dc}, dr = {dr}; {term} }}" for dc, dr in shifts)
    else:
        terms = WINDOW.format(window) + term
    text = f"""__device__ double square(double v) {{ return v * v; }}
    __global__ void k(const double* x, const double* k, const double* a, double* y,
                                 int w, int h, int radius) {{
        {LAYOUTS[layout][0]} {{
            double sum = 0, mine = a[r * w + c];
            {terms}
            y[r * w + c] = {"sum * sum" if is_squashed else "sum"};
        }}
    }}"""
    return text.replace("R", "radius" if window == "R" else "2")


def assert_matches_along_a_direction(device, f, grid, block, args, wrt, seed):
    found = device.gradient(f, grid, block, args, wrt, {"y": seed})
    for name in wrt:
        direction = random(args[name].shape, seed=7)
        ends = (args | {name: args[name] + step * direction} for step in (1e-5, -1e-5))
        up, down = (Device("cpu").forward(f, grid, block, moved)["y"] for moved in ends)
        assert_close(np.sum(found[name] * direction), np.sum(seed * (up - down)) / 2e-5, 1e-6)
    return found


def check(device, layout, borders, window, is_squashed, wrt, sizes, seed=0):
    """`sizes` are `(w, h, blocks to spare)`."""
    f = kernel(source(layout, borders, window, is_squashed, np.random.default_rng(seed)))
    _, block, cover = LAYOUTS[layout]
    for w, h, spare in sizes:
        shape = [n + 4 * (border == "padded") for n, border in zip((w, h), borders, strict=True)]
        args = {"x": random(shape[::-1]), "k": random(25, seed=1), "a": random((h, w), seed=2)}
        args |= {"y": np.zeros((h, w)), "w": w, "h": h, "radius": 2}
        grid = tuple(max(1, n + spare) for n in cover(w, h))
        assert_matches_along_a_direction(device, f, grid, block, args, wrt, random((h, w), seed=3))


SIZES = ((75, 23, 0), (9, 7, 1))


@pytest.mark.parametrize(
    ("layout", "borders", "window", "is_squashed", "wrt"),
    [
        ("tiles", ("guarded", "guarded"), "R", False, ("x", "k")),
        ("tiles", ("padded", "padded"), "R", True, ("x",)),
        ("tiles", ("clamped", "periodic"), "R", False, ("x",)),
        ("flat", ("periodic by tests", "mirrored"), "points", False, ("x", "a")),
        ("strides", ("guarded", "clamped by tests"), "points", False, ("x", "a")),
        ("rows", ("periodic twice", "guarded"), "R", True, ("x", "k")),
        ("marching", ("padded", "guarded"), "points", False, ("x", "a")),
    ],
)
def test_a_neighbourhood_is_gathered(device, remarks, layout, borders, window, is_squashed, wrt):
    check(device, layout, borders, window, is_squashed, wrt, SIZES)
    assert "x is gathered" in remarks()
    assert ("k is summed over all positions" in remarks()) == ("k" in wrt)


@pytest.mark.parametrize("border", ["to the middle", "clamped short"])
def test_other_borders_stay_atomic(device, remarks, border):
    check(device, "tiles", (border, "guarded"), "R", False, ("x",), SIZES[:1])
    assert "x stays atomic" in remarks()


@pytest.mark.parametrize("border", ["guarded", "periodic"])
def test_a_grid_that_leaves_cells_out(device, border):
    check(device, "tiles", (border, "guarded"), "R", False, ("x",), [(30, 11, -1)])


def test_a_gather_adds_to_the_callers_array():
    f = kernel(source("tiles", ("clamped", "guarded"), "R", False, None))
    args = (random((9, 70)), random(25), random((9, 70), seed=1), np.zeros((9, 70)), 70, 9, 2)
    back, seeds = adlir.vjp(f, ("x", "k"), "y"), {"y": random((9, 70), seed=2)}
    fresh = back((9, 3), (8, 3), args, seeds=seeds)
    into = {name: np.ones_like(gradient) for name, gradient in fresh.items()}
    back((9, 3), (8, 3), args, seeds=seeds, into=into)
    for name, gradient in fresh.items():
        assert_close(into[name], gradient + 1)


def test_a_convolution_layer(device, remarks):
    f = kernel("""__global__ void k(const double* x, const double* k, double* y,
                                    int w, int h, int in, int out, int count, int size) {
        int i = blockIdx.x * blockDim.x + threadIdx.x, W = w - size + 1, H = h - size + 1;
        if (i >= count * out * H * W) return;
        int c = i % W, r = i / W % H, to = i / (W * H) % out, image = i / (W * H * out);
        double sum = 0;
        for (int from = 0; from < in; from++)
            for (int u = 0; u < size; u++)
                for (int v = 0; v < size; v++)
                    sum += k[((to * in + from) * size + u) * size + v]
                         * x[((image * in + from) * h + r + u) * w + c + v];
        y[i] = sum;
    }""")
    seed = random((2, 3, 9, 193), seed=2)
    args = {"x": random((2, 2, 11, 195)), "k": random((3, 2, 3, 3), seed=1), "y": 0 * seed}
    args |= {"w": 195, "h": 11, "in": 2, "out": 3, "count": 2, "size": 3}
    assert_matches_along_a_direction(device, f, 326, 32, args, ("x",), seed)
    assert "x is gathered" in remarks() and "needs no fill" in remarks()


FILL = """for (int e = tx + 8 * ty; e < 12 * 8; e += 32) {
    int r = blockIdx.y * 4 + e / 12 - 2, c = blockIdx.x * 8 + e % 12 - 2;
    tile[e / 12][e % 12] = r >= 0 && r < h && c >= 0 && c < w ? x[r * w + c] : 0;
}"""
SHARED = {
    "a cross": (
        "sum = tile[ty + 2][tx + 2] * (tile[ty][tx + 2] + tile[ty + 3][tx]);",
        "take turns",
    ),
    "a window": (
        f"{WINDOW.format('R')} sum += k[dr * dc + 4] * tile[ty + 2 + dr][tx + 2 + dc];",
        "tile is gathered",
    ),
    "a clamped row": (
        "for (int d = -R; d <= R; d++) sum += k[d + R] * tile[ty][min(max(tx + d, 0), 7)];",
        "tile is gathered",
    ),
    "one row for all": ("sum = tile[0][tx] * tile[0][tx + 1];", "tile stays atomic"),
    "a transposition": ("sum = sin(tile[tx][ty]);", "tile is a plain store"),
    "pairs that share": ("sum = sin(tile[ty][tx / 2]);", "tile stays atomic"),
}


@pytest.mark.parametrize("case", SHARED)
def test_a_tile_in_shared_memory(device, remarks, case):
    f = kernel(f"""__global__ void k(const double* x, const double* k, double* y,
                                     int w, int h, int R) {{
        __shared__ double tile[8][12];
        int tx = threadIdx.x, ty = threadIdx.y;
        {FILL}
        __syncthreads();
        if ({X} >= w || {Y} >= h) return;
        double sum = 0;
        {SHARED[case][0]}
        y[{Y} * w + {X}] = sum * sum;
    }}""")
    args = {
        "x": random((10, 19)),
        "k": random(9),
        "y": np.zeros((10, 19)),
        "w": 19,
        "h": 10,
        "R": 2,
    }
    assert_matches_along_a_direction(
        device, f, (3, 3), (8, 4), args, ("x",), random((10, 19), seed=1)
    )
    assert SHARED[case][1] in remarks()
