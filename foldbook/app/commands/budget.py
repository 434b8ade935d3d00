"""Folding until the view fits a budget, with summaries from the caller."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from foldbook.app.commands import fold
from foldbook.app.context import SessionContext
from foldbook.app.results import Range
from foldbook.app.view import View
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks import ranges
from foldbook.domain.errors import Refused
from foldbook.domain.values import Block, Item
from foldbook.store.open_session import OpenSession
from foldbook.store.unit_of_work import UnitOfWork

_SMALLEST_RANGE = 32  # tokens; a summary's heading alone takes half of that


class _Attempt(NamedTuple):
    start: str
    end: str
    tokens: int


class _Job(NamedTuple):
    wanted: Range
    messages: list[Any]
    version: int


def fold_to(
    context: SessionContext,
    summarize: Callable[[list[Any]], str],
    *,
    tokens: int,
    spare: int,
    labels: bool,
) -> View:
    plan = _Plan(tokens, spare)

    def next_job(opened: OpenSession) -> _Job | View:
        session = opened.session
        if opened.live_view.tokens > tokens and (items := plan.next_stretch(session)):
            messages = [body.value() for body in opened.content.bodies_of(items)]
            return _Job(fold.range_over(items), messages, session.version)
        return View(opened, labels=labels)

    def commit(job: _Job, summary: str, work: UnitOfWork) -> int:
        folded = fold.fold(work, replace(job.wanted, summary=summary), job.version, context.counter)
        if folded.tokens_saved <= 0:
            raise Refused("the summary is no shorter than its range.")
        return work.new_events

    while isinstance(job := context.query(next_job), _Job):
        summary = summarize(job.messages)
        with suppress(Refused):  # the range has changed meanwhile, or gained nothing
            plan.version += context.command(partial(commit, job, summary))
    return job


class _Plan:
    """What to fold next. One pass over the view serves many folds, if nobody else writes."""

    def __init__(self, budget: int, spare: int) -> None:
        self.version = 0  # that the session has, if only the planned folds have happened
        self._budget = budget
        self._spare = spare
        self._stretches: deque[list[Item]] = deque()
        self._tried: set[_Attempt] = set()

    def next_stretch(self, session: SessionAggregate) -> list[Item] | None:
        if not self._stretches or session.version != self.version:
            self.version = session.version
            for stretches in _passes(session, self._budget, self._spare):
                self._stretches = deque(filter(self._is_worth_trying, stretches))
                if self._stretches:
                    break
            else:
                return None
        self._tried.add(_attempt(self._stretches[0]))
        return self._stretches.popleft()

    def _is_worth_trying(self, items: list[Item]) -> bool:
        attempt = _attempt(items)
        return attempt.tokens >= _SMALLEST_RANGE and attempt not in self._tried


def _attempt(items: list[Item]) -> _Attempt:
    wanted = fold.range_over(items)
    return _Attempt(wanted.start, wanted.end, wanted.tokens)


def _passes(session: SessionAggregate, budget: int, spare: int) -> Iterator[list[list[Item]]]:
    """Old messages first, then blocks, and only then the recent ones, short of the very last."""
    spare = max(1, spare)
    while spare:
        # The summariser probably has no larger a context than the view does.
        yield ranges.foldable(session, spare=spare, with_blocks=False, max_tokens=budget)
        mixed = ranges.foldable(session, spare=spare, with_blocks=True, max_tokens=budget)
        yield [items for items in mixed if len(items) > 1 or not isinstance(items[0], Block)]
        spare //= 2
    yield [s for s in ranges.foldable(session, spare=1, with_blocks=True) if len(s) > 1]
