"""Trains a logistic regression that is written with Thrust, by gradient descent."""

from pathlib import Path

import numpy as np  # or cupy, to run on a GPU

import adlir

loss = adlir.load(Path(__file__).with_name("logistic.cu"))["loss"]
step = adlir.value_and_grad(loss, wrt=("weights", "bias"))

rng, rows = np.random.default_rng(0), 4000
truth, features = np.array([1.5, -2.0, 0.5, 0.0]), rng.standard_normal((rows, 4))
chances = 1 / (1 + np.exp(-(features @ truth + 0.5)))
labels = (rng.random(rows) < chances).astype(float)

weights, bias, size, steps = np.zeros(4), 0.0, 1.0, 0
while size > 1e-8 and steps < 1000:
    value, grads = step(weights, bias, features.ravel(), labels)
    weights -= 4 * grads["weights"]
    bias -= 4 * float(grads["bias"])
    size, steps = float(np.abs(grads["weights"]).max()) + abs(float(grads["bias"])), steps + 1

print(f"loss {value:.4f} after {steps} steps: weights {weights.round(2)}, bias {bias:.2f}")
assert size <= 1e-8 and np.abs(weights - truth).max() < 0.15
print("converged")
