"""The programs of thrust_cases.cu, their data, and what real Thrust makes of them.

`python tests/unit/thrust_cases.py` runs them with nvcc on a GPU, and records the results.
"""

import ctypes
import json
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

SOURCE = Path(__file__).with_suffix(".cu")
RECORD = Path(__file__).with_name("thrust_results.json")
LENGTH = 2100
"""Three chunks of a reduction or a scan, the last with a short row."""

_PRELUDE, *_PARTS = re.split(r"^CASE\((\w+)\)", SOURCE.read_text(), flags=re.MULTILINE)
CASES = dict(zip(_PARTS[::2], _PARTS[1::2], strict=True))


def source_of(body):
    """A file with the one function `f`, for a body in braces."""
    return f"{_PRELUDE}CASE(f){body}"


def arguments(length=LENGTH):
    """No two elements are close in size. The runs of `k` are short at first, and then long."""
    rng = np.random.default_rng(7)
    x, y = (
        (rng.permutation(length) + 0.3) / length * rng.choice([-1, 1], length) for _ in range(2)
    )
    starts = rng.random(length) < np.where(np.arange(length) < 600, 0.3, 0.001)
    return {"x": x, "y": y, "k": (np.cumsum(starts) % 5).astype(np.int32), "n": length, "a": 0.75}


def summary(x, y, value):
    """Three numbers that change if any result does, or moves."""
    weights = np.random.default_rng(8).uniform(0.5, 1.5, len(x))
    return [float(weights @ x), float(weights @ y), float(value)]


def build(folder):
    source, library = Path(folder, "cases.cu"), Path(folder, "cases.so")
    source.write_text(f"""{SOURCE.read_text()}
    extern "C" double run(int which, double* px, double* py, int* pk, int n, double a) {{
        Vector x(px, px + n), y(py, py + n);
        decltype(&sort_rising) cases[] = {{{", ".join(CASES)}}};
        double value = cases[which](x, y, Ints(pk, pk + n), n, a);
        thrust::copy(ALL(x), px), thrust::copy(ALL(y), py);
        return value;
    }}""")
    options = ["-arch=sm_90", "--extended-lambda", "-w", "-shared", "-Xcompiler", "-fPIC"]
    subprocess.run(["nvcc", *options, source, "-o", library], check=True)
    return library


def real_results(library, length=LENGTH):
    run, results = ctypes.CDLL(str(library)).run, {}
    run.restype = ctypes.c_double
    for which, name in enumerate(CASES):
        x, y, k, n, a = arguments(length).values()
        value = run(which, x.ctypes, y.ctypes, k.ctypes, n, ctypes.c_double(a))
        results[name] = summary(x, y, value)
    return results


def record(results, path=RECORD):
    lines = (f"{json.dumps(name)}: {json.dumps(found)}" for name, found in results.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(real_results(build(scratch)))
