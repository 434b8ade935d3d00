"""What an agent may read again of a project's sessions."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from foldbook.app.arguments import check_count, checked
from foldbook.app.model_tools import quoting, recalling
from foldbook.app.model_tools.arguments import lenient_ref
from foldbook.app.model_tools.reach import Reach
from foldbook.store.repository import Repository

if TYPE_CHECKING:
    from foldbook.hosts.catching_up import CatchUp
    from foldbook.hosts.importer import Importer


class Recall:
    """Gives text for a model: bounded, with refs, and marked as a quotation.

    It never gives what was taken back. `session` is an id, or a prefix of one. An answer that
    does not fit says which `offset` gives the next.
    """

    def __init__(
        self, repository: Repository, reach: Reach, new_importer: Callable[[], "Importer"]
    ) -> None:
        self._repository = repository
        self._reach = reach
        self._new_importer = new_importer

    def search(self, query: str, *, session: str | None = None, offset: int = 0) -> str:
        """The messages and summaries that have all the words, best first."""
        checked("a query", query, str, "text")
        check_count("an offset", offset)
        if session:
            names = [self._resolve(session)]
        else:
            names = [row.session for row in self._reach.sessions(self._repository.storage)]
        return quoting.answer(recalling.find(self._repository, names, query, offset))

    def read(self, ref: str, *, session: str | None = None, offset: int = 0) -> str:
        """A message, or a block's summary and originals. By default, of the current session."""
        check_count("an offset", offset)
        passages = self._repository.query(
            self._resolve(session), lambda opened: recalling.read(opened, lenient_ref(ref), offset)
        )
        return quoting.answer(passages)

    def dropped(
        self, block: str | None = None, *, session: str | None = None, offset: int = 0
    ) -> str:
        """The prompts and files that each compaction took out. By default, of the current one."""
        check_count("an offset", offset)
        passages = self._repository.query(
            self._resolve(session),
            lambda opened: recalling.what_was_dropped(opened, block or None, offset),
        )
        return quoting.answer(passages)

    def catch_up(self, seconds: float) -> bool:
        """Imports the project's transcripts, and says whether that was done within the time.

        If not, it goes on in the background. Removed sessions stay removed.
        """
        return self._catching_up.run(checked("seconds", seconds, int | float, "a number"))

    @cached_property
    def _catching_up(self) -> "CatchUp":
        from foldbook.hosts.catching_up import CatchUp  # most programs never need the hosts

        return CatchUp(self._new_importer, self._reach.has_folder)

    def _resolve(self, name: str | None) -> str:
        sessions = self._reach.sessions(self._repository.storage)
        if checked("a session", name, str | None, "an id"):
            return recalling.named(sessions, name or "")
        return recalling.current(self._repository, sessions)
