"""Summaries that turn up where they do not belong: another session's, or a swept one's copy."""

from collections.abc import Collection, Sequence

from foldbook.app.commands.fold import summary_writer
from foldbook.domain.blocks import adoption, orphans
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import Block, Message
from foldbook.formats.message import ParsedMessage
from foldbook.formats.summaries import is_copy, without_heading
from foldbook.formats.text import plain_text
from foldbook.formats.tokens import TokenCounter
from foldbook.store.open_session import OpenSession
from foldbook.store.unit_of_work import UnitOfWork


def adopt(
    work: UnitOfWork, origin: OpenSession, block_id: str, counter: TokenCounter | None
) -> Block:
    """Shows another session's block here, after the system prompt."""
    block = origin.session.record_of(block_id).block
    text = without_heading("".join(origin.content.texts_of([block])))
    write = summary_writer(work, text, origin.content.topic_of(block), counter)
    return work.run(adoption.adopt(work.session, origin.session, block, write))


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
        if authors := work.opened.storage.sessions.authors_of(message.fingerprint):
            text = without_heading(plain_text(parsed.body.value(), parsed.dialect))
            write = summary_writer(work, text, None, counter)
            work.run(adoption.adopt_copy(work.session, message, authors[0], write))


def hide_summary_copies(work: UnitOfWork, messages: Sequence[Message]) -> None:
    session = work.session
    if session.excluded and messages:
        swept = [session.record_of(block_id).block for block_id in session.excluded]
        arrived = [m for m in messages if not runs.contains(session.summary_copies, m.place)]
        work.run(orphans.hide_copies(copies_among(work.opened, swept, arrived)))


def copies_among(
    opened: OpenSession, blocks: Collection[Block], messages: Sequence[Message]
) -> dict[str, Runs]:
    """For each block, the places of the messages that only repeat its summary."""
    plain = [m for m in messages if m.body and not m.calls and not m.answers]
    plain = [m for m in plain if m.role != "assistant"]  # a reply that quotes one is no copy
    summarised = [block for block in blocks if block.summary]
    texts = opened.content.texts_of(plain)
    copies = {
        block.id: runs.of(m.place for m, t in zip(plain, texts, strict=True) if is_copy(t, summary))
        for block, summary in zip(summarised, opened.content.texts_of(summarised), strict=True)
    }
    return {block_id: places for block_id, places in copies.items() if places}
