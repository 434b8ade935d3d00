"""Taking in a summary that another session wrote. A sweep can then prove that it is foreign."""

from itertools import takewhile

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks import build, orphans, ranges
from foldbook.domain.blocks.folds import WriteSummary
from foldbook.domain.errors import Refused
from foldbook.domain.events import BlockCommitted, Decision
from foldbook.domain.ids import NO_PLACE
from foldbook.domain.values import SYSTEM_ROLES, Block, Item, Message, place_of


def adopt(
    session: SessionAggregate, origin: SessionAggregate, theirs: Block, write: WriteSummary
) -> Decision[Block]:
    """Shows another session's block here, after the system prompt."""
    ours = session.index.block(theirs.id)
    is_shared = ours is not None and ours.block == theirs and not theirs.adopted  # by a fork
    if origin.id == session.id or theirs.summary is None or is_shared:
        raise Refused(f"{theirs.id} is not a summary from another session.")
    covered = origin.messages_at(theirs.covers)
    ids = theirs.source_message_ids or list(map(orphans.identify, covered))
    prompts = list(takewhile(_comes_first, ranges.entries(session)))
    anchor = place_of(prompts[-1]) if prompts else NO_PLACE
    block = build.adopted(session, origin.id, write(build.next_block_id(session)), anchor, ids)
    yield BlockCommitted(block=block)
    return block


def adopt_copy(
    session: SessionAggregate, message: Message, author: str, write: WriteSummary
) -> Decision[None]:
    """A new message is a summary that session `author` wrote. It becomes a block that says so."""
    if not orphans.is_own_summary(session, message.fingerprint):  # a fork shares its parent's
        summary = write(build.next_block_id(session))
        yield BlockCommitted(block=build.copy(session, author, summary, message.place))


def _comes_first(item: Item) -> bool:
    if isinstance(item, Block):
        return False
    return item.role in SYSTEM_ROLES or (item.trait == "compaction" and not item.calls)
