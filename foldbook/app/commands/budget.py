"""Folding until the view fits a budget, with summaries from the caller."""

import inspect
import logging
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from foldbook.app.arguments import check_function
from foldbook.app.commands import fold
from foldbook.app.context import SessionContext
from foldbook.app.entries import Excerpt, entries_of
from foldbook.app.results import Range
from foldbook.app.view import View
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks import ranges
from foldbook.domain.errors import InvalidInput, Refused
from foldbook.domain.requests import context_tokens
from foldbook.domain.values import Block, Item
from foldbook.store.open_session import OpenSession
from foldbook.store.unit_of_work import UnitOfWork

_log = logging.getLogger(__name__)

_SMALLEST_RANGE = 32  # tokens; a summary's heading alone takes half of that
_SHARE_TO_FOLD_TO = 0.6  # of the budget
_SHARE_FOR_PROMPTS = 0.3  # of the budget, for those that come right ahead of the newest
_IS_ASYNC = (
    "`summarize` is an async function, and this fold_to cannot await it. Pass one that returns "
    "the summary itself, or use AsyncLedger."
)


class _Attempt(NamedTuple):
    start: str
    end: str
    tokens: int


class Job(NamedTuple):
    wanted: Range
    messages: Excerpt
    version: int


def fold_to(folding: "Folding", summarize: Callable[[Excerpt], str]) -> View:
    check_function("summarize", summarize)
    if inspect.iscoroutinefunction(summarize):
        raise InvalidInput(_IS_ASYNC)
    while isinstance(job := folding.next_job(), Job):
        summary: Any = summarize(job.messages)
        if inspect.iscoroutine(summary):  # such as from a lambda around an async function
            summary.close()
            raise InvalidInput(_IS_ASYNC)
        folding.commit(job, summary)
    return job


class Folding:
    """The steps of folding to a budget. Nothing is held between them, while a summary is made."""

    def __init__(self, context: SessionContext, *, tokens: int, spare: int, labels: bool) -> None:
        self._context = context
        self._labels = labels
        self._plan = _Plan(tokens, spare)

    def next_job(self) -> Job | View:
        """The view, once nothing more is to be folded."""
        return self._context.query(self._next_job)

    def commit(self, job: Job, summary: str) -> None:
        where = (job.wanted.start, job.wanted.end, self._context.id)
        try:
            self._plan.version += self._context.command(partial(self._commit, job, summary))
        except Refused:
            _log.info("Left %s to %s of session %r: it has changed, or would not shrink.", *where)
        else:
            _log.info("Folded %s to %s of session %r.", *where)

    def _next_job(self, opened: OpenSession) -> Job | View:
        session = opened.session
        tokens = context_tokens(session, opened.live_view.tokens)
        if items := self._plan.next_stretch(session, tokens):
            messages = (body.value() for body in opened.content.bodies_of(items))
            excerpt = Excerpt(messages, entries_of(opened, items))
            return Job(fold.range_over(items), excerpt, session.version)
        return View(opened, labels=self._labels)

    def _commit(self, job: Job, summary: str, work: UnitOfWork) -> int:
        wanted = replace(job.wanted, summary=summary)
        if fold.fold(work, wanted, job.version, self._context.counter).tokens_saved <= 0:
            raise Refused("the summary is no shorter than its range.")
        work.finish()
        return work.new_events


class _Plan:
    """What to fold next. One pass over the view serves many folds, if nobody else writes."""

    def __init__(self, budget: int, spare: int) -> None:
        self.version = 0  # that the session has, if only the planned folds have happened
        self._budget = budget
        self._spare = max(1, spare)
        self._stretches: deque[list[Item]] = deque()
        self._are_recent = False  # those stretches reach into the last `spare` entries
        self._tried: set[_Attempt] = set()

    def next_stretch(self, session: SessionAggregate, tokens: int) -> list[Item] | None:
        is_over = tokens > self._budget
        # A fold costs a summary and the prompt cache, so once begun it makes room for many turns.
        wants_headroom = bool(self._tried) and tokens > _SHARE_TO_FOLD_TO * self._budget
        if not is_over and not wants_headroom:
            return None
        is_outdated = session.version != self.version or (self._are_recent and not is_over)
        if is_outdated or not self._stretches:
            self.version = session.version
            self._plan(session, is_over=is_over)
        if not self._stretches:
            return None
        self._tried.add(_attempt(self._stretches[0]))
        return self._stretches.popleft()

    def _plan(self, session: SessionAggregate, *, is_over: bool) -> None:
        self._stretches.clear()
        for spare, stretches in _passes(session, self._budget, self._spare):
            self._are_recent = spare < self._spare
            if self._are_recent and not is_over:
                return  # headroom is not worth the newest messages
            self._stretches = deque(filter(self._is_worth_trying, stretches))
            if self._stretches:
                return

    def _is_worth_trying(self, items: list[Item]) -> bool:
        attempt = _attempt(items)
        return attempt.tokens >= _SMALLEST_RANGE and attempt not in self._tried


def _attempt(items: list[Item]) -> _Attempt:
    wanted = fold.range_over(items)
    return _Attempt(wanted.start, wanted.end, wanted.tokens)


def _passes(
    session: SessionAggregate, budget: int, spare: int
) -> Iterator[tuple[int, list[list[Item]]]]:
    """Old messages first, then blocks, and only then the recent ones, short of the very last.

    Each pass comes with the number of entries that it spares.
    """
    task = ranges.newest_requests(session, room=int(_SHARE_FOR_PROMPTS * budget))
    foldable = partial(ranges.foldable, session, keep=task)
    while spare:
        # The summariser probably has no larger a context than the view does.
        yield spare, foldable(spare=spare, with_blocks=False, max_tokens=budget)
        mixed = foldable(spare=spare, with_blocks=True, max_tokens=budget)
        yield spare, [items for items in mixed if len(items) > 1 or not isinstance(items[0], Block)]
        spare //= 2
    yield 0, [items for items in foldable(spare=1, with_blocks=True) if len(items) > 1]
