"""The changes from each format of a ledger to the next, in order.

To change the format, add a function to the end of the list. Those that a ledger needs run in one
transaction with the new number, under the lock on the whole ledger. Projection tables need no
migration: raise the projection's version instead.
"""

from collections.abc import Callable

from foldbook.store import import_state, last_sync
from foldbook.store.database import Database


def _to_format_2(db: Database) -> None:
    """Format 2 adds kinds of event, and lets event times go backwards. No table changes."""


def _to_format_3(db: Database) -> None:
    import_state.create_tables(db)
    last_sync.create_tables(db)


MIGRATIONS: list[Callable[[Database], None]] = [_to_format_2, _to_format_3]
