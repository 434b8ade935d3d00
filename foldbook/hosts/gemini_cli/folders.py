"""What Gemini CLI keeps around a chat, under `~/.gemini/tmp/<project>`:

.project_root                        the working folder
chats/session-<time>-<id>.jsonl      a chat
chats/<id>/<sub-agent's id>.jsonl    a sub-agent's chat
tool-outputs/session-<id>/<name>     output that was too large to send
"""

import os
import re
from pathlib import Path

from foldbook.formats.body import MAX_BODY_BYTES
from foldbook.formats.dialects.base import Json, object_at
from foldbook.hosts.host import identifier
from foldbook.hosts.saved_files import listing

_CREDENTIALS = frozenset(
    {"oauth_creds.json", "google_accounts.json", "mcp-oauth-tokens.json", "a2a-oauth-tokens.json"}
)
_LONGEST_PATH = 4096
_ROOM_FOR_OUTPUTS = MAX_BODY_BYTES // 8  # a byte can take six as JSON
_SAVED_AS = re.compile(
    r"(?:For full output see|Full output saved to|Full output available at): "
    r"[^\n]{0,1024}?[/\\]([\w.-]{1,200}\.txt)"
)


def is_side_file(path: Path) -> bool:
    """In Gemini CLI's folder, only `chats` has conversations."""
    if path.name in _CREDENTIALS:
        return True
    return ".gemini" in path.parts and _store_of(path) is None


def project_of(chat: Path) -> str | None:
    store = _store_of(chat)
    text = _read(store, Path(".project_root"), _LONGEST_PATH) if store else None
    return identifier(text and text.strip())


def parent_of(chat: Path) -> str | None:
    return identifier(chat.parent.name) if chat.parent.parent.name == "chats" else None


def saved_output(chat: Path) -> object:
    """A chat's name ends with the start of its session's id."""
    if "chats" not in chat.parts[-3:-1] or not (store := _store_of(chat)):
        return None
    start = "session-" + _as_folder_name(parent_of(chat) or chat.stem[-8:])
    try:
        names = sorted(os.listdir(store / "tool-outputs"))  # noqa: PTH208  # much the quicker
    except OSError:
        return []
    return [listing(store / "tool-outputs" / name) for name in names if name.startswith(start)]


def _as_folder_name(session_id: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", session_id)


class SavedOutputs:
    def __init__(self, chat: Path, session_id: str) -> None:
        self._store = _store_of(chat)
        owner = _as_folder_name(parent_of(chat) or session_id)
        self._folder = Path("tool-outputs", f"session-{owner}")

    def restored(self, parts: list[Json]) -> list[Json]:
        """These parts, with the whole of each result that names a file of this session's."""
        whole, room = [], _ROOM_FOR_OUTPUTS
        for part in parts:
            answer = object_at(part, "functionResponse")
            response = object_at(answer, "response")
            if output := self._whole(response.get("output"), room):
                room -= len(output)
                answer = answer | {"response": response | {"output": output}}
            whole.append(part | {"functionResponse": answer} if output else part)
        return whole

    def _whole(self, output: object, limit: int) -> str | None:
        """Only the name is taken from the result. Its folder could be anywhere."""
        named = _SAVED_AS.search(output) if isinstance(output, str) else None
        return _read(self._store, self._folder / named[1], limit) if named and self._store else None


def _store_of(chat: Path) -> Path | None:
    return next((folder.parent for folder in chat.parents[:2] if folder.name == "chats"), None)


def _read(store: Path, relative: Path, limit: int) -> str | None:
    """A file's text, unless it is missing, too large, or reached through a link."""
    try:
        path = store.resolve() / relative
        if path.resolve() != path or not path.is_file() or path.stat().st_size > limit:
            return None
        return path.read_bytes().decode(errors="replace")
    except (OSError, RuntimeError):  # the second is for a loop of links
        return None
