"""Defines an operation's two operators in PyTorch's dispatcher: itself, and its derivatives.

Both take the inputs, and then once more those that are real numbers, as tensors that count in their
place unless they are None. The second also takes a seed or None for each output, a tangent or None
for each real input, and its task as text.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from adlir.cache import digest
from adlir.dialects.signature import VECTOR_BYTES, Slot, is_real
from adlir.ops.interface import Setup, keyword
from adlir.ops.operation import Given, Operation, Task
from adlir.runtime import dtypes

_DEFINED: Counter[str] = Counter()
_OPTIONS = ("grid", "block", "shared_mem", "a value of args")
_MAX_SETUPS = 2**14


@cache
def torch_type(dtype: dtypes.DType, is_bfloat16: bool = False) -> torch.dtype:
    return torch.bfloat16 if is_bfloat16 else getattr(torch, dtype.name)


@cache
def _numpy_type(dtype: torch.dtype) -> dtypes.DType:
    name = str(dtype).removeprefix("torch.")
    return (
        dtypes.BFLOAT16 if name == "bfloat16" else np.dtype(name if name in np.sctypeDict else "O")
    )


def task_text(task: Task) -> str:
    return ";".join([task.mode, *map(",".join, task[1:])])


def task_of(text: str) -> Task:
    mode, *names = text.split(";")
    return Task._make([mode, *[tuple(part.split(",")) if part else () for part in names]])


def _schema_type(slot: Slot) -> str:
    if slot.pointee:
        return "Tensor?"
    return "float" if is_real(slot.scalar) else "bool" if slot.scalar == "bool" else "SymInt"


def _plain(tensor: Any, alignment: int) -> Any:
    if tensor is None:
        return None
    tensor = tensor.contiguous()
    return tensor.clone() if tensor.data_ptr() % alignment else tensor


class Operators:
    def __init__(self, operation: Operation) -> None:
        self.operation, self.interface = operation, (interface := operation.interface)
        inputs = interface.inputs
        self.scalars = interface.scalars
        self._unsigned = [name for name, slot in inputs.items() if slot.scalar == "u64"]
        self._setups: dict[tuple[Any, ...], Setup] = {}
        self.places = {name: k for k, name in enumerate(inputs)}
        """Where the tensor of each input is among the arguments."""
        self.places |= {name: k for k, name in enumerate(self.scalars, len(inputs))}
        self.count = len(inputs) + len(self.scalars)
        self._alignments = {name: slot.align for name, slot in inputs.items() if slot.pointee}
        self._types: dict[tuple[Any, ...], list[torch.dtype]] = {}

        stem = re.sub(r"[^A-Za-z0-9]+", "_", operation.entry.name).strip("_")
        # torch.compile keeps code on disk by the operators' names.
        stamp = digest([operation.entry.identity, interface.fingerprint])[:8]
        stem = f"{stem if stem[:1].isalpha() else 'op'}_{stamp}"
        _DEFINED[stem] += 1
        name = f"adlir::{stem}_{_DEFINED[stem]}"
        own = [
            f"{_schema_type(slot)} {re.sub('[^A-Za-z0-9_]', '_', keyword(n))}_{k}"
            for k, (n, slot) in enumerate(inputs.items())
        ]
        loaded = [f"Tensor? loaded{k}" for k in range(len(self.scalars))]
        more = [f"Tensor? seed{k}" for k in range(len(interface.outputs))]
        more += [f"Tensor? tangent{k}" for k in range(len(interface.reals))]
        results = ", ".join(["Tensor"] * len(interface.outputs))
        schema = f"({', '.join([*own, *(f'{a}=None' for a in loaded)])}) -> ({results})"
        self.forward = self._define(name, schema, self._forward, self._fake_forward)
        schema = f"({', '.join([*own, *loaded, *more])}, str task) -> Tensor[]"
        self.derivative = self._define(f"{name}_derivative", schema, self._derive, self._fake)

    def _define(self, name: str, schema: str, real: Any, fake: Any) -> Any:
        operator = torch.library.custom_op(name, real, mutates_args=(), schema=schema)
        operator.register_fake(fake)
        operator.register_vmap(partial(_in_turn, operator._opoverload, fake))
        return operator

    def inputs(self, arguments: Sequence[Any]) -> dict[str, Any]:
        found = dict(zip(self.interface.inputs, arguments, strict=False))
        for name, tensor in zip(self.scalars, arguments[len(found) :], strict=False):
            if tensor is not None:
                found[name] = tensor
        return found

    def _plain_inputs(self, arguments: Sequence[Any]) -> dict[str, Any]:
        found = self.inputs(arguments)
        for name, alignment in self._alignments.items():
            found[name] = _plain(found[name], alignment)
        for name in self._unsigned:
            found[name] %= 2**64
        return found

    def _setup(self, inputs: dict[str, Any]) -> Setup:
        """The backward pass asks for it again, and must get the same."""
        setup, values = self.interface.setup(inputs), inputs.items()
        key = tuple([getattr(v, "shape", v) for name, v in values if name not in self.scalars])
        if (known := self._setups.setdefault(key, setup))[:4] != setup[:4]:
            what = next(f for f, a, b in zip(_OPTIONS, known, setup, strict=False) if a != b)
            cause = f"{what} has changed, though the inputs' shapes and integers have not"
            raise self.interface.error(cause, "pass a value that changes as an input")
        if len(self._setups) > _MAX_SETUPS:
            self._setups.pop(next(iter(self._setups)), None)
        return setup

    def _new_outputs(self, inputs: dict[str, Any], shapes: Sequence[Any]) -> dict[str, Any]:
        """They are on the GPU, if an input is."""
        tensors = [value for value in inputs.values() if isinstance(value, torch.Tensor)]
        device = next((t.device for t in tensors if not t.is_cpu), None)
        device = device or (tensors[0].device if tensors else torch.get_default_device())
        key = tuple([getattr(value, "dtype", None) for value in inputs.values()])
        if (kinds := self._types.get(key)) is None:
            given = zip(inputs, key, strict=True)
            found = self.interface.types({n: _numpy_type(kind) for n, kind in given if kind})
            kinds = self._types[key] = [torch_type(k, dtypes.is_bfloat16(k)) for k in found]
        return {
            name: torch.empty(shape, dtype=kind, device=device)
            for name, shape, kind in zip(self.interface.outputs, shapes, kinds, strict=True)
        }

    def _forward(self, *arguments: Any) -> Any:
        if forward_ad._current_level >= 0 and torch._C._is_fwd_grad_enabled():
            cause = "compiled code is run in forward mode, and would drop this tangent"
            raise self.interface.error(cause, "compile the call of torch.func.jvp")
        inputs = self._plain_inputs(arguments)
        setup = self._setup(inputs)
        outputs = self._new_outputs(inputs, setup.shapes)
        self.operation.run(setup, inputs, outputs, torch.are_deterministic_algorithms_enabled())
        return _returned(outputs)

    def _fake_forward(self, *arguments: Any) -> Any:
        inputs = self.inputs(arguments)
        return _returned(self._new_outputs(inputs, self.interface.shapes(inputs)))

    def _derive(self, *arguments: Any) -> list[Any]:
        interface, task = self.interface, task_of(arguments[-1])
        inputs = self._plain_inputs(arguments)
        setup = self._setup(inputs)
        outputs = self._new_outputs(inputs, setup.shapes)
        rest = iter(arguments[self.count :])
        seeds, tangents = [
            {
                name: _plain(t, VECTOR_BYTES)
                for name, t in zip(names, rest, strict=False)
                if t is not None
            }
            for names in (interface.outputs, interface.reals)
        ]
        scratch = {name: tensor for name, tensor in outputs.items() if name not in inputs}
        return self.operation.derive(task, setup, Given(inputs, seeds, tangents), scratch)

    def _fake(self, *arguments: Any) -> list[Any]:
        task, likes = task_of(arguments[-1]), self.inputs(arguments)
        if task.mode == "jvp":
            likes = self._new_outputs(likes, self.interface.shapes(likes))
        return [likes[name].new_empty(likes[name].shape) for name in task.results]


def _returned(outputs: dict[str, Any]) -> Any:
    return tuple(outputs.values()) if len(outputs) > 1 else next(iter(outputs.values()))


def _in_turn(operator: Any, fake: Any, info: Any, axes: Sequence[Any], *arguments: Any) -> Any:
    """A kernel knows nothing of a batch, so it runs once for each member."""
    pairs = list(zip(arguments, axes, strict=False))
    if info.batch_size:
        found = [
            operator(*[a if axis is None else a.select(axis, k) for a, axis in pairs])
            for k in range(info.batch_size)
        ]
    else:
        found = [fake(*[a if axis is None else a.sum(axis, dtype=a.dtype) for a, axis in pairs])]
    if isinstance(found[0], torch.Tensor):
        return torch.stack(found)[: info.batch_size], 0
    stacks = [torch.stack(parts)[: info.batch_size] for parts in zip(*found, strict=True)]
    return type(found[0])(stacks), type(found[0])([0] * len(stacks))
