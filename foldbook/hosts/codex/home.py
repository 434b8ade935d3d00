"""Codex's home folder: where a thread's history and its name are, and which files to pass over."""

import os
import re
from pathlib import Path

from foldbook.hosts import environment
from foldbook.hosts.host import SourceFile, identifier

_ROLLOUT_FOLDERS = ("sessions", "archived_sessions")
_FOLDER_DEPTH = 4  # sessions/YEAR/MONTH/DAY
_ROLLOUT_NAME = re.compile(r"rollout-.*?([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_NAME_INDEX = "session_index.jsonl"
_CREDENTIALS = ("auth.json", ".credentials.json")
_SETTINGS_AND_CACHES = (
    ".codex-global-state.json",
    "config.json",
    "history.jsonl",  # prompts for the up arrow, which the rollouts have too
    "hooks.json",
    "internal_storage.json",
    "models_cache.json",
    "version.json",
)

# One index serves thousands of rollouts, so the last one read is kept until its file changes.
_last_index: dict[tuple[Path, int, int], dict[str | None, str | None]] = {}


def locations() -> list[Path]:
    return [environment.folder("CODEX_HOME", "~/.codex") / name for name in _ROLLOUT_FOLDERS]


def is_side_file(path: Path) -> bool:
    if path.name == _NAME_INDEX or path.name in _CREDENTIALS:
        return True
    if ".codex" in path.parent.parts and not path.name.startswith("rollout-"):
        # The rest is plugins, skills and caches. Worktrees hold the user's own files.
        return {*_ROLLOUT_FOLDERS, "worktrees"}.isdisjoint(path.parts[path.parts.index(".codex") :])
    # CODEX_HOME can give the folder any name. Unlike Path's, this isdir never raises.
    return path.name in _SETTINGS_AND_CACHES and os.path.isdir(path.parent / "sessions")  # noqa: PTH112


def thread_name(file: SourceFile, thread_id: str) -> str | None:
    """The name that the user last gave the thread."""
    return _thread_names(file).get(thread_id)


def _thread_names(file: SourceFile) -> dict[str | None, str | None]:
    home = _home_of(file.path)
    if home is None or not _is_file_in(home, index := home / _NAME_INDEX):
        return {}
    status = index.stat()
    version = (index, status.st_mtime_ns, status.st_size)
    names = _last_index.get(version)
    if names is None:
        names = {}
        for _, entry in file.beside(index).records():
            name = entry.get("thread_name")
            names[identifier(entry.get("id"))] = name if isinstance(name, str) else None
        _last_index.clear()
        _last_index[version] = names
    return names


def name_by_path(file: SourceFile) -> object:
    """The name of the thread whose id is in the file's name, or without one, all names."""
    if found := _ROLLOUT_NAME.match(file.path.name):
        return thread_name(file, found[1])
    return _thread_names(file) if file.path.name.startswith("rollout-") else None


def _home_of(rollout: Path) -> Path | None:
    folders = Path(os.path.abspath(rollout)).parents[:_FOLDER_DEPTH]  # noqa: PTH100  # keeps links
    return next((folder.parent for folder in folders if folder.name in _ROLLOUT_FOLDERS), None)


def find_rollout(near: Path, rollout_id: str) -> Path | None:
    endings = (f"{rollout_id}.jsonl", f"{rollout_id}.jsonl.zst")
    places = [(near.parent, "*")]
    if home := _home_of(near.resolve()):
        places += [(home / name, "**/*") for name in _ROLLOUT_FOLDERS]
    for folder, pattern in places:
        for path in sorted(path for path in folder.glob(pattern) if path.name.endswith(endings)):
            if _is_file_in(folder, path):
                return path
    return None


def _is_file_in(folder: Path, path: Path) -> bool:
    """False for a link that leads out of the folder."""
    return os.path.isfile(path) and path.resolve().is_relative_to(folder.resolve())  # noqa: PTH113
