"""A long list of entries, of which only the wanted stretch is ever read."""

from bisect import bisect_right
from collections.abc import Collection, Iterator
from itertools import accumulate, islice

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.positions import runs
from foldbook.domain.positions.layout import hidden_by, lay_out
from foldbook.domain.positions.runs import Run, Runs
from foldbook.domain.values import Block, Item, Message
from foldbook.projections.exclusions import ExclusionFilter


class Layout:
    """It reads from its session when asked, so that must stay at the same version."""

    def __init__(self, session: SessionAggregate, places: Runs, blocks: Collection[Block]) -> None:
        self._session = session
        self._pieces = lay_out(session.order, places, blocks)
        sizes = (1 if isinstance(p, Block) else p[1] - p[0] + 1 for p in self._pieces)
        self._starts = [0, *accumulate(sizes)]

    @classmethod
    def of_view(cls, session: SessionAggregate) -> "Layout":
        """The live view, and among it the blocks that have no summary to send."""
        exclusions = ExclusionFilter.of(session)
        blocks = exclusions.kept_blocks(session.blocks.values())
        places = runs.difference(exclusions.kept_places(session.live), hidden_by(blocks))
        stale = session.messages_at(runs.intersection(places, stale_places(session)))
        unsent = runs.of(message.place for message in stale if message.kind == "reasoning")
        return cls(session, runs.difference(places, unsent), blocks)

    @classmethod
    def of_block(cls, session: SessionAggregate, block: Block) -> "Layout":
        """What a block directly stands for."""
        return cls(session, block.covers, session.children_of(block))

    def __len__(self) -> int:
        return self._starts[-1]

    def items(self, start: int, stop: int) -> list[Item]:
        pieces: list[Run | Block] = []
        for index in range(bisect_right(self._starts, start) - 1, len(self._pieces)):
            piece, offset = self._pieces[index], self._starts[index]
            if offset >= stop:
                break
            if isinstance(piece, Block):
                pieces.append(piece)
            else:
                first = piece[0] + max(0, start - offset)
                pieces += runs.span(first, min(piece[1], piece[0] + stop - offset - 1))
        messages = iter(self._session.messages_at(p for p in pieces if not isinstance(p, Block)))
        items: list[Item] = []
        for piece in pieces:
            items += (
                [piece] if isinstance(piece, Block) else islice(messages, piece[1] - piece[0] + 1)
            )
        return items

    def names(self) -> Iterator[int | Block]:
        """Each message's number, and each block. This reads nothing."""
        current = self._session.current_message_at
        for piece in self._pieces:
            if isinstance(piece, Block):
                yield piece
            else:
                yield from (current.get(place, place) for place in runs.numbers([piece]))

    def position_of(self, item: Item) -> int | None:
        if isinstance(item, Message) and not self._session.is_current(item):
            return None
        for piece, offset in zip(self._pieces, self._starts, strict=False):
            if isinstance(piece, Block):
                if isinstance(item, Block) and (piece.id, piece.body) == (item.id, item.body):
                    return offset
            elif isinstance(item, Message) and piece[0] <= item.place <= piece[1]:
                return offset + item.place - piece[0]
        return None


def stale_places(session: SessionAggregate) -> Runs:
    """Those whose messages are sent without their signed thinking."""
    return () if session.profile.keep_stale_thinking else session.stale_thinking
