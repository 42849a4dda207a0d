"""Puts a refusal that names the arguments of a library's kernels into the user's terms."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from adlir.errors import AdlirError
from adlir.variants import Entry

_OF_FUNCTOR = re.compile(r".*\b(?:f|op|test|before|same)\.(.+)")
"""Our headers keep the user's functors under these names."""


@contextmanager
def in_users_terms(function: Entry, kernels: Sequence[Entry]) -> Iterator[None]:
    try:
        yield
    except AdlirError as refusal:
        ours, users = (
            {
                slot.name
                for e in (function, *kernels)
                if bool(e.call) == k
                for slot in e.signature.slots
            }
            for k in (True, False)
        )

        def renamed(quoted: re.Match[str]) -> str:
            if (name := quoted[1].rpartition(" ")[2]) not in ours - users:
                return quoted[0]
            member = _OF_FUNCTOR.fullmatch(name)
            return f"the functor's '{member[1]}'" if member else "a range of this Thrust call"

        refusal.cause, refusal.hint = (
            re.sub(r"'([\w.\[\] ]+)'", renamed, text) for text in (refusal.cause, refusal.hint)
        )
        if "Thrust" in refusal.cause:
            refusal.hint = refusal.hint.removesuffix(", and the grid")
        raise
