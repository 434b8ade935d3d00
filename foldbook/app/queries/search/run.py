"""A search from start to end.

It takes the segments of events that are in scope, newest first, and stops once no later one
could beat the hits that it has. To pass over most segments unread, it first finds the bodies that
match, unless that would be more work than it saves.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from foldbook.app.arguments import check_count
from foldbook.app.queries import folders
from foldbook.app.queries.search import candidates, reading
from foldbook.app.queries.search.patterns import BEST, Pattern, Rank
from foldbook.app.queries.search.reading import Filter, Found, Order, Query, Trimmer
from foldbook.app.queries.search.scope import Scope
from foldbook.app.results import Hits, Problem
from foldbook.domain.errors import DamagedSession, InvalidInput, LedgerError, UnknownSession
from foldbook.domain.ids import Digest
from foldbook.formats import dialects
from foldbook.store.errors import SESSION_FAULTS
from foldbook.store.repository import Repository
from foldbook.store.search_index.segments import Segment

_FEW_BODIES = 64  # to read these is quicker than to ask the index
_BODIES_PER_PACK = 8  # to scan a pack takes as long as to read this many by way of their events
_SHARE_FOR_A_TRY = 4  # with a limit, up to one part in this of a scan's time is spent to avoid it
_BEFORE_ANY_POSITION = -(2**63)
_ANYWHERE = Scope()


def search(
    repository: Repository,
    text: str,
    session_id: str | None,
    *,
    regex: bool = False,
    words: bool = False,
    limit: int | None = None,
    scope: Scope = _ANYWHERE,
    only: Filter | None = None,
    trim: Trimmer | None = None,
) -> Hits:
    """`only` picks among a session's matching messages and summaries, before they count.

    `trim` may then give less of a message's text, which has to match too.
    """
    query = Query(Pattern.of(text, regex=regex, words=words), scope, only, trim)
    check_count("a limit", limit, optional=True)
    return _Search(repository, query, session_id, limit).run()


class _Visit(NamedTuple):
    """A segment that is yet to be read. Visits sort by the best hit that each could give."""

    best_possible: Order
    segment: Segment
    among: Collection[Digest] | None  # the bodies that match, if they are known

    @classmethod
    def to(
        cls, segment: Segment, rank: Rank = BEST, among: Collection[Digest] | None = None
    ) -> "_Visit":
        order = Order(rank, -segment.latest, segment.session, -segment.last, _BEFORE_ANY_POSITION)
        return cls(order, segment, among)


class _Search:
    def __init__(
        self, repository: Repository, query: Query, session_id: str | None, limit: int | None
    ) -> None:
        self._repository = repository
        self._storage = repository.storage
        self._query = query
        self._session_id = session_id
        self._limit = limit
        self._found: list[Found] = []
        self._problems: dict[str, Problem] = {}
        self._failed: set[str] = set()
        self._dialects: set[dialects.Dialect] = set()

    def run(self) -> Hits:
        self._open_sessions_in_doubt()
        everything = self._segments()
        scope = self._query.scope
        waiting = sorted(_Visit.to(s) for s in everything if scope.overlaps(s.earliest, s.latest))
        if (
            sum(visit.segment.size for visit in waiting) <= _FEW_BODIES
            or not self._query.pattern.words
        ):
            self._read(waiting)
        else:
            self._read_with_the_index(waiting, everything)
        self._keep_the_best()
        hits = Hits()
        hits += [found.hit for found in self._found]
        hits.errors += [self._problems[name] for name in sorted(self._problems)]
        return hits

    def _read_with_the_index(self, waiting: list[_Visit], everything: list[Segment]) -> None:
        pattern = self._query.pattern
        texts = candidates.texts_for(self._storage, pattern)
        if texts is None:
            self._read(waiting)
            return
        cost_of_a_scan = len(texts.packs) * _BODIES_PER_PACK + len(texts.recent)
        costs = list(accumulate(visit.segment.size for visit in waiting))
        if costs[-1] <= cost_of_a_scan:
            self._read(waiting)
            return
        # A common word is in the newest segments, and then nothing has to be scanned.
        tried = 0 if self._limit is None else bisect_left(costs, cost_of_a_scan / _SHARE_FOR_A_TRY)
        self._read(waiting[:tried])
        if self._is_settled(waiting[tried]):
            return
        matching = candidates.scan(self._storage, texts, pattern, self._dialects)
        if not matching.digests:
            return
        # An event names the body that it came with, and not what a redaction has put in its place.
        redacted = {s.session for s in everything if matching.stand_in_for_others(s)}
        visits = []
        for visit in waiting[tried:]:
            if visit.segment.session in redacted:
                visits.append(visit)
            elif rank := matching.best_in(visit.segment):
                visits.append(_Visit.to(visit.segment, rank, matching.digests))
        self._read(sorted(visits))

    def _read(self, visits: list[_Visit]) -> None:
        if self._limit is None:  # all are read, so open each session only once
            visits = sorted(visits, key=lambda visit: visit.segment)
        for visit in visits:
            if self._is_settled(visit):
                return
            name, first, last, *_ = visit.segment
            if name in self._failed:
                continue
            ask = partial(
                reading.read, first=first, last=last, query=self._query, among=visit.among
            )
            with self._reporting(name):
                found, is_whole = self._repository.query(name, ask)
                self._found += found
                if not is_whole:
                    cause = "a body is altered or missing, and was not searched"
                    self._report(name, DamagedSession(name, None, cause))

    def _is_settled(self, upcoming: _Visit) -> bool:
        """Whether nothing in this segment, or in those after it, could be among the hits."""
        if self._limit is None or len(self._found) < self._limit:
            return False
        self._keep_the_best()
        if len(self._found) < self._limit:
            return False
        return not self._found or self._found[-1].order < upcoming.best_possible

    def _keep_the_best(self) -> None:
        """A system prompt is one hit for each session, at the last event that names it."""
        kept: dict[object, Found] = {}
        for found in sorted(self._found, key=lambda found: found.order):
            kept.setdefault((found.hit.session, found.prompt or found.order), found)
        self._found = list(kept.values())[: self._limit]

    def _open_sessions_in_doubt(self) -> None:
        """Opening a session brings its listing up to date, or says what is wrong with it."""
        for name in [self._session_id] if self._session_id else self._storage.sessions.in_doubt():
            if self._query.scope.has_session(name):
                with self._reporting(name):
                    self._repository.query(name, id)

    def _segments(self) -> list[Segment]:
        """Those of every session that is in scope."""
        index, found = self._storage.log.segments, []
        with self._storage.reading():
            listings = self._storage.sessions.listings(self._session_id)
            stored = index.stored(self._session_id)
            if (folder := self._query.scope.project) is not None:
                projects = folders.projects_within(self._storage, folder)
                listings = [row for row in listings if row.project in projects]
            for row in listings:
                if row.session not in self._failed and self._query.scope.has_session(row.session):
                    with self._reporting(row.session):
                        found += index.covering(row.session, row.version, stored[row.session])
                    with suppress(InvalidInput):  # a newer release's, which opening it reports
                        self._dialects.add(dialects.named(row.dialect))
        return found

    @contextmanager
    def _reporting(self, name: str) -> Iterator[None]:
        """One session's fault does not end a search of many."""
        try:
            yield
        except (*SESSION_FAULTS, UnknownSession) as error:
            if self._session_id:
                raise
            self._failed.add(name)
            self._report(name, error)

    def _report(self, name: str, error: LedgerError) -> None:
        self._problems.setdefault(name, Problem.of(name, error))
