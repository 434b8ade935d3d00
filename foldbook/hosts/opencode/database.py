"""`opencode.db`. Its `message` and `part` tables hold what an export would."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from sqlite3 import Connection
from typing import Any, NamedTuple

from foldbook.domain.errors import InvalidInput
from foldbook.formats.dialects.base import Json, object_at
from foldbook.hosts.host import SourceFile
from foldbook.hosts.opencode.records import History, Message, Removal, SessionInfo, read_message
from foldbook.hosts.opencode.undone import Undone
from foldbook.hosts.readonly import ReadOnlyDatabase

_VERSION_1_TABLES = {"session", "message", "part"}
_VERSION_2_TABLES = {"session_v2", "session_message"}

# No other table is ever read. Some of the others hold credentials.
_TABLES = (*_VERSION_1_TABLES, "event")

_SESSION = """
    SELECT parent_id, title, directory, revert, time_created, time_updated FROM session WHERE id = ?
"""
_MESSAGES = "SELECT id, time_created, data FROM message WHERE session_id = ?"
_PARTS = "SELECT message_id, id, data FROM part WHERE session_id = ?"
_REMOVALS = """
    SELECT type, data FROM event WHERE aggregate_id = ? AND type LIKE 'message.%removed.%'
"""
_EVENTS = "SELECT type, data FROM event WHERE aggregate_id = ? ORDER BY seq"


class _Rows(NamedTuple):
    """One session, as it was at one moment."""

    info: Json
    messages: dict[str, Json]  # the `info` of each, by id
    parts: dict[str, dict[str, Json]]  # by their message's id, then by their own
    undone: Undone
    unreadable: list[str]


def recognises(tables: set[str]) -> bool:
    return tables >= _VERSION_1_TABLES or tables >= _VERSION_2_TABLES


def histories(file: SourceFile) -> Iterator[History]:
    with closing(ReadOnlyDatabase(file.path, _TABLES)) as database:
        tables = database.table_names()
        if tables >= _VERSION_2_TABLES:
            file.skip(None, "the sessions that opencode 2 keeps in it are not read")
        if not tables >= _VERSION_1_TABLES:
            return
        for session_id in database.read(_session_ids):
            try:
                rows = database.read(partial(_rows, session_id, "event" in tables))
            except InvalidInput as error:
                file.skip(None, f"session {session_id!s:.60} is left out, as {error}")
                continue
            if rows:
                info = SessionInfo.model_validate(rows.info)
                yield History(info, _records(rows, file), file.path.parent / "tool-output")


def _session_ids(connection: Connection) -> list[Any]:
    return [
        row[0] for row in connection.execute("SELECT id FROM session ORDER BY time_created, id")
    ]


def _rows(session_id: Any, has_events: bool, connection: Connection) -> _Rows | None:
    session = connection.execute(_SESSION, [session_id]).fetchone()
    if session is None:  # it has just been deleted
        return None
    parent, title, directory, revert, created, updated = session
    info = {"id": session_id, "parentID": parent, "title": title, "directory": directory}
    info |= {"revert": _object(revert), "time": {"created": created, "updated": updated}}
    undone = _undone(session_id, connection) if has_events else Undone([])
    rows = _Rows(info, dict(undone.messages), defaultdict(dict, undone.parts), undone, [])
    for message_id, created, data in connection.execute(_MESSAGES, [session_id]):
        if not (message := _object(data)):
            rows.unreadable.append(f"message {message_id!s:.60}")
        rows.messages[str(message_id)] = {"time": {"created": created}, **message, "id": message_id}
    for message_id, part_id, data in connection.execute(_PARTS, [session_id]):
        if part := _object(data):
            rows.parts[str(message_id)][str(part_id)] = part | {"id": part_id}
        else:
            rows.unreadable.append(f"part {part_id!s:.60}")
    return rows


def _undone(session_id: Any, connection: Connection) -> Undone:
    def events(sql: str) -> Iterator[tuple[str, Json]]:
        return ((str(kind), _object(data)) for kind, data in connection.execute(sql, [session_id]))

    undone = Undone(events(_REMOVALS))
    if undone.has_removals:  # the log is many times the size of the conversation
        for kind, data in events(_EVENTS):
            undone.take(kind, data)
    return undone


def _records(rows: _Rows, file: SourceFile) -> list[Message | Removal]:
    for row in rows.unreadable:
        file.skip(None, f"the data of {row} is not a JSON object")
    for message_id in sorted(rows.parts.keys() - rows.messages.keys()):
        file.skip(None, f"message {message_id:.60} is missing, so its parts are left out")
    messages = []
    for message_id, info in rows.messages.items():
        parts = [part for _, part in sorted(rows.parts.get(message_id, {}).items())]
        label = f"message {message_id:.60}"
        if message := read_message({"info": info, "parts": parts}, file, label):
            messages.append(message)
    messages.sort(key=lambda message: (message.info.created or 0, message.id))
    return rows.undone.among(messages)


def _object(data: object) -> Json:
    try:
        return object_at(json.loads(data)) if isinstance(data, str | bytes) else {}
    except (ValueError, RecursionError):
        return {}
