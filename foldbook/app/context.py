"""One session in one ledger: what every query and command on it starts from."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from foldbook.app.arguments import checked_reason
from foldbook.formats.tokens import TokenCounter
from foldbook.store.open_session import OpenSession
from foldbook.store.repository import Repository
from foldbook.store.unit_of_work import UnitOfWork

T = TypeVar("T")


class SessionContext(NamedTuple):
    repository: Repository
    id: str
    counter: TokenCounter | None  # the caller's own, instead of our estimate
    may_start: bool = False  # a command starts the session if it does not exist

    def query(self, ask: Callable[[OpenSession], T]) -> T:
        return self.repository.query(self.id, ask)

    def command(self, act: Callable[[UnitOfWork], T], reason: str | None = None) -> T:
        reason = checked_reason(reason)
        return self.repository.command(self.id, act, reason=reason, may_start=self.may_start)
