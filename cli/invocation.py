"""One run of a command: the ledger that it opens, and the progress that it shows."""

import math
import os
import shlex
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from foldbook import Ledger, LedgerError, Session
from foldbook.cli.output import terminal

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 0.5


class Invocation:
    def __init__(self, location: str | None, as_json: bool) -> None:
        self.as_json = as_json
        self._location = location
        self._ledger: Ledger | None = None
        self._started = time.monotonic()
        self._bar: Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop_progress()
        if self._ledger:
            self._ledger.close()

    def ledger(self, *, create: bool = False) -> Ledger:
        if self._ledger is None:
            location = self.named_ledger()
            if location is None:
                location = _default_location()
            actor = os.environ.get("USER") or os.environ.get("USERNAME") or "cli"
            self._ledger = Ledger(location, create=create, actor=actor, progress=self._progress)
        return self._ledger

    def named_ledger(self) -> str | None:
        """None where the default one is meant."""
        if self._location is not None:
            return self._location
        return os.environ.get("FOLDBOOK_LEDGER") or None

    def session(self, name: str | None) -> Session:
        """With no name, the latest of the current folder's project."""
        if name is not None:
            return self.ledger().find(name)
        latest = self.ledger().latest()
        terminal.warn(f"Reading {latest.id}, the latest session of this folder's project.")
        return self.ledger().find(latest.id)

    def session_id(self, name: str | None) -> str | None:
        return None if name is None else self.ledger().resolve(name)

    def completion(self, prefix: str) -> str | None:
        """The one id that begins with `prefix`, for a hint."""
        with suppress(LedgerError):
            return self.session_id(prefix)
        return None

    def suggest(self, *words: str) -> str:
        """A command that can be pasted as it is."""
        ledger = ["--ledger", self._ledger.location] if self._location and self._ledger else []
        return f"`{shlex.join(['foldbook', *words, *ledger])}`"

    def stop_progress(self, *, for_good: bool = False) -> None:
        if for_good:
            self._started = math.inf
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _progress(self, task: str, done: int, total: int) -> None:
        if self._bar is None:
            if time.monotonic() - self._started < _QUIET_SECONDS or not sys.stderr.isatty():
                return
            from rich.console import Console  # slow to import
            from rich.progress import Progress

            self._bar = Progress(
                console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._bar.add_task(task)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], description=task, completed=done, total=total)


def _default_location() -> str:
    from platformdirs import user_data_path

    return str(user_data_path("foldbook", appauthor=False) / "ledger.db")
