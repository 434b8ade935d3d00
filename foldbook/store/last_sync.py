"""What a host last synced, as digests, so that another process need not read it all again.

It is disposable: without it, a sync only takes longer.
"""

from functools import cache
from typing import NamedTuple

from pydantic import TypeAdapter

from foldbook.domain.ids import Digest, Version
from foldbook.formats.body import DIGEST_LENGTH, digest_of
from foldbook.store.database import Database

_PUT = (
    "INSERT INTO last_syncs VALUES (?, ?) ON CONFLICT (session) DO UPDATE SET data = excluded.data"
)


class Moment(NamedTuple):
    """A point in a session's log. The hash tells it from that of a session which was removed."""

    version: Version
    head: str  # in hex


class LastSync(NamedTuple):
    moment: Moment  # when the conversation was equal to the history
    digests: dict[int, Digest]  # for a few lengths, the digest of that much of the history
    marked: list[int]  # the positions of summaries, and of messages with cache markers


def create_tables(db: Database) -> None:
    db.rows("CREATE TABLE IF NOT EXISTS last_syncs (session TEXT PRIMARY KEY, data BYTEA NOT NULL)")


class LastSyncs:
    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, session_id: str) -> LastSync | None:
        """None, too, if the row does not match its checksum."""
        for (data,) in self._db.rows("SELECT data FROM last_syncs WHERE session = ?", [session_id]):
            if type(data) is bytes and data == _with_checksum(data[DIGEST_LENGTH:]):
                return _schema().validate_json(data[DIGEST_LENGTH:])
        return None

    def put(self, session_id: str, last: LastSync) -> None:
        self._db.rows(_PUT, [session_id, _with_checksum(_schema().dump_json(last))])

    def delete(self, session_id: str) -> None:
        self._db.rows("DELETE FROM last_syncs WHERE session = ?", [session_id])


def _with_checksum(data: bytes) -> bytes:
    return digest_of(data).encode() + data


@cache
def _schema() -> TypeAdapter[LastSync]:
    return TypeAdapter(LastSync)
