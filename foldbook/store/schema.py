"""Opens a database as a ledger: creates it, or checks that it is ours and that we can read it."""

import os
import re
from pathlib import Path

from foldbook import projections
from foldbook.domain.errors import IncompatibleLedger, InvalidInput, NoLedger, StorageError
from foldbook.store.database import Database
from foldbook.store.migrations import MIGRATIONS
from foldbook.store.sqlite.database import SQLite

FORMAT = 1 + len(MIGRATIONS)

Location = str | os.PathLike[str]

_WHAT_A_LEDGER_IS = "a ledger is the path of a file, or a URL that begins with postgresql://."
_META = "foldbook_meta"
_SET_META = f"INSERT INTO {_META} VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = ?"
STORED_FORMAT = f"SELECT value FROM {_META} WHERE name = 'format'"
PROJECTION_VERSIONS = f"SELECT value FROM {_META} WHERE name = 'projections'"


def connect(location: Location, *, create: bool) -> Database:
    if not isinstance(location, str | os.PathLike):
        raise InvalidInput(_WHAT_A_LEDGER_IS)
    db = _database(os.fspath(location), create=create)
    try:
        with db.reading():
            exists = _is_ledger(db)
        if not exists:
            if not create:
                raise NoLedger(db.location)
            db.prepare_empty()
            with db.writing():
                if not _is_ledger(db):  # another process may have come first
                    _create(db)
    except BaseException:
        db.close()
        raise
    return db


def is_current(db: Database) -> bool:
    """Whether this release can use the ledger without an upgrade."""
    with db.reading():
        return _format(db) == FORMAT and projections_are_current(db)


def migrate(db: Database) -> None:
    """Runs the migrations that the ledger lacks. The caller has locked it, and commits."""
    for number in range(_format(db), FORMAT):
        MIGRATIONS[number - 1](db)
        _set_meta(db, "format", str(number + 1))


def projections_are_current(db: Database) -> bool:
    """Whether the projection tables are all there, at the versions that this code fills."""
    with db.reading():
        stored = db.rows(PROJECTION_VERSIONS)
        return stored == [(projections.versions(),)] and db.table_names() >= _projection_tables()


def reset_projections(db: Database) -> None:
    """Replaces the projection tables with empty ones. The caller fills them before committing."""
    previous = db.rows(f"SELECT value FROM {_META} WHERE name = 'projection_tables'")
    known = _projection_tables().union(*(names.split() for (names,) in previous))
    for name in sorted(known & db.table_names()):
        db.rows(f'DROP TABLE "{name}"')
    for table in projections.tables():
        db.rows(table.create + (db.keyed_table if table.small_rows else ""))
        for statement in table.indexes:
            db.rows(statement)
    _set_meta(db, "projections", projections.versions())
    _set_meta(db, "projection_tables", " ".join(sorted(_projection_tables())))


def _database(location: str, *, create: bool) -> Database:
    if not location.startswith(("postgresql://", "postgres://")):
        # What is nearly a URL may hold a password, so it must neither be shown nor become a file.
        if location in ("", ":memory:") or re.search(r"\w\w:/|\bpassword\s*=", location):
            raise InvalidInput(_WHAT_A_LEDGER_IS)
        return SQLite(Path(location).expanduser(), create=create)
    try:
        from foldbook.store.postgres.database import Postgres  # slow to import, and an extra
    except ImportError as error:
        raise StorageError(
            "PostgreSQL needs Foldbook installed with its `postgres` extra."
        ) from error
    return Postgres(location)


def _is_ledger(db: Database) -> bool:
    """False for an empty database. One that holds anything else is refused."""
    tables = db.table_names()
    if not tables:
        return False
    if _META not in tables:
        some = ", ".join(sorted(tables)[:4])
        raise IncompatibleLedger(
            f"{db.location} is not a Foldbook ledger: it holds other tables ({some})."
        )
    _format(db)
    return True


def _format(db: Database) -> int:
    """The ledger's format. One that this release does not know is refused."""
    stored = db.rows(STORED_FORMAT)
    found = stored[0][0] if stored else "unknown"
    if found not in map(str, range(1, FORMAT + 1)):
        raise IncompatibleLedger(
            f"{db.location} has format {found}, and this release reads formats up to {FORMAT}. "
            "Upgrade Foldbook to open it."
        )
    return int(found)


def _create(db: Database) -> None:
    db.create_event_table()
    for statement in (
        f"{_META} (name TEXT PRIMARY KEY, value TEXT NOT NULL){db.keyed_table}",
        f"packs (id {db.serial_key}, session TEXT NOT NULL, data BYTEA NOT NULL)",
        "bodies (digest TEXT PRIMARY KEY, pack BIGINT, slot INTEGER, stand_in TEXT)"
        + db.keyed_table,
        f"quarantine (session TEXT PRIMARY KEY, version BIGINT, problem TEXT){db.keyed_table}",
    ):
        db.rows(f"CREATE TABLE {statement}")
    db.rows("CREATE INDEX bans ON bodies (stand_in) WHERE stand_in IS NOT NULL")
    _set_meta(db, "format", "1")
    migrate(db)
    reset_projections(db)


def _set_meta(db: Database, name: str, value: str) -> None:
    db.rows(_SET_META, [name, value, value])


def _projection_tables() -> set[str]:
    return {table.name for table in projections.tables()}
