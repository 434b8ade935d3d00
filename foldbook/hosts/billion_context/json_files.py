"""Session files: an envelope or a bare record, as plain JSON or in a binary frame."""

from hashlib import sha256
from pathlib import Path
from typing import Any, TypeGuard

from foldbook.domain.errors import InvalidInput
from foldbook.formats import files, jsonl
from foldbook.formats.dialects.base import Json, object_at, objects_in, text_of
from foldbook.hosts.billion_context.saved import SavedMessage, SavedSession
from foldbook.hosts.host import identifier, moment

_ZSTD = b"BILIZSTD1"
_ENCRYPTED = b"BILIENC1"


def is_framed(start: bytes) -> bool:
    return start.startswith((_ZSTD, _ENCRYPTED))


def load(path: Path) -> Any:
    start = files.first_bytes(path, len(_ZSTD) + 2)
    if start.startswith(_ENCRYPTED):
        raise InvalidInput("it is encrypted (BILI_ENCRYPTION_KEY), and Foldbook does not decrypt")
    framed = start.startswith(_ZSTD)
    if framed and start[len(_ZSTD) :] not in (b"\1\0", b"\1\1"):
        raise InvalidInput("its BILIZSTD1 frame has an unknown version or mode")
    with files.opened(path, files.MAX_DOCUMENT_BYTES, len(start) if framed else 0) as stream:
        return jsonl.document(files.read_whole(stream))


def recognises(value: Any) -> TypeGuard[Json]:
    record = _record(value)
    blocks = object_at(record, "state").get("blocks")
    return isinstance(record.get("id"), str) and isinstance(blocks, list)


def rank(path: Path, value: Json) -> tuple[str, tuple[bool, bool, int]]:
    """The session's id, and how good a copy of it this file is. The time of saving comes last."""
    session_id = _record(value)["id"]
    fits = sha256(session_id.encode(errors="replace")).hexdigest()[:24] in path.name
    is_warm = not any(folder.name.endswith("-cold") for folder in path.parents[:2])
    return session_id, (fits, is_warm, _saved_at(value) or 0)


def session(value: Json) -> SavedSession:
    record = _record(value)
    state, metadata = object_at(record, "state"), object_at(record, "metadata")
    meta = object_at(record, "meta") or record
    # The snapshot is unfolded, so where both have a message it knows its position better.
    bodies = objects_in(record.get("pluginSnapshot"))
    in_snapshot = {identifier(body.get("id")) for body in bodies}
    tail = objects_in(record.get("messages"))
    bodies += [body for body in tail if identifier(body.get("id")) not in in_snapshot]
    dead = state.get("deadRefs")
    return SavedSession(
        id=record["id"],
        created=moment(record.get("createdAt")),
        saved=_saved_at(value),
        title=text_of(meta.get("title") or meta.get("hostTitle")) or None,
        metadata=metadata,
        messages=[
            SavedMessage(identifier(b.get("id")) or "", b, moment(b.get("ts"))) for b in bodies
        ],
        refs={
            identifier(raw_id) or "": text_of(ref)
            for raw_id, ref in object_at(state, "messageRefs", "byRaw").items()
        },
        dead_refs=set(map(text_of, dead if isinstance(dead, list) else ())),
        blocks=objects_in(state["blocks"]),
        kept_texts={
            block_id: text_of(object_at(contents, "full").get("text"))
            for block_id, contents in object_at(record, "blockContents").items()
        },
        parent=identifier(metadata.get("derivedFromSessionId")),
        folded=bool(record.get("messagesFolded")) or not tail,
        stats=object_at(record, "stats"),
        is_early_build="messagesFolded" not in record and "biliVersion" not in metadata,
    )


def _record(value: Any) -> Json:
    return object_at(value, "payload") or object_at(value)


def _saved_at(value: Json) -> int | None:
    return moment(_record(value).get("savedAt", value.get("savedAt")))
