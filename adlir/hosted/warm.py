"""The thin path of a host function: a call that is like earlier ones replays their device work.

"Like" is as in `runtime/shortcuts.py`, with all integers equal. The second such call is recorded.
A replay still runs the host's code, and ends as soon as that asks for anything else.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from adlir.dialects.hosted import RETURN
from adlir.dialects.signature import SEED, TANGENT, Slot, is_real
from adlir.hosted.replay import Replay
from adlir.hosted.request import Request
from adlir.hosted.session import Outcome
from adlir.launches.plans import keep
from adlir.runtime.arrays import Array, as_array
from adlir.runtime.readers import Reader, write_reader
from adlir.runtime.work import Work

_MOST_FAMILIES, _MOST_KEYS, _MOST_TRIES = 8, 64, 3

Given = tuple[Any, Any, Any]
"""A call's arguments, seeds and tangents."""


@dataclass
class State:
    """Of the calls that are alike."""

    tries: int = _MOST_TRIES
    """How many more scripts may be recorded."""
    replay: Replay | None = None
    """It is None too while a thread runs it."""


class _Family(NamedTuple):
    """The calls that are made of the same Python types."""

    read: Reader
    slots: list[Slot]
    known: dict[Hashable, State]


class Ticket(NamedTuple):
    """For a call that is to be recorded."""

    state: State
    slots: list[Slot]
    values: Sequence[Any]


def _flat(given: Given) -> tuple[Any, ...]:
    args, seeds, tangents = given
    if seeds is None and tangents is None:
        return args
    return (*args, *(seeds or {}).values(), *(tangents or {}).values())


class WarmCalls:
    """Those of a function, or of one of its derivatives."""

    def __init__(self) -> None:
        self._families: dict[Hashable, list[_Family]] = {}

    def run(self, given: Given) -> Outcome | Ticket | None:
        """Without an outcome, the call must take the long path."""
        try:
            values = _flat(given)
            for family in self._families[_names(given)]:
                if found := family.read(1, 1, values, 0, None, None, False):
                    break
            else:
                return None
            state = family.known.get(found[0])
        except Exception:
            return None
        if state is None:
            keep(family.known, found[0], State(), _MOST_KEYS)
            return None
        replay = vars(state).pop("replay", None)
        if replay is None or replay.runner.settings() != replay.settings:
            return Ticket(state, family.slots, values) if state.tries > 0 else None
        if outcome := replay(found[1]):
            state.replay, state.tries = replay, _MOST_TRIES
        return outcome

    def learn(self, given: Given, request: Request) -> None:
        """From a call that has taken the long path."""
        signature, (_, seeds, tangents) = request.signature, given
        slots = [signature.parameters[name][0] for name in signature.names]
        for prefix, named in ((SEED, seeds), (TANGENT, tangents)):
            for name in named or ():
                slot = signature.parameters.get(name, [Slot(name, "ptr")])[0]
                number = signature.returned if name == RETURN else not slot.pointee and slot.scalar
                slots.append(Slot(prefix + name, number or "ptr", None if number else slot.pointee))
        hosted, values = request.hosted, _flat(given)
        is_plain = not (signature.cells or hosted.reads or hosted.sets or hosted.returns)
        families = self._families.get(_names(given), [])
        if not is_plain or any(slot.whole for slot in signature.slots):
            return
        example = (1, 1, values, 0, None, None, False)
        if len(families) < _MOST_FAMILIES and not any(_reads(f.read, example) for f in families):
            work = Work((), {s.name: array_of(s, v) for s, v in zip(slots, values, strict=True)})
            integers = {slot.name for slot in slots if not is_real(slot.scalar)}
            if (read := write_reader(example, slots, work, integers)) and (
                found := _reads(read, example)
            ):
                self._families[_names(given)] = [
                    *families,
                    _Family(read, slots, {found[0]: State()}),
                ]


def _names(given: Given) -> Hashable:
    return *(given[1] or ()), None, *(given[2] or ())


def _reads(read: Reader, example: tuple[Any, ...]) -> Any:
    try:
        return read(*example)
    except Exception:
        return None


def array_of(slot: Slot, value: Any) -> Array | None:
    return as_array(value) if slot.pointee and value is not None else None
