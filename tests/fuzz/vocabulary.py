"""What random programs are made of.

Words in capitals are holes, and `⟨a|b⟩` is a choice. Each index has a bound, in the sizes and in B
and G, which count the threads of a block and the blocks. In a statement that is `x[e @ bound]`.
"""

from typing import NamedTuple

INDICES = {
    "own": {"i": "n"},
    "near": {
        "i + 1": "n + 1",
        "i / 2": "n // 2 + 1",
        "2 * i": "2 * n",
        "2 * i + 1": "2 * n",
        "i ^ 1": "n + 1",
        "n - 1 - i": "n",
        "i + i / 3": "n + n // 3",
        "i + n": "2 * n",
        "i % 5": "5",
        "(i * 3) % n": "n",
        "i & ~3": "n",
        "(unsigned char)i": "256",
    },
    "stencil": {
        "i": "n",
        "i + 1": "n + 1",
        "i + 2": "n + 2",
        "i + nx": "n + nx",
        "(i + 1) % n": "n",
        "min(i + 1, n - 1)": "n",
        "max(i - 1, 0)": "n",
        "i > 0 ? i - 1 : n - 1": "n",
        "(i + n - 2) % n": "n",
        "i + nx < n ? i + nx : i": "n",
        "i >= nx ? i - nx : i": "n",
    },
    "plane": {
        "min(row + 1, ny - 1) * nx + col": "ny * nx",
        "max(row - 1, 0) * nx + col": "ny * nx",
        "(row + 1) % ny * nx + col": "ny * nx",
        "row * nx + min(col + 1, nx - 1)": "ny * nx",
        "row * nx + col": "n",
        "row * nx + (col + 1) % nx": "ny * nx",
        "col": "nx",
        "row * nx + max(col - 1, 0)": "n",
        "row": "ny",
        "row * (nx - 1) + col": "n + nx",
        "(row + 1) * (nx + 2) + col + 1": "(ny + 1) * (nx + 2)",
        "row * (nx + 2) + col": "ny * (nx + 2)",
        "col * ny + row": "ny * nx",
    },
    "common": {"0": "1", "3": "4", "t": "B", "t % 32": "32", "blockIdx.x": "G", "m": "m + 1"},
    "data": {"keys[i]": "n", "keys[i] % 6": "6", "keys[i / 4] + 1": "n + 1"},
}
IN_LOOPS = {
    "K": "BOUND",
    "i + K": "n + BOUND",
    "i * (BOUND) + K": "n * (BOUND)",
    "K * n + i": "n * (BOUND)",
    "i * (BOUND - 1) + K": "n * (BOUND) + 1",
    "row * (BOUND) + K": "ny * (BOUND)",
    "K * nx + col": "(BOUND) * nx",
    "(i + K) % n": "n",
    "keys[K % n]": "n",
}
LOOPS = {
    "for (int K = 0; K < m; K++) {": "m",
    "for (int K = 0; K < 3; K++) {": "3",
    "for (int K = m - 1; K >= 0; K--) {": "m",
    "for (int K = 1; K < m; K += 2) {": "m",
    "for (int K = 0; K < 8 * m; K++) {": "8 * m",
    "for (int K = 0; K < 34; K++) {": "34",
    "for (int K = 0; K < 66 + m; K++) {": "66 + m",
}
RAGGED_LOOPS = {
    "for (int K = 0; K < keys[i] % 4; K++) {": "3",
    "for (int K = i % 3; K < m; K++) {": "m",
    "for (int K = 0; K < 5 && above(VALUE, -0.213); K++) {": "5",
}
FORMULAS = (
    *("LEAF", "LEAF", "LEAF * LEAF", "sin(LEAF) * LEAF", "tanh(LEAF + LEAF)", "real(0.75)"),
    *("real(0.5) * LEAF - real(0.25) * LEAF", "LEAF / (2 + cos(LEAF))", "sqrt(2 + sin(LEAF))"),
)
KINKS = ("fmax(LEAF, real(0.117))", "fabs(LEAF - real(0.059))", "above(LEAF, 0.131) ? LEAF : LEAF")
STATEMENTS = {
    "plain": ("s = VALUE;", "r += VALUE;", "s = real(0.5) * s + VALUE;", "r = sin(r) * VALUE;"),
    "outputs": ("IF_OK y[OWN] = VALUE;", "IF_OK y[OWN] += VALUE;"),
    "overwrites": (
        "IF_OK { s += cos(y[OWN]) / 4; y[OWN] = VALUE; }",
        "IF_OK y[OWN] *= cos(VALUE);",
        "IF_OK y[OWN] = 0;",
        "IF_OK if ((INDEX) % 2) y[OWN] += sin(y[OWN] * VALUE) / 4;",
        "IF_OK turn(y + OWN, s);",
    ),
    "atomics": ("IF_OK atomicAdd(sums + (INDEX) % 7, VALUE);", "IF_OK atomicAdd(sums, VALUE);"),
    "locals": (
        "own[(INDEX) % 4] = VALUE;",
        "own[2] *= cos(VALUE);",
        "turn(own + (INDEX) % 4, own[1]);",
        "{ real* p = above(VALUE, 0.071) ? own : &s; *p += VALUE; }",
    ),
    "structs": (
        "{ Point p = points[INDEX]; r += p.u * cos(p.v * p.k); }",
        "{ Pair p = {VALUE, r}, q = p; q.second *= cos(s); s = blend(q, sin(VALUE)); }",
    ),
}
UNIFORM = {
    "shared": (
        "{ real v = VALUE; __syncthreads(); tile[SLOT] = v; __syncthreads(); }",
        "{ real v = VALUE; __syncthreads(); tile[t] *= cos(v); __syncthreads(); }",
        "{ real v = VALUE; __syncthreads(); if (t == 0) tile[0] = v; __syncthreads(); }",
        "{ real v = VALUE; __syncthreads(); if (t >= (INDEX) % 3) tile[t] = v; __syncthreads(); }",
        "{ __syncthreads(); next[t] = sin(tile[SLOT]); __syncthreads(); }",
        "for (int e = 0; e < B; e++) r += ⟨tile[e]|s⟩ * sin(next[⟨e|(e + t) % B⟩] * s) / B;",
        "{ real v = VALUE; __syncthreads(); atomicAdd(tile + t / 3, v / 3); __syncthreads(); }",
        "{ __syncthreads(); for (int h = 128; h; h /= 2) { if (t < h && t + h < B) tile[t] = "
        "real(0.5) * (tile[t] + tile[t + h]); __syncthreads(); } }",
        "for (int base = 0; base < n; base += B) { __syncthreads(); tile[t] = base + t < n ? "
        "w[base + t @ n] : 0; __syncthreads(); "
        "for (int e = 0; e < B; e++) r += sin(tile[e] * s) / n; }",
    ),
    "shuffles": (
        "s = __shfl_xor_sync(~0u, VALUE, 5);",
        "r += __shfl_down_sync(~0u, VALUE, 3);",
        "s = __shfl_up_sync(~0u, s, 2, 8) * cos(r);",
        "s = __shfl_sync(~0u, VALUE, (INDEX) % 32);",
        "for (int h = 16; h; h /= 2) r = real(0.5) * (r + __shfl_xor_sync(~0u, r, h));",
        "{ real v = VALUE; for (int h = 16; h; h /= 2) v += __shfl_down_sync(~0u, v, h);"
        " r += v / 32; }",
    ),
}
FEATURES = (*STATEMENTS, *UNIFORM, "loops", "ragged", "branches", "kinks", "rows", "exits")
OWNERS = {
    ("i",): "n",
    ("2 * i", "2 * i + 1"): "2 * n",
    ("i", "i + n"): "2 * n",
    ("n - 1 - i",): "n",
    ("3 * i", "3 * i + 2"): "3 * n",
    ("keys[n + i]",): "n",
}
SLOTS = ("t", "B - 1 - t", "(t + 1) % B")
NEIGHBOURS = (*SLOTS, "0", "t / 2", "min(t + 1, B - 1)", "max(t - 1, 0)", "keys[i] % B")
BLOCKS = ((32,), (64,), (96,), (128,), (256,), (1,), (7,), (33,), (50,), (8, 4), (16, 4), (5, 3))
BLOCKS += ((32, 2), (4, 4, 2), (3, 2, 5))


class Idiom(NamedTuple):
    """A kind of kernel that a pass is made for, with its near misses."""

    text: str
    family: str = "own"
    needs: str = ""
    """The feature whose rules it must keep to."""
    blocks: tuple[tuple[int, ...], ...] = BLOCKS
    scale: int = 1
    """A factor on the number of blocks."""


_LINES, _PLANES = ((32,), (64,), (256,)), ((8, 8), (16, 16), (32, 2), (32, 4))
_ROW = "for (int c = i % 32; c < 11 * m; c += 32)"
_IN_ROW = "i / 32 * (11 * m) + c @ (n + 31) // 32 * (11 * m)"
IDIOMS = (
    Idiom("r = VALUE * ⟨x[i @ n]|w[0 @ 1]|x[i + 1 @ n + 1]⟩;", blocks=(*_LINES, (50,), (32, 2))),
    Idiom("r = x[INDEX] * w[INDEX] + sin(x[INDEX]) - x[INDEX];", "stencil", scale=2),
    Idiom("r = x[INDEX] * w[i @ n] + x[INDEX] * x[INDEX];", "plane", blocks=_PLANES + _LINES),
    Idiom(
        "if (⟨col > 0|col > 1⟩ && ⟨col < nx - 1|i < n - 1⟩ && row > 0 && i + nx < n) r = "
        "⟨tanh|⟩(x[i - 1 @ n] + x[i + 1 @ n] * x[i - nx @ n] - w[i @ n] * x[i + nx @ n]);",
        blocks=_PLANES + _LINES,
    ),
    Idiom(
        "for (int d = ⟨-m|-1|0⟩; d <= ⟨m|1⟩; d++) { int j = i + d; "
        "⟨if (j < 0 OR j >= n) continue|j = min(max(j, 0), n - 1)|j = (j + 9 * n) % n⟩; "
        "r += ⟨x[j @ n]|sin(x[j @ n] - x[i @ n])|x[j @ n] * cos(r)⟩ * w[d + m @ 2 * m + 2]; }",
        scale=2,
    ),
    Idiom(
        "for (int e = 0; e < 8 * m; e++) r += ⟨|sin⟩(x[row * (8 * m ⟨|- 1⟩) + e @ ny * 8 * m] * "
        "w[⟨e * nx + col|col * (8 * m) + e⟩ @ 8 * m * nx]) / 4; r = ⟨r|tanh(r)⟩;",
        blocks=_PLANES + _LINES,
        scale=2,
    ),
    Idiom(
        "{ __shared__ real u[8][8], v[8][8]; int p = threadIdx.x, q = threadIdx.y, top = 3 * m; "
        "int down = blockIdx.y * 8 + q, across = blockIdx.x * 8 + p; "
        "for (int h = 0; h < top; h += 8) { "
        "u[q][p] = down < ny && h + p < top ? x[down * top + h + p @ ny * 3 * m] : 0; "
        "v[q][p] = across < nx && h + q < top ? w[(h + q) * nx + across @ 3 * m * nx] : 0; "
        "__syncthreads(); for (int e = 0; e < 8; e++) "
        "r += ⟨u[q][e]|sin(u[q][e])|u[e][q]⟩ * ⟨v[e][p]|v[e][p] * s|v[e][7 - p]⟩; "
        "__syncthreads(); } }",
        needs="shared",
        blocks=((8, 8),),
    ),
    Idiom(
        "s = x[i @ n]; for (int h = 0; h < n; h += B) { __syncthreads(); "
        "tile[t] = h + t < n ? ⟨x|w⟩[h + t @ n] : 0; __syncthreads(); "
        "for (int e = 0; e < B; e++) { real d = tile[e] - s; r += d / (1 + d * d) / n; } }",
        needs="shared",
        blocks=_LINES[:2],
        scale=5,
    ),
    Idiom(
        "{ real v = x[i @ n]; __syncthreads(); tile[t] = v; __syncthreads(); "
        "if (t > 0 && t < B - 1) r = ⟨tile[t - 1]|tile[t / 2]⟩ * tile[t] + sin(tile[t + 1]); }",
        needs="shared",
    ),
    Idiom(
        "s = x[2 * i @ 2 * n], r = x[2 * i + 1 @ 2 * n]; for (int e = 0; e < ⟨8 * m|40|m + i % 3⟩; "
        "e++) { s += sin(r ⟨+ cos(e * a)|+ cos(e * w[1 @ 2])|⟩) / 32; "
        "r -= s * ⟨w[0 @ 1]|w[i @ n]|w[e % 3 @ 3]⟩ / 32; }"
    ),
    Idiom(
        "for (int e = 0; e < ⟨3|4|6⟩; e++) r += sin(x[⟨6|5⟩ * keys[i] + e @ 6 * n] * (e + s));",
        "data",
    ),
    Idiom("r = x[keys[i] @ n] * x[keys[i + 1] @ n] + sin(x[keys[i + ⟨2|0⟩] @ n]);", "data"),
    Idiom(
        "for (int e = 0; e < m + keys[i] % 3; e++) { if (above(w[i + e @ n + m + 2], 0.3)) "
        "⟨continue|break⟩; r += x[⟨e|blockIdx.x + e⟩ @ G + m + 2] * ⟨s|cos(r)⟩; }",
        blocks=_LINES,
    ),
    Idiom("r = sin(x[keys[i] % ⟨2|3⟩ @ 3]) * w[i @ n];", blocks=_LINES[2:], scale=24),
    Idiom(
        f"s = 0; {_ROW} s += ⟨|exp⟩(x[{_IN_ROW}]); "
        "for (int h = 16; h; h /= 2) s += __shfl_xor_sync(~0u, s, h); s /= 11 * m; "
        f"{_ROW} IF_OK z[{_IN_ROW}] ⟨=|+=⟩ (x[{_IN_ROW}] - s) * ⟨w[c @ 11 * m]|s⟩;",
        needs="shuffles",
        blocks=_LINES,
    ),
)
