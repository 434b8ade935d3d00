"""`opencode.db`. Its `message` and `part` tables hold what an export would."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from hashlib import sha256
from sqlite3 import Connection
from typing import Any, NamedTuple

from foldbook.domain.errors import InvalidInput
from foldbook.formats.dialects.base import Json, object_at
from foldbook.hosts.host import SourceFile
from foldbook.hosts.opencode.recognition import VERSION_1_TABLES, VERSION_2_TABLES
from foldbook.hosts.opencode.records import History, SessionInfo, read_message
from foldbook.hosts.opencode.undone import Undone
from foldbook.hosts.readonly import ReadOnlyDatabase

# No other table is ever read. Some of the others hold credentials.
_TABLES = (*VERSION_1_TABLES, "event")

_SESSION = """
    SELECT parent_id, title, directory, revert, time_created, time_updated FROM session WHERE id = ?
"""
_MESSAGES = "SELECT id, time_created, data FROM message WHERE session_id = ?"
_PARTS = "SELECT message_id, id, data FROM part WHERE session_id = ?"
_REMOVALS = """
    SELECT type, data FROM event WHERE aggregate_id = ? AND type LIKE 'message.%removed.%'
"""
_EVENTS = "SELECT type, data FROM event WHERE aggregate_id = ? ORDER BY seq"


class SessionRows(NamedTuple):
    """One session, as it was at one moment. Its JSON is not parsed until it is told."""

    info: SessionInfo
    messages: list[tuple[Any, Any, Any]]
    parts: list[tuple[Any, Any, Any]]
    undone: Undone
    stamp: str


def sessions(file: SourceFile) -> Iterator[SessionRows]:
    with closing(ReadOnlyDatabase(file.path, _TABLES)) as database:
        tables = database.table_names()
        if tables >= VERSION_2_TABLES:
            file.skip(None, "the sessions that opencode 2 keeps in it are not read")
        if not tables >= VERSION_1_TABLES:
            return
        for session_id in database.read(_session_ids):
            try:
                rows = database.read(partial(_rows, session_id, "event" in tables))
            except InvalidInput as error:
                file.skip(None, f"session {session_id!s:.60} is left out, as {error}")
                continue
            if rows:
                yield rows


def _session_ids(connection: Connection) -> list[Any]:
    return [
        row[0] for row in connection.execute("SELECT id FROM session ORDER BY time_created, id")
    ]


def _rows(session_id: Any, has_events: bool, connection: Connection) -> SessionRows | None:
    session = connection.execute(_SESSION, [session_id]).fetchone()
    if session is None:  # it has just been deleted
        return None
    parent, title, directory, revert, created, updated = session
    info = {"id": session_id, "parentID": parent, "title": title, "directory": directory}
    info |= {"revert": _object(revert), "time": {"created": created, "updated": updated}}
    messages = connection.execute(_MESSAGES, [session_id]).fetchall()
    parts = connection.execute(_PARTS, [session_id]).fetchall()
    removals = connection.execute(_REMOVALS, [session_id]).fetchall() if has_events else []
    stamp = sha256()
    for row in (session, *messages, *parts, *removals):
        stamp.update(repr(row).encode())
    undone = _undone(session_id, removals, connection)
    return SessionRows(SessionInfo.model_validate(info), messages, parts, undone, stamp.hexdigest())


def _undone(session_id: Any, removals: list[Any], connection: Connection) -> Undone:
    undone = Undone((str(kind), _object(data)) for kind, data in removals)
    if undone.has_removals:  # the log is many times the size of the conversation
        for kind, data in connection.execute(_EVENTS, [session_id]):
            undone.take(str(kind), _object(data))
    return undone


def history(rows: SessionRows, file: SourceFile) -> History:
    infos, parts = _infos(rows, file), _parts(rows, file)
    for message_id in sorted(parts.keys() - infos.keys()):
        file.skip(None, f"message {message_id:.60} is missing, so its parts are left out")
    messages = []
    for message_id, info in infos.items():
        own = [part for _, part in sorted(parts.get(message_id, {}).items())]
        if message := read_message({"info": info, "parts": own}, file, f"message {message_id:.60}"):
            messages.append(message)
    messages.sort(key=lambda message: (message.info.created or 0, message.id))
    return History(rows.info, rows.undone.among(messages), file.path.parent / "tool-output")


def _infos(rows: SessionRows, file: SourceFile) -> dict[str, Json]:
    """The `info` of each message, by its id."""
    infos = dict(rows.undone.messages)
    for message_id, created, data in rows.messages:
        if not (info := _object(data)):
            file.skip(None, f"the data of message {message_id!s:.60} is not a JSON object")
        infos[str(message_id)] = {"time": {"created": created}, **info, "id": message_id}
    return infos


def _parts(rows: SessionRows, file: SourceFile) -> dict[str, dict[str, Json]]:
    """By their message's id, and then by their own."""
    parts = defaultdict(dict, rows.undone.parts)
    for message_id, part_id, data in rows.parts:
        if part := _object(data):
            parts[str(message_id)][str(part_id)] = part | {"id": part_id}
        else:
            file.skip(None, f"the data of part {part_id!s:.60} is not a JSON object")
    return parts


def _object(data: object) -> Json:
    try:
        return object_at(json.loads(data)) if isinstance(data, str | bytes) else {}
    except (ValueError, RecursionError):
        return {}
