"""Brings a ledger that an earlier release wrote up to date, as it is opened."""

from collections.abc import Callable

from foldbook.store import schema
from foldbook.store.errors import Unwritable
from foldbook.store.storage import Storage


def open_storage(
    location: schema.Location, *, create: bool, fill_projections: Callable[[Storage], object]
) -> Storage:
    """`fill_projections` is called if the projection tables have been replaced with empty ones."""
    storage = Storage(schema.connect(location, create=create))
    db = storage.db

    def bring_up_to_date() -> None:
        # One transaction. Each step looks again, since another process may have come first.
        with db.writing():
            schema.migrate(db)
            if not schema.projections_are_current(db):
                schema.reset_projections(db)
                fill_projections(storage)

    try:
        if not schema.is_current(db):
            try:
                bring_up_to_date()
            except Unwritable:
                db.read_upgraded_copy(bring_up_to_date)
    except BaseException:
        storage.close()
        raise
    return storage
