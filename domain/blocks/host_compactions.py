"""Blocks that record a host's own compaction.

The host's summary is a message of the conversation like any other, and what it replaced is retired.
So the view needs no block to be the host's history. The block says what that message stands for:

    a b c d e  ->  S d e        S is recorded, a to c are retired, and b1 over a to c names S

It is active for as long as its summary is in the conversation, and nothing that it covers is.
"""

from collections.abc import Iterable

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.ids import Number
from foldbook.domain.positions import runs
from foldbook.domain.values import SYSTEM_ROLES, Block, InactiveCause, Item


def active(session: SessionAggregate) -> dict[Number, Block]:
    """Each one, by the number of its summary."""
    return {b.summary_message: b for b in session.blocks.values() if b.summary_message}


def without_their_blocks(session: SessionAggregate, items: Iterable[Item]) -> list[Item]:
    """A block has an entry only from its commit until its messages go, within one sync."""
    doubled = [block for block in active(session).values() if not _is_in_progress(session, block)]
    if not doubled:
        return list(items)
    return [item for item in items if not isinstance(item, Block) or item not in doubled]


def shown_as(session: SessionAggregate, item: Item) -> Item:
    if isinstance(item, Block) and item.summary_message and item.id in session.blocks:
        return session.message(item.summary_message)
    return item


def fault(session: SessionAggregate, block: Block) -> InactiveCause | None:
    """Why the block does not describe the conversation, if it does not."""
    if _is_recorded(session, block) and not session.is_live(session.message(block.summary_message)):
        return "detached"
    return "edited" if runs.intersection(block.covers, session.live) else None


def can_return(session: SessionAggregate, block: Block) -> bool:
    """A summary that comes back alone could be another conversation's equal opening."""
    if fault(session, block):
        return False
    summary = session.message(block.summary_message)
    companions = session.messages_at(runs.within(session.live, 1, summary.number + 1))
    if any(m != summary and m.role not in SYSTEM_ROLES for m in companions):
        return True
    # Or else it has just taken the place of its own messages again.
    last_left = max(how.version for how in session.index.retirements(block.covers).values())
    since = session.index.retirements(runs.of([summary.place]))
    return any(how.version < last_left and how.cause != "manual" for how in since.values())


def _is_in_progress(session: SessionAggregate, block: Block) -> bool:
    return not _is_recorded(session, block) and bool(runs.intersection(block.covers, session.live))


def _is_recorded(session: SessionAggregate, block: Block) -> bool:
    return block.summary_message <= session.last_number
