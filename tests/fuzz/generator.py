"""Writes random CUDA programs that have no race, and stay within their arrays.

Threads read `x`, `w` and `points` anywhere, only add to `sums`, and own their elements of `y` and
`z`. Shared memory is written only between two barriers. A program draws a few features, or else one
idiom, so that some are plain enough for every pass to fire on.
"""

import random
import re
from dataclasses import replace
from math import prod
from typing import NamedTuple

from program import PARAMETERS, Node, Program, Sizes
from vocabulary import (
    BLOCKS,
    FEATURES,
    FORMULAS,
    IDIOMS,
    IN_LOOPS,
    INDICES,
    KINKS,
    LOOPS,
    NEIGHBOURS,
    OWNERS,
    RAGGED_LOOPS,
    SLOTS,
    STATEMENTS,
    UNIFORM,
)


class _Scope(NamedTuple):
    depth: int = 0
    is_uniform: bool = True
    """Whether all threads of the block are there."""
    counters: tuple[tuple[str, str], ...] = ()
    row: str = ""
    """In a loop over a row: the index of an element."""


class _Writer:
    def __init__(self, seed):
        self.random = draw = random.Random(seed)
        self.features = {
            "plain",
            "outputs",
            *draw.sample(FEATURES, draw.choice([0, 1, 2, 3, 5, 9])),
        }
        self.families = draw.sample(list(INDICES), draw.choice([1, 1, 2, 3]))
        self.idiom = draw.choice(IDIOMS) if draw.random() < 0.45 else None
        if self.idiom:
            self.features = {"plain", "outputs", self.idiom.needs or "plain"}
            self.families = [self.idiom.family]
        elif draw.random() < 0.3:  # loops over state, whose tapes the passes cut down
            self.features = {"plain", "loops", draw.choice(["shared", "overwrites", "locals"])}
        is_warped = not self.features.isdisjoint({"shuffles", "rows"})
        blocks = self.idiom.blocks if self.idiom else BLOCKS
        self.block = draw.choice([b for b in blocks if not (is_warped and prod(b) % 32)])
        self.is_chain = draw.random() < 0.12
        self.aliasing = "" if self.is_chain else draw.choice([""] * 7 + ["x=w", "w in x", "x=y"])
        self.aliasing = "" if self.idiom and self.aliasing == "x=y" else self.aliasing
        together = not self.features.isdisjoint(UNIFORM)
        guards = (
            ["flag", "none"] if together else ["return", "return", "if", "stride", "flag", "none"]
        )
        self.guard = draw.choice(guards)
        self.is_plane = len(self.block) == 2 and not is_warped and self.guard != "stride"
        self.is_dynamic = "shared" in self.features and draw.random() < 0.3
        self.bounds = {name: set() for name in ("x", "w", "points", "y", "z")}
        self.owned = ()

    def index(self, scope, array=""):
        choices = INDICES[self.random.choice(self.families)]
        if scope.counters and self.random.random() < 0.7:
            name, bound = self.random.choice(scope.counters)
            fill = lambda text: text.replace("K", name).replace("BOUND", bound)  # noqa: E731
            choices = {fill(text): fill(limit) for text, limit in IN_LOOPS.items()}
        if scope.row and self.random.random() < 0.9:
            choices = {scope.row: "(n + 31) // 32 * (11 * m)", "c": "11 * m"}
        text, bound = self.random.choice(list(choices.items()))
        self.bounds.get(array, set()).add(bound)
        return text

    def leaf(self, scope):
        kinds = ["x", "x", "x", "w", "w", "s", "s", "r", "a"]
        kind = self.random.choice(
            kinds + [k for k in ("locals", "shared") * 3 if k in self.features]
        )
        if kind == "x" and self.aliasing == "x=y":
            return (
                f"({'ok' if self.guard == 'flag' else 'true'} ? x[{self.fill('OWN', scope)}] : 0)"
            )
        if kind == "shared":
            counters = [f"{name} % B" for name, _ in scope.counters]
            array = self.random.choice(["tile", "tile", "next"])
            return f"{array}[{self.random.choice([*NEIGHBOURS, *counters * 4])}]"
        if kind == "locals":
            return self.fill("own[(INDEX) % 4]", scope)
        if kind in "xw":
            return f"{kind}[{self.index(scope, kind)}]"
        return "cos(r)" if kind == "r" else kind  # which keeps a sum from feeding itself

    def fill(self, text, scope):
        def hole(match):
            if match[0] == "VALUE":
                formulas = FORMULAS + KINKS * 2 * ("kinks" in self.features)
                return f"(«{self.fill(self.random.choice(formulas), scope)}»)"
            if match[0] == "LEAF":
                return f"«{self.leaf(scope)}»"
            if match[0].endswith("INDEX"):
                array = match[0].removesuffix("INDEX")
                return array + self.index(scope, array.removesuffix("["))
            if match[0] == "IF_OK ":
                return "if (ok) " * (self.guard == "flag")
            return self.random.choice(self.owned if match[0] == "OWN" else SLOTS)

        def bounded(match):
            self.bounds[match[1]].add(match[3])
            return f"{match[1]}[{match[2]}]"

        text = re.sub("⟨(.*?)⟩", lambda choice: self.random.choice(choice[1].split("|")), text)
        text = re.sub(
            r"\b([xwz])\[((?:[^][]|\[[^]]*])*) @ (.*?)]", bounded, text.replace(" OR ", " || ")
        )
        return re.sub(r"VALUE|LEAF|(\w+\[)?INDEX|IF_OK |OWN|SLOT", hole, text)

    def statement(self, scope):
        draw, inner = self.random, scope._replace(depth=scope.depth + 1)
        kinds = sorted(self.features - {"kinks"})
        kind = draw.choice(kinds + [k for k in kinds if k in ("loops", "rows")])
        apart, name = inner._replace(is_uniform=False), f"k{scope.depth}"
        if kind in ("loops", "ragged") and scope.depth < 3 and len(scope.counters) < 2:
            loops = list((LOOPS if kind == "loops" else RAGGED_LOOPS).items())
            text, bound = draw.choice(loops[:4] if scope.counters else loops)
            may_leave = "exits" in self.features and draw.random() < 0.5
            inner = apart if kind == "ragged" or may_leave else inner
            body = [*self.statements(inner._replace(counters=(*scope.counters, (name, bound))), 3)]
            if may_leave:
                leave = f"if (above(VALUE, 0.411)) {draw.choice(['break', 'continue'])};"
                body.insert(draw.randint(0, len(body)), Node(self.fill(leave, scope)))
            return Node(self.fill(text.replace("K", name), scope), tuple(body), "}")
        if kind == "branches" and scope.depth < 3:
            test = draw.choice(
                ["above(VALUE, 0.151)", "i % 3 == 1", "col > 0 && col < nx - 1", "m > 3"]
            )
            inner = inner if test == "m > 3" else apart
            other = Node("{", self.statements(inner, 2), "}")
            arms = (
                Node(self.fill(f"if ({test}) {{", scope), self.statements(inner, 2), "} else"),
                other,
            )
            return Node("{", arms, "}") if draw.random() < 0.5 else arms[0]._replace(end="}")
        if kind == "rows" and not scope.row and not scope.counters:
            inner = apart._replace(row="i / 32 * (11 * m) + c", depth=3)
            self.bounds["z"].add("(n + 31) // 32 * (11 * m)")
            store = [Node(self.fill(f"IF_OK z[{inner.row}] = VALUE;", inner))] * (
                draw.random() < 0.6
            )
            total = Node(self.fill("r += VALUE / 4;", inner))
            return Node("for (int c = i % 32; c < 11 * m; c += 32) {", (*store, total), "}")
        if kind == "exits" and not scope.counters and self.features.isdisjoint(UNIFORM):
            return Node(self.fill("if (above(VALUE, 0.611)) return;", scope))
        table = STATEMENTS | (UNIFORM if scope.is_uniform else {})
        text = draw.choice(table.get(kind, STATEMENTS["plain"]))
        return Node(self.fill(text, scope))

    def statements(self, scope, most):
        return tuple(self.statement(scope) for _ in range(self.random.randint(1, most)))

    def kernel(self, name):
        owners = list(OWNERS.items())
        self.owned, bound = self.random.choice(owners + owners[:1] * 12 * bool(self.idiom))
        self.bounds["y"].add(bound)
        scope, count = _Scope(), prod(self.block)
        own = ["real s = a, r = real(0.25);", "real own[4] = {a, 1};" * ("locals" in self.features)]
        tile = "extern __shared__ real tile[];" if self.is_dynamic else "__shared__ real tile[B];"
        if "shared" in self.features:
            own.append("__shared__ real next[B]; next[t] = a;")
            own.append(f"{tile} tile[t] = w[{self.index(scope, 'w')}]; __syncthreads();")
        last = Node(
            self.fill("IF_OK y[OWN] " + self.random.choice(["=", "+="]) + " s * VALUE + r;", scope)
        )
        middle = self.statements(scope, 1 if self.idiom else 5)
        if self.idiom:
            middle = (
                Node(self.fill(self.idiom.text, scope)),
                *middle * (self.random.random() < 0.2),
            )
            last = Node(self.fill("IF_OK y[OWN] ⟨=|=|+=⟩ ⟨r|r * s⟩;", scope))
        body = (Node(" ".join(own)), *middle, last)
        thread = "(threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x"
        start = f"const int B = {count}; int t = {thread if self.block[1:] else 'threadIdx.x'}; "
        cell, inside = "int row = i / nx, col = i % nx;", "i < n"
        if self.is_plane:
            start += "int col = blockIdx.x * blockDim.x + threadIdx.x, "
            start += "row = blockIdx.y * blockDim.y + threadIdx.y, i = row * nx + col;"
            cell, inside = "", "col < nx && row < ny"
        else:
            start += "int i = blockIdx.x * B + t;"
        clamp = "if (!ok) " + ("i = row = col = 0;" if self.is_plane else "i = 0;")
        opening = {
            "return": f"if (!({inside})) return; {{",
            "if": f"if ({inside}) {{",
            "stride": "for (; i < n; i += gridDim.x * B) {",
            "flag": f"bool ok = {inside}; {clamp} {{",
            "none": "{",
        }[self.guard]
        return Node(
            f"__global__ void {name}({PARAMETERS}) {{ {start} {opening} {cell}", body, "} }"
        )

    def sizes(self):
        draw, count, is_exact = self.random, prod(self.block), self.guard == "none"
        m, nx = draw.choice([1, 2, 4, 5, 6, 9]), draw.choice([2, 3, 8, 13, 32, 37])
        scale = self.idiom.scale if self.idiom else 1
        if self.is_plane:
            grid = draw.randint(1, 3), draw.randint(1, 3) * scale
            nx, ny = (
                g * b - draw.randint(0, b - 2) * (not is_exact)
                for g, b in zip(grid, self.block, strict=True)
            )
            return Sizes(nx * ny, nx, ny, m, grid)
        blocks = draw.choice([1, 2, 3, 5]) * (scale if count > 8 else 7)
        n = blocks * count - draw.choice([0, 1, count // 2, count - 1]) * (not is_exact)
        if n < 2:
            n = (blocks := blocks + 2) * count
        if n > nx and not is_exact and draw.random() < 0.6:
            n -= n % nx
        more = draw.choice([0, 0, 0, 2]) * (not is_exact)
        grid = draw.randint(1, blocks) if self.guard == "stride" else blocks + more
        return Sizes(n, nx, -(-n // nx), m, (grid,))

    def host(self):
        shape = f"dim3(gx, gy), dim3({', '.join(map(str, self.block))}), shared"

        def launch(name, source, target):
            arrays = f"{source}, w, points, keys, {target}, z, sums"
            return f"{name}<<<{shape}>>>({arrays}, a, n, nx, ny, m);"

        swap = "real* old = p; p = q; q = old;"
        middle = self.random.choice(
            [
                launch("second", "p", "q"),
                f"for (int k = 0; k < 3; k++) {{ {launch('second', 'p', 'q')} {swap} }}",
                f"cudaMemcpy(q, y, bytes, cudaMemcpyDeviceToDevice); {launch('second', 'p', 'q')}",
                f"{launch('second', 'p', 'y')} {launch('k', 'y', 'q')}",
            ]
        )
        return f"""void run({PARAMETERS}, int gx, int gy, int shared, int bytes) {{
  real *p, *q; cudaMalloc(&p, bytes); cudaMalloc(&q, bytes);
  cudaMemset(p, 0, bytes); cudaMemset(q, 0, bytes);
  {launch("k", "x", "p")}
  {middle}
  {launch("k", "q", "y")}
  cudaFree(p); cudaFree(q);
}}"""


def generate(seed):
    writer = _Writer(seed)
    kernels = tuple(map(writer.kernel, ["k", "second"][: 1 + writer.is_chain]))
    real = writer.random.choice(["double", "double", "float"])
    shared_mem = writer.is_dynamic * prod(writer.block) * 8
    program = Program(
        seed, real, writer.block, kernels, "", writer.bounds, (), writer.aliasing, shared_mem
    )
    return replace(
        program, host=writer.host() * writer.is_chain, sizes=(writer.sizes(), writer.sizes())
    )
