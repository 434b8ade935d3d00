"""Tells which files are as an earlier import found them, without opening any."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from foldbook.app.results import ImportedSession, ImportReport
from foldbook.domain.errors import LedgerError
from foldbook.domain.ids import Digest
from foldbook.formats.body import digest_of
from foldbook.hosts import PARSER_VERSION, discovery
from foldbook.hosts.sources import ImportLog
from foldbook.store.import_state import ImportState, ReadFile, digest_of_id

_CLOCK_TICK_SECONDS = 0.02
_FILES_PER_COMMIT = 256


class Stamps:
    """Each stamp is taken before its file is read, so a change meanwhile shows the next time."""

    def __init__(self, state: ImportState, paths: Iterable[Path], *, restore: bool) -> None:
        self.restore = restore  # whether removed sessions come back
        self._removed: dict[Path, set[Digest]] = defaultdict(set)  # those that were left out
        self._state = state
        self._keys = {path: digest_of(os.fsencode(path.absolute())) for path in paths}
        self._stamps = {path: _stamp(path) for path in self._keys}
        self._known = state.read_files(list(self._keys.values()))
        self._unsaved: list[ReadFile] = []

    def __getitem__(self, path: Path) -> Digest:
        return self._stamps[path]

    def sources_of(self, path: Path) -> set[str]:
        """Whose the file was when it was last read."""
        return {row.source for row in self._known.get(self._keys[path], ())}

    def unchanged(self, path: Path) -> list[ImportedSession] | None:
        """What an unchanged file gave the last time. None for any other."""
        rows = self._known.get(self._keys[path])
        if not rows or any(row.stamp != self._stamps[path] for row in rows):
            return None
        if removed := {row.session_id for row in rows if row.is_removed}:
            if self.restore:
                return None
            self._removed[path] |= removed
        kept = (row for row in rows if row.session_id and not row.is_removed)
        return [ImportedSession(row.session_id, 0, row.source, str(path)) for row in kept]

    def leave_out(self, path: Path, session_id: str) -> None:
        self._removed[path].add(digest_of_id(session_id))

    def has_left_out(self, path: Path) -> bool:
        return path in self._removed

    def left_out(self) -> int:
        """How many removed sessions the files hold."""
        return len(set().union(*self._removed.values()))

    def note(self, path: Path, session_ids: Sequence[str], source: str) -> None:
        """The file has been imported whole."""
        key, stamp = self._keys[path], self._stamps[path]
        names = [*session_ids, *self._removed.get(path, ())]
        self._unsaved += [ReadFile(key, name, source, stamp) for name in names or [""]]
        if len(self._unsaved) >= _FILES_PER_COMMIT:
            self.save()

    def save(self) -> None:
        unsaved, self._unsaved = self._unsaved, []
        if unsaved:
            self._state.remember(unsaved)


def _stamp(path: Path) -> Digest:
    if path.suffix == ".jsonl":  # it only grows, so its size tells of any change
        facts = [_status(path)]
    else:
        # SQLite commits to a second file.
        facts = [_settled_status(path), _settled_status(Path(f"{path}-wal"))]
    file = ImportLog(ImportReport(), path)
    try:
        elsewhere = [host.kept_elsewhere(file) for host in discovery.HOSTS]
    except (LedgerError, OSError):
        elsewhere = []  # reading the file will report it
    output = [host.saved_output(path) for host in discovery.HOSTS]
    return digest_of(ascii((PARSER_VERSION, facts, elsewhere, output)).encode())


def _status(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    # An empty -wal file comes and goes with every reader.
    return (
        (status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns)
        if status.st_size
        else ()
    )


def _settled_status(path: Path) -> tuple[int, ...]:
    """File times move in steps, so a rewrite within the same step would not show."""
    status = _status(path)
    if status and abs(time.time() - status[-1] / 1e9) < _CLOCK_TICK_SECONDS:
        time.sleep(_CLOCK_TICK_SECONDS)
    return status
