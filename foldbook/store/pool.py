"""Keeps connections between transactions.

The pools of eventsourcing and psycopg have locks and threads, which do not survive a fork.
This one needs neither, because a deque's own operations are atomic.
"""

import time
import weakref
from collections import deque
from contextlib import suppress
from typing import Generic, Protocol, TypeVar

_IDLE_SECONDS = 60


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)


class Pool(Generic[C]):
    def __init__(self) -> None:
        self._idle: deque[tuple[C, float]] = deque()  # each with the time of its last use
        self._closed = False
        weakref.finalize(self, _close_all, self._idle)

    def take(self) -> C | None:
        """The connection that was used last, if any is idle."""
        try:
            return self._idle.pop()[0]
        except IndexError:
            return None

    def give_back(self, connection: C) -> None:
        now = time.monotonic()
        self._idle.append((connection, now))
        if self._closed:
            self.close_idle()
        if len(self._idle) > 1:
            with suppress(IndexError):  # another thread may take the last one meanwhile
                while now - self._idle[0][1] > _IDLE_SECONDS:  # left over from a busier time
                    self._idle.popleft()[0].close()

    def close_idle(self) -> None:
        _close_all(self._idle)

    def close(self) -> None:
        """Connections that are in use are closed as they come back."""
        self._closed = True
        self.close_idle()


def _close_all(idle: deque[tuple[C, float]]) -> None:
    with suppress(IndexError):
        while True:
            idle.pop()[0].close()
