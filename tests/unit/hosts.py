"""Runs host functions from NumPy data. An argument named `d_...` is a device array."""

import numpy as np
from support import Device, assert_close, differences

import adlir


def module_on(device, source):
    return adlir.compile(source, device="cpu" if device.name == "cpu" else "cuda")


def function(device, source, name="f"):
    return module_on(device, source)[name]


def put(device, values):
    """Copies. One array given twice stays one array."""
    there = device.put({name: v for name, v in values.items() if name.startswith("d_")})
    here = Device("cpu").put({name: v for name, v in values.items() if name not in there})
    return {name: (there | here)[name] for name in values}


def forward(device, f, args):
    """The arguments as the function leaves them, and its value as "return"."""
    placed = put(device, args)
    value = f(*placed.values())
    return device.get(placed) | {"return": value}


def derive(device, derivative, args, **keywords):
    """Also checks that the call leaves all that it is given alone."""
    given = {"args": args, **keywords}
    placed = {key: put(device, values) for key, values in given.items()}
    found = derivative(*placed["args"].values(), **{key: placed[key] for key in keywords})
    for key, values in placed.items():
        for name, value in device.get(values).items():
            if isinstance(value, np.ndarray):
                np.testing.assert_array_equal(value, given[key][name], f"{name} was changed")
    return device.get(found)


def gradient(device, f, args, wrt, seeds, **options):
    return derive(device, adlir.vjp(f, wrt, tuple(seeds), **options), args, seeds=seeds)


def assert_gradient(device, f, args, wrt, seeds, **options):
    """Against central differences of a float64 function."""
    for name, found in gradient(device, f, args, wrt, seeds, **options).items():

        def loss(x):
            names = [k for k, v in args.items() if v is args[name] and (k == name or x.ndim)]
            after = forward(device, f, args | dict.fromkeys(names, x[()]))
            return sum(np.sum(seed * after[k]) for k, seed in seeds.items())

        wanted = differences(loss, args[name])
        assert np.any(wanted), f"the outputs do not depend on {name}"
        assert_close(found, wanted, 1e-6)
