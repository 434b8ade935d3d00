"""opencode 1.x: the output of `opencode export`, and its own database."""

import os
from pathlib import Path

from foldbook.hosts import environment
from foldbook.hosts.host import Host, parser_in
from foldbook.hosts.opencode.recognition import is_database, is_export
from foldbook.hosts.saved_files import listing

_CREDENTIALS_AND_SETTINGS = ("auth.json", "mcp-auth.json", "opencode.json")
_WORKING_FOLDERS = ("bin", "log", "plans", "repos", "snapshot", "tool-output", "worktree")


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


def _saved_output(path: Path) -> object:
    return listing(path.parent / "tool-output") if path.name.endswith(".db") else None


def _locations() -> list[Path]:
    """Each release channel has a database of its own, unless OPENCODE_DB names one."""
    store = environment.data_folder() / "opencode"
    if named := os.environ.get("OPENCODE_DB"):
        return [store / named]
    return [store / "opencode.db", *sorted(store.glob("opencode-*.db"))]


HOST = Host(
    "opencode",
    "opencode",
    parser_in("foldbook.hosts.opencode.sessions"),
    _locations,
    owns_document=is_export,
    owns_database=is_database,
    is_side_file=_is_side_file,
    saved_output=_saved_output,
)
