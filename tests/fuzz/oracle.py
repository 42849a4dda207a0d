"""Runs a random program as the host's C++ compiler builds it. Nothing of adlir is involved."""

import ctypes
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from program import PARAMETERS, SUMS

ARRAYS = ("x", "w", "points", "keys", "y", "z", "sums")
OUTPUTS = ("y", "z", "sums")
TYPES = {"float": np.float32, "double": np.float64}


def point_type(real):
    return np.dtype([("u", real), ("k", np.int32), ("v", real)], align=True)


def draw_memory(program, sizes, rng):
    """The distinct buffers and `a`, in float64 that the program's own type can hold."""

    def reals(*shape):
        return rng.uniform(-1, 1, shape).astype(TYPES[program.real]).astype(np.float64)

    lengths = {name: program.length(name, sizes) for name in ("x", "w", "points", "y", "z")}
    lengths["x"] += 3 * (program.aliasing == "w in x")
    memory = {name: reals(n, 2) if name == "points" else reals(n) for name, n in lengths.items()}
    keys = np.concatenate([rng.integers(0, sizes.n, sizes.n), rng.permutation(sizes.n)])
    memory.pop({"x=w": "w", "w in x": "w", "x=y": "y"}.get(program.aliasing), None)
    return memory | {"sums": reals(SUMS), "a": reals()}, keys.astype(np.int32)


def views(program, buffers):
    """An array for each parameter."""
    x = buffers["x"]
    return (
        buffers
        | {"": {}, "x=w": {"w": x}, "w in x": {"w": x[3:]}, "x=y": {"y": x}}[program.aliasing]
    )


def typed(memory, real, counts=1):
    """Copies, as the program takes them."""
    found = {name: np.array(values, real) for name, values in memory.items()}
    if "points" in memory:
        found["points"] = points = np.zeros(len(memory["points"]), point_type(real))
        points["u"], points["v"] = memory["points"].T
        points["k"] = counts * (np.arange(len(points)) % 3)
    return found


def arguments(program, sizes, arrays, a):
    found = [*(arrays[name] for name in ARRAYS), float(a), sizes.n, sizes.nx, sizes.ny, sizes.m]
    more = [*(*sizes.grid, 1)[:2], program.shared_mem, arrays["x"].nbytes]
    return found + more * bool(program.host)


class Oracle:
    def __init__(self, program):
        self.program = program
        names = re.sub(r"[\w ]+\*? (\w+)", r"\1", PARAMETERS)
        block = ", ".join(map(str, program.block))
        text = (
            program.source
            + f"""
        void run({PARAMETERS}, int gx, int gy) {{ k<<<dim3(gx, gy), dim3({block}), 0>>>({names}); }}
        """
            * (not program.host)
        )
        text = re.sub(r"(\w+)<<<(.*?)>>>(\(.*?\));", r"launch(\2, [&] { \1\3; });", text)
        text = text.replace("extern __shared__ real tile[];", "real* tile = (real*)dynamic_shared;")
        copies = (
            f"namespace in_{real} {{ typedef {real} real; {text} }}\n"
            f'extern "C" {{ void* run_{real} = (void*)in_{real}::run; }}\n'
            for real in {"double", program.real}
        )
        with tempfile.TemporaryDirectory() as folder:
            command = ["c++", "-w", "-shared", "-fPIC", "-xc++", "-", "-o", f"{folder}/oracle.so"]
            header = ["-include", Path(__file__).with_name("serial_cuda.h")]
            subprocess.run([*command, *header], input="".join(copies).encode(), check=True)
            self.library = ctypes.CDLL(f"{folder}/oracle.so")

    def close(self):
        ctypes.CDLL(None).dlclose(ctypes.c_void_p(self.library._handle))

    def run(self, sizes, memory, keys, real="double"):
        """The outputs, and how near a branch has come to going the other way."""
        arrays = views(self.program, typed(memory, TYPES[real])) | {"keys": keys}
        given = arguments(self.program, sizes, arrays, memory["a"])
        given += [] if self.program.host else (*sizes.grid, 1)[:2]
        number = np.ctypeslib.as_ctypes_type(TYPES[real])
        words = [
            v.ctypes if hasattr(v, "ctypes") else number(v) if type(v) is float else v
            for v in given
        ]
        margin = ctypes.c_double.in_dll(self.library, "margin")
        margin.value = 1
        ctypes.CFUNCTYPE(None)(ctypes.c_void_p.in_dll(self.library, f"run_{real}").value)(*words)
        return {name: arrays[name] for name in OUTPUTS}, margin.value
