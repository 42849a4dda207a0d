"""The twelve functions in PyTorch, and their gradient jobs under torch.compile."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from workloads import LATTICE, Workload

Outputs = tuple[Tensor, ...]


def gelu(x: Tensor) -> Outputs:
    return (F.gelu(x, approximate="tanh"),)


def polyfit(x: Tensor, coef: Tensor, scale: Tensor) -> Outputs:
    return (scale * sum(c * x**k for k, c in enumerate(coef.unbind())),)


def blackscholes(
    spot: Tensor, strike: Tensor, maturity: Tensor, rate: Tensor, vol: Tensor
) -> Outputs:
    spread = vol * maturity.sqrt()
    d1 = ((spot / strike).log() + (rate + 0.5 * vol * vol) * maturity) / spread
    n1, n2 = torch.special.ndtr(d1), torch.special.ndtr(d1 - spread)
    discounted = strike * (-rate * maturity).exp()
    return spot * n1 - discounted * n2, discounted * (1 - n2) - spot * (1 - n1)


def layernorm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Outputs:
    return (F.layer_norm(x, x.shape[-1:], weight, bias, eps),)


def stencil(u: Tensor, kappa: Tensor, dt: float) -> Outputs:
    shifts = [(by, axis) for axis in range(3) for by in (-1, 1)]
    flux = sum((kappa + kappa.roll(*shift)) * (u.roll(*shift) - u) for shift in shifts)
    z, y, x = (torch.arange(n, device=u.device) % (n - 1) != 0 for n in u.shape)
    return (torch.where(z[:, None, None] & y[:, None] & x, u + 0.5 * dt * flux, u),)


def lbm(src: Tensor, solid: Tensor, omega: Tensor) -> Outputs:
    f = [plane.roll(c[::-1], (0, 1, 2)) for plane, (c, _, _) in zip(src.unbind(), LATTICE)]
    rho = sum(f)
    u = [sum(c[k] * fq for fq, (c, _, _) in zip(f, LATTICE) if c[k]) / rho for k in range(3)]
    base = 1 - 1.5 * sum(uk * uk for uk in u)
    dst = []
    for fq, (c, weight, opposite) in zip(f, LATTICE):
        cu = sum(c[k] * u[k] for k in range(3) if c[k])
        equilibrium = weight * rho * (base + 3 * cu + 4.5 * cu * cu)
        dst.append(torch.where(solid != 0, f[opposite], fq + omega * (equilibrium - fq)))
    return (torch.stack(dst),)


def matmul(a: Tensor, b: Tensor) -> Outputs:
    return (a @ b,)


def nbody(body: Tensor, eps2: float) -> Outputs:
    *position, mass = body.unbind(1)
    dx, dy, dz = (p[None, :] - p[:, None] for p in position)
    s = mass * (dx * dx + dy * dy + dz * dz + eps2).rsqrt() ** 3
    return (torch.stack([(s * d).sum(1) for d in (dx, dy, dz)], 1),)


def rk4(theta: Tensor, omega: Tensor, params: Tensor, t: Tensor, dt: float) -> Outputs:
    def accel(theta: Tensor, omega: Tensor, t: Tensor) -> Tensor:
        return -params[0] * omega - theta.sin() + params[1] * (params[2] * t).cos()

    half = 0.5 * dt
    a1 = accel(theta, omega, t)
    w2 = omega + half * a1
    a2 = accel(theta + half * omega, w2, t + half)
    w3 = omega + half * a2
    a3 = accel(theta + half * w2, w3, t + half)
    w4 = omega + dt * a3
    a4 = accel(theta + dt * w3, w4, t + dt)
    return theta + dt / 6 * (omega + 2 * (w2 + w3) + w4), omega + dt / 6 * (a1 + 2 * (a2 + a3) + a4)


def ode(
    start: Tensor, params: Tensor, dt: float, steps: int, step: Callable[..., Outputs] = rk4
) -> Outputs:
    theta, omega = (column.contiguous() for column in start.unbind(1))
    for t in torch.arange(steps, dtype=start.dtype, device=start.device) * dt:
        theta, omega = step(theta, omega, params, t, dt)
    return (torch.stack([theta, omega], 1),)


def spmv(row: Tensor, col: Tensor, values: Tensor, x: Tensor) -> Outputs:
    return (torch.zeros_like(x).index_add(0, row, values * x[col]),)


def lookup(energy: Tensor, grid: Tensor, table: Tensor, conc: Tensor) -> Outputs:
    nuclides, points = grid.shape
    e = energy.expand(nuclides, -1).contiguous()
    lo = (torch.searchsorted(grid, e, right=True) - 1).clamp(0, points - 2)
    nuc = torch.arange(nuclides, device=grid.device)[:, None]
    frac = (e - grid[nuc, lo]) / (grid[nuc, lo + 1] - grid[nuc, lo])
    below, above = table[nuc, lo], table[nuc, lo + 1]
    return ((conc[:, None, None] * (below + frac[..., None] * (above - below))).sum(0),)


def hexforce(
    x: Tensor,
    y: Tensor,
    z: Tensor,
    nodes: Tensor,
    pressure: Tensor,
    rest_volume: Tensor,
    bulk: float,
) -> Outputs:
    def edge(i: int, j: int) -> list[Tensor]:
        return [coordinate[i] - coordinate[j] for coordinate in corners]

    def plus(a: list[Tensor], b: list[Tensor]) -> list[Tensor]:
        return [s + t for s, t in zip(a, b)]

    def triple(a: list[Tensor], b: list[Tensor], c: list[Tensor]) -> Tensor:
        return sum(a[k] * (b[k - 2] * c[k - 1] - b[k - 1] * c[k - 2]) for k in range(3))

    corners = [[coordinate[node] for node in nodes.unbind(1)] for coordinate in (x, y, z)]
    a, b, c, d, e, f = edge(6, 1), edge(7, 0), edge(6, 3), edge(2, 0), edge(5, 0), edge(6, 4)
    v = (triple(plus(a, b), c, d) + triple(b, plus(c, e), f) + triple(a, e, plus(f, d))) / 12
    return (pressure * (rest_volume - v) + 0.5 * bulk * rest_volume * (v / rest_volume).log() ** 2,)


def bind(
    w: Workload, tensor: Callable[[Any], Tensor]
) -> tuple[Callable[..., Outputs], Outputs, Outputs]:
    """The function of the `wrt` arguments alone, those arguments, and the seeds."""
    function = globals()[w.name]
    fixed = {
        name: tensor(value) if value.ndim else value.item()
        for name, value in w.args.items()
        if name in inspect.signature(function).parameters and name not in w.wrt
    }
    if w.name == "spmv":  # the row of each nonzero is set up once, outside the timing
        fixed["row"] = torch.repeat_interleave(tensor(w.args["row_ptr"]).diff())

    def bound(*primals: Tensor, **options: Any) -> Outputs:
        return function(**dict(zip(w.wrt, primals)), **fixed, **options)

    primals = tuple(tensor(w.args[name]) for name in w.wrt)
    return bound, primals, tuple(tensor(seed) for seed in w.seeds.values())


def job(w: Workload, device: str = "cuda") -> Callable[[], dict[str, Tensor]]:
    torch.set_float32_matmul_precision("highest")  # no TF32
    function, primals, seeds = bind(
        w, lambda a: torch.from_dlpack(a) if a.ndim else torch.tensor(a, device=device)
    )
    if w.name == "ode":  # a thousand steps are too many to unroll: compile one, and tape the loop
        function = partial(function, step=torch.compile(rk4, dynamic=False, fullgraph=True))
        leaves = [primal.requires_grad_() for primal in primals]
        return lambda: dict(zip(w.wrt, torch.autograd.grad(function(*leaves), leaves, seeds)))

    # One graph for both passes, so that the unused forward results are never written.
    @torch.compile(dynamic=False, fullgraph=True)
    def back(primals: Outputs, seeds: Outputs) -> Outputs:
        return torch.func.vjp(function, *primals)[1](seeds)

    return lambda: dict(zip(w.wrt, back(primals, seeds)))
