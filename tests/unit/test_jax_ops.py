"""`adlir.jax.op`. Expected values come from JAX's own operations, or from finite differences."""

import os

import numpy as np
import op_cases
import pytest
from op_cases import wave
from support import assert_close, random, refusal, run_python

import adlir

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
jax = pytest.importorskip("jax")
check_grads = pytest.importorskip("jax.test_util").check_grads
jnp = jax.numpy
op = op_cases.declared(adlir.jax.op)


@pytest.fixture
def new(device):
    """Random arrays. The device is the default one, and float64 is on."""
    seeds = iter(range(100))
    with jax.enable_x64(True), jax.default_device(jax.devices(device.kind)[0]):
        yield lambda *shape: jnp.asarray(random(shape, seed=next(seeds)))


def gradients(f):
    return jax.grad(lambda inputs: jnp.sin(f(*inputs)).sum())


def close(found, wanted):
    jax.tree.map(lambda a, b: assert_close(a, b, 1e-6), found, wanted)


def test_values_and_gradients(new):
    f = op("wave<double>")
    for inputs in ((new(40), new(3), new()), (new(40), None, 1.5)):
        close(f(*inputs), wave(*inputs))
        for transform in (gradients, lambda f: jax.jit(gradients(f))):
            close(transform(f)(inputs), transform(wave)(inputs))


def test_check_grads(new):
    inputs = new(4), new(3), new()
    check_grads(op("wave<double>"), inputs, 1)
    check_grads(op("wave<double>"), inputs, 2, modes=["rev"])
    check_grads(lambda x, y: op("several")(x, y)[:2], (new(9), new(9)), 1)
    check_grads(op("twist"), (new(3) + 1j * new(3),), 1)


def test_outputs_that_are_updated_summed_or_partly_written(new):
    x, y = new(9), new(9)
    close(op("several")(x, y), (x * y, (x * x * y).sum(), x > 0))
    close(jax.jit(jax.grad(lambda x: op("several")(x, x)[1]))(x), 3 * x * x)


def test_only_what_needs_a_gradient_is_differentiated(new, builds, empty_cache):
    several = op_cases.declare(adlir.jax.op, "several", is_fresh=True)
    jax.grad(lambda x, y: several(x, y)[1], 1)(new(5), new(5)).block_until_ready()
    assert [job.derivative[:2] for job in builds if job.derivative] == [(("y",), ("total",))]


@pytest.mark.fault(29)
def test_a_batch_that_the_kernel_loops_over(new):
    x, w, seed = new(2, 3, 40), new(40), new(2, 3, 40)
    out, pull = jax.vjp(op("over_batch"), x, w)
    back = adlir.vjp(op_cases.module("over_batch")["over_batch"])
    direct = back(2, 32, (x, w, out, 6, 40), seeds={"out": seed})
    for _ in range(4):
        jax.tree.map(np.testing.assert_array_equal, pull(seed), (direct["x"], direct["w"]))
    close(pull(seed), jax.vjp(lambda x, w: jnp.tanh(x * w), x, w)[1](seed))


def test_vmap_and_other_transforms(new):
    x, bias, gains = new(5, 2), new(3), new(2)

    def steps(f):
        return lambda x, b: jax.lax.scan(lambda x, g: (jax.checkpoint(f)(x, b, g), 0), x, gains)[0]

    for transform in (
        lambda f: gradients(jax.vmap(f, (1, None, 0)))((x, bias, gains)),
        lambda f: jax.vmap(gradients(f), ((1, None, 0),))((x, bias, gains)),
        lambda f: jax.hessian(lambda x: jnp.sin(f(x, bias, 2.0)).sum())(x[:, 0]),
        lambda f: gradients(steps(f))((x[:, 0], bias)),
        lambda f: gradients(f)((x[:0, 0], bias, 1.0)),
    ):
        close(transform(op("wave<double>")), transform(wave))


def sharded_gradients(f, devices, x, bias):
    mesh = jax.sharding.Mesh(devices, "d")
    specs = {"in_specs": (jax.P("d"), jax.P(), jax.P()), "out_specs": jax.P("d")}
    return jax.jit(gradients(jax.shard_map(f, mesh=mesh, **specs)))((x, bias, 1.5))


def test_shard_map(new, device):
    x, bias = new(12), new(3)
    found = sharded_gradients(op("wave<double>"), jax.devices(device.kind)[:1], x, bias)
    close(found, gradients(wave)((x, bias, 1.5)))


def test_shard_map_over_four_devices():
    script = """
import jax, sys
sys.path.append(sys.argv[1])
jax.config.update("jax_num_cpu_devices", 4), jax.config.update("jax_enable_x64", True)
from test_jax_ops import *
x, bias = random(24), random(3, seed=1)
found = sharded_gradients(op("wave<double>"), jax.devices(), x, bias)
close(found, gradients(wave)((x, bias, 1.5)))
op("wave<double>")(random(2**20), None, 1.0)  # which may still be running at the exit
"""
    run = run_python("-c", script, os.path.dirname(__file__), JAX_PLATFORMS="cpu")
    assert run.returncode == 0, run.stderr


def test_bfloat16(new):
    x = new(8).astype(jnp.bfloat16)
    dx, dgain = jax.grad(lambda x, g: op("halve")(x, g).sum(), (0, 1))(x, 0.5)
    assert dx.dtype == jnp.bfloat16
    assert_close(dx.astype(float), x.astype(float), 1e-2)
    assert_close(dgain, (x.astype(float) ** 2).sum(), 1e-2)


def test_a_host_function(new):
    def twin(x, coefficients, gain):
        out = wave(coefficients[0] * x, None, gain)
        return out[0] * coefficients[1] + out

    inputs = new(4), new(2), new()
    close(jax.jit(gradients(lambda *a: sum(op("energy")(*a))))(inputs), gradients(twin)(inputs))


def test_refusals_come_while_tracing(new):
    x = new(5)
    with refusal("'s.n' must be an integer that is known"):
        jax.jit(op("spring"))(x, 1.0, 5, x)
    with refusal("out of bounds"):
        op("spring")(x, 1.0, 6, x)
    with refusal("'x' holds float64, and must hold float32"):
        op("wave<float>")(x, None, 1.0)
    with refusal("uses what this atomic returns"):
        jax.grad(lambda x: op("queue")(x)[0].sum())(x)
    with refusal("only a gradient has a further derivative"):
        jax.jacfwd(jax.jacfwd(op("wave<double>")))(x, None, 1.0)
    with jax.enable_x64(False), refusal("'x' is float64, which JAX has turned off"):
        op("wave<double>")(np.ones(3), None, 1.0)


def test_a_fault_while_running_names_its_line():
    with jax.default_device(jax.devices("cpu")[0]):
        x, bins = jnp.ones(3, "f4"), jnp.array([0, 9, 1], "i4")
        with pytest.raises(Exception, match=r":\d+:\d+: thread .* accesses 'out' out of bounds"):
            op("spread")(x, bins).block_until_ready()
