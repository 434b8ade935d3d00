"""The changes from each format of a ledger to the next, in order.

To change the format, add a function to the end of the list. Those that a ledger needs run in one
transaction with the new number, under the lock on the whole ledger. Projection tables need no
migration: raise the projection's version instead.
"""

from collections.abc import Callable

from foldbook.store import import_state, last_sync, recent_bodies
from foldbook.store.bodies import BodyStore
from foldbook.store.database import Database
from foldbook.store.log import EventLog
from foldbook.store.search_index import segments, vocabularies


def _to_format_2(db: Database) -> None:
    """Adds what imports have read, what was last synced, and the search index."""
    import_state.create_tables(db)
    last_sync.create_tables(db)
    vocabularies.create_tables(db)
    segments.create_table(db)
    bodies = BodyStore(db)
    bodies.reindex(bodies.packs_in_use())
    for (session_id,) in db.rows("SELECT DISTINCT originator_id FROM stored_events"):
        EventLog(db).segments.rebuild(session_id)


def _to_format_3(db: Database) -> None:
    recent_bodies.create_table(db)


MIGRATIONS: list[Callable[[Database], None]] = [_to_format_2, _to_format_3]
