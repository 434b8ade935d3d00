"""Turns a story's requests into events, adding only those that the ledger does not have."""

from collections.abc import Callable

from foldbook.domain import requests
from foldbook.domain.ids import Digest, Version
from foldbook.domain.requests import RequestFacts
from foldbook.domain.sync.alignment import shared_prefix
from foldbook.domain.values import UNREADABLE, SentItem, Usage
from foldbook.formats.body import Body, digest_of
from foldbook.formats.message import name
from foldbook.formats.usage import storable
from foldbook.hosts import operations as ops
from foldbook.hosts.marks import Position
from foldbook.hosts.past import FORGOTTEN, Names, start_again
from foldbook.hosts.told import Told
from foldbook.store.unit_of_work import UnitOfWork

_LONGEST_MODEL_NAME = 200
_UNCOUNTED = Usage()

Keep = Callable[[Body, str | None], Digest]  # is given a body and its fingerprint
Resolve = Callable[[ops.Listed, Keep], SentItem | None]


class RequestWriter:
    """A request is held until its usage is told, which comes with its reply or after it."""

    def __init__(self, work: UnitOfWork, told: Told, names: Names, start: Position) -> None:
        self.number = start.requests  # of the story's last request
        self.numbers: dict[str | None, int] = {}  # of the first that had each key
        self._work = work
        self._told = told
        self._names = names
        self._listed: list[ops.Listed] = [FORGOTTEN] * start.sent
        self._agreed = start.sent  # how many of those the ledger's last request is known to have
        self._instructions: dict[str, Body] = {}
        self._newest = 0  # the highest handle that any request has had
        self._key: str | None = None
        self._usage = _UNCOUNTED
        self._pending: tuple[RequestFacts, int, list[SentItem]] | None = None

    @property
    def instructions(self) -> Digest:
        digests = sorted(field + body.digest for field, body in self._instructions.items())
        return digest_of("".join(digests).encode())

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
        self.number += 1
        self._key = name(send.key or f"#{self.number}")
        self.numbers.setdefault(self._key, self.number)
        if send.key:
            self._names.claim(self._key)
        self._listed[send.kept :] = send.added
        self._agreed = min(self._agreed, send.kept)
        self._newest = max([self._newest, *(h for h in send.added if isinstance(h, int))])
        return self._key not in self._told.request_keys

    def hold(self, send: ops.Send, view: Version, estimate: int, resolve: Resolve) -> None:
        rest = _items(self._listed[self._agreed :], resolve, self._work.keep)
        model = name(send.model[:_LONGEST_MODEL_NAME]) if send.model else None
        kept = {field: self._work.keep(body) for field, body in self._instructions.items()}
        facts = RequestFacts(
            view,
            estimate,
            self._key,
            model,
            exact=send.is_exact,
            system=kept.get("system"),
            tools=kept.get("tools"),
            sent_at=self._work.at,
        )
        self._pending = (facts, self._agreed, rest)
        self._agreed = len(self._listed)

    def count(self, usage: Usage) -> None:
        self._usage = storable(usage)

    def write_if_counted(self) -> None:
        if self._pending and self._usage != _UNCOUNTED:
            self._write()

    def flush(self) -> None:
        """Nothing more will be told of the last request."""
        self._write()
        last, session = self._told.last_request, self._work.session
        if last and last.host_id == self._key:
            recounted = self._work.run(requests.recount(session, last, self._usage))
            if recounted:
                self._told.note_request(recounted, session.version)
        self._key, self._usage = None, _UNCOUNTED

    def is_in_the_ledger(self, count: int, resolve: Resolve) -> bool:
        items = _items(self._listed[self._agreed : count], resolve, lambda body, _: body.digest)
        return items == self._told.items[self._agreed : self._agreed + len(items)]

    def _write(self) -> None:
        if not self._pending:
            return
        (facts, known, rest), work, before = self._pending, self._work, self._told.items
        parting = known + shared_prefix(before[known : known + len(rest)], rest)
        if parting < known + len(rest) and before[parting : parting + 1] == [None]:
            start_again()  # they may have more in common
        facts = facts._replace(usage=self._usage)
        event = work.run(requests.record(work.session, facts, rest, before, known))
        self._pending = None
        self._told.note_request(event, work.session.version)


def _items(listed: list[ops.Listed], resolve: Resolve, keep: Keep) -> list[SentItem]:
    if FORGOTTEN in listed:
        start_again()
    return [resolve(item, keep) or UNREADABLE for item in listed]
