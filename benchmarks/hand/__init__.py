"""Launch code for the hand-written gradients: allocate, zero what needs it, launch."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cupy as cp
import numpy as np
import nvcc
from workloads import Gradients, Workload, ceil_div

SOURCES = Path(__file__).resolve().parent
Named = SimpleNamespace  # a workload's arguments, or its seeds, by name


@cache
def kernel(name: str) -> Any:
    return nvcc.load(SOURCES / f"{name.partition('_')[0]}.cu").get_function(name)


@cache
def multiprocessors() -> int:
    return cp.cuda.Device().attributes["MultiProcessorCount"]


def gelu(a: Named, d: Named) -> Gradients:
    dx = cp.empty_like(a.x)
    kernel("gelu_back")((ceil_div(int(a.n), 4 * 512),), (512,), (a.x, d.out, dx, a.n))
    return {"x": dx}


def polyfit(a: Named, d: Named) -> Gradients:
    dx, dparams = cp.empty_like(a.x), cp.zeros(9, np.float32)
    args = (a.x, a.coef, a.scale, d.out, dx, dparams, a.n)
    kernel("polyfit_back")((ceil_div(int(a.n), 8 * 1024),), (1024,), args)
    return {"x": dx, "coef": dparams[:8], "scale": dparams[8, ...]}


def blackscholes(a: Named, d: Named) -> Gradients:
    grads = {name: cp.empty_like(a.spot) for name in ("spot", "strike", "maturity")}
    dparams = cp.zeros(2, np.float32)
    inputs = (a.spot, a.strike, a.maturity, a.rate, a.vol, d.call, d.put)
    grid = (ceil_div(int(a.n), 4 * 512),)
    kernel("blackscholes_back")(grid, (512,), (*inputs, *grads.values(), dparams, a.n))
    return {**grads, "rate": dparams[0, ...], "vol": dparams[1, ...]}


def layernorm(a: Named, d: Named) -> Gradients:
    assert a.cols <= 1024 and a.cols % 4 == 0
    dx, dparams = cp.empty_like(a.x), cp.zeros((2, int(a.cols)), np.float32)
    blocks = min(ceil_div(int(a.rows), 8), 24 * multiprocessors())
    args = (a.x, a.weight, d.out, dx, dparams, a.eps, a.rows, a.cols)
    kernel("layernorm_back")((blocks,), (128,), args)
    return {"x": dx, "weight": dparams[0], "bias": dparams[1]}


def stencil(a: Named, d: Named) -> Gradients:
    nz, ny, nx = a.u.shape
    assert nx % 4 == 0
    du, dkappa = cp.empty_like(a.u), cp.empty_like(a.u)
    block, depth = (32, 4), 4
    grid = (ceil_div(nx, 4 * block[0]), ceil_div(ny, block[1]), ceil_div(nz, depth))
    args = (a.u, a.kappa, d.out, du, dkappa, a.dt, a.nx, a.ny, a.nz, np.int32(depth))
    kernel("stencil_back")(grid, block, args)
    return {"u": du, "kappa": dkappa}


def lbm(a: Named, d: Named) -> Gradients:
    nz, ny, nx = a.solid.shape
    dsrc, domega = cp.empty_like(a.src), cp.zeros((), np.float32)
    args = (a.src, a.solid, d.dst, dsrc, domega, a.omega, a.nx, a.ny, a.nz)
    kernel("lbm_back")((ceil_div(nx, 192), ny, nz), (192,), args)
    return {"src": dsrc, "omega": domega}


def matmul(a: Named, d: Named) -> Gradients:
    da, db = cp.empty_like(a.a), cp.empty_like(a.b)
    sizes = (a.m, a.n, a.k)
    m, n, k = (ceil_div(int(size), 32) for size in sizes)
    kernel("matmul_back_a")((k, m), (32, 32), (d.c, a.b, da, *sizes))
    kernel("matmul_back_b")((n, k), (32, 32), (a.a, d.c, db, *sizes))
    return {"a": da, "b": db}


def nbody(a: Named, d: Named) -> Gradients:
    dbody = cp.zeros_like(a.body)
    tiles = ceil_div(int(a.n), 128)
    kernel("nbody_back")((tiles, tiles // 2 + 1), (32,), (a.body, d.acc, dbody, a.eps2, a.n))
    return {"body": dbody}


def ode(a: Named, d: Named) -> Gradients:
    dstart, dparams = cp.empty_like(a.start), cp.zeros_like(a.params)
    forcing = cp.empty((2 * int(a.steps) + 1, 2), np.float64)
    args = (a.params, forcing, a.dt, a.steps)
    kernel("ode_forcing")((ceil_div(len(forcing), 128),), (128,), args)
    args = (a.start, a.params, forcing, d.end, dstart, dparams, a.dt, a.steps, a.n)
    kernel("ode_back")((ceil_div(int(a.n), 128),), (128,), args)
    return {"start": dstart, "params": dparams}


def spmv(a: Named, d: Named) -> Gradients:
    dvalues, dx = cp.empty_like(a.values), cp.zeros_like(a.x)
    share = 32 * ceil_div(int(a.rows), 32 * multiprocessors())
    args = (a.row_ptr, a.col, a.values, a.x, d.y, dvalues, dx, a.rows, np.int32(share))
    kernel("spmv_back")((ceil_div(int(a.rows), share),), (1024,), args)
    return {"values": dvalues, "x": dx}


def lookup(a: Named, d: Named) -> Gradients:
    assert a.points <= 1024
    dtable, dconc = cp.zeros_like(a.table), cp.zeros_like(a.conc)
    back = kernel("lookup_back")
    back.max_dynamic_shared_size_bytes = shared = 50 * 4096 + 12 * 1024  # sizeof(Shared)
    nuclides = int(a.nuclides)
    grid = (nuclides, max(1, multiprocessors() // nuclides))
    args = (a.energy, a.grid, a.table, a.conc, d.macro, dtable, dconc, a.points, a.n)
    back(grid, (1024,), args, shared_mem=shared)
    return {"table": dtable, "conc": dconc}


def hexforce(a: Named, d: Named) -> Gradients:
    dx, dy, dz = cp.zeros((3, len(a.x)), np.float64)
    dpressure = cp.empty_like(a.pressure)
    inputs = (a.x, a.y, a.z, a.nodes, a.pressure, a.rest_volume, d.energy)
    args = (*inputs, dx, dy, dz, dpressure, a.bulk, a.elements)
    kernel("hexforce_back")((ceil_div(int(a.elements), 128),), (128,), args)
    return {"x": dx, "y": dy, "z": dz, "pressure": dpressure}


def job(w: Workload) -> Callable[[], Gradients]:
    launch, args, seeds = globals()[w.name], Named(**w.args), Named(**w.seeds)
    return lambda: launch(args, seeds)
