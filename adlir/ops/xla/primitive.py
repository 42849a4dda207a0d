"""The one JAX primitive of all operations, and its rules. Its parameter is a `Call`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from adlir.ops.interface import Values
from adlir.ops.operation import Given, Task
from adlir.ops.xla.calls import Call
from adlir.runtime.arrays import CPU

PRIMITIVE = Primitive("adlir")
PRIMITIVE.multiple_results = True


def bind(call: Call, operands: Sequence[Any]) -> Any:
    """Under `shard_map`, a result differs along every axis along which an operand does."""
    axes = [jax.typeof(operand).manual_axis_type.varying for operand in operands]
    union = frozenset().union(*axes)
    operands = [
        operand if own == union else jax.lax.pcast(operand, tuple(union - own), to="varying")
        for operand, own in zip(operands, axes, strict=True)
    ]
    return PRIMITIVE.bind(*operands, call=call)


@lru_cache(maxsize=1024)
def _compiled(call: Call) -> Any:
    return jax.jit(partial(PRIMITIVE.bind, call=call))


@PRIMITIVE.def_impl
def _eagerly(*operands: Any, call: Call) -> Any:
    with jax.disable_jit(False):
        return _compiled(call)(*operands)


@PRIMITIVE.def_abstract_eval
def _result_types(*operands: Any, call: Call) -> list[Any]:
    if call.task.mode in ("vjp", "hvp"):
        inputs = call.split(operands).inputs
        return [inputs[name].update(weak_type=False) for name in call.results]
    like, found = operands[0] if operands else jax.typeof(0), []
    for shape, dtype in map(call.outputs.__getitem__, call.results):
        whole = like.sharding.update(spec=jax.P(*[None] * len(shape)))
        found.append(like.update(shape=shape, dtype=dtype, weak_type=False, sharding=whole))
    return found


def _derive(call: Call, task: Task, given: Given) -> dict[str, Any]:
    if not (task.of and task.results and (task.moving or task.mode == "vjp")):
        return {}
    return dict(zip(task.results, bind(replace(call, task=task), _flat(given)), strict=True))


def _flat(given: Given) -> list[Any]:
    return [value for part in given for value in part.values()]


def _nonzero(values: Values) -> dict[str, Any]:
    return {name: value for name, value in values.items() if type(value) is not ad.Zero}


def _conjugate(values: Values) -> dict[str, Any]:
    """JAX's cotangent of a complex number is the conjugate of the gradient by its two parts."""
    return {name: jnp.conj(v) if jnp.iscomplexobj(v) else v for name, v in values.items()}


def _push(operands: Sequence[Any], tangents: Sequence[Any], *, call: Call) -> tuple[Any, Any]:
    task, (inputs, seeds, _) = call.task, call.split(operands)
    moving, moved, _ = map(_nonzero, call.split(tangents))
    interface = call.operation.interface
    moving = {name: value for name, value in moving.items() if name in interface.reals}
    if task.mode == "forward":
        pushed = Task("jvp", (), interface.real_outputs, tuple(moving))
        terms = [_derive(call, pushed, Given(inputs, {}, moving))]
    elif task.mode == "vjp":
        curved = Task("hvp", task.wrt, task.of, tuple(moving))
        terms = [
            _derive(call, curved, Given(inputs, seeds, moving)),
            _derive(call, Task("vjp", task.wrt, tuple(moved)), Given(inputs, moved, {})),
        ]
    else:
        cause = "only a gradient has a further derivative, and no second derivative has"
        raise interface.error(cause, "take the inner derivative in reverse mode")
    results, sums = PRIMITIVE.bind(*operands, call=call), []
    for name, result in zip(call.results, results, strict=True):
        parts = [term[name] for term in terms if name in term]
        zero = ad.Zero(jax.typeof(result).to_tangent_aval())
        sums.append(sum(parts[1:], parts[0]) if parts else zero)
    return results, sums


def _transpose(cotangents: Sequence[Any], *operands: Any, call: Call) -> list[Any]:
    task, given = call.task, call.split(operands)
    found = _conjugate(_nonzero(dict(zip(call.results, cotangents, strict=True))))
    linear = given.seeds if task.mode == "vjp" else given.tangents
    open_ = tuple(name for name, value in linear.items() if ad.is_undefined_primal(value))
    if sum(map(ad.is_undefined_primal, operands)) != len(open_):
        raise call.operation.error("an operation is not known to be linear in its inputs")
    if task.mode == "jvp":
        found = _derive(call, Task("vjp", open_, tuple(found)), Given(given.inputs, found, {}))
    else:
        wrt, of, seeds = ((), open_, {}) if task.mode == "vjp" else (open_, task.of, given.seeds)
        back = Task("jvp" if task.mode == "vjp" else "hvp", wrt, of, tuple(found))
        found = _derive(call, back, Given(given.inputs, seeds, found))
    found = _conjugate(found)
    return [
        found.get(name, ad.Zero(value.aval)) if ad.is_undefined_primal(value) else None
        for part in given
        for name, value in part.items()
    ]


def _in_turn(operands: Sequence[Any], axes: Sequence[Any], *, call: Call) -> tuple[Any, Any]:
    """A kernel knows nothing of a batch, so it runs once for each member."""
    batched = {k: jnp.moveaxis(operands[k], a, 0) for k, a in enumerate(axes) if a is not None}
    found = jax.lax.map(
        lambda own: bind(call, [own.get(k, operand) for k, operand in enumerate(operands)]), batched
    )
    return found, [0] * len(found)


def _lower(device: int, ctx: Any, *operands: Any, call: Call) -> Any:
    return call.lower(device, ctx, *operands)


ad.primitive_jvps[PRIMITIVE] = _push
ad.primitive_transposes[PRIMITIVE] = _transpose
batching.primitive_batchers[PRIMITIVE] = _in_turn
mlir.register_lowering(PRIMITIVE, partial(_lower, CPU), platform="cpu")
mlir.register_lowering(PRIMITIVE, partial(_lower, 0), platform="cuda")
