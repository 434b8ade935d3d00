"""Summaries that may quote a message which has been retired by hand.

An agent knows nothing of such a retirement, so a summary that it writes afterwards is no safer than
one from before. Neither is given to a model again, though the compaction itself did happen.
"""

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import Block


def retired_by_hand(session: SessionAggregate) -> Runs:
    gone = session.index.retirements(runs.difference(session.all_places, session.live))
    return runs.of(place for place, how in gone.items() if how.cause == "manual")


def may_quote(block: Block, places: Runs) -> bool:
    """An agent's summary has also read the messages that it left in place."""
    read = runs.union(block.covers, block.spared) if block.kind == "imported" else block.covers
    return block.hides and bool(runs.intersection(read, places))


def is_withdrawn(session: SessionAggregate, block: Block, retired: Runs) -> bool:
    """Whether this is a compaction that its agent still has, but whose summary is kept back."""
    return (
        block.kind == "imported"
        and block.id not in session.excluded
        and may_quote(block, retired)
        and session.cause_of(block) in (None, "distilled", "edited")
        and bool(runs.intersection(block.covers, session.live))
    )
