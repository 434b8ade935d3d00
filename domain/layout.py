"""Lays a conversation out with blocks in place of what they cover."""

from collections.abc import Collection

from foldbook.domain import runs
from foldbook.domain.order import END, Order
from foldbook.domain.runs import Run, Runs
from foldbook.domain.state import block_number
from foldbook.domain.values import Block


def hidden_by(blocks: Collection[Block]) -> Runs:
    return runs.merged(run for block in blocks if block.hides for run in block.covers)


def lay_out(order: Order, places: Runs, blocks: Collection[Block]) -> list[Run | Block]:
    """Runs of `places` and `blocks`, in reading order."""
    visible = runs.difference(places, hidden_by(blocks))
    pieces: list[Run | Block] = []
    done = 0
    for block in sorted(blocks, key=lambda b: (order.rank(b.anchor), block_number(b.id), b.id)):
        rank = order.rank(block.anchor)
        pieces += order.arrange(visible, done, rank + 1)
        pieces.append(block)
        done = rank
    pieces += order.arrange(visible, done, END)
    return pieces
