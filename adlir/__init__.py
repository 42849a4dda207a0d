"""adlir turns unmodified CUDA C++ kernels and host functions into their derivatives.

The names below are the whole public API, with `adlir.torch.op` and `adlir.jax.op`. The other
submodules may change.
"""

import importlib
from types import ModuleType

from adlir.checking import check
from adlir.errors import AdlirError
from adlir.frontend.includes import get_include
from adlir.gradient import grad, value_and_grad, vjp
from adlir.module import compile, load
from adlir.products import hvp, jvp
from adlir.sparse.matrices import hessian, jacobian, sparsity
from adlir.tape.budget import Budget

__all__ = [
    "AdlirError",
    "Budget",
    "check",
    "compile",
    "get_include",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "load",
    "sparsity",
    "value_and_grad",
    "vjp",
]
__version__ = "0.1.0"


def __getattr__(name: str) -> ModuleType:
    """A framework is imported only when its submodule is first used."""
    if name not in ("jax", "torch"):
        raise AttributeError(f"module 'adlir' has no attribute {name!r}")
    return importlib.import_module(f"adlir.{name}")
