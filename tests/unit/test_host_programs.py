"""Derivatives of random host programs, in every mode and without some of the passes."""

import numpy as np
import pytest
from random_programs import FEATURES, LENGTH, program
from support import assert_close, random

import adlir

OPTIONAL = ("scalarize", "activity-analysis", "to-be-recorded", "fuse-sweeps", "atomic-to-plain")
STEP = 1e-6
QUICK = [
    (0, ("swaps", "moves", "exits"), False),
    (1, ("list", "reuse"), False),
    (2, ("boxes", "aliases"), True),
]


def drawn(seed):
    rng = np.random.default_rng(seed)
    features = rng.choice(list(FEATURES), rng.integers(1, 4), replace=False)
    return seed, tuple(map(str, features)), bool(rng.random() < 0.25)


class Problem:
    """With `is_aliased`, `x` and `y` are one array."""

    def __init__(self, f, seed, is_aliased):
        self.f = f
        shapes = {"x": LENGTH, "y": LENGTH, "w": LENGTH, "a": (), "return": ()}
        if is_aliased:
            del shapes["y"]

        def draw(names, offset):
            named = enumerate(name for name in shapes if name in names)
            return {name: random(shapes[name], seed=100 * seed + offset + k) for k, name in named}

        self.point, self.direction = (draw(("x", "y", "w", "a"), offset) for offset in (0, 10))
        self.seeds = draw(("x", "y", "return"), 20)

    def arguments(self, step=0.0):
        at = {name: value + step * self.direction[name] for name, value in self.point.items()}
        return at["x"], at.get("y", at["x"]), at["w"], float(at["a"]), LENGTH

    def outputs(self, step):
        arguments = self.arguments(step)
        found = {"return": self.f(*arguments), "x": arguments[0], "y": arguments[1]}
        return {name: found[name] for name in self.seeds}

    @staticmethod
    def slopes(function):
        after, before = function(STEP), function(-STEP)
        return {name: (after[name] - before[name]) / (2 * STEP) for name in after}

    def check(self, disable, modes=("vjp", "jvp", "hvp")):
        options = {"wrt": tuple(self.point), "of": tuple(self.seeds), "disable": disable}
        wanted, arguments = self.slopes(self.outputs), self.arguments()
        back = adlir.vjp(self.f, **options)
        gradients = back(*arguments, seeds=self.seeds)
        assert_close(
            sum(np.vdot(gradients[name], along) for name, along in self.direction.items()),
            sum(np.vdot(wanted[name], seed) for name, seed in self.seeds.items()),
            1e-6,
        )
        if "jvp" in modes:
            tangents = adlir.jvp(self.f, **options)(*arguments, tangents=self.direction)
            for name in self.seeds:
                assert_close(tangents[name], wanted[name], 1e-6)
        if "hvp" in modes:
            wanted = self.slopes(lambda step: back(*self.arguments(step), seeds=self.seeds))
            curvature = adlir.hvp(self.f, **options)
            products = curvature(*arguments, seeds=self.seeds, tangents=self.direction)
            for name in self.point:
                assert_close(products[name], wanted[name], 1e-5)


@pytest.mark.parametrize(
    ("seed", "features", "is_aliased"),
    [*QUICK, *(pytest.param(*drawn(seed), marks=pytest.mark.thorough) for seed in range(3, 40))],
    ids=str,
)
def test_a_random_program(seed, features, is_aliased):
    problem = Problem(adlir.compile(program(seed, features))["f"], seed, is_aliased)
    problem.check(())
    rng = np.random.default_rng(seed)
    problem.check(tuple(name for name in OPTIONAL if rng.random() < 0.5), ("vjp",))
