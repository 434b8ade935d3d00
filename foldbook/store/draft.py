"""Work on a session that is done without a lock, kept in memory, and committed afterwards.

Long work, such as an import, thus keeps other writers waiting only while its rows go in. The commit
first checks that nothing which the work relied on has changed meanwhile.
"""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import TypeVar

from eventsourcing.persistence import StoredEvent

from foldbook import projections
from foldbook.domain.ids import Digest
from foldbook.formats.body import Body
from foldbook.projections.tables import Queries, Row, Rows, Table
from foldbook.store import log, redactions
from foldbook.store.bodies import BodyStore
from foldbook.store.database import Database
from foldbook.store.import_state import ImportState
from foldbook.store.open_session import OpenSession
from foldbook.store.opening import Opener
from foldbook.store.packs import Pack, packed, unpacked
from foldbook.store.storage import Storage
from foldbook.store.unit_of_work import UnitOfWork

T = TypeVar("T")


@dataclass
class Draft:
    """Plain data, so that it can come from another process."""

    session_id: str
    # What it relies on
    version: int = 0
    head: bytes = b""
    redactions: Digest = ""
    stored_bodies: list[Digest] = field(default_factory=list)
    # What it adds
    events: list[tuple[str, bytes]] = field(default_factory=list)  # each one's topic and bytes
    rows: dict[str, dict[Row, Row]] = field(default_factory=dict)  # by table, and by key
    packs: list[Pack] = field(default_factory=list)
    bookmark: tuple[Digest, bytes] | None = None

    @property
    def has_news(self) -> bool:
        return bool(self.events or self.packs or self.bookmark)

    def stored_events(self, start: int, end: int) -> list[StoredEvent]:
        numbered = enumerate(self.events[start:end], self.version + start + 1)
        return [StoredEvent(self.session_id, n, topic, state) for n, (topic, state) in numbered]


def prepare(
    storage: Storage, session_id: str, at: int, actor: str, act: Callable[[UnitOfWork], T]
) -> tuple[Draft, T]:
    """Runs a command, and writes nothing.

    Each read has a short transaction of its own, since long ones that overlap would keep SQLite's
    write-ahead log growing.
    """
    draft = Draft(session_id)
    with closing(_DraftStorage(storage.db, draft)) as drafting:
        with storage.reading():
            opened = Opener(drafting).latest(session_id, None) or OpenSession(drafting, session_id)
            draft.version, draft.head = opened.session.version, opened.head
            draft.redactions = redactions.fingerprint(storage)
        work = UnitOfWork(opened, at, actor)
        result = act(work)
        work.finish()
        work.end()
    return draft, result


def commit(storage: Storage, draft: Draft) -> bool:
    """False if the draft is out of date, in which case nothing is written."""
    if not draft.has_news:
        with storage.reading():
            return _still_holds(storage, draft)
    with storage.writing(draft.session_id):
        if not _still_holds(storage, draft):
            return False
        storage.bodies.put_packs(draft.session_id, draft.packs)
        for start in range(0, len(draft.events), 16 * log.PAGE):
            storage.log.append(draft.stored_events(start, start + 16 * log.PAGE))
        tables = (table for table in projections.tables() if table.name in draft.rows)
        storage.write_rows(Rows({table: draft.rows[table.name] for table in tables}))
        if draft.bookmark:
            storage.imports.set_bookmark(draft.session_id, *draft.bookmark)
    return True


def _still_holds(storage: Storage, draft: Draft) -> bool:
    located = storage.bodies.locate(draft.stored_bodies)
    return (
        _is_unchanged(storage, draft)
        and redactions.fingerprint(storage) == draft.redactions
        and sum(map(len, located.values())) == len(draft.stored_bodies)
    )


def _is_unchanged(storage: Storage, draft: Draft) -> bool:
    # A copy that has the right head is taken as it is, so no snapshot or event is read.
    as_drafted = OpenSession(storage, draft.session_id)
    as_drafted.head = draft.head
    latest = Opener(storage).latest(draft.session_id, as_drafted)
    return latest.head == draft.head if latest else not draft.version


class _DraftStorage(Storage):
    """The ledger as it would be with the draft. What is written to it goes into the draft."""

    def __init__(self, db: Database, draft: Draft) -> None:
        super().__init__(db)
        self.log = _DraftLog(db, draft)
        self.bodies = _DraftBodies(db, draft)
        self.imports = _DraftImportState(db, draft)
        self._indexes = _DraftIndexes(db, draft)

    @property
    def projected(self) -> Queries:
        return self._indexes

    def write_rows(self, rows: Rows) -> None:
        self._indexes.add(rows)
        rows.clear()

    def close(self) -> None:
        self._indexes.close()


class _DraftLog(log.EventLog):
    def __init__(self, db: Database, draft: Draft) -> None:
        super().__init__(db)
        self._draft = draft

    def append(self, events: Sequence[StoredEvent]) -> None:
        self._draft.events += [(event.topic, event.state) for event in events]

    def _page(self, session_id: str, after: int, upto: int | None) -> Sequence[StoredEvent]:
        base = self._draft.version
        if not self._draft.head:  # the session is still being opened
            return super()._page(session_id, after, upto)
        last = after + log.PAGE if upto is None else min(upto, after + log.PAGE)
        stored = super()._page(session_id, after, min(last, base)) if after < base else []
        return [*stored, *self._draft.stored_events(max(after - base, 0), max(last - base, 0))]


class _DraftBodies(BodyStore):
    def __init__(self, db: Database, draft: Draft) -> None:
        super().__init__(db)
        self._draft = draft
        self._pack_of: dict[Digest, Pack | None] = {}  # None: the ledger has it

    def put(self, session_id: str, bodies: Mapping[Digest, Body], *, has_messages: bool) -> None:
        unseen = {digest: body for digest, body in bodies.items() if digest not in self._pack_of}
        with self._db.reading():
            new = self.missing(unseen)
        self._pack_of.update(dict.fromkeys(unseen))
        for pack in packed(new):
            self._draft.packs.append(pack)
            self._pack_of.update(dict.fromkeys(pack.digests, pack))
        self._draft.stored_bodies += [digest for digest in unseen if not self._pack_of[digest]]

    def read(self, digests: Sequence[Digest]) -> Iterator[Body]:
        with self._db.reading():
            stored = list(super().read([d for d in digests if not self._pack_of.get(d)]))
        yield from stored
        wanted = set(digests)
        packs = {id(pack): pack for digest in wanted if (pack := self._pack_of.get(digest))}
        for pack in packs.values():
            slots = zip(pack.digests, unpacked(pack.data).split(b"\n"), strict=True)
            yield from (Body(raw) for digest, raw in slots if digest in wanted)


class _DraftImportState(ImportState):
    def __init__(self, db: Database, draft: Draft) -> None:
        super().__init__(db)
        self._draft = draft

    def set_bookmark(self, session_id: str, file: Digest, data: bytes) -> None:
        self._draft.bookmark = (file, data)


class _DraftIndexes:
    """Answers a query from the ledger, until the draft has rows for a table that it names.

    From then on, the session's rows of such a table are in a private database, with the draft's.
    """

    def __init__(self, db: Database, draft: Draft) -> None:
        self._db = db
        self._draft = draft
        self._private = sqlite3.connect(":memory:")
        self._copied: set[Table] = set()

    def add(self, rows: Rows) -> None:
        for table, keyed in rows.items():
            self._draft.rows.setdefault(table.name, {}).update(keyed)
            if table in self._copied:
                self._private.executemany(table.upsert, keyed.values())

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        named = [table for table in projections.tables() if f" {table.name} " in sql]
        if not any(table.name in self._draft.rows for table in named):
            with self._db.reading():
                return self._db.rows(sql, parameters)
        for table in set(named) - self._copied:
            self._copy(table)
        return self._private.execute(sql, parameters).fetchall()

    def close(self) -> None:
        self._private.close()

    def _copy(self, table: Table) -> None:
        with self._db.reading():
            stored = self._db.rows(table.select, [self._draft.session_id])
        self._private.execute(table.create)
        drafted = self._draft.rows.get(table.name, {}).values()
        self._private.executemany(table.upsert, [*stored, *drafted])
        self._copied.add(table)
