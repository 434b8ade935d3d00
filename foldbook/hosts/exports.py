"""Foldbook's own exports, which come back event for event, with the same hashes."""

from collections.abc import Iterator
from itertools import groupby

from foldbook.domain.errors import (
    DamagedSession,
    IncompatibleLedger,
    InvalidInput,
    Refused,
    StorageError,
)
from foldbook.formats.body import Body
from foldbook.formats.dialects import Json
from foldbook.hosts.sources import ImportLog, Source
from foldbook.store import integrity, mapper, schema
from foldbook.store.unit_of_work import UnitOfWork

SOURCE = "foldbook"

Records = Iterator[tuple[int, Json]]


def recognises(first: Json) -> bool:
    return first.get("type") == "foldbook-export"


def sources(notes: ImportLog, first: Json) -> Iterator[Source]:
    if first.get("format") not in range(1, schema.FORMAT + 1):
        found = f"{first.get('format')!r:.20}"
        raise IncompatibleLedger(f"it has format {found}, and this release reads {schema.FORMAT}")
    header: Json = {}
    start = sessions = 0

    def section(numbered: tuple[int, Json]) -> int:
        nonlocal header, start
        if numbered[1].get("type") in ("session", "end", "foldbook-export"):
            start, header = start + 1, numbered[1]
        return start

    for _, records in groupby(notes.records(), section):
        if header.get("type") == "session":
            sessions += 1
            yield Source(str(header.get("id")), SOURCE, _Restorer(header, records).tell)
        elif header.get("type") == "end":
            if header.get("sessions") != sessions:
                raise InvalidInput("it has fewer sessions than were exported")
            sessions = 0
    if header.get("type") != "end":
        raise InvalidInput("it is cut off, so later sessions may be missing")


class _Restorer:
    def __init__(self, header: Json, records: Records) -> None:
        self._header = header
        self._records: Records | None = records

    def tell(self, work: UnitOfWork) -> None:
        records, self._records = self._records, None
        if records is None:
            raise StorageError("the connection dropped during the import. Run it again.")
        session_id = work.session.id
        existing = work.opened.storage.log.stored_events(session_id, upto=work.session.version)
        version, head = 0, mapper.NO_HASH
        for line, record in records:
            if record.get("type") == "body":
                work.keep(_body(line, record))
            elif record.get("type") == "event":
                version += 1
                stored = _event(line, record, session_id, version, head)
                head = mapper.hash_of(stored)
                if (here := next(existing, None)) is None:
                    work.copy(stored)
                elif mapper.hash_of(here) != head:
                    raise Refused(
                        f"session {session_id} differs from this ledger's at version {version}"
                    )
            work.spill()
        if not version or head.hex() != self._header.get("head"):
            raise InvalidInput(f"session {session_id} is cut off after version {version}")
        _finish(work)


def _finish(work: UnitOfWork) -> None:
    work.finish()
    try:
        if work.new_events:
            integrity.check(work.opened.storage, work.session.id)
    except DamagedSession as damage:
        raise InvalidInput(f"session {work.session.id} is not whole: {damage.problem}") from None


def _body(line: int, record: Json) -> Body:
    body = Body(_payload(line, record))
    if body.digest != record.get("digest"):
        raise InvalidInput(f"line {line} has a body that does not match its digest")
    return body


def _event(
    line: int, record: Json, session_id: str, version: int, previous: bytes
) -> mapper.Stored:
    topic = ascii(record.get("topic"))[1:-1]
    stored = mapper.seal(session_id, version, topic, previous, _payload(line, record))
    if mapper.hash_of(stored).hex() != record.get("hash"):
        raise InvalidInput(f"line {line} breaks the hash chain of session {session_id}")
    return stored


def _payload(line: int, record: Json) -> bytes:
    if not isinstance(text := record.get("json"), str):
        raise InvalidInput(f'line {line} has no "json"')
    return text.encode("utf-8", "backslashreplace")
