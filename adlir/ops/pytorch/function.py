"""What `adlir.torch.op` gives. `torch.compile` traces the code of its call."""

from __future__ import annotations

from typing import Any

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
        self._function = Rules(operators).function
        self._name_in_source = operators.operation.entry.name
        slots = list(interface.inputs.values())
        self._names = list(interface.inputs)
        self._arrays = [(k, _real_type(slot)) for k, slot in enumerate(slots) if slot.pointee]
        self._scalars = [
            (k, _real_type(slot)) for k, slot in enumerate(slots) if slot.name in operators.scalars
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
            if not isinstance(value, torch.Tensor):
                cause = f"'{self._names[k]}' must be a tensor, not {type(value).__name__}"
                raise self._interface.error(cause)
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
            values.append(loaded)
        return self._function.apply(*values) if is_transformed() else self._opoverload(*values)


def define(operation: Operation) -> TorchOperation:
    operators = Operators(operation)
    found = operators.forward
    found.__class__ = TorchOperation  # `custom_op` is the only public way to make one
    found.adopt(operators)
    return found
