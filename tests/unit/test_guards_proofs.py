"""Kernels for which the shared analyses must fail to prove privacy, coverage, freshness or a sum.

Cases that need only an array of their own go into one kernel, which saves compiling.
"""

import numpy as np
import pytest
from support import Device, assert_directional, kernel_of, random

import adlir

TILE = """__shared__ double tile[256];
          for (int e = t; e < 256; e += 32) tile[e] = x[e %% 64];
          __syncthreads();
          s += sin(%s);"""
REFILLED = """__shared__ double tile[288];
              for (int k = 0; k < three; k++) {
                double v = x[k * 8 + t %% 8] + t;
                %s;
                __syncthreads();
                %s s += sin(tile[%s] + t);
                __syncthreads();
              }"""
ALL = "for (int j = 0; j < 32; j++)"
EVENS = "if (k == 0) tile[2 * t + 1] = v; tile[2 * t] = v"
# Each adds to `s`. Its `x` has one element a thread, or as many as the number in its name.
READS = {
    "indices that collide": {
        "an even mask": "s += x[i - (i & -2)];",
        "bits that are set": "s += x[i | 63];",
        "a shift that a test chooses": "s += x[i >> (n > 2 ? one : 0)];",
        "a mask from data": "s += x[i & at[i]];",
        "a branch on an equation": "int j = 0; if (n == 2) j = i / one; s += x[j];",
        "a branch on data": "int j = 0; if (w[i] > 0) j = i / one; s += x[j];",
        "a remainder that is moved": "s += x[(i % n + t % 2) % n];",
        "a remainder by another divisor": "s += x[(i % three + n) % n];",
        "a divisor for each thread": "int d = n - 2 * t; s += x[(i % d + d) % d];",
        "a divisor that is a quotient of its dividend": "int j = i + 1; s += x[j / (j / one)];",
        "a chosen pointer": "s += (t % 2 ? x : x + 1)[i];",
        "a clamp": "s += x[min(i, 40)];",
    },
    "borders that are no rotations": {
        "a test of another index": "s += x[t % 2 > 0 ? i - 1 : i];",
        "an end that data moves": "int end = 63 - (at[i] & 1); s += x[i < 1 ? end : i - 1];",
        "a constant inside": "s += x[i < 1 ? 5 : 7];",
        "data inside": "int j = at[i]; s += x[i < 1 ? 5 : j];",
        "a test of data": "s += x[at[i] > 9 ? 5 : i];",
        "two thresholds": "s += x[i < 30 ? i + 1 : i > 40 ? i - 1 : 3];",
    },
    "elements that are left out or come twice": {
        "a guard on data": "if (w[i] > 0) s += x[i];",
        "a guard on another sum": "if (t + blockIdx.x < 20) s += x[i];",
        "one of 2 by data": "s += x[2 * i + (at[i] & 1)];",
        "one of 2 by data, guarded": "int j = 2 * i + (at[i] & 1); if (j < 2 * n) s += x[j];",
        "one of 2 halves by the thread": "s += x[blockIdx.x * 64 + t / 16 * 32 + t];",
        "a loop that is not counted": "for (int k = 1; k < n; k *= 2) if (at[k] > 2) s += x[i];",
        "a counted loop": "for (int k = 0; k < n; k++) if (at[k] > 2) s += x[i];",
    },
    "loops that stay in bounds": {
        "a longer last step": "for (int k = 0; k < 2 * one; k += 1 + t / 31) s += x[i + k];",
        "a carried index": "for (int k = 0, j = one / 2; k < n; k++) s += x[i + j], j *= k;",
    },
    "shared elements that collide": {
        "a chosen pointer": TILE % "(t % 2 ? tile : tile + 1)[t]",
        "a byte that wraps": TILE % "tile[(unsigned char)(t * 16)]",
        "a byte that wraps with an argument": TILE % "tile[(unsigned char)(t * 16 + one) - one]",
        "a choice": TILE % "tile[t % 4 ? t : 0]",
        "a stride that is passed in": TILE % "tile[t * (one - 1)]",
    },
    "tiles with elements of earlier iterations": {
        "a guard on data": REFILLED % ("if (k == 0 || w[t] > 0) tile[t] = v", ALL, "j"),
        "a short fill": REFILLED % ("if (t + 8 * k < 32) tile[t] = v", ALL, "j"),
        "a part for each iteration": REFILLED % ("tile[k * 32 + t] = v", ALL, "j"),
        "a guard on a quotient": REFILLED
        % ("if (t / 16 + k < 2) tile[t] = v", f"if (t / 16 + k < 2) {ALL}", "j"),
    },
    "tiles with a part that is filled once": {
        "beyond the block": REFILLED % ("if (k == 0) tile[32 + t] = v; tile[t] = v", ALL, "j + 9"),
        "a store that wraps": REFILLED
        % ("if (k == 0) tile[256 + t] = v; tile[(unsigned char)(240 + t)] = v", ALL, "240 + j"),
        "a load that wraps": REFILLED
        % ("if (k == 0) tile[t] = v; tile[240 + t] = v", ALL, "(unsigned char)(240 + j)"),
        "the high bytes": """
            __shared__ int tile[32];
            for (int k = 0; k < three; k++) {
              if (k == 0) tile[t] = 256;
              *(char*)(tile + t) = k + t;
              __syncthreads();
              for (int j = 0; j < 32; j++) s += sin(x[i] * 0.01 * tile[j]);
              __syncthreads();
            }""",
    },
    "tiles whose odd elements are filled once": {
        "all are read": REFILLED % (EVENS, ALL, "j"),
        "the odd ones are read": REFILLED % (EVENS, ALL, "2 * j + 1"),
    },
}


@pytest.mark.parametrize("reads", READS.values(), ids=READS)
def test_reads(device, reads):
    names = {f"x{k}": case for k, case in enumerate(reads)}
    arrays = "".join(f"const double* {name}, " for name in names)
    parts = (f"{{ const double* x = {name}; {reads[case]} }}" for name, case in names.items())
    f = kernel_of(
        f"{arrays} const double* w, const int* at, double* y, int one, int three, int n",
        "\n".join(["double s = 0;", *parts, "y[i] = s;"]),
    )
    widths = [next((int(c) for c in case if c.isdigit()), 1) for case in reads]
    args = {name: random(64 * width) for name, width in zip(names, widths, strict=True)}
    args |= {"w": random(64, seed=1), "at": (np.arange(64, dtype=np.int32) * 7 + 1) % 23}
    args |= {"y": np.zeros(64), "one": 1, "three": 3, "n": 64}
    seed = random(64, seed=2)
    for name, gradient in device.gradient(f, 2, 32, args, tuple(names), {"y": seed}).items():
        step = 1e-6 * random(gradient.shape, seed=3)
        up, down = (
            Device("cpu").forward(f, 2, 32, args | {name: args[name] + move})["y"]
            for move in (step, -step)
        )
        assert 2e6 * gradient @ step == pytest.approx(1e6 * seed @ (up - down), 1e-6), names[name]


TERM = "s += sin(v * r[k % 4]);"
LOCAL = "double r[4] = {1, 2, 3, 4};"
LONG = "for (int k = 0; k < n; k++)"
LINEAR = """__shared__ double tile[32];
            for (int base = 0; base < n; base += 32) {
              %s tile[t] = x[base + t];
              __syncthreads();
              for (int k = 0; k < 32; k++) s += tile[k] * cos(t + k + base * 0.1);
              __syncthreads();
            }"""
# Whether the loop's iterations may be shared out among blocks.
LOOPS = {
    "an array that is filled anew": (True, f"{LOCAL} {LONG} {{ r[t % 4] = w[k]; {TERM} }}"),
    "an array that is read afterwards": (
        False,
        f"{LOCAL} {LONG} {{ r[t % 4] = w[k]; {TERM} }} s += x[32 + t] * r[t % 4];",
    ),
    "a ring": (False, f"{LOCAL} {LONG} {{ r[(k + 1) % 4] = w[k]; {TERM} }}"),
    "a ring in some threads": (
        False,
        f"{LOCAL} {LONG} {{ r[t % 2 ? k / m % 4 : 0] = w[k]; {TERM} }}",
    ),
    "a ring by a carried index": (
        False,
        f"""{LOCAL} {LONG} {{
              for (int c = 0, j = k % 3; c < m; c++) r[j] = w[k], j = j * j % 4;
              {TERM}
            }}""",
    ),
    "a store in some iterations": (
        False,
        f"{LOCAL} {LONG} {{ if (w[k] > 0.5) r[t % 4] = w[k]; {TERM} }}",
    ),
    "a store in a loop that data ends": (
        False,
        f"{LOCAL} {LONG} {{ int c = 0; do r[c % 4] = w[k]; while (w[++c + k] > 0); {TERM} }}",
    ),
    "stores and loads in turn": (
        False,
        f"""{LOCAL} {LONG}
              for (int c = 0; c < m; c++) r[c] = w[k + c], s += sin(v * r[(c + 1) % m]);""",
    ),
    "a load before the store": (
        False,
        f"double r[4]; {LONG} {{ if (k) s += sin(v * r[t % 4]); r[t % 4] = w[k]; }}",
    ),
    "an array that is only read before a fence": (
        False,
        f"{LOCAL} v *= r[t % 4]; __threadfence(); {LONG} r[k % 4] = w[k], s += sin(v * w[k]);",
    ),
    "a tile that is filled anew": (True, LINEAR % ""),
    "a tile that is read afterwards": (False, LINEAR % "" + "s += tile[31 - t];"),
    "a tile that some iterations fill": (False, LINEAR % "if (base % 96 == 0)"),
    "the square of a sum": (False, f"{LONG} s += sin(w[k] + t) / 40; s = v * s * s;"),
}


@pytest.mark.parametrize(("is_split", "body"), LOOPS.values(), ids=LOOPS)
def test_what_iterations_hand_on(device, remarks, empty_cache, is_split, body):
    f = kernel_of(
        "const double* x, const double* w, double* y, int m, int n",
        f"double s = 0, v = x[t]; {body} y[t] = s;",
    )
    args = {"x": random(2048), "w": random(2100, seed=1), "y": np.zeros(32), "m": 2, "n": 2048}
    assert_directional(device, f, 1, 32, args, "x", {"y": random(32, seed=2)})
    assert ("more blocks share this loop" in remarks()) == is_split


RECURRENCES = {
    "doubled": "s += a * w[j]; a = a + a;",
    "restarted": "s += a * w[j]; if (w[k] > 0.5) a = w[k + 1], s += sin(v * w[j]);",
    "restarted at each step": "s += a * w[j] + sin(v * w[j]); a = w[k];",
    "restarted in an inner loop": "s += a * w[j]; for (int c = 0; c < j - 12; c++) a = w[c];",
    "fed a step late": "a += b; b = sin(v * w[k]); s += a * w[j];",
}


@pytest.mark.parametrize("step", RECURRENCES.values(), ids=RECURRENCES)
def test_adjoints_that_are_added_to_but_are_no_sums(device, step):
    """The index `j` needs a tape, which fusing the sweeps would save."""
    f = kernel_of(
        "const double* x, const double* w, double* y, int n",
        f"""double s = 0, v = x[t], a = v, b = v;
            for (int k = 0, j = t % n; k < n; k++, j = (j * j + k) % n) {{ {step} }}
            y[t] = s;""",
    )
    args = {"x": random(32), "w": random(21, seed=1), "y": np.zeros(32), "n": 20}
    assert_directional(device, f, 1, 32, args, "x", {"y": random(32, seed=2)})


def test_a_flag_that_is_compared_as_a_signed_number(device, tmp_path):
    """True is then -1, so all threads read the first element."""
    (tmp_path / "k.mlir").write_text(
        """gpu.module @kernels {
             gpu.func @k(%x: memref<?xf64>, %y: memref<?xf64>, %flag: i1, %one: index) kernel {
               %i = gpu.global_id x
               %zero = arith.constant 0 : index
               %false = arith.constant false
               %test = arith.cmpi sge, %flag, %false : i1
               %j = scf.if %test -> (index) {
                 %k = arith.divui %i, %one : index
                 scf.yield %k : index
               } else {
                 scf.yield %zero : index
               }
               %v = memref.load %x[%j] : memref<?xf64>
               memref.store %v, %y[%i] : memref<?xf64>
               gpu.return
             }
           }"""
    )
    f, seeds = adlir.load(tmp_path / "k.mlir")["k"], {"y": random(64, seed=1)}
    args = {"x": random(64), "y": np.zeros(64), "flag": True, "one": 1}
    assert_directional(device, f, 2, 32, args, "x", seeds, disable="fold-arguments")


def test_a_signed_guard_on_a_flag_leaves_the_gradient_filled(device, tmp_path):
    """True is -1 there, though the host has it as 1. So no thread passes."""
    (tmp_path / "k.mlir").write_text("""gpu.module @kernels {
      gpu.func @k(%x: memref<?xf64>, %y: memref<?xf64>, %flag: i1) kernel {
        %i = gpu.global_id x
        %false = arith.constant false
        %passes = arith.cmpi sge, %flag, %false : i1
        scf.if %passes {
          %v = memref.load %x[%i] : memref<?xf64>
          memref.store %v, %y[%i] : memref<?xf64>
        }
        gpu.return
      }
    }""")
    f, args = adlir.load(tmp_path / "k.mlir")["k"], {"x": random(64), "y": np.zeros(64)}
    seeds = {"y": random(64, seed=1)}
    found = device.gradient(f, 2, 32, args | {"flag": True}, "x", seeds, disable="fold-arguments")
    assert found["x"].tolist() == [0] * 64
