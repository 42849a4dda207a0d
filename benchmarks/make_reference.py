"""Rewrite reference.npz: the small workloads through float64 PyTorch autograd, on the CPU."""

import in_torch
import numpy as np
import torch
from check import REFERENCE
from workloads import NAMES, make


def widened(array: np.ndarray) -> torch.Tensor:
    tensor = torch.tensor(array)
    return tensor.double() if tensor.is_floating_point() else tensor


def main() -> None:
    arrays = {}
    for name in NAMES:
        w = make(name, np, small=True)
        function, primals, seeds = in_torch.bind(w, widened)
        outputs = function(*(primal.requires_grad_() for primal in primals))
        gradients = torch.autograd.grad(outputs, primals, seeds)
        for kind, keys, values in (("output", w.of, outputs), ("gradient", w.wrt, gradients)):
            for key, value in zip(keys, values, strict=True):
                arrays[f"{name}.{kind}.{key}"] = value.detach().numpy().astype(w.args[key].dtype)
    np.savez_compressed(REFERENCE, **arrays)


if __name__ == "__main__":
    main()
