"""`Ledger` and `Session`, awaited. Each call runs the blocking one in a thread.

A call that is cancelled has either committed or not by the time the cancellation returns.
"""

import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from foldbook.app.arguments import When, check_function
from foldbook.app.commands.budget import Job
from foldbook.app.entries import Excerpt
from foldbook.app.results import BlockInfo, ImportReport, Step
from foldbook.app.threads import in_a_thread
from foldbook.app.view import View
from foldbook.ledger import Ledger, PathLike
from foldbook.session import Session

P = ParamSpec("P")
T = TypeVar("T")

Summarize = Callable[[Excerpt], str | Awaitable[str]]


def _awaited(
    method: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: Any, /, *arguments: P.args, **options: P.kwargs) -> T:
        return await in_a_thread(lambda: method(self.blocking, *arguments, **options))

    return call


def _awaited_session(
    method: Callable[Concatenate[Any, P], Session],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, "AsyncSession"]]:
    @wraps(method)
    async def call(self: Any, /, *arguments: P.args, **options: P.kwargs) -> "AsyncSession":
        return AsyncSession(await _awaited(method)(self, *arguments, **options))

    return call


class AsyncLedger:
    """Takes what `Ledger` takes, and opens it on first use. Or takes a `Ledger` that is open."""

    def __init__(self, location: PathLike | Ledger, **options: Any) -> None:
        self._open = (
            partial(Ledger, location, **options) if not isinstance(location, Ledger) else None
        )
        self._ledger = location if isinstance(location, Ledger) else None
        self._opening = threading.Lock()

    async def __aenter__(self) -> Self:
        await in_a_thread(lambda: self.blocking)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    @property
    def blocking(self) -> Ledger:
        """The ledger itself, for code that does not await."""
        if self._ledger is None:
            assert self._open
            with self._opening:
                self._ledger = self._ledger or self._open()
        return self._ledger

    @property
    def location(self) -> str:
        return self.blocking.location

    async def close(self) -> None:
        if self._ledger:
            await in_a_thread(self._ledger.close)

    async def run(self, work: Callable[[Ledger], T]) -> T:
        """Runs several blocking calls with one change of thread."""
        return await in_a_thread(lambda: work(self.blocking))

    async def watch(self, *paths: PathLike) -> AsyncIterator[ImportReport]:
        """Imports, and again on each change, until it is cancelled or closed."""
        stop = threading.Event()
        reports = await in_a_thread(lambda: self.blocking.watch(*paths, stop=stop))
        while report := await in_a_thread(partial(next, reports, None), on_cancel=stop.set):
            yield report

    session = _awaited_session(Ledger.session)
    find = _awaited_session(Ledger.find)
    latest = _awaited_session(Ledger.latest)
    resolve = _awaited(Ledger.resolve)
    sessions = _awaited(Ledger.sessions)
    recall = _awaited(Ledger.recall)
    hook = _awaited(Ledger.hook)
    projects = _awaited(Ledger.projects)
    record = _awaited(Ledger.record)
    search = _awaited(Ledger.search)
    sweep = _awaited(Ledger.sweep)
    unsweep = _awaited(Ledger.unsweep)
    write_back = _awaited(Ledger.write_back)
    import_paths = _awaited(Ledger.import_paths)
    export = _awaited(Ledger.export)
    rebuild = _awaited(Ledger.rebuild)
    verify = _awaited(Ledger.verify)
    redact = _awaited(Ledger.redact)
    redact_ref = _awaited(Ledger.redact_ref)
    remove = _awaited(Ledger.remove)


class AsyncSession:
    """One conversation. Get one from `AsyncLedger.session`."""

    def __init__(self, session: Session) -> None:
        self.id = session.id
        self.blocking = session

    def __repr__(self) -> str:
        return f"AsyncSession({self.id!r})"

    @property
    async def version(self) -> int:
        return await in_a_thread(lambda: self.blocking.version)

    @property
    async def dialect(self) -> str | None:
        return await in_a_thread(lambda: self.blocking.dialect)

    @property
    async def source(self) -> str | None:
        return await in_a_thread(lambda: self.blocking.source)

    @property
    async def is_resumable(self) -> bool:
        return await in_a_thread(lambda: self.blocking.is_resumable)

    async def fold_to(
        self, tokens: int, summarize: Summarize, *, spare: int = 6, labels: bool = False
    ) -> View:
        """As `Session.fold_to`. An async `summarize` holds no thread and no lock."""
        check_function("summarize", summarize)
        folding = self.blocking._folding(tokens, spare, labels)
        while isinstance(job := await in_a_thread(folding.next_job), Job):
            summary = await summary_by(summarize, job.messages)
            await in_a_thread(partial(folding.commit, job, summary))
        return job

    async def replay(
        self, start: When | None = None, end: When | None = None, *, kinds: Iterable[str] = ()
    ) -> list[Step]:
        return await in_a_thread(lambda: list(self.blocking.replay(start, end, kinds=kinds)))

    async def adopt(
        self, origin: "AsyncSession | Session | str", block: str, *, reason: str | None = None
    ) -> BlockInfo:
        source = origin.blocking if isinstance(origin, AsyncSession) else origin
        return await in_a_thread(partial(self.blocking.adopt, source, block, reason=reason))

    fork = _awaited_session(Session.fork)
    resume = _awaited(Session.resume)
    sync = _awaited(Session.sync)
    append = _awaited(Session.append)
    view = _awaited(Session.view)
    record_request = _awaited(Session.record_request)
    requests = _awaited(Session.requests)
    request = _awaited(Session.request)
    fold = _awaited(Session.fold)
    fold_many = _awaited(Session.fold_many)
    foldable = _awaited(Session.foldable)
    expand = _awaited(Session.expand)
    deactivate = _awaited(Session.deactivate)
    reactivate = _awaited(Session.reactivate)
    retire = _awaited(Session.retire)
    pop = _awaited(Session.pop)
    clear = _awaited(Session.clear)
    pin = _awaited(Session.pin)
    unpin = _awaited(Session.unpin)
    undo = _awaited(Session.undo)
    message = _awaited(Session.message)
    refs = _awaited(Session.refs)
    block = _awaited(Session.block)
    members = _awaited(Session.members)
    blocks = _awaited(Session.blocks)
    show = _awaited(Session.show)
    diff = _awaited(Session.diff)
    dropped = _awaited(Session.dropped)
    context = _awaited(Session.context)
    search = _awaited(Session.search)
    markdown = _awaited(Session.markdown)
    report = _awaited(Session.report)
    audit = _awaited(Session.audit)
    tools = _awaited(Session.tools)
    call_tool = _awaited(Session.call_tool)
    answer_tools = _awaited(Session.answer_tools)


async def summary_by(summarize: Summarize, messages: Excerpt) -> str:
    if inspect.iscoroutinefunction(summarize):
        summary: str | Awaitable[str] = summarize(messages)
    else:  # it may block, and it commits nothing, so a cancellation need not wait for it
        summary = await in_a_thread(partial(summarize, messages), may_abandon=True)
    return await summary if inspect.isawaitable(summary) else summary
