"""Folding until the view fits a budget, with summaries from the caller."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from foldbook.commands import folds
from foldbook.dialects.reading import TokenCounter
from foldbook.domain import ranges
from foldbook.domain.errors import InvalidInput, Refused
from foldbook.domain.session import Session
from foldbook.domain.values import Block, Item
from foldbook.results import Range
from foldbook.store.loaded import Loaded
from foldbook.store.repository import Repository
from foldbook.store.work import Work
from foldbook.view import View

_SMALLEST_RANGE = 32  # tokens; a summary's heading alone takes half of that


class _Job(NamedTuple):
    wanted: Range
    messages: list[Any]
    version: int


def fold_to(
    repository: Repository,
    session_id: str,
    summarize: Callable[[list[Any]], str],
    counter: TokenCounter | None,
    *,
    tokens: int,
    spare: int,
    labels: bool,
) -> View:
    tried: set[tuple[str, str, int]] = set()

    def next_job(loaded: Loaded) -> _Job | View:
        session = loaded.session
        for items in _candidates(session, tokens, spare) if session.tokens > tokens else ():
            wanted = folds.range_over(items)
            attempt = (wanted.start, wanted.end, wanted.tokens)
            if wanted.tokens >= _SMALLEST_RANGE and attempt not in tried:
                tried.add(attempt)
                return _Job(wanted, [b.value() for b in loaded.bodies_of(items)], session.version)
        return View(loaded, session, labels=labels)

    def commit(job: _Job, summary: str, work: Work) -> None:
        folded = folds.fold(work, replace(job.wanted, summary=summary), job.version, counter)
        if folded.tokens_saved <= 0:
            raise Refused("the summary is no shorter than its range.")

    if type(tokens) is not int or tokens < 0:
        raise InvalidInput(f"a budget is a number of tokens, not {tokens!r:.40}.")
    while isinstance(job := repository.query(session_id, next_job), _Job):
        summary = summarize(job.messages)
        with suppress(Refused):  # the range has changed meanwhile, or gained nothing
            repository.command(session_id, partial(commit, job, summary))
    return job


def _candidates(session: Session, budget: int, spare: int) -> Iterator[list[Item]]:
    """Old messages first, then blocks, and only then the recent ones, short of the very last."""
    spare = max(1, spare)
    while spare:
        # The summariser probably has no larger a context than the view does.
        yield from ranges.foldable(session, spare=spare, with_blocks=False, max_tokens=budget)
        for items in ranges.foldable(session, spare=spare, with_blocks=True, max_tokens=budget):
            if len(items) > 1 or not isinstance(items[0], Block):
                yield items
        spare //= 2
    yield from (s for s in ranges.foldable(session, spare=1, with_blocks=True) if len(s) > 1)
