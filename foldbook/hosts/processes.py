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
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # nearly all that a job makes lives until it ends


def usable_cores() -> int:
    if not sys.executable or getattr(sys, "frozen", False):  # that would be the program itself
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """A job that fails, for whatever cause, gives None. The caller then does it itself."""

    def __init__(self, count: int) -> None:
        self._jobs: SimpleQueue[tuple[Future[Any], bytes] | None] = SimpleQueue()
        self._running: list[tuple[subprocess.Popen[bytes], threading.Thread]] = []
        with suppress(OSError, RuntimeError):  # no more processes or threads may be started here
            for _ in range(count):
                self._start_one()

    def __len__(self) -> int:
        return len(self._running)

    def submit(self, function: Callable[..., T], *arguments: object) -> Future[T | None]:
        job: Future[T | None] = Future()
        self._jobs.put((job, pickle.dumps((function, arguments))))
        return job

    def close(self) -> None:
        for process, _ in self._running:
            process.kill()  # it has nothing of its own to finish
            self._jobs.put(None)
        for _, thread in self._running:
            thread.join()

    def _start_one(self) -> None:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, *filter(os.path.isabs, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the parent to answer
        )
        thread = threading.Thread(target=self._feed, args=[process], daemon=True)
        thread.start()
        self._running.append((process, thread))

    def _feed(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin
        assert process.stdout
        with suppress(OSError), process:
            for job, call in iter(self._jobs.get, None):
                result = None
                with suppress(Exception):  # the worker has died
                    process.stdin.write(call)
                    process.stdin.flush()
                    result = pickle.load(process.stdout)
                job.set_result(result)


def serve() -> None:
    """A worker's whole life."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    jobs, results, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    with suppress(EOFError):
        while True:
            function, arguments = pickle.load(jobs)
            pickle.dump(function(*arguments), results)
            results.flush()
