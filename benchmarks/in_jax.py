"""The twelve functions in JAX, and their gradient jobs under jit and vjp."""

import inspect
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from workloads import LATTICE, Workload

Outputs = tuple[Array, ...]


def gelu(x: Array) -> Outputs:
    return (jax.nn.gelu(x, approximate=True),)


def polyfit(x: Array, coef: Array, scale: Array) -> Outputs:
    p = coef[7]
    for k in reversed(range(7)):
        p = p * x + coef[k]
    return (scale * p,)


def blackscholes(spot: Array, strike: Array, maturity: Array, rate: Array, vol: Array) -> Outputs:
    spread = vol * jnp.sqrt(maturity)
    d1 = (jnp.log(spot / strike) + (rate + 0.5 * vol * vol) * maturity) / spread
    n1, n2 = (0.5 * jax.lax.erfc(-(0.5**0.5) * d) for d in (d1, d1 - spread))
    discounted = strike * jnp.exp(-rate * maturity)
    return spot * n1 - discounted * n2, discounted * (1 - n2) - spot * (1 - n1)


def layernorm(x: Array, weight: Array, bias: Array, eps: float) -> Outputs:
    centred = x - x.mean(-1, keepdims=True)
    return (centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + eps) * weight + bias,)


def stencil(u: Array, kappa: Array, dt: float) -> Outputs:
    mid, sides = slice(1, -1), (slice(None, -2), slice(2, None))
    inner = (mid, mid, mid)
    around = [at for s in sides for at in ((s, mid, mid), (mid, s, mid), (mid, mid, s))]
    flux = sum((kappa[inner] + kappa[at]) * (u[at] - u[inner]) for at in around)
    return (u + jnp.pad(0.5 * dt * flux, 1),)


def lbm(src: Array, solid: Array, omega: Array) -> Outputs:
    f = [jnp.roll(plane, c[::-1], (0, 1, 2)) for plane, (c, _, _) in zip(jnp.unstack(src), LATTICE)]
    rho = sum(f)
    u = [sum(c[k] * fq for fq, (c, _, _) in zip(f, LATTICE) if c[k]) / rho for k in range(3)]
    base = 1 - 1.5 * sum(uk * uk for uk in u)
    dst = []
    for fq, (c, weight, opposite) in zip(f, LATTICE):
        cu = sum(c[k] * u[k] for k in range(3) if c[k])
        equilibrium = weight * rho * (base + 3 * cu + 4.5 * cu * cu)
        dst.append(jnp.where(solid != 0, f[opposite], fq + omega * (equilibrium - fq)))
    return (jnp.stack(dst),)


def matmul(a: Array, b: Array) -> Outputs:
    return (jnp.matmul(a, b, precision="highest"),)  # no TF32


def nbody(body: Array, eps2: float) -> Outputs:
    *position, mass = jnp.unstack(body, axis=1)
    dx, dy, dz = (p[None, :] - p[:, None] for p in position)
    s = mass * jax.lax.rsqrt(dx * dx + dy * dy + dz * dz + eps2) ** 3
    return (jnp.stack([(s * d).sum(1) for d in (dx, dy, dz)], 1),)


def ode(start: Array, params: Array, dt: float, steps: int) -> Outputs:
    def accel(theta: Array, omega: Array, t: Array) -> Array:
        return -params[0] * omega - jnp.sin(theta) + params[1] * jnp.cos(params[2] * t)

    @jax.checkpoint  # tape only the state, not every stage
    def rk4(state: Outputs, t: Array) -> tuple[Outputs, None]:
        theta, omega = state
        half = 0.5 * dt
        a1 = accel(theta, omega, t)
        w2 = omega + half * a1
        a2 = accel(theta + half * omega, w2, t + half)
        w3 = omega + half * a2
        a3 = accel(theta + half * w2, w3, t + half)
        w4 = omega + dt * a3
        a4 = accel(theta + dt * w3, w4, t + dt)
        theta += dt / 6 * (omega + 2 * (w2 + w3) + w4)
        return (theta, omega + dt / 6 * (a1 + 2 * (a2 + a3) + a4)), None

    end, _ = jax.lax.scan(rk4, (start[:, 0], start[:, 1]), jnp.arange(steps) * dt)
    return (jnp.stack(end, 1),)


def spmv(row: Array, col: Array, values: Array, x: Array) -> Outputs:
    return (jax.ops.segment_sum(values * x[col], row, len(x), indices_are_sorted=True),)


def lookup(energy: Array, grid: Array, table: Array, conc: Array) -> Outputs:
    def search(grid: Array) -> Array:
        return jnp.searchsorted(grid, energy, side="right", method="scan_unrolled") - 1

    nuclides, points = grid.shape
    lo = jnp.clip(jax.vmap(search, out_axes=1)(grid), 0, points - 2)
    at = lo + points * jnp.arange(nuclides, dtype=lo.dtype)
    grid, table = grid.ravel(), table.reshape(nuclides * points, -1)
    frac = (energy[:, None] - grid[at]) / (grid[at + 1] - grid[at])
    return ((conc[:, None] * (table[at] + frac[..., None] * (table[at + 1] - table[at]))).sum(1),)


def hexforce(
    x: Array, y: Array, z: Array, nodes: Array, pressure: Array, rest_volume: Array, bulk: float
) -> Outputs:
    def edge(i: int, j: int) -> list[Array]:
        return [coordinate[i] - coordinate[j] for coordinate in corners]

    def plus(a: list[Array], b: list[Array]) -> list[Array]:
        return [s + t for s, t in zip(a, b)]

    def triple(a: list[Array], b: list[Array], c: list[Array]) -> Array:
        return sum(a[k] * (b[k - 2] * c[k - 1] - b[k - 1] * c[k - 2]) for k in range(3))

    corners = [
        [coordinate[node] for node in jnp.unstack(nodes, axis=1)] for coordinate in (x, y, z)
    ]
    a, b, c, d, e, f = edge(6, 1), edge(7, 0), edge(6, 3), edge(2, 0), edge(5, 0), edge(6, 4)
    v = (triple(plus(a, b), c, d) + triple(b, plus(c, e), f) + triple(a, e, plus(f, d))) / 12
    strain = jnp.log(v / rest_volume)
    return (pressure * (rest_volume - v) + 0.5 * bulk * rest_volume * strain**2,)


def job(w: Workload) -> Callable[[], dict[str, Array]]:
    """Compiles now, without running anything."""
    jax.config.update("jax_enable_x64", w.args[w.wrt[0]].dtype == jnp.float64)
    function = globals()[w.name]
    used = {n: a for n, a in w.args.items() if n in inspect.signature(function).parameters}
    constants = {n: a.item() for n, a in used.items() if not a.ndim and n not in w.wrt}
    arrays = {
        name: jnp.from_dlpack(a) if a.ndim else jnp.asarray(a)
        for name, a in used.items()
        if name not in constants
    }
    if w.name == "spmv":  # the row of each nonzero is set up once, outside the timing
        row_ptr, position = jnp.from_dlpack(w.args["row_ptr"]), jnp.arange(len(arrays["col"]))
        arrays["row"] = jnp.searchsorted(row_ptr, position, side="right") - 1
    seeds = tuple(jnp.from_dlpack(seed) for seed in w.seeds.values())

    def back(arrays: dict[str, Array], seeds: Outputs) -> dict[str, Array]:
        primals = {name: arrays[name] for name in w.wrt}
        return jax.vjp(lambda p: function(**(arrays | p), **constants), primals)[1](seeds)[0]

    compiled = jax.jit(back).lower(arrays, seeds).compile()
    return lambda: compiled(arrays, seeds)
