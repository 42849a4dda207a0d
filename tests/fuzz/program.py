"""A random program: its statements, its launch and the sizes of its arrays."""

import re
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

PRELUDE = """\
struct Point { real u; int k; real v; };
struct Pair { real first, second; };
__device__ real blend(Pair p, real f) { return p.first * f + p.second * (1 - f); }
__device__ void turn(real* p, real& q) { real old = *p; *p = sin(q); q = real(0.5) * (q + old); }
"""
PARAMETERS = (
    "const real* x, const real* w, const Point* points, const int* keys, real* y, real* z, "
    "real* sums, real a, int n, int nx, int ny, int m"
)
SUMS = 7


class Node(NamedTuple):
    """A statement. Parts of its text between « and » are expressions that may be cut out."""

    text: str
    body: tuple["Node", ...] = ()
    end: str = ""

    def lines(self, depth):
        yield "  " * depth + self.text
        for node in self.body:
            yield from node.lines(depth + 1)
        yield from ["  " * depth + self.end] * bool(self.end)


class Sizes(NamedTuple):
    n: int
    nx: int
    ny: int
    m: int
    grid: tuple[int, ...]


@dataclass(frozen=True)
class Program:
    seed: int
    real: str
    block: tuple[int, ...]
    kernels: tuple[Node, ...]
    host: str
    """A function `run` that launches them, if there are several launches."""
    bounds: dict[str, set[str]] = field(repr=False)
    sizes: tuple[Sizes, ...]
    aliasing: str
    """One of "", "x=w", "w in x" and "x=y"."""
    shared_mem: int

    @property
    def source(self):
        lines = [line for kernel in self.kernels for line in kernel.lines(0)]
        return re.sub("[«»]", "", "\n".join([PRELUDE, *lines, self.host]))

    def length(self, name, sizes):
        names = ("x", "w", "y") if self.host or self.aliasing else ()
        bounds = {b for k in (names if name in names else [name]) for b in self.bounds[k]}
        known = sizes._asdict() | {"B": prod(self.block), "G": sizes.grid[0]}
        return max(eval(bound, known) for bound in {"1", *bounds})
