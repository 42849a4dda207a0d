"""Differentiates softplus.cu, on the GPU if there is one, and compares with the closed form."""

from pathlib import Path

import numpy as np

import adlir

try:
    import cupy as xp

    xp.zeros(1)
except Exception:  # no CuPy, or no GPU for it
    xp = np

softplus = adlir.load(Path(__file__).with_name("softplus.cu"))["softplus"]
back = adlir.vjp(softplus, wrt=("x", "gain"), of=("out",))

n, gain = 1000, 1.5
values = np.linspace(-3, 5, n, dtype=np.float32)
x, out, dout = (xp.asarray(a) for a in (values, np.zeros_like(values), np.ones_like(values)))
launch = ((n + 255) // 256,), (256,), (x, gain, out, n)
grads = back(*launch, seeds={"out": dout})

sigmoid = 1 / (1 + np.exp(-gain * values))
np.testing.assert_allclose(grads["x"].tolist(), gain * sigmoid, rtol=1e-5)
np.testing.assert_allclose(grads["gain"].item(), values @ sigmoid, rtol=1e-5)
print(f"On the {'CPU' if xp is np else 'GPU'}: d/dgain = {grads['gain'].item():.3f}")
print(f"The closed form: d/dgain = {values @ sigmoid:.3f}\n")
print(back.explain(*launch))
