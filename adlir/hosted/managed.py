"""Memory that both host code and kernels use. It lives in the arena, and visits the device."""

from __future__ import annotations

from bisect import bisect_right, insort
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from adlir.errors import Place
from adlir.hosted.transfers import Transfers
from adlir.machine.sums import Found


@dataclass(eq=False)
class Block:
    address: int
    nbytes: int
    mirror: int = 0
    """Its address on the device, once a kernel has had it."""


Moves = list[tuple[Block, int]]
"""Each with its ticket."""


class Managed:
    def __init__(self, transfers: Transfers) -> None:
        self.transfers, self.machine = transfers, transfers.machine
        self._blocks: list[Block] = []
        self._launches: dict[int, tuple[Moves, Moves]] = {}
        """By ticket, the uploads and the downloads around those that may be reversed."""

    def add(self, address: int, nbytes: int) -> None:
        insort(self._blocks, Block(address, nbytes), key=_start)

    def remove(self, address: int, where: Place) -> None:
        block = self._blocks.pop(bisect_right(self._blocks, address, key=_start) - 1)
        if block.mirror:
            self.machine.release(block.mirror, where)

    def find(self, address: int, where: Place) -> Block | None:
        """The block that this points into or just past, with its mirror."""
        k = bisect_right(self._blocks, address, key=_start)
        if not k or address > (block := self._blocks[k - 1]).address + block.nbytes:
            return None
        block.mirror = block.mirror or self.machine.allocate(max(block.nbytes, 1), where)
        return block

    def around(
        self,
        launch: Callable[[], int],
        used: Sequence[Block],
        written: Sequence[Block],
        where: Place,
    ) -> int:
        mode = self.transfers.arena.mode

        def move(how: Callable[..., int], blocks: Sequence[Block]) -> Moves:
            return [
                (block, how(block.address, block.mirror, block.nbytes, where, mode != "forward"))
                for block in dict.fromkeys(blocks)
                if block.nbytes
            ]

        uploads, ticket = move(self.transfers.upload, used), launch()
        downloads = move(self.transfers.download, written)
        if mode in ("vjp", "hvp"):
            self._launches[ticket] = uploads, downloads
        return ticket

    def reverse(self, ticket: int) -> Found:
        """Any launch, as `Machine.reverse` does."""
        uploads, downloads = self._launches.pop(ticket, ((), ()))
        for block, move in reversed(downloads):
            self.transfers.reverse_download(block.address, block.nbytes, move)
        adjoints = self.machine.reverse(ticket)
        for block, move in reversed(uploads):
            self.transfers.reverse_upload(block.address, block.nbytes, move)
        return adjoints


def _start(block: Block) -> int:
    return block.address
