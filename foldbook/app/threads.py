"""Runs blocking calls for an event loop, so that one is over when its cancellation returns."""

import contextvars
import os
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from functools import cache
from typing import TypeVar

T = TypeVar("T")

# They mostly wait, for a disk or a lock. The loop's own few threads are for others to wait in.
_THREADS = 64


async def in_a_thread(
    call: Callable[[], T], *, on_cancel: Callable[[], object] = tuple, may_abandon: bool = False
) -> T:
    """`on_cancel` can tell a long call to end. One that may be abandoned is not waited for."""
    import asyncio  # slow to import, and a program that awaits has it already

    job = _pool(os.getpid()).submit(contextvars.copy_context().run, call)
    outcome = asyncio.wrap_future(job)
    if may_abandon:
        return await outcome
    try:
        return await asyncio.shield(outcome)
    except asyncio.CancelledError:
        job.cancel()  # which works only if it has not begun
        on_cancel()
        while not outcome.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([outcome])
        if not outcome.cancelled():
            outcome.exception()  # or asyncio would report that nobody looked
        raise


@cache
def _pool(process: int) -> "futures.ThreadPoolExecutor":
    """One for each process, since a forked child has none of its parent's threads."""
    return futures.ThreadPoolExecutor(_THREADS, "foldbook")
