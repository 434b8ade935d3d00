"""Waits a short time for work that may take long, such as a first import or a locked ledger."""

import os
import select
import signal
import threading
from collections.abc import Callable
from typing import NoReturn

_LIFETIME_SECONDS = 300  # of work that nobody waits for any more


def within(seconds: float, work: Callable[[], str]) -> str | None:
    """What `work` returns, or None if it is late. Late work goes on in a process of its own.

    Were it stopped instead, an import that needs longer would be begun on every turn, and
    never end.
    """
    if not hasattr(os, "fork"):
        return _in_a_thread(seconds, work)
    reading, writing = os.pipe()
    child = os.fork()
    if not child:
        os.close(reading)
        _work_and_exit(work, writing)
    os.close(writing)
    with os.fdopen(reading, encoding="utf-8") as pipe:
        if not select.select([pipe], [], [], seconds)[0]:
            return None
        result = pipe.read()
    os.waitpid(child, 0)
    if not result:
        raise ChildProcessError("the process that did the work was killed")
    return result


def _work_and_exit(work: Callable[[], str], writing: int) -> NoReturn:
    try:
        # The caller waits until these are closed, and may then kill our process group.
        os.setsid()
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.dup2(nowhere, 2)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_LIFETIME_SECONDS)  # a transaction that this cuts short is rolled back
        with os.fdopen(writing, "w", encoding="utf-8") as pipe:
            pipe.write(work())
    finally:
        os._exit(0)


def _in_a_thread(seconds: float, work: Callable[[], str]) -> str | None:
    """Without fork, late work ends with the program."""
    results: list[str] = []
    thread = threading.Thread(target=lambda: results.append(work()), daemon=True)
    thread.start()
    thread.join(seconds)
    return results[0] if results else None
