"""Tool output that was too long to send, which opencode keeps in a file for some days."""

from pathlib import Path, PureWindowsPath

from foldbook.formats.body import MAX_BODY_BYTES
from foldbook.formats.dialects.base import Json, object_at
from foldbook.hosts.host import SourceFile

_BYTES_PER_MESSAGE = MAX_BODY_BYTES // 8  # as JSON, a byte can take six


class SavedOutput:
    """Reads the files of one message, as far as they fit into it."""

    def __init__(self, folder: Path | None, file: SourceFile) -> None:
        self._folder = folder
        self._file = file
        self._room = _BYTES_PER_MESSAGE

    def of(self, part: Json) -> str | None:
        named = object_at(part, "state", "metadata").get("outputPath")
        if not self._folder or not isinstance(named, str):
            return None
        # Only the name counts: the store may have moved, and no path may lead out of it.
        path = self._folder / PureWindowsPath(named).name
        try:
            if self._folder.is_symlink() or path.is_symlink() or not path.is_file():
                return None
            if path.stat().st_size > self._room:
                self._file.skip(None, f"the full output in {path.name} is too large to keep")
                return None
            data = path.read_bytes()
        except (OSError, ValueError):
            self._file.skip(None, f"the full output in {path.name!r:.80} cannot be read")
            return None
        self._room -= len(data)
        return data.decode(errors="replace")
