"""Replays a session's events into projection rows: to write them, or to compare them."""

from collections.abc import Iterator

from foldbook import projections
from foldbook.domain.errors import DamagedSession
from foldbook.domain.events import Stamped
from foldbook.projections import catalogue
from foldbook.projections.tables import Rows, Table
from foldbook.store.open_session import OpenSession
from foldbook.store.storage import Storage


class Replay:
    """What a session's projections should hold."""

    def __init__(self, storage: Storage, session_id: str, *, accept_loss: bool = False) -> None:
        self._accept_loss = accept_loss
        self.opened = OpenSession(storage, session_id)
        self.rows = Rows()

    def events(self) -> Iterator[Stamped]:
        opened = self.opened
        for stamped in opened.storage.log.events(opened.session.id):
            opened.apply(stamped)
            projections.project(self.rows, opened.session, stamped)
            opened.index.trim_cache()
            yield stamped
        for listed in opened.storage.sessions.listings(opened.session.id):
            ahead = isinstance(listed.version, int) and listed.version > opened.session.version
            if ahead and listed.head != opened.head and not self._accept_loss:
                problem = "the event is missing, with any that came after it"
                raise DamagedSession(listed.session, opened.session.version + 1, problem)

    def run(self) -> "Replay":
        for _ in self.events():
            pass
        return self

    def write(self) -> list[str]:
        """Replaces the stored rows, and names the projections that had drifted."""
        storage, session_id = self.opened.storage, self.opened.session.id
        drifted = self._drifted_indexes()
        for table in drifted:
            storage.db.rows(table.clear, [session_id])
        storage.write_rows(Rows({table: self.rows.get(table, {}) for table in drifted}))
        # The catalogue counts the view's tokens, and finds its messages through the others.
        if self._catalogue_has_drifted():
            drifted.append(catalogue.CATALOGUE)
            storage.db.rows(catalogue.CATALOGUE.clear, [session_id])
            storage.write_rows(Rows({catalogue.CATALOGUE: self.rows.get(catalogue.CATALOGUE, {})}))
        return _names(drifted)

    def drift(self) -> list[str]:
        drifted = self._drifted_indexes()
        try:
            if self._catalogue_has_drifted():
                drifted.append(catalogue.CATALOGUE)
        except DamagedSession:
            if not drifted:  # otherwise a drifted pointer explains it
                raise
        return _names(drifted)

    def _drifted_indexes(self) -> list[Table]:
        tables = projections.tables()
        return [t for t in tables if t is not catalogue.CATALOGUE and self._differs(t)]

    def _catalogue_has_drifted(self) -> bool:
        opened = self.opened
        if opened.session.version:
            catalogue.summarise(self.rows, opened.session, opened.live_view.tokens, opened.head)
        return self._differs(catalogue.CATALOGUE)

    def _differs(self, table: Table) -> bool:
        stored = self.opened.storage.db.rows(table.select, [self.opened.session.id])
        expected = self.rows.get(table, {}).values()
        return set(map(table.meaning, stored)) != set(map(table.meaning, expected))


def _names(tables: list[Table]) -> list[str]:
    return [p.name for p in projections.PROJECTIONS if any(t in tables for t in p.tables)]
