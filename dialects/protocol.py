"""How a compiled host function talks to its run time. `backends/host_runtime/call.h` agrees.

The function gets a `Call`, which is a row of 64-bit `FIELDS`. A *site* is an operation that may
fail or may need Python. To ask Python, the code puts operands in `words` and calls `serve` with
the site's number, or with a chore's. Results come back in the same words.

Each byte of the arena has a tag. It is `LIVE` while the byte is allocated, and says whether the
byte is part of a real that has a derivative. The plane of kinds says the same of the adjoints.
"""

from enum import IntEnum

from adlir.dialects.signature import SCALAR_BYTES

PRIMAL, TANGENTS, ADJOINTS, SECONDS, TAGS, KINDS = range(6)
"""The planes. The first four are those of `hosted.PLANES`."""
FIELDS = (
    *("primal", "tangents", "adjoints", "seconds", "tags", "kinds", "top", "capacity"),
    *("base", "cursor", "end", "locals", "words", "serve", "is_served"),
    *("fault", "site", "address", "moved", "script", "registers", "is_committed"),
)
CLASSES = 160
"""The heads of so many lists of free blocks follow the fields."""
FEWEST_WORDS = 4
POLL, NEXT_SLAB, PREVIOUS_SLAB, START, FINISH = -1, -2, -3, -4, -5
CALLERS = 4
"""The space of a block that holds an array of the caller's. It follows `rt.SPACES`."""

LIVE, FIRST, KIND_BITS = 1, 2, 0x1C
REALS = ("f16", "bf16", "f32", "f64")


class Fault(IntEnum):
    NONE = 0
    RAISED = 1
    """In Python."""
    FAILED = 2
    """For the cause that the site gives."""
    OUT_OF_BOUNDS = 3
    BAD_ADDRESS = 4
    NO_MEMORY = 5
    BAD_RELEASE = 6
    TORN = 7
    PUNNED = 8
    DIVERGED = 9
    """From its script."""
    DRIVER_ERROR = 10


class Opcode(IntEnum):
    """The instructions of a script, which serves requests in Python's place. Operands are
    registers. A test that fails ends the call as `DIVERGED`."""

    REQUEST = 0
    """Tests the site. The instructions up to the next such serve it."""
    SAME = 1
    """Tests that a word, by its number, has a value."""
    TAKE = 2
    """Copies a word to a register."""
    GIVE = 3
    """Sets a word."""
    WIDEN = 4
    """Sets a word to the double for the real at an address, of a kind."""
    MATCH = 5
    """Tests that two addresses hold the same bytes, for a length."""
    ANY = 6
    """Tests that it is as given whether an address and a length hold a bit that is set."""
    APART = 7
    """Tests that two addresses, each followed by its length, do not overlap."""
    MOVE = 8
    SET = 9
    ADD = 10
    """These three are `memmove`, `memset` and `adlir_host_add`."""
    DRIVER = 11
    """Calls a function of CUDA's driver."""
    PYTHON = 12
    """Has Python run the step with this number."""
    COMMIT = 13
    """Notes that the caller's arrays may change from here on."""


def tags_of(scalar: str) -> bytes:
    """Those of a real that has a derivative."""
    rest = LIVE | (REALS.index(scalar) + 1) << 2
    return bytes([rest | FIRST, *[rest] * (SCALAR_BYTES[scalar] - 1)])
