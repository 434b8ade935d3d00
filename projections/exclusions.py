"""The excluded-block filter: what sweeps have taken out of the live view and the ref map."""

from collections.abc import Iterable
from typing import NamedTuple

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import Block
from foldbook.projections.indexes import sweeps
from foldbook.projections.tables import Projection

PROJECTION = Projection("excluded-blocks", 1, (sweeps.EXCLUSIONS,), sweeps.project)


class ExclusionFilter(NamedTuple):
    block_ids: frozenset[str]
    summary_copies: Runs  # ordinary messages that only repeat a swept summary

    @classmethod
    def of(cls, session: SessionAggregate) -> "ExclusionFilter":
        return cls(frozenset(session.excluded), session.summary_copies)

    def kept_blocks(self, blocks: Iterable[Block]) -> list[Block]:
        return [block for block in blocks if block.id not in self.block_ids]

    def kept_places(self, places: Runs) -> Runs:
        return runs.difference(places, self.summary_copies)
