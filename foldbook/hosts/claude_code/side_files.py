"""The other files in Claude Code's folder: those to pass over, and output that it saved aside."""

import os
import re
from itertools import pairwise
from pathlib import Path

from foldbook.formats.dialects.base import Json
from foldbook.hosts.host import SourceFile, texts_in
from foldbook.hosts.saved_files import listing

_ANYWHERE = (".credentials.json", ".claude.json", "sessions-index.json")
_LARGEST_OUTPUT = 16 * 2**20
_SAVED_TO = re.compile(r"<persisted-output>\n[^\n]*[/\\]tool-results[/\\](\w[\w.-]{0,199})\n")
_SETTINGS_AND_STATE = (
    *("settings.json", "settings.local.json", "keybindings.json", "history.jsonl"),
    *("stats-cache.json", "mcp-needs-auth-cache.json", "backups", "cache", "file-history", "ide"),
    *("plugins", "sessions", "skills", "statsig", "tasks", "teams", "telemetry", "todos"),
)


def is_side_file(path: Path) -> bool:
    return (
        path.name in _ANYWHERE
        or path.name.endswith(".meta.json")
        or path.parent.name == "tool-results"
        or (path.name == "journal.jsonl" and "subagents" in path.parts)
        or any(a == ".claude" and b in _SETTINGS_AND_STATE for a, b in pairwise(path.parts))
    )


def with_saved_output(message: Json, file: SourceFile, line: int) -> Json | None:
    """A message of results with the full output in each preview's stead, if there is any."""
    blocks = list(message["content"])
    for position, block in enumerate(blocks):
        previews = texts_in(block.get("content")) if isinstance(block, dict) else []
        saved = _SAVED_TO.match(previews[0]) if previews else None
        if saved and (output := _saved_output(saved[1], file, line)):
            blocks[position] = block | {"content": output}
    return None if blocks == message["content"] else message | {"content": blocks}


def _saved_output(name: str, file: SourceFile, line: int) -> str | None:
    """A preview gives a whole path, but only its last name is trusted."""
    session = Path(_session_folder(file.path))
    path = session / "tool-results" / name
    try:
        if any(step.is_symlink() for step in (session, path.parent, path)) or not path.is_file():
            file.missing_output()
            return None
        if path.stat().st_size <= _LARGEST_OUTPUT:
            return path.read_bytes().decode(errors="replace")
        file.skip(line, f"the output that it saved in {name} is over 16 MiB")
    except OSError as error:
        file.skip(line, f"the output that it saved in {name} cannot be read ({error.strerror})")
    return None


def saved_output(transcript: Path) -> object:
    return listing(os.path.join(_session_folder(transcript), "tool-results"))  # noqa: PTH118


def _session_folder(transcript: Path) -> str:
    """Every import asks this for every file, and Path is slow."""
    folder, name = os.path.split(transcript)
    parent, last = os.path.split(folder)
    return parent if last == "subagents" else os.path.join(folder, name.partition(".")[0])  # noqa: PTH118
