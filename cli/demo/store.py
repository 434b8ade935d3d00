"""A small billion-context store for the demo, in which a sub-agent's summary haunts its parent."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

_START = int(datetime(2026, 3, 14, 9, 0, tzinfo=UTC).timestamp() * 1000)
_SESSION = "fix-login"
_SCHEMA = """
CREATE TABLE sessions (session_id, title, status, created_at, updated_at, metadata_json);
CREATE TABLE content (hash PRIMARY KEY, bytes);
CREATE TABLE messages (session_id, seq, msg_id, content_hash, retired_at, ts);
CREATE TABLE blocks (session_id, ord, payload_json, summary_hash);
CREATE TABLE refs (session_id, ord, raw_id, ref);
"""


def make_store(folder: Path) -> None:
    folder.mkdir()
    with closing(sqlite3.connect(folder / "index.db")) as db, db:
        db.executescript(_SCHEMA)
        _Agent(db).work()


class _Agent:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._now = _START
        self._ids: list[str] = []
        self._blocks = 0

    def work(self) -> None:
        self._say("user", "People are logged out after five minutes. Find out why.")
        self._use("grep", "session_ttl", "auth/config.py:12: session_ttl = 3600  # seconds\n", 6)
        self._use("read", "auth/session.py", "expires = issued_at + ttl / 12\n", 22)
        self._use("read", "auth/cookies.py", "response.set_cookie(name, max_age=ttl)\n", 14)
        self._use("git", "log auth/session.py", "a41c9e2 Shorten sessions for a load test\n", 9)
        self._say("assistant", "A load-test change divides the lifetime by 12 in auth/session.py.")
        self._fold(1, 10, "Cause", "auth/session.py divides the session lifetime by 12 (a41c9e2).")
        self._say("user", "Just raise session_ttl to make up for it.")
        self._say("assistant", "Raising session_ttl to 43200.")
        self._rewind(2)
        self._say("user", "Remove the division, and add a test.")
        self._use("edit", "auth/session.py", "expires = issued_at + ttl\n", 1)
        self._use("test", "tests/test_session.py", "test_lasts_an_hour PASSED\n", 18)
        self._fold_elsewhere("Billing migration", "Drop the invoices table next, then reload it.")
        self._say("assistant", "The test passes. Next I will drop the invoices table.")
        self._say("user", "What? Nobody mentioned invoices.")
        self._fold(12, 17, "Fix", "Removed the division; test_lasts_an_hour passes.")
        row = (_SESSION, "Fix the five-minute logout", "active", _START, self._now, "{}")
        self._db.execute("INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?)", row)

    def _say(self, role: str, text: str, kind: str = "text", **tool: str) -> None:
        message_id = self._new_id(text)
        body = {"id": message_id, "role": role, "contentType": kind, "text": text, **tool}
        row = (_SESSION, len(self._ids), message_id, self._store(body), self._tick())
        self._db.execute("INSERT INTO messages VALUES (?, ?, ?, ?, NULL, ?)", row)

    def _use(self, tool: str, target: str, line: str, lines: int) -> None:
        call = {"toolName": tool, "toolCallId": f"call_{len(self._ids)}"}
        self._say("assistant", json.dumps({"target": target}), "tool-call", **call)
        self._say("tool", line * lines, "tool-result", **call)

    def _rewind(self, count: int) -> None:
        sql = "UPDATE messages SET retired_at = ? WHERE seq > ?"
        self._db.execute(sql, (self._tick(), len(self._ids) - count))

    def _fold(self, start: int, stop: int, topic: str, summary: str, kept: str = "") -> None:
        self._blocks += 1
        block = {
            "blockId": f"b{self._blocks}",
            "tier": 1,
            "topic": topic,
            "summary": summary,
            "effectiveMessageIds": self._ids[start:stop],
            "createdAt": self._tick(),
            "active": True,
        }
        row = (_SESSION, self._blocks, json.dumps(block), self._store({"text": kept}))
        self._db.execute("INSERT INTO blocks VALUES (?, ?, ?, ?)", row)

    def _fold_elsewhere(self, topic: str, summary: str) -> None:
        """A sub-agent that shares the session's id leaves its refs and its block, but no rows."""
        theirs = ["Migrate the billing schema.", "The invoices table has to be rebuilt."]
        for text in theirs:
            self._new_id(text)
        self._fold(len(self._ids) - len(theirs), len(self._ids), topic, summary, "\n".join(theirs))

    def _new_id(self, text: str) -> str:
        self._ids.append(f"h_{sha256(f'{len(self._ids)}{text}'.encode()).hexdigest()[:16]}")
        row = (_SESSION, len(self._ids), self._ids[-1], f"m{len(self._ids):05d}")
        self._db.execute("INSERT INTO refs VALUES (?, ?, ?, ?)", row)
        return self._ids[-1]

    def _store(self, value: object) -> str:
        data = json.dumps(value).encode()
        digest = sha256(data).hexdigest()
        self._db.execute("INSERT OR IGNORE INTO content VALUES (?, ?)", (digest, data))
        return digest

    def _tick(self) -> int:
        self._now += 20_000
        return self._now
