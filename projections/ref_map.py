"""The ref map: which refs are in use, and where the message of any ref stands."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Literal, NamedTuple

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.ids import Number, Place
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Run, Runs
from foldbook.domain.refs import places_in_use
from foldbook.domain.values import Block, Message
from foldbook.projections.exclusions import ExclusionFilter
from foldbook.projections.indexes import message_index
from foldbook.projections.tables import Projection

PROJECTION = Projection("ref-map", 1, message_index.TABLES, message_index.project)

Status = Literal["live", "folded", "retired", "excluded", "absent"]


class Standing(NamedTuple):
    status: Status
    block: str | None  # the shown block that covers it, unless it is in the view


class RefMap(NamedTuple):
    in_use: tuple[Run, ...]  # the places whose refs are taken, in reading order
    live: Runs
    current_message_at: Mapping[Place, Number]
    blocks: tuple[Block, ...]
    exclusions: ExclusionFilter

    @classmethod
    def of(cls, session: SessionAggregate) -> "RefMap":
        exclusions = ExclusionFilter.of(session)
        return cls(
            tuple(session.order.arrange(places_in_use(session))),
            session.live,
            MappingProxyType(dict(session.current_message_at)),
            tuple(exclusions.kept_blocks(session.blocks.values())),
            exclusions,
        )

    def standings(self, messages: Sequence[Message]) -> list[Standing]:
        wanted = runs.of(message.place for message in messages)
        covering: dict[Place, Block] = {}
        # Where two blocks cover a place, the one that hides it comes last, and wins.
        for block in sorted(self.blocks, key=lambda block: (block.hides, block.id)):
            for place in runs.numbers(runs.intersection(wanted, block.covers)):
                covering[place] = block
        return [self._standing(message, covering.get(message.place)) for message in messages]

    def _standing(self, message: Message, block: Block | None) -> Standing:
        place, block_id = message.place, block.id if block else None
        is_replaced = self.current_message_at.get(place, Number(place)) != message.number
        if message.body is None:
            return Standing("absent", block_id)
        if block and block.kind == "host" and not is_replaced:
            return Standing("folded", block_id)
        if is_replaced or not runs.contains(self.live, place):
            return Standing("retired", block_id)
        if runs.contains(self.exclusions.summary_copies, place):
            return Standing("excluded", block_id)
        return Standing("folded", block_id) if block and block.hides else Standing("live", None)
