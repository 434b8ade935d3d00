"""Brings a ledger that an earlier release wrote up to date, as it is opened."""

import logging
from collections.abc import Callable

from foldbook.projections import catalogue
from foldbook.store import schema
from foldbook.store.errors import CorruptPage, Unwritable
from foldbook.store.sqlite import salvage
from foldbook.store.sqlite.database import SQLite
from foldbook.store.storage import Storage

_log = logging.getLogger(__name__)


def open_storage(
    location: schema.Location, *, create: bool, fill_projections: Callable[[Storage], object]
) -> Storage:
    """`fill_projections` is called if the projection tables have been replaced with empty ones."""
    storage = Storage(schema.connect(location, create=create))
    try:
        if not schema.is_current(storage.db):
            _log.info("Upgrading the ledger at %s.", storage.location)
            _upgrade(storage, fill_projections)
    except BaseException:
        storage.close()
        raise
    return storage


def _upgrade(storage: Storage, fill_projections: Callable[[Storage], object]) -> None:
    """Upgrades the ledger itself, or else a private copy, or else a copy of what can be read."""
    db = storage.db

    def bring_up_to_date() -> None:
        # One transaction. Each step looks again, since another process may have come first.
        with db.writing():
            schema.migrate(db)
            if not schema.projections_are_current(db):
                cut_short = (
                    catalogue.ahead_of_the_log(db) if "catalogue" in db.table_names() else []
                )
                schema.reset_projections(db)
                db.write_rows(catalogue.CATALOGUE.upsert, catalogue.bare_listings(cut_short))
                fill_projections(storage)

    try:
        if isinstance(db, SQLite):
            db.check_pages()  # an upgrade reads only some, and must not rewrite a corrupt file
        try:
            bring_up_to_date()
        except Unwritable:
            db.read_upgraded_copy(bring_up_to_date)
    except CorruptPage:
        if not isinstance(db, SQLite):
            raise
        db.read_salvaged_copy(lambda: salvage.upgrade_saved_rows(storage, fill_projections))
