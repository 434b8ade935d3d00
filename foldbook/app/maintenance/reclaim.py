"""Clearing deleted text out of the database's files, once the deletion is committed."""

from foldbook.domain.errors import StorageError
from foldbook.store.database import Database


def reclaim(db: Database) -> list[str]:
    """Gives warnings rather than raise, since a caller who is told of a failure tries again."""
    try:
        db.reclaim()
    except StorageError as error:
        return [str(error)]
    return []
