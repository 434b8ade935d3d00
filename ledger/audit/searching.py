"""Finds text by scanning the bodies, and then asks which sessions hold those that match."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial

from foldbook import dialects
from foldbook.audit.describing import ref_infos, speaker
from foldbook.dialects.body import digest_of
from foldbook.dialects.reading import plain_text
from foldbook.domain.errors import InvalidInput, UnknownSession
from foldbook.domain.events import BlockCommitted, MessagesRecorded
from foldbook.domain.refs import name_of
from foldbook.domain.values import Block, Digest, Message
from foldbook.results import Hit, Hits, Problem
from foldbook.store import bodies, integrity, log, mapper
from foldbook.store.database import SESSION_FAULTS, Database
from foldbook.store.loaded import Loaded
from foldbook.store.repository import Repository

Finder = Callable[[str], tuple[int, int] | None]

_CONTEXT = 48
_ITEMS_PER_READ = 1024
# Where a message's text can differ from its JSON: escapes, and what `plain_text` adds.
_NOT_VERBATIM = re.compile(r'["\\\s\x00-\x1f\ud800-\udfff()]')


def search(
    repository: Repository, text: str, session_id: str | None, *, regex: bool, limit: int | None
) -> Hits:
    if not isinstance(text, str) or not text.strip():
        raise InvalidInput("there is nothing to search for.")
    find = _regex_finder(text) if regex else _words_finder(text)
    db, hits = repository.db, Hits()
    with db.reading():
        # A pattern can match anything, so there is nothing to rule bodies out by.
        candidates = None if regex else _candidates(db, text, session_id)
        session_ids = [session_id] if session_id else log.session_ids(db)
        damaged = integrity.quarantined(db)
    for name in session_ids:
        room = None if limit is None else limit - len(hits)
        try:
            with db.reading():
                versions = _versions_holding(db, name, candidates) if room != 0 else []
            if versions or name in damaged:
                hits += repository.query(name, partial(_hits, versions, candidates, find, room))
        except (*SESSION_FAULTS, UnknownSession) as error:
            if session_id:
                raise
            hits.errors.append(Problem.of(name, error))
    return hits


def _candidates(db: Database, text: str, session_id: str | None) -> set[Digest]:
    """Bodies whose JSON has every piece of `text` that is written there as it is."""
    pieces = sorted(set(_NOT_VERBATIM.split(text.casefold())), key=len, reverse=True)
    may_be_escaped = not text.isascii()  # as tool arguments often have it
    pack_ids = sorted(bodies.locate(db, list(log.digests(db, session_id)))) if session_id else None

    def is_escaped(data: bytes) -> bool:
        return may_be_escaped and b"\\\\u" in data

    def suspects(pack: bytes) -> Iterable[bytes]:
        # Folding the case of a whole pack is quick only for ASCII.
        if pack.isascii() and not is_escaped(pack):
            return _lines_holding(pieces[0].encode(), pack)
        return pack.split(b"\n")

    def may_match(raw: bytes) -> bool:
        folded = raw.decode(errors="replace").casefold()
        return all(map(folded.__contains__, pieces)) or is_escaped(raw)

    packs = bodies.packs(db, pack_ids)
    return {digest_of(raw) for _, pack in packs for raw in suspects(pack) if may_match(raw)}


def _lines_holding(piece: bytes, pack: bytes) -> Iterator[bytes]:
    lowered, end = pack.lower(), -1
    while (found := lowered.find(piece, end + 1)) >= 0:
        if (end := pack.find(b"\n", found)) < 0:
            end = len(pack)
        yield pack[pack.rfind(b"\n", 0, found) + 1 : end]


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
        texts = [(item, item.body) for item in batch]
        texts += [(item, item.kept_text) for item in batch if isinstance(item, Block)]
        sought = [(item, redactions.get(digest, digest)) for item, digest in texts if digest]
        digests = {digest for _, digest in sought if candidates is None or digest in candidates}
        snippets = {
            b.digest: _snippet(b.raw, loaded.dialect, find) for b in loaded.read(list(digests))
        }
        found += [(item, snippet) for item, digest in sought if (snippet := snippets.get(digest))]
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
        hits.append(Hit(session.id, name_of(item), status, block_id, speaker(item), snippet))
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
    value = json.loads(raw.decode())
    text = plain_text(value, dialect) if isinstance(value, dict) else str(value)
    span = find(text)
    if span is None:
        return None
    start, stop = max(0, span[0] - _CONTEXT), min(span[1], span[0] + 4 * _CONTEXT) + _CONTEXT
    return "…" * (start > 0) + " ".join(text[start:stop].split()) + "…" * (stop < len(text)) or "…"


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
