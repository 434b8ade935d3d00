"""Leads from bodies to the events that name them, and tells when those were.

A session's events are cut into *segments* of 64. The row of a segment has a *key* for each body
that it names: the first four characters of the digest. So it holds no text, and it is small enough
for a search to read every row. Events that no row covers yet are summed up as they are needed.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, groupby
from typing import NamedTuple, Protocol

from eventsourcing.persistence import StoredEvent

from foldbook.domain.events import BodiesRedacted, ContentErased
from foldbook.domain.ids import Digest
from foldbook.store import mapper
from foldbook.store.database import Database
from foldbook.store.errors import SESSION_FAULTS, CorruptPage

_LENGTH = 64
_EVENTS_BETWEEN_WRITES = 16
_MORE_THAN_A_TURN = 4  # events
_DIGEST = re.compile(rb'"([A-Za-z0-9+/]{4})[A-Za-z0-9+/]{20}(?=")')
_BRINGS_STAND_INS = (BodiesRedacted.topic, ContentErased.topic)
_UPSERT = (
    "INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (session, first_version) "
    "DO UPDATE SET last_version = excluded.last_version, earliest = excluded.earliest, "
    "latest = excluded.latest, bodies = excluded.bodies, stand_ins = excluded.stand_ins"
)
_KINDS = (str, int, int, int, int, bytes, bytes)


class Segment(NamedTuple):
    session: str
    first: int  # versions
    last: int
    earliest: int  # times
    latest: int
    bodies: bytes  # keys
    stand_ins: bytes  # the keys of its redactions, which change what other events show

    @property
    def size(self) -> int:
        """How many bodies it names."""
        return len(self.bodies) // 4


def keys_in(stored: bytes) -> Sequence[int]:
    return memoryview(stored).cast("I")


def key_of(digest: Digest) -> int:
    return keys_in(digest.encode().ljust(4)[:4])[0]


def create_table(db: Database) -> None:
    db.rows(
        "CREATE TABLE IF NOT EXISTS segments (session TEXT, first_version BIGINT, "
        "last_version BIGINT, earliest BIGINT, latest BIGINT, bodies BYTEA, stand_ins BYTEA, "
        "PRIMARY KEY (session, first_version))"
    )


class _Log(Protocol):
    def stored_events(
        self, session_id: str, after: int = 0, upto: int | None = None
    ) -> Iterator[StoredEvent]: ...


class Segments:
    def __init__(self, db: Database, log: _Log) -> None:
        self._db = db
        self._log = log

    def note(self, added: Sequence[StoredEvent]) -> None:
        """Takes events that one session has just appended. Most turns have nothing to write."""
        before, last = added[0].originator_version - 1, added[-1].originator_version
        is_due = before // _EVENTS_BETWEEN_WRITES < last // _EVENTS_BETWEEN_WRITES
        if is_due or len(added) >= _MORE_THAN_A_TURN:
            session_id = str(added[0].originator_id)
            self._write(
                chain(self._log.stored_events(session_id, before - before % _LENGTH, before), added)
            )

    def rebuild(self, session_id: str) -> bool:
        """Gives whether any row had drifted."""
        before = self.stored(session_id)[session_id]
        self.forget([session_id])
        self._write(self._log.stored_events(session_id))
        return self._any_wrong(set(before).difference(self.stored(session_id)[session_id]))

    def forget(self, session_ids: Collection[str]) -> None:
        rows = [(session_id,) for session_id in session_ids]
        self._db.write_rows("DELETE FROM segments WHERE session = ?", rows)

    def stored(self, session_id: str | None = None) -> defaultdict[str, list[Segment]]:
        """The sound rows of one session, or of each."""
        where, parameters = (" WHERE session = ?", [session_id]) if session_id else ("", [])
        found = defaultdict(list)
        with suppress(CorruptPage):
            for row in map(
                Segment._make, self._db.rows(f"SELECT * FROM segments{where}", parameters)
            ):
                if _is_readable(row):
                    found[row.session].append(row)
        return found

    def covering(self, session_id: str, version: int, stored: list[Segment]) -> list[Segment]:
        """A session's rows up to `version`, and segments for the events that those leave out."""
        found: list[Segment] = []
        covered = 0
        for row in sorted(stored):
            if covered < row.first <= row.last <= version:
                if row.first > covered + 1:
                    found += self._from_events(session_id, covered + 1, row.first - 1)
                found.append(row)
                covered = row.last
        if covered < version:
            found += self._from_events(session_id, covered + 1, version)
        return found

    def have_drifted(self, session_id: str) -> bool:
        """A missing row only costs time, and so is no drift."""
        return self._any_wrong(self.stored(session_id)[session_id])

    def _any_wrong(self, rows: Iterable[Segment]) -> bool:
        try:
            return any([row] != self._from_events(row.session, row.first, row.last) for row in rows)
        except SESSION_FAULTS:  # the caller has found the events sound, so a row goes past them
            return True

    def _from_events(self, session_id: str, first: int, last: int) -> list[Segment]:
        return list(_segments_of(self._log.stored_events(session_id, first - 1, last)))

    def _write(self, events: Iterable[StoredEvent]) -> None:
        with suppress(*SESSION_FAULTS):  # a search meets the same damage, and reports it
            self._db.write_rows(_UPSERT, list(_segments_of(events)))


def _is_readable(row: Segment) -> bool:
    """SQLite does not enforce the types of columns."""
    return tuple(map(type, row)) == _KINDS and len(row.bodies) % 4 == len(row.stand_ins) % 4 == 0


def _segments_of(events: Iterable[StoredEvent]) -> Iterator[Segment]:
    for _, group in groupby(events, key=lambda stored: (stored.originator_version - 1) // _LENGTH):
        members = list(group)
        times = list(map(mapper.time_of, members))
        yield Segment(
            session=str(members[0].originator_id),
            first=members[0].originator_version,
            last=members[-1].originator_version,
            earliest=min(times),
            latest=max(times),
            bodies=_keys_in(members),
            stand_ins=_keys_in([m for m in members if m.topic in _BRINGS_STAND_INS]),
        )


def _keys_in(events: list[StoredEvent]) -> bytes:
    return b"".join(dict.fromkeys(_DIGEST.findall(b"".join(map(mapper.payload_of, events)))))
