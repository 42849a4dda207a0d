"""Each Thrust program against real Thrust's results, and its derivatives against differences."""

import json

import numpy as np
import pytest
from hosts import derive, forward, function, gradient
from support import random
from thrust_cases import CASES, LENGTH, PRELUDE, RECORD, arguments, definition, summary

import adlir

STEP = 1e-6
SEEDS = {"d_x": random(LENGTH, seed=1), "d_y": random(LENGTH, seed=2), "return": 1.5}
DIRECTION = {"d_x": random(LENGTH, seed=3), "d_y": random(LENGTH, seed=4), "a": 0.7}


@pytest.mark.parametrize("name", CASES)
def test_program(device, name):
    f, args = function(device, PRELUDE + definition(CASES[name])), arguments()
    after = forward(device, f, args)
    found = summary(*(after[key] for key in SEEDS))
    np.testing.assert_allclose(found, json.loads(RECORD.read_text())[name], rtol=1e-11)

    grads, changes = gradient(device, f, args, tuple(DIRECTION), SEEDS), dict.fromkeys(SEEDS, 0)
    for key, part in DIRECTION.items():
        up, down = (forward(device, f, args | {key: args[key] + s * part}) for s in (STEP, -STEP))
        slopes = {k: (up[k] - down[k]) / (2 * STEP) for k in SEEDS}
        changes = {k: changes[k] + slopes[k] for k in SEEDS}
        wanted = sum(np.sum(SEEDS[k] * slopes[k]) for k in SEEDS)
        assert np.sum(grads[key] * part) == pytest.approx(wanted, rel=1e-6, abs=1e-5), key

    push = adlir.jvp(f, tuple(DIRECTION), tuple(SEEDS))
    for key, tangent in derive(device, push, args, tangents=DIRECTION).items():
        np.testing.assert_allclose(tangent, changes[key], rtol=1e-6, atol=1e-5, err_msg=key)
