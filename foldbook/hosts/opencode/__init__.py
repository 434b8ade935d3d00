"""opencode 1.x: the output of `opencode export`, and its own database."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from foldbook.formats import files
from foldbook.formats.dialects.base import object_at, objects_in
from foldbook.hosts import environment
from foldbook.hosts.host import Host, SourceFile, Transcript
from foldbook.hosts.opencode import database
from foldbook.hosts.opencode.parser import tell
from foldbook.hosts.opencode.records import History, SessionInfo, read_message

_SQLITE = b"SQLite format 3"
_CREDENTIALS_AND_SETTINGS = ("auth.json", "mcp-auth.json", "opencode.json")
_WORKING_FOLDERS = ("bin", "log", "plans", "repos", "snapshot", "tool-output", "worktree")


def _transcripts(file: SourceFile) -> Iterator[Transcript]:
    is_database = files.first_bytes(file.path, len(_SQLITE)) == _SQLITE
    for history in database.histories(file) if is_database else [_exported(file)]:
        yield Transcript(history.info.id or file.path.stem, partial(tell, history, file))


def _exported(file: SourceFile) -> History:
    export = object_at(file.document())
    listed = export.get("messages")
    messages = (
        read_message(value, file, f"message {position}")
        for position, value in enumerate(listed if isinstance(listed, list) else [], 1)
    )
    info = SessionInfo.model_validate(object_at(export, "info"))
    return History(info, [message for message in messages if message])


def _is_export(value: Any) -> bool:
    info = object_at(value, "info")
    if "id" not in info or not isinstance(value.get("messages"), list):
        return False
    return str(info["id"]).startswith("ses_") or any(
        "role" in object_at(message, "info") and "parts" in message
        for message in objects_in(value["messages"])
    )


def _is_side_file(path: Path) -> bool:
    if path.name in _CREDENTIALS_AND_SETTINGS:
        return True
    for folder in path.parents:
        # `storage` has diffs, and the sessions of old versions, which the database has taken over.
        if folder.name in (*_WORKING_FOLDERS, "storage") and _is_store(folder.parent):
            return True
    return False


def _is_store(folder: Path) -> bool:
    return any(folder.glob("opencode*.db"))


def _locations() -> list[Path]:
    """Each release channel has a database of its own, unless OPENCODE_DB names one."""
    store = environment.data_folder() / "opencode"
    if named := os.environ.get("OPENCODE_DB"):
        return [store / named]
    return [store / "opencode.db", *sorted(store.glob("opencode-*.db"))]


HOST = Host(
    "opencode",
    "opencode",
    _transcripts,
    _locations,
    owns_document=_is_export,
    owns_database=database.recognises,
    is_side_file=_is_side_file,
)
