"""clang's messages, and the refusals that they become."""

from __future__ import annotations

import re
from typing import NamedTuple

from adlir.errors import AdlirError, Place
from adlir.frontend.driver import ENTRY, MAIN, is_ours
from adlir.frontend.source import Source

_MESSAGE = re.compile(r"(.*?):(\d+):(\d+):(?:\{\S*:)? (fatal error|error|warning|note): (.*)")
_INCLUDED = re.compile(r"In file included from (.*):(\d+):")
_REQUEST = re.compile(
    r"in instantiation|in implicit|in evaluation|called by|while |.*required here"
)
_OTHER = re.compile(r"target attributes do not|nearly matches|^previous declaration|^jump bypasses")


class Message(NamedTuple):
    """An error."""

    cause: str
    places: list[Place]
    """Its own, and those of its notes."""
    requests: list[Place]
    """Its own, and outwards the uses that made the compiler look at that code."""
    others: list[Place]
    """The declarations that it is at odds with."""
    includes: list[Place]


def errors(output: str) -> list[Message]:
    found: list[Message] = []
    included: list[Place] = []
    is_warning, previous = False, ""
    for line in output.split("\n"):
        if match := _INCLUDED.fullmatch(line):
            included.insert(0, Place(match[1], int(match[2])))
        elif match := _MESSAGE.fullmatch(line):
            place = Place(match[1], int(match[2]), int(match[3]))
            is_warning = match[4] == "warning" or (is_warning and match[4] == "note")
            if match[4].endswith("error"):
                found.append(Message(match[5], [place], [place], [], included))
            elif found and not is_warning:
                found[-1].places.append(place)
                found[-1].requests.extend([place] if _REQUEST.match(match[5]) else [])
                is_other = _OTHER.search(match[5]) or previous.startswith("read of non-constexpr")
                found[-1].others.extend([place] if is_other else [])
            included, previous = [], match[5]
    return found


def failure(source: Source, output: str) -> AdlirError:
    """For a run that failed with no error at any line."""
    causes = [line.partition("error: ")[2] for line in output.splitlines() if "error: " in line]
    return AdlirError(causes[0] if causes else "the C++ compiler failed", Place(source.name))


def users_place(source: Source, places: list[Place]) -> Place:
    """The first that is in the user's code."""
    mine = (place for place in places if place.file != ENTRY and not is_ours(place.file))
    place = next(mine, Place(MAIN))
    return place._replace(file=source.name) if place.file == MAIN else place


def is_unknown_entry(message: Message) -> bool:
    is_unknown = "undeclared identifier" in message.cause or "no member named" in message.cause
    return is_unknown and message.places[0].file == ENTRY


def refusal(source: Source, entry: str | None, message: Message) -> AdlirError:
    cause, place = message.cause, users_place(source, message.places + message.includes)
    if message.places[0].file != ENTRY:
        return AdlirError(cause, place)
    if is_unknown_entry(message):
        found = re.findall(r"__global__[^;{]*?(?<!\w)(?!__)(\w+)\s*\(", source.text)
        hint = f"its kernels are: {', '.join(dict.fromkeys(found))}" if found else ""
        return AdlirError(f"there is no function '{entry}'", Place(source.name), hint)
    if "__host__ function" in cause:
        return AdlirError(f"'{entry}' is a host function, and only kernels are supported", place)
    hint = f"a template needs all its arguments, as in '{str(entry).partition('<')[0]}<float>'"
    hint += "; a name that is overloaded needs a namespace of its own"
    return AdlirError(f"'{entry}' does not name exactly one function: {cause}", place, hint)
