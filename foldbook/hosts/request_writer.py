"""Turns a story's requests into events, adding only those that the ledger does not have."""

from collections.abc import Callable

from foldbook.domain import requests
from foldbook.domain.events import RequestSent
from foldbook.domain.ids import Version
from foldbook.domain.requests import RequestFacts
from foldbook.domain.values import UNREADABLE, SentItem, Usage
from foldbook.formats.body import Body
from foldbook.formats.message import name
from foldbook.formats.usage import storable
from foldbook.hosts import operations as ops
from foldbook.store.unit_of_work import UnitOfWork

_LONGEST_MODEL_NAME = 200


class RequestWriter:
    """A request is held until its usage is told, which comes with its reply or after it."""

    def __init__(self, work: UnitOfWork, resolve: Callable[[ops.Listed], SentItem | None]) -> None:
        self._work = work
        self._resolve = resolve
        self._known: set[str | None] = set()  # the keys of the requests in the ledger
        self._last: RequestSent | None = None
        self._stored: list[SentItem] = []  # the items of the last request in the ledger
        self._listed: list[ops.Listed] = []
        self._agreed = 0  # how many of those are known to be the stored ones
        self._instructions: dict[str, Body] = {}
        self._newest = 0  # the highest handle that any request has had
        self._count = 0
        self._key: str | None = None
        self._usage = Usage()
        self._pending: tuple[RequestFacts, int, list[SentItem]] | None = None

    def note(self, event: RequestSent) -> None:
        """Is told of each request that the ledger has."""
        self._known.add(event.host_id)
        self._last = event
        requests.follow(self._stored, event)

    def instruct(self, instruct: ops.Instruct) -> None:
        for field, value in instruct._asdict().items():
            if value is not None:
                self._instructions[field] = Body.of(value)

    def forget(self, handle: ops.Handle) -> None:
        """That message has changed, so the next request must look it up again."""
        if handle <= self._newest and handle in self._listed:
            self._agreed = min(self._agreed, self._listed.index(handle))

    def begin(self, send: ops.Send) -> bool:
        """Gives whether the request is new, in which case `hold` must follow."""
        self.flush()
        self._count += 1
        self._key = name(send.key or f"#{self._count}")
        self._listed[send.kept :] = send.added
        self._agreed = min(self._agreed, send.kept)
        self._newest = max([self._newest, *(h for h in send.added if isinstance(h, int))])
        return self._key not in self._known

    def hold(self, send: ops.Send, view: Version, estimate: int) -> None:
        rest = [self._resolve(listed) or UNREADABLE for listed in self._listed[self._agreed :]]
        model = name(send.model[:_LONGEST_MODEL_NAME]) if send.model else None
        kept = {field: self._work.keep(body) for field, body in self._instructions.items()}
        facts = RequestFacts(
            view, estimate, self._key, model, exact=send.is_exact, sent_at=self._work.at
        )
        facts = facts._replace(system=kept.get("system"), tools=kept.get("tools"))
        self._pending = (facts, self._agreed, rest)
        self._agreed = len(self._listed)

    def count(self, usage: Usage) -> None:
        self._usage = storable(usage)

    def write_if_counted(self) -> None:
        if self._usage != Usage():
            self._write()

    def flush(self) -> None:
        """Nothing more will be told of the last request."""
        self._write()
        if self._last and self._last.host_id == self._key:
            self._work.run(requests.recount(self._work.session, self._last, self._usage))
        self._key, self._usage = None, Usage()

    def _write(self) -> None:
        if self._pending:
            (facts, known, rest), work = self._pending, self._work
            facts = facts._replace(usage=self._usage)
            event = work.run(requests.record(work.session, facts, rest, self._stored, known))
            self._pending = None
            self.note(event)
