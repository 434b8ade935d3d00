"""Builds billion-context stores."""

import json
import sqlite3
from contextlib import closing
from hashlib import sha256

T0 = 1_790_000_000_000

SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS sessions (session_id TEXT PRIMARY KEY, title, status, created_at,
    updated_at, metadata_json, tail_json, parent_session_id, fork_point_seq);
CREATE TABLE IF NOT EXISTS content (hash PRIMARY KEY, bytes);
CREATE TABLE IF NOT EXISTS messages (session_id, seq, msg_id, ref, content_hash, retired_at, ts);
CREATE TABLE IF NOT EXISTS blocks (session_id, block_id, ord, payload_json, summary_hash);
CREATE TABLE IF NOT EXISTS refs (session_id, ord, raw_id, ref);
"""


def row(message_id, text=None, **fields):
    text = text or f"text of {message_id}"
    return {"id": message_id, "role": "user", "contentType": "text", "text": text, **fields}


def rows(count):
    return [row(f"own{n}") for n in range(1, count + 1)]


def block(block_id, ids, **fields):
    summary = f"What {block_id} says about the part of the work that it stands for."
    made = {"blockId": block_id, "tier": 1, "summary": summary, "effectiveMessageIds": list(ids)}
    return made | {"directBlockIds": [], "active": True, "createdAt": T0 + 5000} | fields


OWN = block("b1", ["own2", "own3"])
FOREIGN = block("b2", ["theirs1", "theirs2"])


def ref_map(messages, blocks):
    ids = [message["id"] for message in messages if not message["id"].startswith("acp_")]
    ids += [claim for b in blocks for claim in b["effectiveMessageIds"]]
    return {raw: f"m{n:05d}" for n, raw in enumerate(dict.fromkeys(ids), 1)}


def save(folder, session_id="s", messages=None, blocks=(OWN, FOREIGN), **options):
    """Writes or rewrites one session in the folder's index.db."""
    messages = rows(5) if messages is None else messages
    folder.mkdir(exist_ok=True)
    with closing(sqlite3.connect(folder / "index.db")) as db, db:
        db.executescript(SCHEMA)

        def content(value):
            data = json.dumps(value).encode()
            db.execute("REPLACE INTO content VALUES (?, ?)", (sha256(data).hexdigest(), data))
            return sha256(data).hexdigest()

        for table in ("sessions", "messages", "blocks", "refs"):
            db.execute(f"DELETE FROM {table} WHERE session_id = ?", (session_id,))
        times = (T0, options.get("saved", T0 + 9000))
        documents = (json.dumps(options.get(key, {})) for key in ("metadata", "tail"))
        lineage = (options.get("parent"), options.get("fork_point"))
        values = (
            session_id,
            "A title",
            options.get("status", "active"),
            *times,
            *documents,
            *lineage,
        )
        db.execute("INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
        for seq, message in enumerate(messages):
            retired = T0 + 7000 if message["id"] in options.get("retired", ()) else None
            values = (session_id, seq, message["id"], None, content(message), retired, T0 + 1000)
            db.execute("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?)", values)
        for position, payload in enumerate(blocks):
            kept = content({"text": f"originals of {payload['blockId']}"})
            values = (session_id, payload["blockId"], position, json.dumps(payload), kept)
            db.execute("INSERT INTO blocks VALUES (?, ?, ?, ?, ?)", values)
        for position, pair in enumerate(
            (ref_map(messages, blocks) | options.get("refs", {})).items()
        ):
            db.execute("INSERT INTO refs VALUES (?, ?, ?, ?)", (session_id, position, *pair))
    return folder


def record(session_id="s", messages=None, blocks=(OWN, FOREIGN), saved=T0 + 9000, **fields):
    """The content of a JSON session file."""
    messages = rows(5) if messages is None else messages
    state = {"blocks": list(blocks), "messageRefs": {"byRaw": ref_map(messages, blocks)}}
    times = {"createdAt": T0, "savedAt": saved}
    return {"version": 3, "id": session_id, **times, "messages": messages, "state": state} | fields
