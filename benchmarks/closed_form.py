"""Gradients in array operations, for the sizes that a hand-written kernel cannot take."""

import numpy as np
from workloads import Gradients, Workload


def layernorm(w: Workload) -> Gradients:
    x, seed = w.args["x"].astype(np.float64), w.seeds["out"].astype(np.float64)
    x -= x.mean(1, keepdims=True)
    rstd = ((x * x).mean(1, keepdims=True) + w.args["eps"]) ** -0.5
    x *= rstd
    g = seed * w.args["weight"]
    dx = rstd * (g - g.mean(1, keepdims=True) - x * (g * x).mean(1, keepdims=True))
    found = {"x": dx, "weight": (seed * x).sum(0), "bias": seed.sum(0)}
    return {name: array.astype(np.float32) for name, array in found.items()}


def stencil(w: Workload) -> Gradients:
    """The sums over neighbours that hand/stencil.cu states, one face at a time."""
    u, kappa, seed = w.args["u"], w.args["kappa"], w.seeds["out"]
    g, du, dkappa = 0 * seed, seed.copy(), 0 * seed
    g[1:-1, 1:-1, 1:-1] = seed[1:-1, 1:-1, 1:-1] * w.args["dt"] / 2
    for axis in range(3):
        i, j = ((*[slice(None)] * axis, part) for part in (slice(-1), slice(1, None)))
        jump = g[j] - g[i]
        flux, slope = (kappa[i] + kappa[j]) * jump, (u[i] - u[j]) * jump
        du[i] += flux
        du[j] -= flux
        dkappa[i] += slope
        dkappa[j] += slope
    return {"u": du, "kappa": dkappa}


GRADIENTS = {"layernorm": layernorm, "stencil": stencil}
