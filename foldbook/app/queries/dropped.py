"""What each fold or compaction took out of the model's context."""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

from foldbook.app.arguments import to_datetime
from foldbook.app.entries import Entry, Part, entries_of
from foldbook.app.findings import Dropped, DroppedPrompt
from foldbook.app.queries import cut_copies
from foldbook.app.queries.aftermath import settled
from foldbook.app.queries.file_names import FileNames
from foldbook.app.queries.prompts import EarlierPrompts, Typed, typed_among
from foldbook.domain import events
from foldbook.domain.errors import InvalidInput
from foldbook.domain.positions import runs
from foldbook.domain.requests import context_tokens
from foldbook.domain.values import Block, BlockRecord, Item, Message
from foldbook.formats.summaries import without_heading
from foldbook.formats.word_overlap import Wording
from foldbook.projections.indexes.compactions import UNDONE
from foldbook.store.open_session import OpenSession
from foldbook.store.past_copy import PastCopy


class Reused:
    """What each compaction leaves for the next, when several are described in order."""

    def __init__(self) -> None:
        self.prompts = EarlierPrompts()
        self.before, self.after = PastCopy(), PastCopy()


def dropped(opened: OpenSession, block_id: str | None) -> list[Dropped]:
    """Oldest first."""
    if block_id is None:
        reused = Reused()
        return [describe(opened, record, reused=reused) for record in compactions(opened)]
    record = opened.session.record_of(block_id)
    if not _is_compaction(record):
        raise InvalidInput(
            f"{block_id} hides none of this session's messages, so it dropped nothing."
        )
    return [describe(opened, record)]


def compactions(opened: OpenSession) -> list[BlockRecord]:
    return list(filter(_is_compaction, opened.index.blocks()))


def _is_compaction(record: BlockRecord) -> bool:
    return record.block.is_compaction and record.cause != "left-behind"


def describe(
    opened: OpenSession,
    record: BlockRecord,
    only: Callable[[Message], bool] = bool,
    reused: Reused | None = None,
) -> Dropped:
    """`only` picks the messages whose prompts and files are given."""
    block, reused = record.block, reused or Reused()
    version, input_tokens, _ = settled(opened, record)
    before, after = reused.before.at(opened, record.version - 1), reused.after.at(opened, version)
    gone = _covered_in(before.live_view.items, block)
    shown = list(filter(only, gone))
    left = entries_of(opened, shown)
    stayed = entries_of(opened, after.live_view.items)
    summary = _summary_of(opened, block)
    wording = Wording(summary)
    # Some hosts send a prompt again after the summary.
    still_there = {typed.text for typed in typed_among(opened, _copies(opened, after, record))}
    prompts = [_judged(typed, wording) for typed in _typed(opened, shown)]
    spared = list(_typed(opened, list(filter(only, _spared(before, block, gone)))))
    quoted_before = _quoted_before(opened, before, block, reused.prompts)
    judged_again = (_judged(typed, wording) for typed in quoted_before if only(typed.message))
    names = FileNames(opened.content.project)
    used, kept = names.used_in(_parts(left)), names.used_in(_parts(stayed))
    files = [name for name in used if name not in kept]
    return Dropped(
        block=block.id,
        version=record.version,
        at=to_datetime(opened.storage.log.event_at(opened.session.id, record.version).at),
        state=opened.session.state_of(block),
        undone=record.cause in UNDONE,
        tokens_before=context_tokens(before.session, before.live_view.tokens),
        tokens_after=input_tokens or context_tokens(after.session, after.live_view.tokens),
        counted=before.session.last_request.is_counted,
        messages=len(gone),
        has_summary=bool(summary),
        prompts=[prompt for prompt in prompts if prompt.text not in still_there],
        prompts_kept=sum(prompt.text in still_there for prompt in prompts) + len(spared),
        no_longer_quoted=[prompt for prompt in judged_again if not prompt.quoted],
        files=files,
        edited_files=[name for name in files if used[name]],
        project=opened.content.project,
    )


def _typed(opened: OpenSession, messages: Sequence[Message]) -> Iterator[Typed]:
    return typed_among(opened, cut_copies.without_them(opened, messages))


def _covered_in(view: Sequence[Item], block: Block) -> list[Message]:
    return [m for m in view if isinstance(m, Message) and runs.contains(block.covers, m.place)]


def _spared(before: OpenSession, block: Block, gone: list[Message]) -> list[Message]:
    """What a host left in place among the messages that it dropped, as Codex does prompts."""
    if not gone or not block.is_from_a_source:
        return []
    earlier = takewhile(lambda item: item is not gone[-1], before.live_view.items)
    return [
        m for m in earlier if isinstance(m, Message) and not runs.contains(block.covers, m.place)
    ]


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


def _judged(typed: Typed, summary: Wording) -> DroppedPrompt:
    if typed.kind == "image":
        return DroppedPrompt(typed.ref, typed.text, False, 0.0, typed.kind)
    wording = Wording(typed.text)
    quoted, overlap = summary.quotes(wording), summary.share_of(wording)
    return DroppedPrompt(typed.ref, typed.text, quoted, overlap, typed.kind)


def _quoted_before(
    opened: OpenSession, before: OpenSession, block: Block, earlier: EarlierPrompts
) -> Iterator[Typed]:
    for child in before.session.shown_blocks:
        if child.id in block.children and (text := _summary_of(opened, child)):
            found = earlier.quoted_by(Wording(text), child, opened, before.session)
            yield from (typed for typed in found if typed.kind not in ("command", "image"))


def _summary_of(opened: OpenSession, block: Block) -> str:
    entries = entries_of(opened, [block] if block.summary else [])
    texts = [part.text for part in _parts(entries) if part.kind == "text"]
    return without_heading("\n".join(texts)).strip()


def _parts(entries: Sequence[Entry]) -> list[Part]:
    return [part for entry in entries for part in entry.parts]
