"""The kinds of StorageError that the store and its callers tell apart."""

from foldbook.domain.errors import DamagedSession, IncompatibleLedger, StorageError


class ConnectionLost(StorageError):
    """The transaction may succeed if it is tried again. Only a commit's outcome is in doubt."""


class Unwritable(StorageError):
    """The ledger is read-only to this process, or its disk is full."""


class CorruptPage(StorageError):
    """Part of the file cannot be read. Sessions that lie elsewhere in it still can."""


class ProjectionsIncomplete(DamagedSession):
    """A session's projections lack something that its events have. Rebuilding them mends it."""

    def __init__(self, session_id: str, what: str) -> None:
        super().__init__(session_id, None, f"its projections lack {what}, which a rebuild mends")


# What work on many sessions reports for one of them, and then goes on.
SESSION_FAULTS = (DamagedSession, IncompatibleLedger, CorruptPage)


class StartAgain(Exception):
    """Raised by an import's work to have it discarded, and to be called once more."""
