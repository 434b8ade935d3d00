"""Drafts many files on all cores: in worker processes, and in this one between its commits."""

import gc
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from functools import cache
from pathlib import Path

from foldbook.domain.errors import LedgerError
from foldbook.hosts.drafting import DraftedFile, draft_file
from foldbook.store import schema
from foldbook.store.storage import Storage

_MOST_PROCESSES = 8  # one of them commits for all
_BYTES_WORTH_A_WORKER = 8 * 2**20  # reading this much takes as long as starting one
_BYTES_AHEAD = 256 * 2**20  # of files whose drafts wait for their turn
_FILES_AHEAD = 256
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # nearly all that a parser makes lives until its file ends
_LARGE_SHARE = 4  # a file is large if it is a quarter of what one process has to read


def on_all_cores(
    storage: Storage, sizes: dict[Path, int], clock: Callable[[], int], actor: str
) -> Generator[DraftedFile | None, None, None]:
    """One result for each file, in order. None leaves that file to the caller."""
    workers = _processes_for(list(sizes.values())) - 1
    if not workers:
        yield from [None] * len(sizes)
        return
    from loky import ProcessPoolExecutor  # slow to import

    left = deque(sizes)
    try:
        pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(os.getpid(),))
        try:
            schedule = _Schedule(pool, workers, storage, sizes, clock, actor)
            while left:
                result = schedule.result_of(left[0])
                left.popleft()
                yield result
        finally:
            pool.shutdown(kill_workers=True)  # they have nothing of their own to finish
    except (BrokenExecutor, OSError):  # no processes may be started here, or one was killed
        yield from [None] * len(left)


class _Schedule:
    """Keeps the workers supplied. Rather than wait for one, it drafts the next file itself."""

    def __init__(
        self,
        pool: Executor,
        workers: int,
        storage: Storage,
        sizes: dict[Path, int],
        clock: Callable[[], int],
        actor: str,
    ) -> None:
        self._pool = pool
        self._workers = workers
        self._storage = storage
        self._sizes = sizes
        self._clock = clock
        self._actor = actor
        self._begun: dict[Path, Future[DraftedFile | None]] = {}
        # Large files come first, since one that came last would leave the other cores idle.
        self._large = sum(sizes.values()) / (workers + 1) / _LARGE_SHARE
        self._waiting = deque(sorted(sizes, key=lambda path: sizes[path] < self._large))

    def result_of(self, path: Path) -> DraftedFile | None:
        while True:
            while self._may_begin(path) and not self._workers_are_supplied():
                self._hand_out(self._waiting.popleft())
            if (path in self._begun and self._begun[path].done()) or not self._may_begin(path):
                return self._begun.pop(path).result()
            self._draft_here(self._waiting.popleft())

    def _may_begin(self, wanted: Path) -> bool:
        """Whether there is another file, and room in memory for its draft."""
        ahead = [self._sizes[path] for path in self._begun]
        has_room = len(ahead) <= self._workers or (
            sum(ahead) < _BYTES_AHEAD and len(ahead) < _FILES_AHEAD
        )
        return bool(self._waiting) and (has_room or wanted not in self._begun)

    def _workers_are_supplied(self) -> bool:
        """Whether each has enough to do for as long as the next file would take here."""
        unfinished = [self._sizes[path] for path, job in self._begun.items() if not job.done()]
        queued = unfinished[self._workers :]  # those that they have begun may be nearly done
        next_size = self._sizes[self._waiting[0]]
        if next_size >= self._large or len(self._waiting) == 1:  # a queue would delay the end
            return len(unfinished) >= self._workers
        return sum(queued) >= next_size * self._workers

    def _hand_out(self, path: Path) -> None:
        job = (self._storage.address, path, self._clock(), self._actor)
        self._begun[path] = self._pool.submit(_draft_in_worker, *job)

    def _draft_here(self, path: Path) -> None:
        self._begun[path] = job = Future[DraftedFile | None]()
        job.set_result(draft_file(self._storage, path, self._clock(), self._actor))


def _processes_for(sizes: Sequence[int]) -> int:
    """The largest file takes one process however many there are."""
    wanted = 1 + (sum(sizes) - max(sizes, default=0)) // _BYTES_WORTH_A_WORKER
    if wanted < 2:
        return 1
    from multiprocessing import current_process

    from loky import cpu_count

    may_have_children = not current_process().daemon
    return min(wanted, len(sizes), int(cpu_count()), _MOST_PROCESSES) if may_have_children else 1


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


def _draft_in_worker(address: str, path: Path, now: int, actor: str) -> DraftedFile | None:
    try:
        return draft_file(_storage_at(address), path, now, actor)
    except LedgerError:  # the ledger cannot be opened from here
        return None
