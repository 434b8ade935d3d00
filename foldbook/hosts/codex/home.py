"""Codex's home folder: where a thread's history and its name are, and which files to pass over."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from foldbook.formats.dialects.base import object_at
from foldbook.hosts import environment
from foldbook.hosts.codex.records import Header, ThreadName, is_header
from foldbook.hosts.host import SourceFile
from foldbook.hosts.operations import Json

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
_MAX_BASES = 1000

# One index serves thousands of rollouts, so the last one read is kept until its file changes.
_last_index: dict[tuple[Path, int, int], dict[str | None, str | None]] = {}


class Stretch(NamedTuple):
    """The part of a rollout that belongs to a thread's history."""

    file: SourceFile
    begun: int | None  # when the rollout was
    end: int | None  # the first ordinal that does not

    def records(self) -> Iterator[tuple[int, Json]]:
        for line, record in self.file.records():
            ordinal = record.get("ordinal")
            if self.end is not None and isinstance(ordinal, int) and ordinal >= self.end:
                return
            yield line, record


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


def header_of(file: SourceFile) -> Header:
    """The first header is the file's own. A fork can have a copy of its parent's after it."""
    record = next((record for _, record in file.records() if is_header(record)), {})
    fields = object_at(record, "payload") or record
    return Header.model_validate(fields | {"timestamp": record.get("timestamp")})


def history_of(file: SourceFile, header: Header) -> tuple[list[Stretch], bool]:
    """A thread's stretches, oldest first, and whether all were found.

    A revert or a fork continues the start of another rollout, which may do the same.
    """
    stretches = [Stretch(file, header.timestamp, None)]
    seen = {file.path}
    while (base := header.history_base) and base.model_fields_set:
        path = _find_rollout(file.path, base.rollout_id) if base.rollout_id else None
        end = base.end_ordinal_exclusive
        if path is None or end is None or path in seen or len(seen) > _MAX_BASES:
            file.skip(None, f"its history begins in rollout {base.rollout_id}, which was not found")
            return stretches[::-1], False
        seen.add(path)
        earlier = file.beside(path)
        header = header_of(earlier)
        stretches.append(Stretch(earlier, header.timestamp, min(end, stretches[-1].end or end)))
    return stretches[::-1], True


def begun(stretches: list[Stretch]) -> int | None:
    """When the last rollout was begun, which is after those it continues, whatever the clock said.

    Each revert begins a rollout, so of a thread's rollouts the one begun last is in force.
    """
    latest = 0
    for stretch in stretches:
        latest = max(stretch.begun or 0, latest + 1 if latest else 0)
    return latest or None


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
        entries = (ThreadName.model_validate(record) for _, record in file.beside(index).records())
        names = {entry.id: entry.thread_name for entry in entries}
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


def _find_rollout(near: Path, rollout_id: str) -> Path | None:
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
