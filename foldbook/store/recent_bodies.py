"""Where the bodies of a turn wait, until enough have gathered to be packed together.

A turn then adds one row at the end of a small table. To find each body a place in the ledger would
rewrite a page for each, and a pack of one turn would compress poorly.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from foldbook.domain.ids import Digest
from foldbook.formats.body import Body
from foldbook.formats.compression import compressed
from foldbook.store import packs
from foldbook.store.database import Database
from foldbook.store.errors import CorruptPage

MOST_BYTES = 48 * 1024  # a command with more gets a pack at once
_ROWS_BETWEEN_PACKINGS = 128
_COLUMNS = "session, digests, data"
_INSERT = f"INSERT INTO recent_bodies ({_COLUMNS}) VALUES (?, ?, ?)"


class RecentRow(NamedTuple):
    """The bodies of one command."""

    session_id: str
    digests: list[Digest]
    data: bytes  # as a pack's

    @classmethod
    def of(cls, session_id: str, digests: object, data: bytes) -> "RecentRow":
        return cls(session_id, str(digests).split(), data)

    def bodies(self) -> list[Body]:
        """Those that still match their digest."""
        pairs = zip(map(Body, packs.unpacked(self.data).split(b"\n")), self.digests, strict=False)
        return [body for body, digest in pairs if body.digest == digest]


def create_table(db: Database) -> None:
    db.rows(
        f"CREATE TABLE IF NOT EXISTS recent_bodies (id {db.serial_key}, session TEXT NOT NULL, "
        "digests TEXT NOT NULL, data BYTEA NOT NULL)"
    )


class RecentBodies:
    """It may have a body several times, and one that a pack has too."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.are_due = False  # whether enough have gathered for `BodyStore.pack_recent`

    def add(self, session_id: str, bodies: Mapping[Digest, Body]) -> None:
        data = compressed(b"\n".join([body.raw for body in bodies.values()]))
        number = self._db.insert(_INSERT, [session_id, " ".join(bodies), data])
        if number % _ROWS_BETWEEN_PACKINGS == 0:
            self.are_due = True

    def rows(self) -> Iterator[RecentRow | None]:
        """The newest first, more or less. None stands for what lies on a corrupt page."""
        try:
            ids = packs.all_ids(self._db, "recent_bodies")[::-1]
        except CorruptPage:
            yield None
            return
        for row in packs.readable_rows(self._db, f"SELECT {_COLUMNS} FROM recent_bodies", ids):
            yield RecentRow.of(*row) if row else None

    def take(self) -> list[RecentRow]:
        """Deletes them all, but for any that another writer is taking. Gives the oldest first."""
        free = f"SELECT id FROM recent_bodies{self._db.unless_locked}"
        taken = self._db.rows(
            f"DELETE FROM recent_bodies WHERE id IN ({free}) RETURNING id, {_COLUMNS}"
        )
        return [RecentRow.of(*row) for _, *row in sorted(taken)]
