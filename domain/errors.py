"""Every error that reaches a caller. Each carries its facts, so that a front end can add a hint."""

from collections.abc import Sequence
from typing import Literal

StaleReason = Literal["consumed", "generation-replaced", "edit-drift", "unknown"]


class LedgerError(Exception):
    """The base of all Foldbook errors."""

    def __reduce__(self) -> tuple[object, ...]:
        # Subclasses take facts rather than a message, which the default pickling cannot replay.
        return type(self).__new__, (type(self), *self.args), self.__dict__


class InvalidInput(LedgerError):
    """An argument, message or file is malformed. Nothing was recorded."""


class LimitExceeded(InvalidInput):
    """The input is past a limit of size or nesting."""


class Refused(LedgerError):
    """The command is well formed, but the session's state does not allow it."""


class StorageError(LedgerError):
    """The database could not be reached, read or written."""


class IncompatibleLedger(LedgerError):
    """The database is somebody else's, or a newer release wrote it."""


class NoLedger(LedgerError):
    def __init__(self, location: str) -> None:
        super().__init__(f"there is no ledger at {location}.")
        self.location = location


class UnknownSession(LedgerError):
    def __init__(self, session_id: str) -> None:
        super().__init__(f"there is no session {session_id}.")
        self.session_id = session_id


class AmbiguousSession(LedgerError):
    def __init__(self, prefix: str, matches: Sequence[str]) -> None:
        listed = ", ".join(matches[:5]) + (", ..." if len(matches) > 5 else "")
        super().__init__(f"{prefix} could mean several sessions: {listed}.")
        self.matches = list(matches)


class UnknownBlock(LedgerError):
    def __init__(self, session_id: str, block_id: str) -> None:
        super().__init__(f"session {session_id} has no block {block_id}.")
        self.session_id = session_id
        self.block_id = block_id


class UnknownVersion(LedgerError):
    def __init__(self, session_id: str, detail: str) -> None:
        super().__init__(f"session {session_id} {detail}.")
        self.session_id = session_id


class StaleRef(Refused):
    """A ref cannot be used here. `use` is the ref to try instead, when there is one."""

    def __init__(
        self, session_id: str, ref: str, reason: StaleReason, cause: str, use: str | None = None
    ) -> None:
        super().__init__(f"{ref} {cause}." + (f" Use {use} instead." if use else ""))
        self.session_id = session_id
        self.ref = ref
        self.reason = reason
        self.use = use


class UnrelatedHistory(Refused):
    def __init__(self, session_id: str) -> None:
        super().__init__(
            f"this history shares no message with session {session_id}, system prompts aside. "
            "Give another conversation its own session, or ask to replace this one's."
        )
        self.session_id = session_id


class RefsExhausted(Refused):
    def __init__(self, session_id: str, capacity: int) -> None:
        super().__init__(
            f"session {session_id} has run out of refs: all {capacity:,} are live "
            "(in the view, under an active block or cited by a summary)."
        )
        self.session_id = session_id


class DialectMismatch(InvalidInput):
    def __init__(self, session_id: str, expected: str, found: str, subject: str) -> None:
        super().__init__(f"session {session_id} speaks {expected}, but {subject} is {found}.")
        self.session_id = session_id
        self.expected = expected
        self.found = found


class DamagedSession(LedgerError):
    """A session's stored events or bodies are not what was written."""

    def __init__(self, session_id: str, version: int | None, problem: str) -> None:
        where = f" at version {version}" if version else ""
        super().__init__(f"session {session_id} is damaged{where}: {problem}.")
        self.session_id = session_id
        self.version = version
        self.problem = problem
