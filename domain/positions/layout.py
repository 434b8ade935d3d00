"""Lays a conversation out with blocks in place of what they cover."""

from collections.abc import Collection

from foldbook.domain.ids import Place
from foldbook.domain.positions import runs
from foldbook.domain.positions.order import Order
from foldbook.domain.positions.runs import Run, Runs
from foldbook.domain.values import Block, block_number


def hidden_by(blocks: Collection[Block]) -> Runs:
    return runs.merged(run for block in blocks if block.hides for run in block.covers)


def lay_out(order: Order, places: Runs, blocks: Collection[Block]) -> list[Run | Block]:
    """Runs of `places` and `blocks`, in reading order.

    The places 1 to 9, with a block over 3 to 5, give `[(1, 2), block, (6, 9)]`.
    """
    rank = order.rank
    waiting = sorted((rank(b.anchor), block_number(b.id), b.id, b) for b in blocks)
    waiting.reverse()
    pieces: list[Run | Block] = []
    for first, last in order.arrange(runs.difference(places, hidden_by(blocks))):
        offset = rank(first) - first
        while waiting and waiting[-1][0] < last + offset:
            anchor_rank, _, _, block = waiting.pop()
            if (cut := anchor_rank - offset) >= first:
                pieces.append((first, Place(cut)))
                first = Place(cut + 1)
            pieces.append(block)
        pieces.append((first, last))
    return pieces + [block for _, _, _, block in reversed(waiting)]
