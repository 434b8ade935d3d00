"""Imports some projects' transcripts in the background, for a caller that cannot wait long."""

import os
import time
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from threading import Condition, Thread

from foldbook.app.results import ImportReport
from foldbook.domain.errors import LedgerError
from foldbook.formats.dialects.base import object_at
from foldbook.hosts import discovery
from foldbook.hosts.gemini_cli import folders as gemini_folders
from foldbook.hosts.importer import Importer
from foldbook.hosts.readonly import ReadOnlyDatabase
from foldbook.hosts.sources import ImportLog

_RECORDS_TO_LOOK_AT = 200  # a transcript names its working folder with its first message


class CatchUp:
    """`is_wanted` is given a working folder, or None for a file that names none."""

    def __init__(
        self, new_importer: Callable[[], Importer], is_wanted: Callable[[str | None], bool]
    ) -> None:
        # A database holds every project's sessions, and no transcript should queue behind that.
        self._lanes = [
            _Lane(new_importer(), _Files(is_wanted, databases=databases))
            for databases in (False, True)
        ]

    def run(self, seconds: float) -> bool:
        """Whether all that was on disk is in the ledger within that time. If not, it goes on."""
        deadline = time.monotonic() + seconds
        tickets = [lane.ask() for lane in self._lanes]
        done = [lane.wait(t, deadline) for lane, t in zip(self._lanes, tickets, strict=True)]
        return all(done)


class _Files:
    """Lists the hosts' wanted files of one kind. Of any other it reads only the start, once."""

    def __init__(self, is_wanted: Callable[[str | None], bool], *, databases: bool) -> None:
        self._is_wanted = is_wanted
        self._databases = databases
        self._folders: dict[Path, str] = {}

    def newest_first(self) -> list[Path]:
        places = [place for host in discovery.HOSTS for place in host.locations()]
        # The places are folders of transcripts, and databases.
        places = list(filter(os.path.isfile if self._databases else os.path.isdir, places))
        found = discovery.find_files(places, ImportReport(), lambda _: False)
        return sorted(found, key=_changed_at, reverse=True)

    def is_wanted(self, path: Path) -> bool:
        if self._databases:
            return any(map(self._is_wanted, _folders_in_database(path)))
        if path not in self._folders and (folder := _folder_of_transcript(path)):
            self._folders[path] = folder
        return self._is_wanted(self._folders.get(path))


class _Lane:
    """A thread that passes over the files, and lives for as long as a pass is asked for."""

    def __init__(self, importer: Importer, files: _Files) -> None:
        self._importer = importer
        self._files = files
        self._change = Condition()
        self._asked = 0  # passes are numbered
        self._finished = 0
        self._was_whole = False

    def ask(self) -> int:
        with self._change:
            is_idle = self._finished == self._asked
            self._asked += 1
            if is_idle:  # each session is one transaction, so the process may end at any moment
                Thread(target=self._work, name="foldbook-catch-up", daemon=True).start()
            return self._asked

    def wait(self, ticket: int, deadline: float) -> bool:
        with self._change:
            seconds = max(0, deadline - time.monotonic())
            in_time = self._change.wait_for(lambda: self._finished >= ticket, seconds)
            return in_time and self._was_whole

    def _work(self) -> None:
        while True:
            ticket, is_whole = self._asked, False
            with suppress(Exception):  # such as a busy or closed ledger: the caller gets False
                is_whole = self._pass(ticket)
            with self._change:
                if ticket == self._asked:
                    self._finished, self._was_whole = ticket, is_whole
                    self._change.notify_all()
                    return

    def _pass(self, ticket: int) -> bool:
        is_whole = True
        for path in self._files.newest_first():
            if self._files.is_wanted(path):
                report = self._importer.run([path], may_be_empty=True, restore=False)
                is_whole = is_whole and not any(problem.session for problem in report.errors)
                if ticket != self._asked:  # start again, since the newest files matter most
                    return False
        return is_whole


def _folder_of_transcript(path: Path) -> str | None:
    """Claude Code and pi have it in a record, Codex in a payload, and Gemini CLI beside it."""
    with suppress(LedgerError, OSError):
        if folder := gemini_folders.project_of(path):
            return folder
        for _, record in islice(ImportLog(ImportReport(), path).records(), _RECORDS_TO_LOOK_AT):
            named = record.get("cwd") or object_at(record, "payload").get("cwd")
            if named and isinstance(named, str):
                return named
    return None


def _folders_in_database(path: Path) -> Collection[str]:
    """opencode's."""
    with suppress(LedgerError, OSError), closing(ReadOnlyDatabase(path, ["session"])) as database:
        sql = "SELECT DISTINCT directory FROM session"
        return database.read(lambda connection: {str(row[0]) for row in connection.execute(sql)})
    return ()


def _changed_at(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime
    return 0
