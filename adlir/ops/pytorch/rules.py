"""The derivatives of an operation's operators, for autograd and for `torch.func`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from adlir.ops.interface import Values
from adlir.ops.operation import Task
from adlir.ops.pytorch.operators import Operators, task_of, task_text


def is_transformed() -> bool:
    """A custom operator fails under `torch.func.grad`, and drops tangents in forward mode."""
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def _save(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
    tensors = [value if isinstance(value, torch.Tensor) else None for value in inputs]
    ctx.others = [None if isinstance(value, torch.Tensor) else value for value in inputs]
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)
    ctx.set_materialize_grads(False)


def _saved(ctx: Any) -> list[Any]:
    return [o if t is None else t for t, o in zip(ctx.saved_tensors, ctx.others, strict=True)]


def _present(names: Sequence[str], values: Sequence[Any]) -> dict[str, Any]:
    return {name: v for name, v in zip(names, values, strict=False) if v is not None}


def _function(name: str, operator: Any, backward: Any, jvp: Any) -> Any:
    def forward(*arguments: Any) -> Any:
        found = operator(*arguments)
        return tuple(found) if isinstance(found, list) else found

    methods = {"forward": forward, "setup_context": _save, "backward": backward, "jvp": jvp}
    members = {key: staticmethod(method) for key, method in methods.items()}
    return type(name, (torch.autograd.Function,), members | {"generate_vmap_rule": True})


class Rules:
    def __init__(self, operators: Operators) -> None:
        self._operators, self._interface = operators, operators.interface
        self._places = {name: operators.places[name] for name in self._interface.reals}
        forward, derivative = operators.forward, operators.derivative
        forward.register_autograd(self._backward, setup_context=_save)
        derivative.register_autograd(
            lambda ctx, grads: self._second_backward(ctx, *grads), setup_context=_save
        )
        function = _function("Adlir", forward._opoverload, self._backward, self._jvp)

        def transformed(*arguments: Any) -> Any:
            return function.apply(*arguments)

        self.transformed = torch.compiler.allow_in_graph(transformed)
        """The operator where `is_transformed`. Dynamo would trace past the function's `jvp`."""
        self._derivative = _function(
            "AdlirDerivative", derivative._opoverload, self._second_backward, self._second_jvp
        )

    def _derive(self, task: Task, saved: Sequence[Any], seeds: Values, tangents: Values) -> Values:
        if not (task.of and task.results and (task.moving or task.mode == "vjp")):
            return {}
        arguments = [
            *saved[: self._operators.count],
            *map(seeds.get, self._interface.outputs),
            *map(tangents.get, self._interface.reals),
            task_text(task),
        ]
        call = self._derivative.apply if is_transformed() else self._operators.derivative
        return dict(zip(task.results, call(*arguments), strict=True))

    def _wanted(self, ctx: Any) -> tuple[str, ...]:
        needs = ctx.needs_input_grad
        return tuple([name for name, k in self._places.items() if k < len(needs) and needs[k]])

    def _spread(self, ctx: Any, found: Values, more: Sequence[Any] = ()) -> tuple[Any, ...]:
        """A gradient or None for each argument."""
        grads = [None] * self._operators.count
        for name, grad in found.items():
            grads[self._places[name]] = grad
        count = len(ctx.needs_input_grad)
        return (*grads, *more, *[None] * count)[:count]

    def _moving(self, tangents: Sequence[Any]) -> dict[str, Any]:
        return {name: tangents[k] for name, k in self._places.items() if tangents[k] is not None}

    def _backward(self, ctx: Any, *grads: Any) -> tuple[Any, ...]:
        seeds = _present(list(self._interface.outputs), grads)
        seeds = {name: seeds[name] for name in self._interface.real_outputs if name in seeds}
        task = Task("vjp", self._wanted(ctx), tuple(seeds))
        return self._spread(ctx, self._derive(task, _saved(ctx), seeds, {}))

    def _jvp(self, ctx: Any, *tangents: Any) -> Any:
        moving = self._moving(tangents)
        task = Task("jvp", (), self._interface.real_outputs, tuple(moving))
        found = self._derive(task, _saved(ctx), {}, moving)
        results = tuple(map(found.get, self._interface.outputs))
        return results if len(results) > 1 else results[0]

    def _gradient_call(self, ctx: Any) -> tuple[Task, list[Any], Values]:
        """The task, arguments and seeds of the call whose derivative is asked for."""
        saved = _saved(ctx)
        if (task := task_of(saved[-1])).mode != "vjp":
            cause = "only a gradient has a further derivative, and no second derivative has"
            raise self._interface.error(cause, "take the inner derivative in reverse mode")
        seeds = _present(list(self._interface.outputs), saved[self._operators.count :])
        return task, saved, seeds

    def _second_backward(self, ctx: Any, *grads: Any) -> tuple[Any, ...]:
        task, saved, seeds = self._gradient_call(ctx)
        moving, outputs = _present(task.wrt, grads), self._interface.outputs
        needs = dict(zip(outputs, ctx.needs_input_grad[self._operators.count :], strict=False))
        of = tuple(name for name in task.of if needs[name])
        curved = Task("hvp", self._wanted(ctx), task.of, tuple(moving))
        pushed = self._derive(Task("jvp", (), of, tuple(moving)), saved, {}, moving)
        found = self._derive(curved, saved, seeds, moving)
        return self._spread(ctx, found, list(map(pushed.get, outputs)))

    def _second_jvp(self, ctx: Any, *tangents: Any) -> tuple[Any, ...]:
        task, saved, seeds = self._gradient_call(ctx)
        moving = self._moving(tangents)
        moved = _present(list(self._interface.outputs), tangents[self._operators.count :])
        terms = (
            self._derive(Task("hvp", task.wrt, task.of, tuple(moving)), saved, seeds, moving),
            self._derive(Task("vjp", task.wrt, tuple(moved)), saved, moved, {}),
        )
        return tuple(sum(term[name] for term in terms if term) for name in task.wrt)
