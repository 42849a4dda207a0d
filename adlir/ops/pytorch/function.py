"""What `adlir.torch.op` gives. `torch.compile` traces the code of its call."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import torch

from adlir.dialects.signature import ANY, Slot, is_real
from adlir.ops.operation import Operation
from adlir.ops.pytorch.operators import Operators, torch_type
from adlir.ops.pytorch.rules import Rules, is_transformed
from adlir.runtime.dtypes import dtype_of


def _real_type(slot: Slot) -> torch.dtype | None:
    scalar = slot.pointee.only_scalar if slot.pointee else slot.scalar
    is_typed = scalar and is_real(scalar) and ANY not in slot.also
    return torch_type(dtype_of(scalar), scalar == "bf16") if scalar and is_typed else None


class TorchOperation(torch.library.CustomOpDef):
    """Unlike the bare operator, it takes a tensor for a real number and keeps its gradient."""

    def adopt(self, operators: Operators) -> None:
        self._interface = interface = operators.interface
        self._transformed = Rules(operators).transformed
        self._name_in_source = operators.operation.entry.name
        slots = list(interface.inputs.values())
        self._names = list(interface.inputs)
        self._arrays = [(k, _real_type(slot)) for k, slot in enumerate(slots) if slot.pointee]
        self._scalars = [
            (k, _real_type(slot)) for k, slot in enumerate(slots) if slot.name in operators.scalars
        ]
        ranges = {"bool": (0, 2), "u64": (0, 2**64)}
        self._integers = [
            (k, *ranges.get(slot.scalar, (-(2**63), 2**63)))
            for k, slot in enumerate(slots)
            if not (slot.pointee or slot.is_differentiable)
        ]

    def __repr__(self) -> str:
        return f"<adlir operation {self._name_in_source}({', '.join(self._interface.keywords)})>"

    def __deepcopy__(self, memo: Any) -> TorchOperation:
        return self

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        is_plain = not named and len(args) == len(self._names)
        values, device = list(args if is_plain else self._interface.bind(args, named)), None
        for k, kind in self._arrays:
            if (value := values[k]) is None:
                continue
            if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
                raise self._interface.error(f"'{self._names[k]}' must be a dense tensor")
            device = value.device if device is None or device.type == "cpu" else device
            is_other = kind is not None and value.dtype != kind and value.is_floating_point()
            if is_other and torch.is_autocast_enabled(value.device.type):
                values[k] = value.to(kind)
        for k, kind in self._scalars:
            loaded = None
            if isinstance(value := values[k], torch.Tensor):
                if value.numel() != 1 or value.is_complex():
                    raise self._interface.error(f"'{self._names[k]}' must be one real number")
                values[k], loaded = 0.0, value.reshape(()).to(device, kind)
            elif not isinstance(value, (int, float, torch.SymInt, torch.SymFloat, np.floating)):
                raise self._interface.error(f"'{self._names[k]}' must be one real number")
            values.append(loaded)
        for k, least, end in self._integers:
            values[k] = self._integer(k, values[k], least, end)
        return self._transformed(*values) if is_transformed() else self._opoverload(*values)

    def _integer(self, k: int, value: Any, least: int, end: int) -> Any:
        """PyTorch's integers have 64 bits and a sign."""
        if isinstance(value, torch.SymInt):
            return value
        if not isinstance(value, int):
            try:
                value = int(value) if isinstance(value, np.bool_) else operator.index(value)
            except TypeError:
                raise self._interface.error(f"'{self._names[k]}' must be an integer") from None
        if not least <= value < end:
            raise self._interface.error(f"'{self._names[k]}' is out of range")
        return value - 2**64 if end > 2**63 and value >= 2**63 else value


def define(operation: Operation) -> TorchOperation:
    operators = Operators(operation)
    found = operators.forward
    found.__class__ = TorchOperation  # `custom_op` is the only public way to make one
    found.adopt(operators)
    return found
