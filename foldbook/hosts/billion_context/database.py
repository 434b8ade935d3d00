"""`index.db`. Branches of bili reuse schema numbers, so tables and columns are probed for."""

import re
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from foldbook.domain.errors import InvalidInput
from foldbook.formats import jsonl
from foldbook.formats.dialects.base import Json, object_at, text_of
from foldbook.hosts.billion_context.saved import SUMMARY_ROW, SavedMessage, SavedSession
from foldbook.hosts.host import identifier, moment

_MEDIA = re.compile(rb'\{\s*"\$media"\s*:\s*"([0-9a-f]{64})"\s*\}|\{\$media:([0-9a-f]{64})\}')
_COPY_ATTEMPTS = 5
_OTHER = "a database, but not billion-context's index.db"


@contextmanager
def snapshot(path: Path) -> Iterator["Index"]:
    """Reads a private copy, so that a running bili is not held up and its folder is untouched."""
    try:
        with tempfile.TemporaryDirectory(prefix="foldbook-") as folder:
            copy = Path(folder, "index.db")
            _copy(path, copy)
            with closing(sqlite3.connect(copy)) as connection:
                yield Index(connection)
    except (sqlite3.Error, OSError) as error:
        raise InvalidInput(f"it cannot be read ({error})") from None


def _copy(path: Path, copy: Path) -> None:
    def fingerprint() -> list[tuple[str, int, int]]:
        present = [file for end in ("", "-wal", "-shm") if (file := Path(f"{path}{end}")).exists()]
        return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in present]

    for _ in range(_COPY_ATTEMPTS):
        before = fingerprint()
        if Path(f"{path}-shm").exists():  # it is open, and only SQLite can read it consistently
            source = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, timeout=30)
            with closing(source), closing(sqlite3.connect(copy)) as target:
                source.backup(target)
            return
        # Opening it would leave -wal and -shm files behind.
        for name, _, _ in before:
            shutil.copyfile(name, f"{copy}{name.removeprefix(str(path))}")
        if fingerprint() == before:
            return
        for stale in copy.parent.iterdir():
            stale.unlink()
    raise InvalidInput("it kept changing while it was read")


class Index:
    def __init__(self, connection: sqlite3.Connection) -> None:
        connection.row_factory = sqlite3.Row
        connection.text_factory = lambda data: data.decode(errors="replace")
        self._connection = connection
        names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        self._tables = {name for (name,) in names}
        if "session_id" not in self._columns("sessions"):
            known = (
                "opencode's own store; use `opencode export`" if "part" in self._tables else _OTHER
            )
            raise InvalidInput(f"it is {known}")
        rows = map(dict, connection.execute("SELECT * FROM sessions ORDER BY session_id"))
        self.sessions: dict[str, Json] = {str(row["session_id"]): row for row in rows}

    @property
    def has_history(self) -> bool:
        return {"messages", "blocks", "content"} <= self._tables

    def metadata(self, session_id: str) -> Json:
        return _object(self.sessions[session_id].get("metadata_json"))

    def session(self, session_id: str) -> SavedSession:
        try:
            return self._session(session_id, self.sessions[session_id])
        except sqlite3.Error as error:
            raise InvalidInput(f"session {session_id} cannot be read ({error})") from None

    def _session(self, session_id: str, row: Json) -> SavedSession:
        block_rows = self._rows("blocks", session_id, "ord")
        blocks = [_object(block.get("payload_json")) for block in block_rows]
        fork_point = row.get("fork_point_seq")
        messages, complete = self._messages(session_id, row), self._is_complete(session_id)
        return SavedSession(
            id=session_id,
            created=moment(row.get("created_at")),
            saved=moment(row.get("updated_at")),
            title=text_of(_plain(row.get("title") or row.get("host_title"))) or None,
            metadata=self.metadata(session_id),
            messages=messages,
            refs={
                identifier(ref.get("raw_id")) or "": str(ref.get("ref"))
                for ref in self._rows("refs", session_id, "ord")
            },
            dead_refs={str(dead.get("ref")) for dead in self._rows("dead_refs", session_id, "ord")},
            blocks=blocks,
            kept_texts={
                # Despite its name, this hash leads to the originals.
                text_of(block.get("blockId")): text_of(
                    _object(self._content(stored.get("summary_hash"))).get("text")
                )
                for stored, block in zip(block_rows, blocks, strict=True)
            },
            parent=identifier(row.get("parent_session_id")),
            fork_point=fork_point if isinstance(fork_point, int) else None,
            folded=bool(_object(row.get("tail_json")).get("tailFolded")),
            complete=complete,
            shows_gaps=not complete and bool(blocks or messages),
            inherited=self._inherited(session_id),
            stats=_object(row.get("stats_json")),
        )

    def _messages(self, session_id: str, session: Json) -> list[SavedMessage]:
        rows = self._rows("messages", session_id, "seq")
        position: dict[Any, float] = {row.get("seq"): index for index, row in enumerate(rows)}
        # Rows are in order of arrival. An edit arrives late, and belongs ahead of its successor.
        tail = _object(session.get("tail_json")).get("tailSeqs")
        ceiling = float(len(rows))
        for seq in reversed(tail) if isinstance(tail, list) else ():
            if isinstance(seq, int) and seq in position:
                ceiling = position[seq] = min(position[seq], ceiling - 1 / (len(rows) + 1))
        messages = []
        for row in sorted(rows, key=lambda row: position[row.get("seq")]):
            data = self._content(row.get("content_hash"))
            body = _object(data and _MEDIA.sub(self._media, data))
            if not body:
                raise InvalidInput(
                    f"session {session_id} lacks the content of row {row.get('seq')}"
                )
            retired = row.get("retired_at")
            messages.append(
                SavedMessage(
                    id=identifier(row.get("msg_id")) or "",
                    body=body,
                    at=moment(row.get("ts")),
                    retired_at=None if retired is None else moment(retired) or 1,
                    ref=identifier(row.get("ref")),
                )
            )
        return messages

    def _is_complete(self, session_id: str) -> bool:
        """Whether every message that the conversation ever had has a row. A fork inherits gaps."""
        if "retired_at" not in self._columns("messages"):  # older schemas deleted rows instead
            return False
        for ancestor, _ in self._lineage(session_id):
            sql = "SELECT count(*), total(msg_id LIKE ? || '%') FROM messages WHERE session_id = ?"
            rows, summaries = self._connection.execute(sql, [SUMMARY_ROW, ancestor]).fetchone()
            if not rows or summaries or ancestor not in self.sessions:
                return False
            if self.metadata(ancestor).get("egressAuthority"):
                return False
            if _object(self.sessions[ancestor].get("tail_json")).get("tailFolded"):
                return False
        return True

    def _inherited(self, session_id: str) -> set[str]:
        sql = "SELECT msg_id FROM messages WHERE session_id = ? AND seq <= ?"
        ancestors = self._lineage(session_id)[1:]
        return {str(row[0]) for pair in ancestors for row in self._connection.execute(sql, pair)}

    def _lineage(self, session_id: str) -> list[tuple[str, object]]:
        """The session and those it was forked from, each with the last row that was passed on."""
        lineage: dict[str, object] = {session_id: None}
        while (row := self.sessions.get(session_id)) and row.get("fork_point_seq") is not None:
            session_id = str(row.get("parent_session_id"))
            if session_id in lineage or not row.get("parent_session_id"):
                break
            lineage[session_id] = row["fork_point_seq"]
        return list(lineage.items())

    def _media(self, match: re.Match[bytes]) -> bytes:
        data = self._content((match[1] or match[2]).decode())
        if data is None or not re.fullmatch(rb"[\w+/=-]*", data):
            return match[0]  # media does not survive retirement
        return b'"' + data + b'"' if match[1] else data

    def _content(self, digest: object) -> bytes | None:
        row = self._connection.execute(
            "SELECT bytes FROM content WHERE hash = ?", [digest]
        ).fetchone()
        data = row and row[0]
        return data.encode() if isinstance(data, str) else data if isinstance(data, bytes) else None

    def _rows(self, table: str, session_id: str, order: str) -> list[Json]:
        if table not in self._tables:
            return []
        ordering = f" ORDER BY {order}" if order in self._columns(table) else ""
        sql = f"SELECT * FROM {table} WHERE session_id = ?{ordering}"
        return list(map(dict, self._connection.execute(sql, [session_id])))

    def _columns(self, table: str) -> set[str]:
        return {row["name"] for row in self._connection.execute(f"PRAGMA table_info({table})")}


def _plain(value: object) -> object:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _object(data: object) -> Json:
    data = data.encode() if isinstance(data, str) else data
    return object_at(jsonl.document(data)) if isinstance(data, bytes) and data else {}
