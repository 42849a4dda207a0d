"""Recovers a simulation's parameters with scipy.optimize, through a host loop of launches."""

from pathlib import Path

import numpy as np
from scipy.optimize import minimize

import adlir

module = adlir.load(Path(__file__).with_name("heat.cu"), device="cpu")  # or "cuda"
misfit = adlir.value_and_grad(module["misfit"], wrt="params")

n, steps = 64, 40
start = np.where(np.arange(n) % 16 < 6, 2.0, 0.0)
truth, observed = np.array([0.8, 0.4, 0.1]), start.copy()
module["simulate"](truth, observed, n, steps)


def objective(params):
    value, grads = misfit(params, start, observed, n, steps)
    return value, grads["params"]


fit = minimize(objective, [0.3, 0.1, 0.3], jac=True, bounds=[(0, 1.5)] * 3, tol=1e-12)
print(f"fitted {fit.x.round(4)} in {fit.nfev} gradients, true {truth}")
np.testing.assert_allclose(fit.x, truth, atol=1e-4)
