"""Turns sources into drafts, here or on all cores. None of it holds a lock or writes."""

import gc
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor, Future
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from foldbook.app.arguments import checked_id
from foldbook.app.results import ImportedSession, ImportReport
from foldbook.domain.errors import LedgerError
from foldbook.hosts import discovery
from foldbook.hosts.billion_context.store import Stores
from foldbook.hosts.sources import ImportLog, Source
from foldbook.store import draft, schema
from foldbook.store.draft import Draft
from foldbook.store.errors import StartAgain
from foldbook.store.storage import Storage
from foldbook.store.unit_of_work import UnitOfWork

T = TypeVar("T")

_MOST_WORKERS = 8  # one process commits for all of them
_BYTES_WORTH_A_WORKER = 8 * 2**20  # reading this much takes as long as starting one
_BYTES_AHEAD = 256 * 2**20  # of files whose drafts wait for their turn
_FILES_AHEAD = 256
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # nearly all that a parser makes lives until its file ends
_HOST_NAMES = frozenset(host.name for host in discovery.HOSTS)


class DraftedFile(NamedTuple):
    drafts: list[tuple[Draft, ImportedSession]]
    report: ImportReport  # what was skipped


def can_be_drafted(source: Source) -> bool:
    """Exports and billion-context's sessions are checked against the whole ledger, under a lock."""
    return source.name in _HOST_NAMES


def tell(source: Source, path: Path, work: UnitOfWork) -> ImportedSession:
    note = source.tell(work)
    work.finish()
    return ImportedSession(source.session_id, work.new_events, source.name, str(path), note)


def drafted(
    storage: Storage, source: Source, path: Path, now: int, actor: str
) -> tuple[Draft, ImportedSession]:
    session_id, act = checked_id(source.session_id), partial(tell, source, path)
    return starting_again(lambda: draft.prepare(storage, session_id, now, actor, act))


def starting_again(attempt: Callable[[], T]) -> T:
    """A source that cannot go on from where it stopped is told from its start the second time."""
    try:
        return attempt()
    except StartAgain:
        return attempt()


def on_all_cores(
    storage: Storage, sizes: dict[Path, int], clock: Callable[[], int], actor: str
) -> Generator[DraftedFile | None, None, None]:
    """One result for each file, in order. None leaves that file to the caller."""
    workers = _workers_for(list(sizes.values()))
    if workers < 2:
        yield from [None] * len(sizes)
        return
    from loky import ProcessPoolExecutor  # slow to import

    left, running = deque(sizes), deque[tuple[int, Future[DraftedFile | None]]]()
    try:
        pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(os.getpid(),))
        try:
            while left or running:
                while left and _has_room([size for size, _ in running], workers):
                    future = pool.submit(_draft_file, storage.address, left[0], clock(), actor)
                    running.append((sizes[left.popleft()], future))
                result = running[0][1].result()
                running.popleft()
                yield result
        finally:
            pool.shutdown(kill_workers=True)  # they have nothing of their own to finish
    except (BrokenExecutor, OSError):  # no processes may be started here, or one was killed
        yield from [None] * (len(left) + len(running))


def _workers_for(sizes: Sequence[int]) -> int:
    """The largest file takes one worker however many there are."""
    wanted = 1 + (sum(sizes) - max(sizes, default=0)) // _BYTES_WORTH_A_WORKER
    if wanted < 2:
        return 1
    from multiprocessing import current_process

    from loky import cpu_count

    may_have_children = not current_process().daemon
    return min(wanted, len(sizes), int(cpu_count()), _MOST_WORKERS) if may_have_children else 1


def _has_room(running: list[int], workers: int) -> bool:
    return len(running) <= workers or (sum(running) < _BYTES_AHEAD and len(running) < _FILES_AHEAD)


# What follows runs in the workers.


def _start_worker(parent: int) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to answer
    if os.name == "posix":  # elsewhere, a process keeps the id of a parent that has died
        threading.Thread(target=end_with_parent, daemon=True).start()


@cache
def _storage_at(address: str) -> Storage:
    return Storage(schema.connect(address, create=False))


def _draft_file(address: str, path: Path, now: int, actor: str) -> DraftedFile | None:
    """Anything but a sound transcript is left to the parent, which then reports on it."""
    notes = ImportLog(ImportReport(), path)
    drafts = []
    try:
        for source in discovery.sources_in(notes, Stores(notes.report, None), None, named=False):
            if not can_be_drafted(source):
                return None
            drafts.append(drafted(_storage_at(address), source, path, now, actor))
    except LedgerError:
        return None
    return DraftedFile(drafts, notes.report) if drafts else None
