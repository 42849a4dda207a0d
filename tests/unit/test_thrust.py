"""Each Thrust program against real Thrust's results, and its derivatives against differences."""

import json

import numpy as np
import pytest
from hosts import derive, forward, function
from support import random
from thrust_cases import CASES, LENGTH, PRELUDE, RECORD, arguments, definition, summary

import adlir

STEP = 1e-6
INPUTS = {"x": "d_x", "y": "d_y", "a": "a"}


def placed(device, values):
    return {k: device.put({k: v})[k] if np.ndim(v) else v for k, v in values.items()}


@pytest.mark.parametrize("name", CASES)
def test_program(device, name):
    f, args = function(device, PRELUDE + definition(CASES[name])), arguments()

    def outputs(direction, step):
        moved = {INPUTS[k]: args[INPUTS[k]] + step * d for k, d in direction.items()}
        after = forward(device, f, args | moved)
        return {"x": after["d_x"], "y": after["d_y"], "return": after["return"]}

    found = summary(*outputs({}, 0).values())
    np.testing.assert_allclose(found, json.loads(RECORD.read_text())[name], rtol=1e-11)

    seeds = {"x": random(LENGTH, seed=1), "y": random(LENGTH, seed=2), "return": 1.5}
    direction = {"x": random(LENGTH, seed=3), "y": random(LENGTH, seed=4), "a": 0.7}
    back = adlir.vjp(f, tuple(INPUTS), tuple(seeds))
    grads = derive(device, lambda *a: back(*a, seeds=placed(device, seeds)), args)
    changes = dict.fromkeys(seeds, 0)
    for key, part in direction.items():
        up, down = (outputs({key: part}, step) for step in (STEP, -STEP))
        slopes = {k: (up[k] - down[k]) / (2 * STEP) for k in seeds}
        changes = {k: changes[k] + slopes[k] for k in seeds}
        wanted = sum(np.sum(seeds[k] * slopes[k]) for k in seeds)
        assert np.sum(grads[key] * part) == pytest.approx(wanted, rel=1e-6, abs=1e-5), key

    push = adlir.jvp(f, tuple(INPUTS), tuple(seeds))
    tangents = derive(device, lambda *a: push(*a, tangents=placed(device, direction)), args)
    for key, wanted in changes.items():
        np.testing.assert_allclose(tangents[key], wanted, rtol=1e-6, atol=1e-5, err_msg=key)
