"""Runs functions in worker processes, without the surprises of a general pool.

`multiprocessing` either forks a program that may have threads, or runs its main script again. The
pools that avoid both start helpers which import from the current folder, and so would run any
`signal.py` that lies there. These workers are fresh interpreters that get the parent's own path,
print nothing, and end when their input does.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_START = f"""import gc, sys; gc.disable(); sys.path[:] = sys.argv[1:]
from {__name__} import serve; serve()"""
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # nearly all that a job makes lives until it ends


def usable_cores() -> int:
    if not sys.executable or getattr(sys, "frozen", False):  # that would be the program itself
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """A job that fails, for whatever cause, gives None. The caller then does it itself."""

    def __init__(self, count: int) -> None:
        self._workers: list[_Worker] = []
        with suppress(OSError, RuntimeError):  # no more processes or threads may be started here
            for _ in range(count):
                self._workers.append(_Worker())

    def __len__(self) -> int:
        return len(self._workers)

    def submit(self, function: Callable[..., T], *arguments: object) -> Future[T | None]:
        least_busy = min(self._workers, key=lambda worker: len(worker.jobs))
        return least_busy.submit(pickle.dumps((function, arguments)))

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


class _Worker:
    """Its jobs wait in its input, and a thread collects their results in the same order."""

    def __init__(self) -> None:
        self.jobs: deque[Future[Any]] = deque()
        self._has_ended = False
        self._lock = threading.Lock()  # so that no job is added just as the worker ends
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, *filter(os.path.isabs, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the parent to answer
        )
        self._collector = threading.Thread(target=self._collect, daemon=True)
        self._collector.start()

    def submit(self, call: bytes) -> Future[Any]:
        job: Future[Any] = Future()
        with self._lock:
            if self._has_ended:
                job.set_result(None)
                return job
            self.jobs.append(job)
        assert self._process.stdin
        with suppress(OSError):  # it has died, which the collector notices too
            self._process.stdin.write(call)
            self._process.stdin.flush()
        return job

    def close(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()  # it has nothing of its own to finish
            self._collector.join()

    def _collect(self) -> None:
        assert self._process.stdout
        with suppress(Exception):  # the worker has died
            while True:
                result = pickle.load(self._process.stdout)
                self.jobs.popleft().set_result(result)
        self._process.kill()
        with self._lock:
            self._has_ended = True
        while self.jobs:
            self.jobs.popleft().set_result(None)


def serve() -> None:
    """A worker's whole life."""
    jobs, results, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr

    def send(result: bytes) -> None:
        results.write(result)
        results.flush()

    # A busy parent is slow to read, and the next job need not wait for that.
    with suppress(EOFError), ThreadPoolExecutor(1) as sender:
        while True:
            function, arguments = pickle.load(jobs)
            if not gc.isenabled():  # loading the first job has imported what stays to the end
                gc.freeze()
                gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
                gc.enable()
            sender.submit(send, pickle.dumps(function(*arguments)))
