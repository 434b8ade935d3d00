"""Keeps a ledger current, by importing again whenever a source changes."""

import os
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from threading import Event

import watchfiles

from foldbook.app.results import ImportReport, Problem
from foldbook.hosts import discovery
from foldbook.hosts.importer import Importer
from foldbook.hosts.sources import IS_UNKNOWN, NO_CONVERSATION

# Every so often it looks anyway: for a folder that is new, and on disks that announce nothing.
_LOOK_ANYWAY_SECONDS = 5
_LONGEST_BURST_MILLISECONDS = 500  # changes that follow each other are gathered for so long
_CUT_OFF = "it is cut off"  # what `formats/jsonl.py` says of a last line with no end


def watch(
    importer: Importer, paths: Sequence[Path], stop: Event | None
) -> Generator[ImportReport, None, None]:
    """Gives the first import's report, and then each later one that has news."""
    first = importer.run(paths, may_be_empty=True)
    yield first
    errors, skips = list(first.errors), set(map(_identity, first.skipped))
    for _ in _changes(paths, stop or Event()):
        report = importer.run(paths, restore=False, may_be_empty=True)
        report.sessions = [session for session in report.sessions if session.new_events]
        report.errors, errors = [e for e in report.errors if e not in errors], report.errors
        report.skipped = [p for p in report.skipped if _lasts(p) and _identity(p) not in skips]
        skips.update(map(_identity, report.skipped))
        if report.sessions or report.errors or report.skipped:
            yield report


def _lasts(skip: Problem) -> bool:
    """A line or a file that is still being written is no news, and neither is a removal."""
    return skip.path is not None and skip.message not in (_CUT_OFF, NO_CONVERSATION)


def _identity(skip: Problem) -> object:
    """An unknown type of record is told of once, wherever it turns up."""
    is_unknown = skip.message.endswith(IS_UNKNOWN)
    return skip.message if is_unknown else (skip.message, skip.path, skip.line)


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
