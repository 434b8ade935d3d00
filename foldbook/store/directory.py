"""What is known of the ledger's sessions without opening any of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from foldbook import projections
from foldbook.domain.errors import DamagedSession
from foldbook.domain.ids import Digest
from foldbook.projections import catalogue
from foldbook.projections.catalogue import Listing
from foldbook.projections.indexes import block_index, compactions, sweeps, traits
from foldbook.store import paging
from foldbook.store.database import Database
from foldbook.store.errors import CorruptPage
from foldbook.store.last_sync import LastSyncs

# Hops along the primary key from one session to the next, where GROUP BY would read every event.
_LAST_VERSIONS = (
    "WITH RECURSIVE ids (id) AS (SELECT min(originator_id) FROM stored_events UNION ALL "
    "SELECT (SELECT min(originator_id) FROM stored_events WHERE originator_id > id) "
    "FROM ids WHERE id IS NOT NULL) "
    "SELECT id, (SELECT max(originator_version) FROM stored_events WHERE originator_id = id) "
    "FROM ids"
)
_IN_DOUBT = (
    "SELECT session FROM catalogue WHERE (version <> coalesce("
    "(SELECT max(originator_version) FROM stored_events WHERE originator_id = session), 0) "
    "OR EXISTS (SELECT 1 FROM quarantine WHERE quarantine.session = catalogue.session)) "
    "AND session IN"
)


class Directory:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.last_syncs = LastSyncs(db)

    def ids(self) -> list[str]:
        """Every session that has events or a catalogue row, so that no kind of damage hides one."""
        return sorted(self._last_versions())

    def exists(self, session_id: str) -> bool:
        db = self._db
        with db.reading():
            return bool(self.listings(session_id) or db.events.select_events(session_id, limit=1))

    def listings(self, session_id: str | None = None) -> list[Listing]:
        return catalogue.listings(self._db, session_id)

    def in_doubt(self) -> list[str]:
        """Those that may not open: the quarantined, and any whose catalogue row is not current."""
        with self._db.reading():
            listed = {row.session: row.version for row in self.listings()}
            behind = {name for name, v in self._last_versions().items() if listed.get(name) != v}
            return sorted(behind | self.quarantined())

    def in_doubt_among(self, session_ids: Sequence[str]) -> list[str]:
        """The same for some that are listed, at a cost that does not follow the others."""
        try:
            return [name for (name,) in self._db.rows_in(_IN_DOUBT, session_ids)]
        except CorruptPage:
            return list(session_ids)

    def matching(
        self,
        conditions: Sequence[traits.Condition],
        after: bytes = paging.START,
        before: bytes = paging.END,
    ) -> Iterator[Listing]:
        """The readable listings between two positions, most recently active first."""
        return paging.listings(self._db, conditions, after, before)

    def projects(self) -> list[Digest]:
        """Every project that a session has, or once had."""
        return traits.projects(self._db)

    def activity_by_project(self) -> list[tuple[Digest, int, int]]:
        """Each project, its number of sessions, and when the last of them was active."""
        return catalogue.activity_by_project(self._db)

    def compactions(self, session_ids: Sequence[str]) -> Counter[str]:
        return Counter(name for (name,) in self._db.rows_in(compactions.OF_SESSIONS, session_ids))

    def with_suspect_blocks(self) -> set[str]:
        return sweeps.sessions_with_suspects(self._db)

    def authors_of(self, summary_fingerprint: str) -> list[str]:
        return block_index.authors_of(self._db, summary_fingerprint)

    def disk_use(self) -> Counter[str]:
        """Bytes of events, snapshots and bodies. A shared body counts where it was first stored."""
        listed = filter(catalogue.is_readable, self.listings())
        totals = Counter({row.session: row.log_bytes for row in listed})
        for owner, column, table in (
            ("originator_id", "state", "snapshots"),
            ("session", "data", "packs"),
            ("session", "data", "recent_bodies"),
        ):
            sql = f"SELECT {owner}, coalesce(sum(length({column})), 0) FROM {table} GROUP BY 1"
            with suppress(CorruptPage):  # the list of sessions is what a rescue starts from
                totals.update(dict(self._db.rows(sql)))
        return totals

    def quarantined(self) -> set[str]:
        return {session_id for (session_id,) in self._db.rows("SELECT session FROM quarantine")}

    def quarantine(self, session_id: str, damage: DamagedSession | None) -> None:
        """Keeps a damaged session from being served, or with None lets it be served again."""
        self._db.rows("DELETE FROM quarantine WHERE session = ?", [session_id])
        if damage:
            row = [session_id, damage.version, damage.problem]
            self._db.rows("INSERT INTO quarantine VALUES (?, ?, ?)", row)

    def delete(self, session_id: str) -> None:
        """Deletes a session's events and all that is derived from them, but not its bodies."""
        self._db.rows("DELETE FROM stored_events WHERE originator_id = ?", [session_id])
        self.quarantine(session_id, None)
        self.last_syncs.delete(session_id)
        for table in projections.tables():
            self._db.rows(table.clear, [session_id])

    def _last_versions(self) -> dict[str, int | None]:
        with self._db.reading():
            found = dict.fromkeys(row.session for row in self.listings())
            with suppress(CorruptPage):
                found.update(self._db.rows(_LAST_VERSIONS))
        return {name: version for name, version in found.items() if type(name) is str}
