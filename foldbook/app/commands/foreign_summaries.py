"""Summaries that turn up where they do not belong: another session's, or a swept one's copy."""

from collections.abc import Collection, Sequence

from foldbook.app.commands.fold import summary_writer
from foldbook.domain.blocks import orphans
from foldbook.domain.errors import Refused
from foldbook.domain.events import SummaryCopiesHidden
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import SYSTEM_ROLES, Block, Message
from foldbook.formats.message import ParsedMessage, TokenCounter, plain_text
from foldbook.formats.summaries import is_copy, without_heading
from foldbook.projections.indexes import snapshots
from foldbook.store.open_session import OpenSession
from foldbook.store.unit_of_work import UnitOfWork


def adopt(
    work: UnitOfWork, origin: OpenSession, block_id: str, counter: TokenCounter | None
) -> Block:
    """Shows another session's block here, after the system prompt."""
    session = work.session
    block = origin.session.record_of(block_id).block
    inherited = session.index.block(block_id)
    is_shared = inherited is not None and inherited.block == block and not block.adopted
    if origin.session.id == session.id or block.body is None or is_shared:
        raise Refused(f"{block_id} is not a summary from another session.")
    text = without_heading(origin.texts_of([block])[0])
    claims = block.source_message_ids or list(
        map(orphans.identify, origin.session.messages_at(block.covers))
    )
    anchor = 0
    for item in session.view:
        if isinstance(item, Block) or item.role not in SYSTEM_ROLES:
            break
        anchor = item.place
    write = summary_writer(work, text, origin.topic_of(block), counter)
    return work.run(orphans.adopt(session, origin.session.id, claims, write, anchor=anchor))


def adopt_copies(
    work: UnitOfWork,
    parsed_messages: Sequence[ParsedMessage],
    messages: Sequence[Message],
    counter: TokenCounter | None,
) -> None:
    """A new message that is another session's summary becomes a block that says so."""
    for parsed, message in zip(parsed_messages, messages, strict=True):
        if parsed.summary_of is None:
            continue
        authors = snapshots.authors_of(work.opened.db, message.fingerprint)
        if authors and not orphans.is_own_summary(work.session, message.fingerprint):
            text = without_heading(plain_text(parsed.body.value(), parsed.dialect))
            write = summary_writer(work, text, None, counter)
            work.run(
                orphans.adopt(work.session, authors[0], (), write, anchor=message.place, copy=True)
            )


def hide_summary_copies(work: UnitOfWork, messages: Sequence[Message]) -> None:
    session = work.session
    if session.excluded and messages:
        swept = [session.record_of(block_id).block for block_id in session.excluded]
        arrived = [m for m in messages if not runs.contains(session.summary_copies, m.place)]
        if copies := copies_among(work.opened, swept, arrived):
            work.emit(SummaryCopiesHidden(summary_copies=copies))


def copies_among(
    opened: OpenSession, blocks: Collection[Block], messages: Sequence[Message]
) -> dict[str, Runs]:
    """For each block, the places of the messages that only repeat its summary."""
    plain = [m for m in messages if m.body and not m.calls and not m.answers]
    plain = [m for m in plain if m.role != "assistant"]  # a reply that quotes one is no copy
    summarised = [block for block in blocks if block.summary]
    texts = opened.texts_of(plain)
    copies = {
        block.id: runs.of(m.place for m, t in zip(plain, texts, strict=True) if is_copy(t, summary))
        for block, summary in zip(summarised, opened.texts_of(summarised), strict=True)
    }
    return {block_id: places for block_id, places in copies.items() if places}
