"""Finds text by scanning the bodies, and then asks which sessions hold those that match."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import compress, islice

from foldbook.app.arguments import check_count
from foldbook.app.queries.describe import ref_infos
from foldbook.app.results import Hit, Hits, Problem
from foldbook.domain.errors import DamagedSession, InvalidInput, UnknownSession
from foldbook.domain.events import BlockCommitted, MessagesRecorded
from foldbook.domain.ids import Digest
from foldbook.domain.refs import name_of
from foldbook.domain.values import Block, Message, owner_of, speaker
from foldbook.formats import dialects, escapes
from foldbook.formats.body import digest_of
from foldbook.formats.escapes import ESCAPED_LETTER
from foldbook.formats.text import plain_text
from foldbook.store import mapper
from foldbook.store.errors import SESSION_FAULTS
from foldbook.store.open_session import OpenSession
from foldbook.store.repository import Repository
from foldbook.store.storage import Storage

Finder = Callable[[str], tuple[int, int] | None]
Filter = Callable[[OpenSession, list[Message | Block]], list[bool]]  # which of the matches to give

_CONTEXT = 48
_ITEMS_PER_READ = 1024


def search(
    repository: Repository,
    text: str,
    session_id: str | None,
    *,
    regex: bool,
    limit: int | None,
    only: Filter | None = None,
) -> Hits:
    if not isinstance(text, str) or not text.strip():
        raise InvalidInput("there is nothing to search for.")
    find = _regex_finder(text) if regex else _words_finder(text)
    storage, hits = repository.storage, Hits()
    check_count("a limit", limit, optional=True)
    with storage.reading():
        session_ids = [session_id] if session_id else storage.sessions.ids()
        suspect = set(storage.sessions.in_doubt())
        candidates = None  # a pattern can match anything, so it rules no body out
        if not regex:
            candidates, lost = _candidates(storage, text, session_id)
            hits.errors += _losses(storage, lost, session_ids)
    for name in session_ids:
        room = None if limit is None else limit - len(hits)
        try:
            with storage.reading():
                versions = _versions_holding(storage, name, candidates) if room != 0 else []
            if versions or name in suspect:
                hits += repository.query(
                    name, partial(_hits, versions, candidates, find, room, only)
                )
        except (*SESSION_FAULTS, UnknownSession) as error:
            if session_id:
                raise
            if not any(problem.session == name for problem in hits.errors):
                hits.errors.append(Problem.of(name, error))
    return hits


def _candidates(
    storage: Storage, text: str, session_id: str | None
) -> tuple[set[Digest], set[Digest]]:
    """The bodies whose JSON may hold `text`, and those that cannot be read."""
    pieces = escapes.verbatim_pieces(text.casefold())
    if session_id:
        pack_ids = set(storage.bodies.locate(list(storage.log.digests(session_id))))
    else:
        pack_ids = storage.bodies.packs_in_use()

    def suspects(pack: bytes) -> Iterable[bytes]:
        if not pack.isascii():  # folding the case of a whole pack is quick only for ASCII
            return pack.split(b"\n")
        lowered = pack.lower()
        wanted = (pieces[0].encode(), ESCAPED_LETTER)
        return [line for piece in wanted for line in _lines_holding(piece, pack, lowered)]

    def has_pieces(text: str) -> bool:
        return all(map(text.casefold().__contains__, pieces))

    def may_match(raw: bytes) -> bool:
        stored = raw.decode(errors="replace")
        if has_pieces(stored):
            return True
        if ESCAPED_LETTER not in raw:
            return False
        # The body's own JSON is one level of escapes more than its text has.
        texts = islice(escapes.readings(stored), 1, 2)
        return any(has_pieces(r.text) for text in texts for r in escapes.readings(text.text))

    candidates: set[Digest] = set()
    unread = set(pack_ids)
    for pack_id, pack in storage.bodies.packs(sorted(pack_ids)):
        candidates.update(digest_of(raw) for raw in suspects(pack) if may_match(raw))
        if pack:
            unread.remove(pack_id)
    return candidates, storage.bodies.digests_in(unread)


def _losses(storage: Storage, lost: set[Digest], session_ids: list[str]) -> list[Problem]:
    cause = "a body is altered or missing, and was not searched"
    return [
        Problem.of(name, DamagedSession(name, None, cause))
        for name in session_ids
        if lost and not lost.isdisjoint(storage.log.digests(name))
    ]


def _lines_holding(piece: bytes, pack: bytes, lowered: bytes) -> Iterator[bytes]:
    end = -1
    while (found := lowered.find(piece, end + 1)) >= 0:
        if (end := pack.find(b"\n", found)) < 0:
            end = len(pack)
        yield pack[pack.rfind(b"\n", 0, found) + 1 : end]


def _versions_holding(storage: Storage, session_id: str, digests: set[Digest] | None) -> list[int]:
    if digests is not None and not digests:
        return []
    return [
        stored.originator_version
        for stored in storage.log.stored_events(session_id)
        if digests is None or not digests.isdisjoint(mapper.strings_in(stored.state))
    ]


def _hits(
    versions: list[int],
    candidates: Collection[Digest] | None,
    find: Finder,
    room: int | None,
    only: Filter | None,
    opened: OpenSession,
) -> list[Hit]:
    session = opened.session
    blanks = (new for erasure in session.erasures.values() for new in erasure.bodies.values())
    stand_ins = {*session.redactions.values(), *blanks}
    if stand_ins and (candidates is None or not stand_ins.isdisjoint(candidates)):
        versions = list(range(1, session.version + 1))  # the events name the erased bodies
    found: list[tuple[Message | Block, str]] = []
    for batch in _items(opened, versions):
        texts = [(item, item.body) for item in batch]
        texts += [(item, item.kept_text) for item in batch if isinstance(item, Block)]
        sought = [(item, session.shown_body(owner_of(item), d)) for item, d in texts if d]
        digests = {digest for _, digest in sought if candidates is None or digest in candidates}
        snippets = {
            b.digest: _snippet(b.raw, opened.content.dialect, find)
            for b in opened.content.read(list(digests))
        }
        found += [(item, snippet) for item, digest in sought if (snippet := snippets.get(digest))]
        if room is not None and len(found) >= room:
            del found[room:]
            break
    if only and found:
        found = list(compress(found, only(opened, [item for item, _ in found])))
    infos = iter(ref_infos(opened, [item for item, _ in found if isinstance(item, Message)]))
    hits = []
    for item, snippet in found:
        if isinstance(item, Message):
            info = next(infos)
            status, block_id = str(info.status), info.block
        else:
            status, block_id = _block_status(opened, item)
        hits.append(Hit(session.id, name_of(item), status, block_id, speaker(item), snippet))
    return hits


def _items(opened: OpenSession, versions: list[int]) -> Iterator[list[Message | Block]]:
    batch: list[Message | Block] = []
    for stamped in opened.storage.log.events_at(opened.session.id, versions):
        if isinstance(stamped.event, MessagesRecorded):
            batch += stamped.event.messages
        elif isinstance(stamped.event, BlockCommitted):
            batch.append(stamped.event.block)
        if len(batch) >= _ITEMS_PER_READ:
            yield batch
            batch = []
    yield batch


def _block_status(opened: OpenSession, block: Block) -> tuple[str, str | None]:
    """A hit says where its text is, so a summary is "live" or "folded" as a message would be."""
    session = opened.session
    state = session.state_of(block)
    if state == "inactive" and session.cause_of(block) == "distilled":
        above = session.covering_block(block.covers[-1][1]) if block.covers else None
        return "folded", above.id if above else None
    return "live" if state == "active" else state, None


def _snippet(raw: bytes, dialect: dialects.Dialect, find: Finder) -> str | None:
    value = json.loads(raw.decode())
    text = plain_text(value, dialect) if isinstance(value, dict) else str(value)
    for reading in escapes.readings(text):
        if span := find(reading.text):
            text = reading.text
            break
    else:
        return None
    start, stop = max(0, span[0] - _CONTEXT), min(span[1], span[0] + 4 * _CONTEXT) + _CONTEXT
    before, after = "…" if start else "", "…" if stop < len(text) else ""
    return f"{before}{' '.join(text[start:stop].split())}{after}" or "…"


def _words_finder(words: str) -> Finder:
    """Any white space matches any other, so that a phrase can be copied from a snippet."""
    pattern = re.compile(r"\s+".join(map(re.escape, words.casefold().split())))

    def find(text: str) -> tuple[int, int] | None:
        folded = text.casefold()
        if not (match := pattern.search(folded)):
            return None
        start = match.start()
        if len(folded) != len(text):  # some letters fold to several, as ß does
            start = bisect_left(range(len(text)), start, key=lambda n: len(text[:n].casefold()))
        return start, start + len(match[0])

    return find


def _regex_finder(pattern: str) -> Finder:
    try:
        compiled = re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    except (re.error, OverflowError, RecursionError) as error:
        raise InvalidInput(f"{pattern!r:.80} is not a regular expression: {error}.") from None
    return lambda text: match.span() if (match := compiled.search(text)) else None
