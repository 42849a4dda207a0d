"""What `adlir.jax.op` gives."""

from __future__ import annotations

import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from adlir.dialects.signature import Slot, is_real
from adlir.ops.operation import Operation, Task
from adlir.ops.xla.calls import Call, own_type
from adlir.ops.xla.primitive import bind
from adlir.runtime import dtypes


class JaxOperation:
    def __init__(self, operation: Operation) -> None:
        self._operation, self._interface = operation, operation.interface
        self.__name__ = operation.entry.name

    def __repr__(self) -> str:
        return f"<adlir operation {self.__name__}({', '.join(self._interface.keywords)})>"

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        interface = self._interface
        pairs = zip(interface.inputs.values(), interface.bind(args, named), strict=True)
        inputs = {slot.name: self._take(slot, value) for slot, value in pairs}
        arrays = {name: v for name, v in inputs.items() if isinstance(v, jax.Array)}
        setup = interface.setup(inputs)
        kinds = interface.types({name: own_type(array.dtype) for name, array in arrays.items()})
        types = tuple(map(self._jax_type, interface.outputs, kinds))
        static = tuple((name, value) for name, value in inputs.items() if name not in arrays)
        call = Call(self._operation, Task("forward"), setup, tuple(arrays), static, types)
        found = bind(call, list(arrays.values()))
        return tuple(found) if len(found) > 1 else found[0]

    def _jax_type(self, name: str, dtype: dtypes.DType) -> Any:
        found = np.dtype(jnp.bfloat16) if dtypes.is_bfloat16(dtype) else dtype
        if jax.dtypes.canonicalize_dtype(found) != found:
            hint = 'call jax.config.update("jax_enable_x64", True) first'
            raise self._interface.error(f"'{name}' is {found}, which JAX has turned off", hint)
        return found

    def _take(self, slot: Slot, value: Any) -> Any:
        error, name = self._interface.error, slot.name
        is_array = isinstance(value, jax.Array | np.ndarray | np.generic)
        if is_array and not (jnp.issubdtype(value.dtype, np.number) or value.dtype == bool):
            raise error(f"'{name}' holds {value.dtype}, and no numbers")
        if slot.pointee:
            if not (is_array or value is None):
                raise error(f"'{name}' must be an array, not {type(value).__name__}")
            if is_array and slot.pointee.only_scalar:
                self._jax_type(name, dtypes.dtype_of(slot.pointee.only_scalar))
            return None if value is None else jnp.asarray(value)
        if is_real(slot.scalar):
            is_number = is_array or isinstance(value, int | float)
            if not is_number or np.size(value) != 1 or jnp.iscomplexobj(value):
                raise error(f"'{name}' must be one real number")
            kind = self._jax_type(name, dtypes.dtype_of(slot.scalar))
            return jnp.asarray(value, kind).reshape(())
        try:
            return int(value) if isinstance(value, np.bool_) else operator.index(value)
        except TypeError:
            cause = f"'{name}' must be an integer that is known while tracing"
            raise error(cause, "under jit, name it in static_argnames") from None
