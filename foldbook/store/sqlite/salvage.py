"""Makes a ledger of the rows that were saved from a corrupt file. Lost sessions show as damaged."""

from collections.abc import Callable

from foldbook.domain.errors import DamagedSession, IncompatibleLedger
from foldbook.formats.body import digest_of
from foldbook.projections.catalogue import CATALOGUE, bare_listings
from foldbook.store import integrity, schema
from foldbook.store.sqlite.readable_rows import CUT_SHORT
from foldbook.store.storage import Storage


def upgrade_saved_rows(storage: Storage, fill_projections: Callable[[Storage], object]) -> None:
    """Runs on the private copy, inside its transaction."""
    schema.migrate(storage.db)
    schema.reset_projections(storage.db)
    _locate_bodies(storage)
    storage.bodies.pack_recent()
    storage.bodies.reindex(storage.bodies.packs_in_use())
    _list_sessions_cut_short(storage)
    fill_projections(storage)
    _quarantine_damaged_sessions(storage)


def _locate_bodies(storage: Storage) -> None:
    """One page of `bodies` serves many sessions, and the packs can tell again what it said."""
    for pack, data in storage.bodies.packs():
        slots = [(digest_of(raw), pack, slot) for slot, raw in enumerate(data.split(b"\n")) if raw]
        sql = "INSERT OR IGNORE INTO bodies (digest, pack, slot) VALUES (?, ?, ?)"
        storage.db.write_rows(sql, slots)


def _list_sessions_cut_short(storage: Storage) -> None:
    reached = storage.db.rows(f"SELECT session, version FROM {CUT_SHORT}")
    storage.db.write_rows(CATALOGUE.upsert, bare_listings(reached))


def _quarantine_damaged_sessions(storage: Storage) -> None:
    """Filling the projections reads no text, so it passes a session that has lost only that."""
    for session_id in storage.sessions.ids():
        try:
            integrity.check(storage, session_id)
        except DamagedSession as damage:
            storage.sessions.quarantine(session_id, damage)
        except IncompatibleLedger:
            continue  # not damage, and opening the session says what it is
