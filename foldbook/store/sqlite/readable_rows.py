"""Copies the rows that can still be read out of a SQLite file that has corrupt pages."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing

from foldbook.projections.tables import Row
from foldbook.store.sqlite.connection import Connection, error_code

# Only the copy has this table: each session that lost its last events, and a version it reached.
CUT_SHORT = "cut_short"

_SCHEMA = (
    "SELECT type, name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%' "
    "ORDER BY type = 'table' DESC"
)
_LAST_VERSION = (
    "SELECT coalesce(max(originator_version), 0) FROM stored_events "
    "WHERE originator_id = ? AND typeof(originator_version) = 'integer'"
)


def copy_readable_rows(original: Connection, copy: Connection) -> None:
    """`copy` is empty, and `original` is inside a transaction."""
    with copy.transaction(writes=True):
        copy.begin_changes()
        for kind, name, statement in original.rows(_SCHEMA):
            copy.rows(statement)
            if kind == "table":
                _copy_rows(original, copy, name)
        # What lies between two corrupt pages is reached by the keys that other tables give.
        for (pack,) in copy.rows("SELECT pack FROM bodies EXCEPT SELECT id FROM packs"):
            _copy_rows(original, copy, "packs", "id = ?", [pack])
        if _has_table(copy, "recent_bodies"):
            ((last,),) = copy.rows("SELECT coalesce(max(id), 0) FROM recent_bodies")
            for number in range(last):
                _copy_rows(original, copy, "recent_bodies", "id = ?", [number])
        _copy_remaining_events(original, copy)
        copy.commit()


def _has_table(copy: Connection, name: str) -> bool:
    return bool(copy.rows("SELECT 1 FROM sqlite_master WHERE name = ?", [name]))


def _copy_remaining_events(original: Connection, copy: Connection) -> None:
    """Also notes the sessions that are cut short, which would pass for sound and shorter ones."""
    listed: dict[str, int] = {}
    if _has_table(copy, "catalogue"):
        sql = "SELECT session, version FROM catalogue WHERE typeof(version) = 'integer'"
        listed = dict(copy.rows(sql))
    named = copy.rows("SELECT session FROM packs UNION SELECT originator_id FROM stored_events")
    copy.rows(f"CREATE TABLE {CUT_SHORT} (session TEXT, version INTEGER)")
    for session_id in {*listed, *(name for (name,) in named)}:
        is_whole = _copy_rows(original, copy, "stored_events", "originator_id = ?", [session_id])
        ((last,),) = copy.rows(_LAST_VERSION, [session_id])
        # Without a catalogue row, nothing shows that the unreadable page had no more of it.
        reached = listed.get(session_id, last if is_whole else last + 1)
        if reached > last:
            copy.rows(f"INSERT INTO {CUT_SHORT} VALUES (?, ?)", [session_id, reached])


def _copy_rows(
    original: Connection,
    copy: Connection,
    table: str,
    condition: str = "true",
    parameters: Sequence[object] = (),
) -> bool:
    """Reads up to a corrupt page, and then back to it from the end. True if there was none."""
    columns = copy.rows("SELECT name, pk FROM pragma_table_info(?) ORDER BY pk", [table])
    key = [f'"{name}"' for name, place_in_key in columns if place_in_key] or ["rowid"]
    insert = f'INSERT OR IGNORE INTO "{table}" VALUES ({", ".join("?" * len(columns))})'
    for direction in ("ASC", "DESC"):
        order = ", ".join(f"{column} {direction}" for column in key)
        select = f'SELECT * FROM "{table}" WHERE {condition} ORDER BY {order}'
        try:
            copy.write_rows(insert, _every_row_before_an_error(original, select, parameters))
        except sqlite3.DatabaseError as error:
            if error_code(error) != sqlite3.SQLITE_CORRUPT:
                raise
        else:
            return True
    return False


def _every_row_before_an_error(
    original: Connection, select: str, parameters: Sequence[object]
) -> Iterator[Row]:
    given = 0
    try:
        with closing(original.cursor()) as cursor:
            for row in cursor.execute(select, parameters):
                yield row
                given += 1
    except sqlite3.DatabaseError:
        # Python's driver looks one row ahead, and drops the sound row in hand if that fails.
        yield from original.rows(f"{select} LIMIT 1 OFFSET {given}", parameters)
        raise
