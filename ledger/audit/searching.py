"""Finds text by scanning the bodies, and then asks which sessions hold those that match."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator
from functools import partial

from foldbook import dialects
from foldbook.audit.describing import ref_infos
from foldbook.dialects.body import digest_of
from foldbook.dialects.reading import plain_text
from foldbook.domain.errors import DamagedSession, IncompatibleLedger, InvalidInput, UnknownSession
from foldbook.domain.events import BlockCommitted, MessagesRecorded
from foldbook.domain.refs import name_of
from foldbook.domain.values import Block, Digest, Message
from foldbook.results import Hit, Hits, Problem
from foldbook.store import bodies, log, mapper
from foldbook.store.database import Database
from foldbook.store.loaded import Loaded
from foldbook.store.repository import Repository

Finder = Callable[[str], tuple[int, int] | None]

_CONTEXT = 48
_ITEMS_PER_READ = 1024
# Where a message's text can differ from its JSON: escapes, and what `plain_text` adds.
_NOT_VERBATIM = re.compile(r'["\\\x00-\x1f\ud800-\udfff()]|(?<=[,:$)]) |^ ')


def search(
    repository: Repository, text: str, session_id: str | None, *, regex: bool, limit: int | None
) -> Hits:
    if not isinstance(text, str) or not text:
        raise InvalidInput("there is nothing to search for.")
    find = _regex_finder(text) if regex else partial(_find_folded, text.casefold())
    db = repository.db
    with db.reading():
        # A pattern can match anything, so there is nothing to rule bodies out by.
        candidates = None if regex else _candidates(db, text, session_id)
        session_ids = [session_id] if session_id else log.session_ids(db)
        holders = {s: _versions_holding(db, s, candidates) for s in session_ids}
    hits = Hits()
    for holder, versions in holders.items():
        if (not versions and not session_id) or len(hits) == limit:
            continue
        try:
            room = None if limit is None else limit - len(hits)
            hits += repository.query(holder, partial(_hits, versions, candidates, find, room))
        except (DamagedSession, IncompatibleLedger, UnknownSession) as error:
            if session_id:
                raise
            hits.errors.append(Problem.of(holder, error))
    return hits


def _candidates(db: Database, text: str, session_id: str | None) -> set[Digest]:
    """Bodies whose JSON has the longest piece of `text` that is written as it is."""
    piece = max(_NOT_VERBATIM.split(text), key=len).casefold()
    encoded = piece.encode()
    pack_ids = sorted(bodies.locate(db, list(log.digests(db, session_id)))) if session_id else None

    def may_match(data: bytes) -> bool:
        if not data.isascii():
            found = piece in data.decode(errors="replace").casefold()
        else:
            found = encoded in data.lower()
        return found or (not piece.isascii() and b"\\\\u" in data)  # as tool arguments may spell it

    return {
        digest_of(raw)
        for _, data in bodies.packs(db, pack_ids)
        if not data.isascii() or may_match(data)  # folding is slow for all but ASCII
        for raw in data.split(b"\n")
        if may_match(raw)
    }


def _versions_holding(db: Database, session_id: str, digests: set[Digest] | None) -> list[int]:
    if digests is not None and not digests:
        return []
    return [
        version
        for version, state in log.states(db, session_id)
        if digests is None or not digests.isdisjoint(mapper.strings_in(state))
    ]


def _hits(
    versions: list[int],
    candidates: Collection[Digest] | None,
    find: Finder,
    room: int | None,
    loaded: Loaded,
) -> list[Hit]:
    session = loaded.session
    redactions = session.redactions
    if any(candidates is None or digest in candidates for digest in redactions.values()):
        versions = list(range(1, session.version + 1))  # the events name the erased bodies
    found: list[tuple[Message | Block, str]] = []
    for batch in _items(loaded, versions):
        wanted = {redactions.get(item.body, item.body): None for item in batch if item.body}
        digests = [digest for digest in wanted if candidates is None or digest in candidates]
        snippets = {b.digest: _snippet(b.raw, loaded.dialect, find) for b in loaded.read(digests)}
        for item in batch:
            if snippet := snippets.get(redactions.get(item.body or "", item.body or "")):
                found.append((item, snippet))
        if room is not None and len(found) >= room:
            del found[room:]
            break
    infos = iter(ref_infos(session, [item for item, _ in found if isinstance(item, Message)]))
    hits = []
    for item, snippet in found:
        if isinstance(item, Message):
            info = next(infos)
            status, block_id = str(info.status), info.block
        else:
            status, block_id = _block_status(loaded, item)
        hits.append(Hit(session.id, name_of(item), status, block_id, item.role, snippet))
    return hits


def _items(loaded: Loaded, versions: list[int]) -> Iterator[list[Message | Block]]:
    batch: list[Message | Block] = []
    for stamped in log.events_at(loaded.db, loaded.session.id, versions):
        if isinstance(stamped.event, MessagesRecorded):
            batch += stamped.event.messages
        elif isinstance(stamped.event, BlockCommitted):
            batch.append(stamped.event.block)
        if len(batch) >= _ITEMS_PER_READ:
            yield batch
            batch = []
    yield batch


def _block_status(loaded: Loaded, block: Block) -> tuple[str, str | None]:
    session = loaded.session
    if block.id in session.excluded:
        return "excluded", None
    if block.id in session.blocks:
        return "live", None
    record = session.archive.block(block.id)
    hider = session.hider(block.covers[-1][1]) if block.covers else None
    if record and record.state == "distilled":
        return "folded", hider.id if hider else None
    return "inactive", None


def _snippet(raw: bytes, dialect: dialects.Dialect, find: Finder) -> str | None:
    text = plain_text(json.loads(raw.decode()), dialect)
    span = find(text)
    if span is None:
        return None
    start, stop = max(0, span[0] - _CONTEXT), min(span[1], span[0] + 4 * _CONTEXT) + _CONTEXT
    return "…" * (start > 0) + " ".join(text[start:stop].split()) + "…" * (stop < len(text)) or "…"


def _find_folded(needle: str, text: str) -> tuple[int, int] | None:
    folded = text.casefold()
    start = folded.find(needle)
    if start < 0:
        return None
    if len(folded) != len(text):  # some letters fold to several, as ß does
        start = bisect_left(range(len(text)), start, key=lambda n: len(text[:n].casefold()))
    return start, start + len(needle)


def _regex_finder(pattern: str) -> Finder:
    try:
        compiled = re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    except (re.error, OverflowError, RecursionError) as error:
        raise InvalidInput(f"{pattern!r:.80} is not a regular expression: {error}.") from None
    return lambda text: match.span() if (match := compiled.search(text)) else None
