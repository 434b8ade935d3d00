"""What each fold or compaction took out of the model's context."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from foldbook.app.arguments import to_datetime
from foldbook.app.entries import Entry, Part, entries_of
from foldbook.app.findings import Dropped, DroppedPrompt
from foldbook.app.queries.describe import covered_messages
from foldbook.app.queries.file_names import FileNames
from foldbook.domain import events
from foldbook.domain.errors import InvalidInput
from foldbook.domain.positions import runs
from foldbook.domain.requests import context_tokens
from foldbook.domain.values import EVERY_PART, Block, BlockRecord, Item, Message
from foldbook.formats.summaries import without_heading
from foldbook.formats.text import as_typed
from foldbook.formats.word_overlap import Wording
from foldbook.store.open_session import OpenSession

_EVENTS_TO_SETTLE = 256


class _Settled(NamedTuple):
    """The view once the host has put back what it puts back after a compaction."""

    opened: OpenSession
    input_tokens: int | None  # of the request that sent it


def dropped(opened: OpenSession, block_id: str | None) -> list[Dropped]:
    """Oldest first."""
    if block_id is None:
        return [describe(opened, record) for record in compactions(opened)]
    record = opened.session.record_of(block_id)
    if not _is_compaction(record):
        raise InvalidInput(
            f"{block_id} hides none of this session's messages, so it dropped nothing."
        )
    return [describe(opened, record)]


def compactions(opened: OpenSession) -> list[BlockRecord]:
    return list(filter(_is_compaction, opened.index.blocks()))


def typed_text(entry: Entry) -> str:
    """What the person wrote in a message, without what the host put beside it."""
    if entry.role != "user":
        return ""
    own = (part.text for part in entry.parts if part.kind == "text" and not part.injected)
    return "\n".join(map(as_typed, own)).strip()


def _is_compaction(record: BlockRecord) -> bool:
    return record.block.is_compaction and record.cause != "left-behind"


def describe(
    opened: OpenSession, record: BlockRecord, only: Callable[[Message], bool] = bool
) -> Dropped:
    """`only` picks the messages whose prompts and files are given."""
    block, before = record.block, opened.past_copy(record.version - 1)
    after, input_tokens = _settled(opened, record)
    gone = _covered_in(before.live_view.items, block)
    left = entries_of(opened, [message for message in gone if only(message)])
    stayed = entries_of(opened, after.live_view.items)
    summary = _summary_of(opened, block)
    wording = Wording(summary)
    # Some hosts send a prompt again after the summary.
    still_there = set(map(typed_text, entries_of(opened, _copies(opened, after, record))))
    names = FileNames(opened.content.project)
    used, kept = names.used_in(_parts(left)), names.used_in(_parts(stayed))
    files = [name for name in used if name not in kept]
    return Dropped(
        block=block.id,
        version=record.version,
        at=to_datetime(opened.storage.log.event_at(opened.session.id, record.version).at),
        state=opened.session.state_of(block),
        tokens_before=context_tokens(before.session, before.live_view.tokens),
        tokens_after=input_tokens or context_tokens(after.session, after.live_view.tokens),
        counted=before.session.last_request.unestimated_tokens is not None,
        messages=len(gone),
        has_summary=bool(summary),
        prompts=[p for p in _prompts(left, wording) if p.text not in still_there],
        no_longer_quoted=list(_no_longer_quoted(opened, before, block, wording, only)),
        files=files,
        edited_files=[name for name in files if used[name]],
        project=opened.content.project,
    )


def _covered_in(view: Sequence[Item], block: Block) -> list[Message]:
    return [m for m in view if isinstance(m, Message) and runs.contains(block.covers, m.place)]


def _settled(opened: OpenSession, record: BlockRecord) -> _Settled:
    """Follows the events after a block up to the next reply, and looks for that reply's request."""
    session = opened.session
    version, is_answered = record.version, False
    last = min(session.version, version + _EVENTS_TO_SETTLE)
    for stamped in opened.storage.log.events(session.id, version, last):
        event = stamped.event
        if isinstance(event, events.BlockCommitted):
            break
        if isinstance(event, events.RequestSent) and event.view >= record.version:
            if event.view <= version:
                return _Settled(opened.at(event.view), event.usage.input_tokens)
            break
        if isinstance(event, events.MessagesRecorded):
            is_answered = is_answered or any(m.role == "assistant" for m in event.messages)
        elif not isinstance(event, (events.RequestSent, events.ThinkingChecked)):
            is_answered = is_answered or not stamped.is_imported
        if not is_answered:
            version = stamped.version
    # With no request to go by, only a host's own additions belong to its compaction.
    return _Settled(opened.at(version if record.block.is_from_a_source else record.version), None)


def _copies(opened: OpenSession, after: OpenSession, record: BlockRecord) -> list[Message]:
    """The messages that a source recorded as part of the compaction itself."""
    if not record.block.is_from_a_source:
        return []
    log, session_id = opened.storage.log, opened.session.id
    commit, *later = log.events(session_id, record.version - 1, after.session.version)
    return [
        message
        for stamped in later
        if stamped.at == commit.at and isinstance(stamped.event, events.MessagesRecorded)
        for message in stamped.event.messages
        if message.body
    ]


def _prompts(entries: Sequence[Entry], summary: Wording) -> Iterator[DroppedPrompt]:
    for entry in entries:
        if text := typed_text(entry):
            wording = Wording(text)
            yield DroppedPrompt(entry.ref, text, summary.quotes(wording), summary.share_of(wording))


def _no_longer_quoted(
    opened: OpenSession,
    before: OpenSession,
    block: Block,
    summary: Wording,
    only: Callable[[Message], bool],
) -> Iterator[DroppedPrompt]:
    for child in before.session.shown_blocks:
        if child.id in block.children and (text := _summary_of(opened, child)):
            earlier = Wording(text)
            typed = filter(_may_be_typed, covered_messages(before.session, child))
            for prompt in _prompts(entries_of(opened, [m for m in typed if only(m)]), summary):
                if not prompt.quoted and earlier.quotes(Wording(prompt.text)):
                    yield prompt


def _may_be_typed(message: Message) -> bool:
    is_talk = message.role == "user" and not message.kind
    return is_talk and message.injected != EVERY_PART and bool(message.body)


def _summary_of(opened: OpenSession, block: Block) -> str:
    entries = entries_of(opened, [block] if block.summary else [])
    texts = [part.text for part in _parts(entries) if part.kind == "text"]
    return without_heading("\n".join(texts)).strip()


def _parts(entries: Sequence[Entry]) -> list[Part]:
    return [part for entry in entries for part in entry.parts]
