"""What an operation takes and gives, and how its launch follows from its inputs."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from math import prod
from numbers import Real
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

from adlir.dialects.hosted import RETURN
from adlir.dialects.signature import ANY
from adlir.hosted.signature import HostSignature
from adlir.runtime import dtypes
from adlir.runtime.arguments import Signature

Values = Mapping[str, Any]
"""By the names of their slots."""
_MOST_BITS = 40
Formula = Callable[[Values], Any]


class Setup(NamedTuple):
    """All of a call that does not depend on the contents of its arrays."""

    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_mem: int
    fixed: tuple[Any, ...]
    """The value of each parameter in `args`."""
    shapes: tuple[tuple[int, ...], ...]
    """Of the outputs."""


def keyword(name: str) -> str:
    """What Python calls a slot: `p.bias[2]` is `p_bias_2`."""
    return name.replace("[", "_").replace("]", "").replace(".", "_")


def _essence(given: Any) -> Any:
    if isinstance(given, FunctionType):
        cells = [cell.cell_contents for cell in given.__closure__ or () if cell != CellType()]
        known = [*cells, *map(given.__globals__.get, given.__code__.co_names), given.__defaults__]
        return _essence(given.__code__), [_essence(v) for v in known if not callable(v)]
    if isinstance(given, CodeType):
        return given.co_code, given.co_names, given.co_varnames, _essence(given.co_consts)
    if isinstance(given, tuple | list):
        return list(map(_essence, given[:64]))
    return given if isinstance(given, int | str) else None


class Interface:
    """`inputs` and `outputs` map names to slots. A name in both is updated in a copy."""

    def __init__(
        self, signature: Signature, outputs: Any, args: Any, launch: Mapping[str, Any]
    ) -> None:
        self.signature, self.error = signature, signature.error
        own = [s for s in signature.slots if s.axis < 0 and not s.is_variable]
        self._slots = slots = {s.name: s for s in own if not s.name.endswith(".")}
        if table := next((slot for slot in signature.slots if slot.members), None):
            raise self.error(f"'{table.name}' points to pointers, which an operation cannot take")
        outputs, args = self._by_slot("outputs", outputs), self._by_slot("args", args)
        if isinstance(signature, HostSignature) and signature.returned and RETURN not in outputs:
            outputs = {RETURN: (), **outputs}
        self.outputs = {name: slots[name] for name in outputs}
        self._require_outputs(args)
        likes = {name: keyword(like) for name, like in outputs.items() if isinstance(like, str)}
        self.inputs = {
            name: slot
            for name, slot in slots.items()
            if name not in args and (name not in outputs or likes.get(name) == keyword(name))
        }
        self.keywords = {keyword(name): name for name in self.inputs}
        if len(self.keywords) < len(self.inputs):
            raise self.error("two inputs have one name in Python: a member p.x is called p_x")
        self.reals = tuple(name for name, slot in self.inputs.items() if slot.is_differentiable)
        """The inputs that have derivatives."""
        self.scalars = tuple(name for name in self.reals if not slots[name].pointee)
        self.real_outputs = tuple(name for name, s in self.outputs.items() if s.is_differentiable)
        likes = {name: self._input(f"outputs[{name!r}]", like) for name, like in likes.items()}
        self._likes = {name: like for name, like in likes.items() if slots[like].pointee}
        self._shapes = {
            name: self._formula(f"outputs[{name!r}]", shape)
            if name not in likes
            else operator.itemgetter(likes[name])
            for name, shape in outputs.items()
        }
        self.fingerprint = repr([(name, _essence(shape)) for name, shape in outputs.items()])
        """It tells declarations apart whose outputs differ, as far as their text shows."""
        self._fixed = {name: self._formula(f"args[{name!r}]", v) for name, v in args.items()}
        self._launch = {what: self._formula(what, given) for what, given in launch.items()}
        self._parameters = [
            {slot.path: slot.name for slot in members if slot.name in slots}
            if members[0].whole
            else name
            for name, members in signature.parameters.items()
            if name in signature.declared and name != RETURN
        ]

    def _by_slot(self, what: str, given: Any) -> dict[str, Any]:
        if not isinstance(given := {} if given is None else given, Mapping):
            example = '{"out": "x"}' if what == "outputs" else '{"n": lambda x: len(x)}'
            raise self.error(f"{what} must be a dict by parameter, such as {example}")
        names = {keyword(name): name for name in self._slots} | {n: n for n in self._slots}
        for name in given:
            if name not in names:
                cause = f"{what} has {name!r}, which is no parameter"
                raise self.error(cause, f"the parameters are: {', '.join(self._slots)}")
        return {names[name]: value for name, value in given.items()}

    def _require_outputs(self, args: Values) -> None:
        for name, slot in self.outputs.items():
            if not slot.pointee or name in args:
                how = "also in args" if slot.pointee else "passed by value"
                raise self.error(f"'{name}' is {how}, so it cannot be an output")
        for slot in self.signature.slots:
            if slot.is_variable and (slot.name in self.signature.written):
                raise self.error(f"'{slot.name}' is written, and an operation can keep no state")
            is_written = slot.name in self.signature.written or slot.name == RETURN
            if is_written and slot.name not in self.outputs and slot.name not in args:
                hint = f'give its shape, or "{slot.name}" itself to update a copy of an input'
                raise self.error(f"'{slot.name}' is written, so it must be in outputs", hint)
        if not self.outputs:
            raise self.error("an operation needs an output")

    def _input(self, what: str, name: str) -> str:
        if name not in self.keywords:
            hint = f"the inputs are: {', '.join(self.keywords)}"
            raise self.error(f"{what} asks for '{name}', which is not an input", hint)
        if self.keywords[name] in self.scalars:
            cause = f"{what} asks for '{name}', whose derivative it would lose"
            raise self.error(cause, "compute that value before the call, and pass it as an input")
        return self.keywords[name]

    def _formula(self, what: str, given: Any) -> Formula:
        """A function gets the inputs that it names; with only `*args`, all but the real numbers."""
        if not callable(given):
            return lambda _: given
        try:
            parameters = list(inspect.signature(given).parameters.values())
        except (TypeError, ValueError):
            raise self.error(f"{what} must be a function whose parameters name inputs") from None
        kinds = {p.kind for p in parameters}
        if kinds == {inspect.Parameter.VAR_POSITIONAL}:
            return lambda values: given(
                *[None if n in self.scalars else values[n] for n in self.inputs]
            )
        names = [
            (p.name, self._input(what, p.name))
            for p in parameters
            if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
            if p.default is p.empty or p.name in self.keywords
        ]
        if inspect.Parameter.VAR_KEYWORD in kinds:
            names = [(key, name) for key, name in self.keywords.items() if name not in self.scalars]
        return lambda values: given(**{key: values[name] for key, name in names})

    def bind(self, args: Sequence[Any], named: Values) -> Sequence[Any]:
        """A value for each input, in order."""
        rest = list(self.keywords)[len(args) :]
        if len(args) > len(self.inputs) or set(named) != set(rest):
            got = ", ".join([f"{len(args)} by position", *named])
            raise self.error(f"the operation takes ({', '.join(self.keywords)}), and got {got}")
        return [*args, *[named[name] for name in rest]]

    def shapes(self, inputs: Values) -> tuple[Any, ...]:
        """Their extents may be a framework's symbols."""
        found = []
        shape: Any
        for name, formula in self._shapes.items():
            if (shape := formula(inputs)) is None:
                raise self.error(f"outputs[{name!r}] gives None, and no shape")
            if name in self._likes or bool(getattr(shape, "ndim", None)):
                shape = shape.shape
            found.append(tuple(shape) if isinstance(shape, tuple | list) else (shape,))
        return tuple(found)

    def types(self, given: Mapping[str, dtypes.DType]) -> list[dtypes.DType]:
        """Those of the outputs, from those of the inputs that are arrays."""
        found = {
            name: self._type(name, given.get(self._likes.get(name, ""))) for name in self.outputs
        }
        for name, dtype in {**given, **found}.items():
            slot, is_real = self._slots[name], dtype.kind in "fc" or dtypes.is_bfloat16(dtype)
            if is_real and ANY in slot.also and not slot.is_differentiable:
                cause = f"'{name}' holds floats, which are only moved as bytes or integers"
                raise self.error(f"{cause} and would lose their derivative", "give it their type")
        return list(found.values())

    def _type(self, name: str, like: dtypes.DType | None) -> dtypes.DType:
        slot = self.outputs[name]
        assert slot.pointee is not None
        if like is not None and (name in self.inputs or dtypes.holds(like, slot.pointee, False)):
            return like
        if slot.pointee.only_scalar is None:
            kind = "has no type" if ANY in slot.also else "mixes types"
            raise self.error(f"'{name}' {kind}, so it cannot be an output of an operation")
        return dtypes.dtype_of(slot.pointee.only_scalar)

    def setup(self, inputs: Values) -> Setup:
        launch = [self._integers(what, f(inputs)) for what, f in self._launch.items()]
        grid, block, shared = launch or [(1,), (1,), (0,)]
        fixed = tuple([self._number(name, f(inputs)) for name, f in self._fixed.items()])
        pairs = zip(self.outputs, self.shapes(inputs), strict=True)
        shapes = tuple([self._integers(f"the shape of '{name}'", s) for name, s in pairs])
        if any(prod(shape) >> _MOST_BITS for shape in shapes):
            raise self.error(f"an output of the shapes {shapes} is too large")
        return Setup(grid, block, shared[0] if shared else 0, fixed, shapes)

    def _integers(self, what: str, given: Any) -> tuple[int, ...]:
        try:
            found = tuple(
                map(operator.index, given if isinstance(given, tuple | list) else [given])
            )
            if min(found, default=0) >= 0:
                return found
        except TypeError:
            pass
        raise self.error(f"{what} must be integers that are not negative, and is {given!r}")

    def _number(self, name: str, value: Any) -> Any:
        """An array would lose its derivative here."""
        slot = self._slots[name]
        if value is not None if slot.pointee else not isinstance(value, int | float | Real):
            wanted = "None" if slot.pointee else "a Python number"
            hint = "leave it out of args, and pass it in the call"
            raise self.error(f"args[{name!r}] must give {wanted}, not {type(value).__name__}", hint)
        return value

    def arguments(self, setup: Setup, values: Values) -> list[Any]:
        """Those of the function itself, from the inputs and the arrays for the outputs."""
        values = {**values, **dict(zip(self._fixed, setup.fixed, strict=True))}
        return [
            values[p] if isinstance(p, str) else {path: values[name] for path, name in p.items()}
            for p in self._parameters
        ]
