"""Other sizes of the twelve workloads."""

from types import ModuleType

from workloads import CASES, Dims, Draw, Workload

FULL = {name: full for name, (_, full, _) in CASES.items()}

# A tenth of the work, to within 2%, in sizes that still divide into whole blocks.
TENTH = {
    "gelu": (13_421_568,),
    "polyfit": (13_421_568,),
    "blackscholes": (3_355_392,),
    "layernorm": (3280, 1024),
    "stencil": (256, 256, 204),
    "lbm": (192, 62, 60),
    "matmul": (1888, 1888, 1920),
    "nbody": (10_368,),
    "ode": (52_480, 1000),
    "spmv": (209_664,),
    "lookup": (209_664, 32, 1024),
    "hexforce": (64, 64, 52),
}

# Near the full size, and odd in every dimension.
RAGGED = {
    "gelu": (2**27 - 333,),
    "polyfit": (2**27 - 333,),
    "blackscholes": (2**25 - 333,),
    "layernorm": (32_765, 1021),
    "stencil": (509, 509, 511),
    "lbm": (191, 189, 193),
    "matmul": (4093, 4091, 4095),
    "nbody": (32_749,),
    "ode": (2**19 - 333, 997),
    "spmv": (2**21 - 333,),
    "lookup": (2**21 - 333, 31, 1021),
    "hexforce": (127, 125, 129),
}

# The nearest to that for the hand-written gradients whose rows must be a multiple of 4.
NEARLY_RAGGED = {"layernorm": (32_765, 1020), "stencil": (508, 509, 511)}


def make_sized(name: str, xp: ModuleType, size: Dims) -> Workload:
    return CASES[name][0](Draw(xp), *size)
