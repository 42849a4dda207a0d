"""adlir's dialects and passes, for `xdsl-opt` to find."""

from collections.abc import Callable
from typing import TypeVar

from xdsl.universe import Universe

from adlir.dialects import ad, host, mem, ptx, rt, simt
from adlir.passes.registry import PASSES

T = TypeVar("T")
_DIALECTS = (mem.Mem, simt.Simt, ad.Ad, host.Host, rt.Rt, ptx.Ptx)


def _giving(value: T) -> Callable[[], T]:
    return lambda: value


UNIVERSE = Universe(
    all_dialects={d.name: _giving(d) for d in _DIALECTS},
    all_passes={name: _giving(kind) for name, kind in PASSES.items()},
)
