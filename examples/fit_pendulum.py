"""Recovers a simulation's parameters from where it ends, by gradient descent through its loop."""

from pathlib import Path

import numpy as np

import adlir

swing = adlir.load(Path(__file__).with_name("pendulum.cu"))["swing"]
back = adlir.vjp(swing, wrt="params", of="end")

n, steps = 64, 100
start = np.random.default_rng(0).uniform(-1, 1, (n, 2))
observed, end = np.empty_like(start), np.empty_like(start)
truth, params = np.array([0.3, 2.0]), np.array([1.0, 1.0])
swing(1, n, (start, truth, observed, steps, n))

args = (start, params, end, steps, n)
print(adlir.check(swing, 1, n, args, wrt="params", of="end"))
for _ in range(200):
    swing(1, n, args)
    params -= 2.0 * back(1, n, args, seeds={"end": (end - observed) / n})["params"]

print(f"fitted {params.round(4)}, true {truth}")
np.testing.assert_allclose(params, truth, atol=1e-3)
