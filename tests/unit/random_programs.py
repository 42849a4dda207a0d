"""Random host programs, which do to their memory all that makes a derivative hard to get right."""

import random
import re
from typing import NamedTuple

LENGTH = 6
"""Of every array. A program's `n` is this, but the compiler does not know."""

_BEFORE = """\
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <vector>
struct Node { int count; double value; Node* next; float small; };
struct Box { double* data; int size; double scale; };
"""
_KERNELS = """\
__global__ void mix(double* to, const double* from, double a) {
  int i = threadIdx.x;
  to[i] = sin(to[i] * a) + 0.5 * from[i];
}
__global__ void shift(double* to, const double* from, int n) {
  int i = threadIdx.x;
  to[i] = 0.25 * from[(i + 1) % n] - 0.5 * from[i];
}
"""


class Feature(NamedTuple):
    """Statements may have these holes, each of which is filled anew.

    VALUE is an expression, INDEX is below `n`, and ARRAY points to `n` doubles.
    """

    start: str = ""
    statements: tuple[str, ...] = ()
    end: str = ""
    arrays: tuple[str, ...] = ()
    values: tuple[str, ...] = ()


_ALWAYS = Feature(
    "double s = a * x[0], t = w[1], own[6] = {a, 1, s};",
    (
        "s = VALUE;",
        "t += VALUE;",
        "std::swap(s, t);",
        "ARRAY[INDEX] = VALUE;",
        "ARRAY[INDEX] *= VALUE;",
        "ARRAY[INDEX] = 0.5;",
        "{ double* r = ARRAY; for (int e = 0; e < n; e++) r[e] = sin(r[e]) * VALUE; }",
        "{ double* r = ARRAY; for (int e = 1; e < n; e++) r[e] += 0.5 * r[e - 1]; }",
        "for (const double *r = ARRAY, *e = r + n; r != e; r++) s += 0.3 * *r * cos(t);",
        "for (int e = 0; e < 3 * n; e++) s = sin(s) * t + 0.1 * a;",
    ),
    arrays=("x", "y"),
    values=("s", "t", "a", "w[INDEX]", "own[INDEX]"),
)
FEATURES = {
    "swaps": Feature(
        "double *p = new double[n](), *q = (double*)calloc(n, 8), *p0 = p, *q0 = q; p[1] = s;",
        ("std::swap(p, q);", "p = s > t ? p0 : q0;", "own[INDEX] = VALUE;"),
        "t += p[1] * q[2]; delete[] p0; free(q0);",
        ("p", "q"),
    ),
    "aliases": Feature(
        "double* r0 = x;",
        ("r0 = ARRAY == y ? y : x;", "r0 = t > 0 ? y : own;", "std::swap(x, y);"),
        arrays=("r0", "own"),
    ),
    "moves": Feature(
        statements=(
            "{ double* r = ARRAY; memmove(r + 1, r, 8 * (n - 1)); }",
            "{ double* r = ARRAY; memmove(r, r + 2, 8 * (n - 2)); }",
            "memmove(ARRAY, ARRAY, 8 * INDEX);",
            "memmove(ARRAY + 1, w, 8 * INDEX);",
            "memset(ARRAY + 1, 0, 8 * INDEX);",
            "{ double* r = ARRAY; std::reverse(r, r + n); }",
            "{ double* r = ARRAY; std::fill(r, r + INDEX, VALUE); }",
        )
    ),
    "reuse": Feature(
        "double* g = (double*)malloc(8 * n); for (int e = 0; e < n; e++) g[e] = w[e] * e;",
        (
            "g = (double*)realloc(g, 8 * (n + 9 * INDEX));",
            "{ double* r = (double*)malloc(8 * n); for (int e = 0; e < n; e++) r[e] = g[n - 1 - e]"
            " * VALUE; free(g); g = r; }",
            "{ float* r = new float[2 * n]; int* c = new int[2 * n]; c[1] = INDEX; r[c[1]] = 0.5f;"
            " t *= r[c[1]]; delete[] r; delete[] c; }",
            "{ double* r = new double[n]; r[0] = VALUE; r[n - 1] = VALUE; s = r[0] * r[n - 1];"
            " delete[] r; }",
            "g[INDEX] = VALUE;",
        ),
        "t += g[0] * g[3]; free(g);",
        values=("g[INDEX]",),
    ),
    "list": Feature(
        "Node* head = new Node{1, s, nullptr, 0.5f};",
        (
            "head = new Node{head->count + 1, VALUE, head, 0.25f};",
            "if (Node* r = head->next) { head->next = r->next; s += r->value; delete r; }",
            "for (Node* r = head; r; r = r->next) r->value = sin(r->value * t) + r->small;",
            "{ Node* done = nullptr; while (head) { Node* r = head; head = r->next; r->next = done;"
            " done = r; } head = done; }",
            "if (Node* r = head->next) { Node* e = r->next; *r = *head; r->next = e; }",
        ),
        "while (Node* r = head) { t = 0.5 * t + r->value * r->count; head = r->next; delete r; }",
        values=("head->value",),
    ),
    "boxes": Feature(
        "Box* box = new Box[n]; for (int e = 0; e < n; e++) box[e] = {e % 2 ? x : y, e, w[e]};",
        (
            "std::swap(box[INDEX], box[INDEX]);",
            "box[INDEX].scale = VALUE;",
            "box[INDEX].size = box[INDEX].size;",
        ),
        "t += box[1].scale * box[2].data[box[0].size]; delete[] box;",
        ("box[INDEX].data",),
        ("box[INDEX].scale",),
    ),
    "vector": Feature(
        "std::vector<double> v(w, w + n);",
        (
            "v.push_back(VALUE);",
            "if ((int)v.size() > n) v.erase(v.begin() + INDEX);",
            "v.insert(v.begin() + INDEX, VALUE);",
            "{ std::vector<double> r = v; r[INDEX] = VALUE; v.swap(r); }",
            "v.resize(n + INDEX);",
        ),
        "for (double e : v) t += sin(e);",
        ("v.data()",),
        ("v.back()",),
    ),
    "rows": Feature(
        "std::vector<std::vector<double>> rows(n, std::vector<double>(n, a));",
        (
            "rows.emplace_back(n, VALUE);",
            "rows[INDEX].push_back(VALUE);",
            "rows[INDEX].swap(rows.back());",
            "rows[INDEX] = rows[INDEX];",
        ),
        "for (auto& row : rows) t += row[1] * row.back();",
        ("rows[INDEX].data()",),
    ),
    "exits": Feature(statements=("if (VALUE > 0.7) return VALUE;", "if (n < 0) abort();")),
    "device": Feature(
        "double *d, *d2; cudaMalloc(&d, 8 * n); cudaMalloc(&d2, 8 * n); cudaMemset(d2, 0, 8 * n);"
        " cudaMemcpy(d, w, 8 * n, cudaMemcpyHostToDevice);",
        (
            "mix<<<1, n>>>(d, d2, VALUE);",
            "mix<<<1, 1 + INDEX>>>(d, d, a);",
            "shift<<<1, n>>>(d2, d, n);",
            "std::swap(d, d2);",
            "cudaMemcpy(d + 1, ARRAY, 8 * INDEX, cudaMemcpyHostToDevice);",
            "cudaMemcpy(ARRAY, d + 1, 8 * INDEX, cudaMemcpyDeviceToHost);",
            "cudaMemcpy(&s, d + INDEX, 8, cudaMemcpyDeviceToHost);",
            "cudaMemcpy(d2, d + 1, 8 * INDEX, cudaMemcpyDeviceToDevice);",
            "cudaMemset(d + INDEX, 0, 8);",
        ),
        "{ double r[2]; cudaMemcpy(r, d + 1, 16, cudaMemcpyDeviceToHost); t += r[0] * r[1]; }"
        " cudaFree(d); cudaFree(d2);",
    ),
}
_FORMULAS = ("LEAF", "sin(LEAF) * LEAF", "tanh(LEAF * LEAF)", "(0.5 * LEAF - 0.25 * LEAF)", "0.75")
_LOOPS = (
    "for (int NAME = 0; NAME < n / 2; NAME++) {",
    "for (int NAME = 2; NAME >= 0; NAME--) {",
    "for (int NAME = 0; NAME < 3 && VALUE < 0.55; NAME++) {",
)


class _Writer:
    def __init__(self, seed, features):
        self.random = random.Random(seed)
        self.features = [_ALWAYS, *(FEATURES[name] for name in features)]
        self.counters = []

    def pick(self, part):
        """Each feature is as likely as any other."""
        choices = [found for feature in self.features if (found := getattr(feature, part))]
        return self.random.choice(self.random.choice(choices))

    def hole(self, match):
        if match[0] == "INDEX":
            start = self.random.choice(["", *(f"{name} + " for name in self.counters)])
            offset = self.random.randrange(LENGTH)
            return f"(({start}{offset}) % n)" if start else str(offset)
        if match[0] == "VALUE":
            return self.fill(self.random.choice(_FORMULAS))
        if match[0] == "ARRAY":
            return self.fill(self.pick("arrays"))
        return self.fill("ARRAY[INDEX]" if self.random.random() < 0.5 else self.pick("values"))

    def fill(self, text):
        return re.sub("INDEX|VALUE|LEAF|ARRAY", self.hole, text)

    def block(self, length, depth=0):
        lines = []
        for _ in range(length):
            draw = self.random.random() if depth < 2 else 1
            if draw < 0.2:
                name = f"i{len(self.counters)}"
                lines.append(self.fill(self.random.choice(_LOOPS).replace("NAME", name)))
                self.counters.append(name)
                lines += [*self.block(3, depth + 1), "}"]
                self.counters.pop()
            elif draw < 0.3:
                lines += [self.fill("if (VALUE > 0.15) {"), *self.block(2, depth + 1), "} else {"]
                lines += [*self.block(1, depth + 1), "}"]
            elif draw < 0.35 and self.counters:
                lines.append(self.fill("if (VALUE < -0.35) ") + "break;")
            else:
                lines.append(self.fill(self.pick("statements")))
        return [f"  {line}" for line in lines]


def program(seed, features, length=7):
    """The source of `double f(double* x, double* y, const double* w, double a, int n)`."""
    writer = _Writer(seed, features)
    lines = [
        _BEFORE + _KERNELS * ("device" in features),
        "double f(double* x, double* y, const double* w, double a, int n) {",
        *(f"  {feature.start}" for feature in writer.features),
        *writer.block(length),
        *(f"  {feature.end}" for feature in writer.features),
        "  return sin(s) * t + own[1];\n}\n",
    ]
    return "\n".join(line for line in lines if line.strip())
