"""What makes a kernel a host function, and how one is called once it is compiled.

A host function is a `gpu.func` with the attribute `HOST`. Its slots are the user's parameters, then
`RETURN` if it returns anything, then a `region_slot` for each region. A pointer slot is *placed* if
`Hosted.placements` has it: the function then uses only its `mem.address`, and the caller passes an
address in the arena or on the device. Any other pointer slot is a plain array.

In every mode the compiled program is one launch of one thread. It has no buffer steps and returns
nothing: the caller supplies every array and every twin, and the function works on them in place.
So an array that is written must be the caller's working copy. After `GEOMETRY` and the slots come
those of these inputs that the function needs, in any order:

    mode       input                        of a plain array, or `RETURN`
    vjp, hvp   `gradient of NAME`           the seed on entry, or zeros; the gradient on exit
    jvp, hvp   `tangent of NAME`            the tangent on entry, or zeros; the tangent on exit
    hvp        `tangent of gradient of NAME`  zeros on entry; the product on exit

An array may have twins although it is in neither `wrt` nor `of`. A twin that the function does not
take is one that it would leave as it is. Of the names for one array, the first has the twins.

For a region, these inputs are the bases of the arena's other planes, and its own slot is the base
of the primal plane. A placed array has no inputs for twins: they are at its address in the planes,
or with the machine, and hold the same on entry and on exit as those of a plain array.

For a parameter that is passed by value, `gradient of NAME` and its tangent are buffers with the
parameter's layout, and are added to. `tangent of SLOT` is a number for each real slot, or else, if
the job has the parameter in `loaded`, `tangent of NAME` is a buffer with its layout.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from adlir.dialects.signature import INTO, TANGENT, Layout, Slot, Variable

HOST = "adlir.host"
"""On a kernel that is a host function: its `Hosted`."""
RETURN = "return"
"""The slot that points to the number that the function returns. A vector is copied there whole."""
PLANES = ("", TANGENT, INTO, TANGENT + INTO)
"""Before a name: the input for its values, tangents, adjoints, and the adjoints' tangents."""
_REGION = "region "
_NAMES = ("compared", "sets", "reads", "copied")


def region_name(number: int) -> str:
    return f"{_REGION}{number}"


def region_slot(number: int) -> Slot:
    return Slot(region_name(number), "ptr", Layout(1, ()))


def split_plane(name: str) -> tuple[int, str]:
    """The index in `PLANES` of an input, and the name of what it is a twin of."""
    plane = max(k for k, prefix in enumerate(PLANES) if name.startswith(prefix))
    return plane, name.removeprefix(PLANES[plane])


def is_region(name: str) -> bool:
    """Whether a slot or an input is a region, in any plane."""
    return split_plane(name)[1].startswith(_REGION)


class Placement(NamedTuple):
    """A pointer slot whose array is reached by its address."""

    slot: str
    region: int
    is_dereferenced: bool = True
    """Whether host code may load or store there itself."""
    is_written: bool = True
    """Whether host code or device work may write there."""


class Launched(NamedTuple):
    """A kernel that a host function launches."""

    name: str
    symbol: str
    call: tuple[Any, ...] = ()
    """If it is a library's: the place of the first call that launches it."""
    spliced: tuple[tuple[str, ...], ...] = ()
    """Kernels that compute what it would load: each one's symbol, and then the slots it serves."""

    def to_data(self) -> list[Any]:
        more = [list(self.call), list(map(list, self.spliced))] if self.call else []
        return [self.name, self.symbol, *more]

    @staticmethod
    def from_data(data: Sequence[Any]) -> Launched:
        call, spliced = data[2:] or ((), ())
        return Launched(data[0], data[1], tuple(call), tuple(map(tuple, spliced)))


@dataclass(frozen=True)
class Hosted:
    regions: int = 0
    placements: tuple[Placement, ...] = ()
    kernels: tuple[Launched, ...] = ()
    variables: tuple[Variable, ...] = ()
    """The `__device__` and `__constant__` variables whose addresses host code takes."""
    compared: tuple[str, ...] = ()
    """The pointer slots whose addresses it may compare with each other."""
    sets: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    """The host's global variables that it may set, and those that it only reads."""
    copied: tuple[str, ...] = ()
    """The vectors that it takes by reference and may move. It works on copies of them."""
    returns: str = ""
    """If it returns a vector: "host" or "device", for where that is."""

    def placement(self, slot: str) -> Placement | None:
        return next((found for found in self.placements if found.slot == slot), None)

    def sharing(self, groups: Iterable[Sequence[str]]) -> Hosted:
        """For a call in which the slots of each group have memory in common.

        If one of a group is placed, then all are, and their regions become one.
        """
        placed = {found.slot: found for found in self.placements}
        pending = list(groups)
        while group := next((g for g in pending if not placed.keys().isdisjoint(g)), None):
            pending.remove(group)
            merged = {placed[name].region for name in group if name in placed}
            for name in group:
                placed.setdefault(name, Placement(name, min(merged)))
            for name, found in placed.items():
                if found.region in merged:
                    placed[name] = found._replace(region=min(merged))
        return replace(self, placements=tuple(placed.values()))

    def to_data(self) -> dict[str, Any]:
        return {
            "regions": self.regions,
            "placements": [[s, r, int(d), int(w)] for s, r, d, w in self.placements],
            "kernels": [kernel.to_data() for kernel in self.kernels],
            "variables": [variable.to_data() for variable in self.variables],
            **{key: list(names) for key in _NAMES if (names := getattr(self, key))},
            **({"returns": self.returns} if self.returns else {}),
        }

    @staticmethod
    def from_data(data: dict[str, Any]) -> Hosted:
        return Hosted(
            data["regions"],
            tuple(Placement(s, r, bool(d), bool(w)) for s, r, d, w in data["placements"]),
            tuple(map(Launched.from_data, data["kernels"])),
            tuple(map(Variable.from_data, data["variables"])),
            returns=data.get("returns", ""),
            **{key: tuple(data.get(key, ())) for key in _NAMES},
        )
