"""The tools with which an agent recalls a project's sessions: search, read and dropped."""

from collections.abc import Iterator, Sequence
from functools import partial

from foldbook.app.findings import Dropped
from foldbook.app.model_tools import own_calls, quoting
from foldbook.app.model_tools.quoting import Passage, Quotation, literal
from foldbook.app.queries import describe, dropped, recall, search
from foldbook.app.queries.unused_copies import is_unused_copy
from foldbook.app.results import BlockInfo, Hit, MessageInfo
from foldbook.domain.errors import InvalidInput, Refused
from foldbook.domain.refs import block_id_in, look_up
from foldbook.domain.values import SYSTEM_ROLES, Block, Message
from foldbook.projections.catalogue import Listing
from foldbook.store.open_session import OpenSession
from foldbook.store.repository import Repository

_HITS = 15  # in one answer
_LONGEST_QUERY = 500
_LONGEST_PROMPT = 1000  # characters, in the list of what was dropped
_MOST_FILES = 40
_AT_ONCE_MICROSECONDS = 60_000_000  # sessions that were active this close together run side by side
_MOST_AT_ONCE = 16
_WITHDRAWN = "Its summary is kept back, since it may quote a message that the user has retired."


def named(sessions: Sequence[Listing], name: str) -> str:
    """By its id or a prefix. A session out of reach is refused just as an unknown one is."""
    matches = [row.session for row in sessions if row.session.startswith(name)]
    if name in matches:
        return name
    if len(matches) != 1:
        cause = "several sessions begin with" if matches else "this project has no session"
        raise InvalidInput(f"{cause} {name!r:.80}. `search` gives the session of each hit.")
    return matches[0]


def current(repository: Repository, sessions: Sequence[Listing]) -> str:
    """Most hosts do not say which session calls, but its transcript ends with that call."""
    if not sessions:
        raise Refused("no session of this project has been recorded yet.")
    with repository.storage.reading():
        sessions = [r for r in sessions if not is_unused_copy(repository.storage, r)] or sessions
    since = sessions[0].updated - _AT_ONCE_MICROSECONDS
    active = [row for row in sessions[:_MOST_AT_ONCE] if row.updated >= since]
    for row in active:
        if repository.query(row.session, _is_calling):
            return row.session
    # Claude Code may not have written the call yet.
    if len(rivals := [literal(row.session) for row in active if not row.is_sub_agent]) > 1:
        raise Refused(f"several sessions are active: {', '.join(rivals)}. Name one, or call again.")
    return next((row for row in sessions if not row.is_sub_agent), sessions[0]).session


def _is_calling(opened: OpenSession) -> bool:
    for item in reversed(opened.live_view.items):
        if isinstance(item, Message) and item.role == "assistant":
            return own_calls.text_without_them(opened, item) is not None
    return False


def find(repository: Repository, sessions: Sequence[str], words: str, offset: int) -> list[Passage]:
    if len(words) > _LONGEST_QUERY:
        raise InvalidInput(f"a query has at most {_LONGEST_QUERY} characters. Give a few words.")
    end = offset + _HITS
    hits = search.search(
        repository,
        words,
        None,
        words=True,
        limit=end + 1,
        scope=search.Scope(sessions=set(sessions)),
        only=recall.Recallable(),
        trim=own_calls.text_without_them,
    )
    passages: list[Passage] = [*map(_hit, hits[offset:end])]
    if passages:
        passages.append("Give a session and a ref to `read` for the whole text.")
    elif hits:
        passages.append("There is no more.")
    else:
        passages.append("No message has all of those words. Try fewer, or others.")
    if len(hits) > end:
        passages.append(quoting.more_from(end))
    if hits.errors:
        passages.append("Some sessions are damaged, and were not searched in full.")
    return passages


def _hit(hit: Hit) -> Quotation:
    source = {"session": hit.session, "ref": hit.ref, "speaker": hit.role}
    when = f"{hit.at:%Y-%m-%d %H:%M %Z}"
    return Quotation({**source, "at": when, "folded_in": hit.block}, hit.snippet)


def read(opened: OpenSession, ref: str, offset: int) -> list[Passage]:
    originals = recall.originals(opened, ref)  # which refuses what was taken back
    item = look_up(opened.session, ref)
    recallable = recall.Recallable()
    passages: list[Passage] = []
    if isinstance(item, Block) and recallable.allows(opened, item):
        originals.insert(0, describe.block_info(opened, item))
    elif isinstance(item, Block) and recallable.is_withdrawn(opened, item):
        passages.append(_WITHDRAWN)
    for original in originals:
        # A host's instructions can run to pages, and it sends them again after a compaction.
        if isinstance(item, Block) and isinstance(original, MessageInfo) and _is_hosts(original):
            passages.append(f"{original.ref} is the host's own text, and is left out.")
        elif (quotation := _quoted(opened, original, ref)).text:
            passages.append(quotation)
    shown = quoting.page(passages, offset) if passages else ["It has no text to recall."]
    return [f"From session {literal(opened.session.id)}:", *shown]


def _is_hosts(message: MessageInfo) -> bool:
    return message.speaker in ("host", *SYSTEM_ROLES)


def _quoted(opened: OpenSession, original: MessageInfo | BlockInfo | str, ref: str) -> Quotation:
    if isinstance(original, str):
        return Quotation({"ref": ref}, original)
    if isinstance(original, BlockInfo):
        summary = original.summary or "(no readable summary)"
        return Quotation({"ref": original.id, "speaker": "summary"}, summary)
    rest = own_calls.rest_of(original.body, opened.content.dialect) if original.body else None
    text = original.text if rest is None else rest
    return Quotation({"ref": original.ref, "speaker": original.speaker}, text)


def what_was_dropped(opened: OpenSession, block: str | None, offset: int) -> list[Passage]:
    recallable, records = recall.Recallable(), dropped.compactions(opened)
    allows = partial(recallable.allows, opened)
    withdrawn = {r.block.id for r in records if recallable.is_withdrawn(opened, r.block)}
    records = [r for r in records if r.block.id in withdrawn or allows(r.block)]
    session = f"Session {literal(opened.session.id)}"
    if block is not None:
        block = block_id_in(block)
        records = [record for record in records if record.block.id == block]
        if not records:
            raise InvalidInput(f"{block:.80} is no compaction of this conversation.")
    if not records:
        return [f"{session} has no compaction in its conversation."]
    reused = dropped.Reused()
    each = (dropped.describe(opened, record, allows, reused) for record in reversed(records))
    passages = (passage for one in each for passage in _losses(one, one.block in withdrawn))
    return [
        f"{session}, newest first. `read` gives a whole message, or all that a block replaced.",
        *quoting.page(passages, offset),
    ]


def _losses(one: Dropped, is_withdrawn: bool) -> Iterator[Passage]:
    undone = " It has since been undone." if one.undone else ""
    yield (
        f"Block {literal(one.block)} replaced {one.messages} messages at {one.at:%Y-%m-%d %H:%M %Z}"
        f" ({one.tokens_before} to {one.tokens_after} tokens)."
        + (f" {_WITHDRAWN}" if is_withdrawn else undone)
    )
    for prompt in reversed(one.prompts):
        source = {
            "ref": prompt.ref,
            "speaker": "user",
            "kind": None if prompt.kind == "prompt" else prompt.kind,
            "in_summary": "word for word" if prompt.quoted else None,
            "cut": "`read` has the rest" if len(prompt.text) > _LONGEST_PROMPT else None,
        }
        yield Quotation(source, prompt.text[:_LONGEST_PROMPT])
    edited = set(one.edited_files)
    for use, names in (("edited", edited), ("read", set(one.files) - edited)):
        if names:
            cut = f"{len(names) - _MOST_FILES} more" if len(names) > _MOST_FILES else None
            yield Quotation({"files": use, "cut": cut}, "\n".join(sorted(names)[:_MOST_FILES]))
