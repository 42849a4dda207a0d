"""Each Thrust program against real Thrust's results, and its derivatives against differences."""

import json

import numpy as np
import pytest
from hosts import function
from support import random
from thrust_cases import CASES, LENGTH, RECORD, arguments, source_of, summary

import adlir

STEP = 1e-6
SEEDS = {"x": random(LENGTH, seed=1), "y": random(LENGTH, seed=2), "return": 1.5}
DIRECTION = {"x": random(LENGTH, seed=3), "y": random(LENGTH, seed=4), "a": 0.7}
SLOW = {
    *("scan_maximum", "scan_reversed", "transform_inclusive_scan", "reduce_extremes"),
    *(
        "reduce_by_key_in_order",
        "reduce_rows",
        "exclusive_scan_by_key",
        "sort_rising",
        "mixed_types",
    ),
    *("scan_recurrence_of_structs", "stable_sort_by_integer_key", "transform_exclusive_scan"),
    *("reduce_complex", "gather_if_scatter_if", "stable_partition", "inner_product_operators"),
}
"""These compile much that others do too."""


def run(device, f, args):
    placed = device.put(args)
    value = f(*placed.values())
    return device.get(placed) | {"return": value}


def warmed(device, derivative, args, **named):
    """The first call's results, and those of a replay that was recorded on other numbers."""

    def call(args):
        placed = {key: device.put(values) for key, values in named.items()}
        return device.get(derivative(*device.put(args).values(), **placed))

    first = call(args)
    call(args | {"y": args["y"] * 1.001, "a": args["a"] + 1e-3})
    return first, call(args)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.thorough] * (name in SLOW)) for name in CASES]
)
def test_program(device, name):
    f, args = function(device, source_of(CASES[name])), arguments()
    after = run(device, f, args)
    found = summary(*(after[key] for key in SEEDS))
    np.testing.assert_allclose(found, json.loads(RECORD.read_text())[name], rtol=1e-11)

    slopes = {}
    for key, part in DIRECTION.items():
        up, down = (run(device, f, args | {key: args[key] + s * part}) for s in (STEP, -STEP))
        slopes[key] = {k: (up[k] - down[k]) / (2 * STEP) for k in SEEDS}

    names = tuple(DIRECTION), tuple(SEEDS)
    for grads in warmed(device, adlir.vjp(f, *names), args, seeds=SEEDS):
        for key, part in DIRECTION.items():
            wanted = sum(np.sum(SEEDS[k] * slopes[key][k]) for k in SEEDS)
            assert np.sum(grads[key] * part) == pytest.approx(wanted, rel=1e-6, abs=1e-5), key
    for tangents in warmed(device, adlir.jvp(f, *names), args, tangents=DIRECTION):
        for key in SEEDS:
            wanted = sum(slope[key] for slope in slopes.values())
            np.testing.assert_allclose(tangents[key], wanted, rtol=1e-6, atol=1e-5, err_msg=key)
