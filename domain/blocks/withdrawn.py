"""Summaries that may quote a message which has been retired by hand.

An agent knows nothing of such a retirement, so a summary that it writes afterwards is no safer than
one from before. Neither is given to a model again, though the compaction itself did happen.
"""

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.ids import Place
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import Block


def retired_by_hand(session: SessionAggregate) -> Runs:
    gone = session.index.retirements(runs.difference(session.all_places, session.live))
    return runs.of(place for place, how in gone.items() if how.cause == "manual")


def may_quote(session: SessionAggregate, block: Block, places: Runs) -> bool:
    """An agent's summary has also read the prompts that it left in place, as Codex does."""
    if not (block.hides and places):
        return False
    if block.kind != "imported":
        return bool(runs.intersection(block.covers, places))
    read = runs.union(block.covers, block.spared)
    # A prompt that is ahead of the first reply, or was retired already, is not noted as spared.
    just_ahead = runs.intersection(runs.of(Place(first - 1) for first, _ in read), places)
    return bool(runs.intersection(read, places)) or any(
        message.role == "user" for message in session.messages_at(just_ahead)
    )


def is_withdrawn(session: SessionAggregate, block: Block, retired: Runs) -> bool:
    """Whether this is a compaction that its agent still has, but whose summary is kept back."""
    return (
        block.kind == "imported"
        and block.id not in session.excluded
        and may_quote(session, block, retired)
        and session.cause_of(block) in (None, "distilled", "edited")
        and bool(runs.intersection(block.covers, session.live))
    )
