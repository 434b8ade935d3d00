"""Hands sweeps and unsweeps back to billion-context, as entries in `orphanExcludedBlocks`."""

import json
import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from foldbook.app.arguments import to_datetime
from foldbook.app.results import ExclusionChange, Problem, WriteBackReport
from foldbook.domain.errors import InvalidInput, LedgerError, Refused, StorageError, UnknownSession
from foldbook.domain.events import OrphansExcluded
from foldbook.formats import jsonl
from foldbook.formats.dialects.base import Json, object_at
from foldbook.hosts.billion_context import SOURCE, database
from foldbook.hosts.billion_context.saved import EXCLUSIONS
from foldbook.store.open_session import OpenSession
from foldbook.store.repository import Repository


class _Decision(NamedTuple):
    host_id: str
    entry: Json | None  # None when it was unswept


def write_back(repository: Repository, path: Path, *, fix: bool) -> WriteBackReport:
    path = _database_at(path, repository)
    report = WriteBackReport(not fix, str(path), [], None, [])
    decisions: dict[str, list[_Decision]] = {}
    try:
        with database.snapshot(path) as index:
            for session_id in index.sessions:
                try:
                    decided = repository.query(session_id, _decisions)
                    entries = object_at(index.metadata(session_id), EXCLUSIONS)
                except UnknownSession:
                    continue
                except LedgerError as error:
                    report.errors.append(Problem.of(session_id, error))
                    continue
                if due := [d for d in decided if (d.host_id in entries) != bool(d.entry)]:
                    decisions[session_id] = due
    except InvalidInput as error:
        raise InvalidInput(f"cannot write back to {path}: {error}.") from None
    report.changes = [
        ExclusionChange(session_id, decision.host_id, "exclude" if decision.entry else "restore")
        for session_id, due in decisions.items()
        for decision in due
    ]
    if fix and decisions:
        _refuse_if_running(path)
        try:
            report.backup = str(_apply(path, decisions, repository.clock()))
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:
                raise Refused(f"another program has {path} open. Stop bili first.") from None
            raise StorageError(f"{path} was not changed: {error}.") from None
    return report


def _database_at(path: Path, repository: Repository) -> Path:
    file = path / "index.db" if path.is_dir() else path
    if file.is_file() and file.suffix != ".json" and not repository.storage.owns(file):
        return file
    if not path.exists():
        raise InvalidInput(f"there is no file or folder {path}.")
    raise Refused(f"{path} has no index.db, and exclusions cannot be written to JSON files.")


def _decisions(opened: OpenSession) -> list[_Decision]:
    """What people have decided here. What an import brought, its source already knows."""
    session = opened.session
    last_sweeps = session.index.last_sweeps() if session.profile.source == SOURCE else {}
    decisions = []
    for block_id, version in last_sweeps.items():
        stamped = opened.storage.log.event_at(session.id, version)
        host_id = session.record_of(block_id).block.host_id
        if not host_id or stamped.is_imported:
            continue
        entry = None
        if isinstance(stamped.event, OrphansExcluded):
            found = next(f for f in stamped.event.findings if f.block == block_id)
            reason = f"Foldbook sweep: {found.verdict}, {found.overlap} of {found.covered} ids here"
            entry = {"at": stamped.at // 1000, "reason": reason}
        decisions.append(_Decision(host_id, entry))
    return decisions


def _refuse_if_running(path: Path) -> None:
    for lock in (Path(f"{path}.lock"), path.with_suffix(".lock")):
        if not lock.exists():
            continue
        pid = None
        with suppress(InvalidInput, OSError):
            pid = object_at(jsonl.document(lock.read_bytes())).get("pid")
        if type(pid) is not int or not 0 < pid < 2**31 or _may_be_alive(pid):
            raise Refused(f"bili holds {path}, as {lock.name} says (process {pid}). Stop it first.")


def _may_be_alive(pid: int) -> bool:
    if os.name != "posix":  # elsewhere, signal 0 is not a harmless question
        return True
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


def _apply(path: Path, decisions: dict[str, list[_Decision]], now: int) -> Path:
    uri = f"{path.resolve().as_uri()}?mode=rw"
    with closing(sqlite3.connect(uri, uri=True, timeout=1, isolation_level=None)) as db:
        # This fails while any other connection is open, and keeps the lock until we close.
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        db.execute("BEGIN EXCLUSIVE")
        db.execute("COMMIT")
        backup = _back_up(db, path, now)
        db.execute("BEGIN")
        for session_id, due in decisions.items():
            sql = "SELECT metadata_json FROM sessions WHERE session_id = ?"
            for (stored,) in db.execute(sql, [session_id]).fetchall():
                # A later `updated_at` keeps bili from preferring the session's JSON file.
                db.execute(
                    "UPDATE sessions SET metadata_json = ?, updated_at = max(updated_at + 1, ?) "
                    "WHERE session_id = ?",
                    [_merged(stored, due), now // 1000, session_id],
                )
        db.execute("COMMIT")
    return backup


def _back_up(db: sqlite3.Connection, path: Path, now: int) -> Path:
    backup = Path(f"{path}.{to_datetime(now):%Y%m%dT%H%M%S.%f}.bak")
    backup.touch(mode=0o600, exist_ok=False)
    try:
        with closing(sqlite3.connect(backup)) as target:
            db.backup(target)
    except BaseException:
        backup.unlink()
        raise
    return backup


def _merged(stored: str | bytes | None, decisions: list[_Decision]) -> str:
    metadata = object_at(json.loads(stored or "{}"))
    entries = object_at(metadata, EXCLUSIONS) | dict(decisions)
    unswept = {decision.host_id for decision in decisions if decision.entry is None}
    metadata[EXCLUSIONS] = {key: entry for key, entry in entries.items() if key not in unswept}
    if not metadata[EXCLUSIONS]:
        del metadata[EXCLUSIONS]
    return json.dumps(metadata, separators=(",", ":"))
