"""Keeps a ledger current, by importing again whenever a source changes."""

import os
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from threading import Event

import watchfiles

from foldbook.app.results import ImportReport, Problem
from foldbook.hosts import discovery
from foldbook.hosts.importer import Importer

# Every so often it looks anyway: for a folder that is new, and on disks that announce nothing.
_LOOK_ANYWAY_SECONDS = 5
_LONGEST_BURST_MILLISECONDS = 500  # changes that follow each other are gathered for so long


def watch(
    importer: Importer, paths: Sequence[Path], stop: Event | None
) -> Generator[ImportReport, None, None]:
    """Gives the first import's report, and then each later one that has news."""
    first = importer.run(paths, may_be_empty=True)
    yield first
    told = set(first.errors)
    for _ in _changes(paths, stop or Event()):
        report = importer.run(paths, restore=False, may_be_empty=True)
        report.sessions = [session for session in report.sessions if session.new_events]
        report.errors, told = _not_in(told, report.errors), set(report.errors)
        if report.sessions or report.errors:
            yield report


def _not_in(told: set[Problem], errors: list[Problem]) -> list[Problem]:
    return [error for error in errors if error not in told]


def _changes(paths: Sequence[Path], stop: Event) -> Iterator[None]:
    while not stop.is_set():
        watched = _watched(paths)
        try:
            for _ in watchfiles.watch(
                *watched,
                watch_filter=None,
                debounce=_LONGEST_BURST_MILLISECONDS,
                rust_timeout=1000 * _LOOK_ANYWAY_SECONDS,
                yield_on_timeout=True,
                stop_event=stop,
                ignore_permission_denied=True,
            ):
                yield
                if _watched(paths) != watched:
                    break
        except (OSError, RuntimeError):  # a folder has just gone, or the system has no watches left
            if not stop.wait(_LOOK_ANYWAY_SECONDS):
                yield


def _watched(paths: Sequence[Path]) -> list[str]:
    """SQLite commits to a second file."""
    places = (
        f"{path}{suffix}" for path in paths or discovery.locations() for suffix in ("", "-wal")
    )
    return list(filter(os.path.exists, places))
