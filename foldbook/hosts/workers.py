"""Drafts many files on all cores: in worker processes, and in this one between its commits."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from contextlib import closing
from functools import cache
from pathlib import Path

from foldbook.hosts.drafting import DraftedFile, draft_file
from foldbook.hosts.processes import Workers, usable_cores
from foldbook.store import schema
from foldbook.store.storage import Storage

_MOST_PROCESSES = 8  # one of them commits for all
_BYTES_WORTH_A_WORKER = 8 * 2**20  # reading this much takes as long as starting one
_BYTES_AHEAD = 256 * 2**20  # of files whose drafts wait for their turn
_FILES_AHEAD = 256
_LARGE_SHARE = 4  # a file is large if it is a quarter of what one process has to read


def on_all_cores(
    storage: Storage, sizes: dict[Path, int], clock: Callable[[], int], actor: str
) -> Generator[DraftedFile | None, None, None]:
    """One result for each file, in order. None leaves that file to the caller."""
    with closing(Workers(_processes_for(list(sizes.values())) - 1)) as pool:
        if len(pool):
            yield from map(_Schedule(pool, storage, sizes, clock, actor).result_of, sizes)
        else:
            yield from [None] * len(sizes)


class _Schedule:
    """Keeps the workers supplied. Rather than wait for one, it drafts the next file itself."""

    def __init__(
        self,
        pool: Workers,
        storage: Storage,
        sizes: dict[Path, int],
        clock: Callable[[], int],
        actor: str,
    ) -> None:
        self._pool = pool
        self._workers = len(pool)
        self._storage = storage
        self._sizes = sizes
        self._clock = clock
        self._actor = actor
        self._begun: dict[Path, Future[DraftedFile | None]] = {}
        self._waiting_bytes = sum(sizes.values())
        # Large files come first, since one that came last would leave the other cores idle.
        self._large = self._waiting_bytes / (len(pool) + 1) / _LARGE_SHARE
        self._waiting = deque(sorted(sizes, key=lambda path: sizes[path] < self._large))

    def result_of(self, path: Path) -> DraftedFile | None:
        while True:
            while self._may_begin(path) and not self._workers_are_supplied():
                self._hand_out(self._next())
            if (path in self._begun and self._begun[path].done()) or not self._may_begin(path):
                return self._begun.pop(path).result()
            self._draft_here(self._next())

    def _next(self) -> Path:
        path = self._waiting.popleft()
        self._waiting_bytes -= self._sizes[path]
        return path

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
        # With 3 MB unfinished there and 2 MB left for this process, a worker would finish last.
        is_near_the_end = sum(unfinished) > self._workers * (self._waiting_bytes - next_size)
        if next_size >= self._large or is_near_the_end:  # a queue would delay the end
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
    return max(1, min(wanted, len(sizes), usable_cores(), _MOST_PROCESSES))


# What follows runs in the workers.


@cache
def _storage_at(address: str) -> Storage:
    return Storage(schema.connect(address, create=False))


def _draft_in_worker(address: str, path: Path, now: int, actor: str) -> DraftedFile | None:
    return draft_file(_storage_at(address), path, now, actor)
