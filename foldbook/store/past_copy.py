"""Visits rising versions of a session, each from the one before and not from a snapshot."""

from foldbook.store.open_session import OpenSession


class PastCopy:
    def __init__(self) -> None:
        self._latest: OpenSession | None = None
        self._past: OpenSession | None = None

    def at(self, latest: OpenSession, version: int) -> OpenSession:
        """The session as it was. What this gives holds only until the next call."""
        past = self._past
        if past and latest is self._latest and past.session.version <= version:
            past.session.forget_order()
            past.advance(version)
        else:
            past = latest.past_copy(version)
        # With a rolling summary, the order would be long to work out for each version.
        past.session.borrow_order(latest.session)
        self._latest, self._past = latest, past
        return past
