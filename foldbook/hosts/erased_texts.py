"""A file still has what was redacted in the ledger, and new requests must not bring it back."""

from foldbook.domain.ids import Place
from foldbook.domain.values import owner_of
from foldbook.formats.body import Body
from foldbook.formats.dialects import Dialect, Json
from foldbook.formats.quotations import texts_in, without_quotations
from foldbook.formats.scrubbing import blanked, without
from foldbook.formats.secrets import Watchlist
from foldbook.store.open_session import OpenSession


class ErasedTexts:
    def __init__(self, opened: OpenSession, dialect: Dialect) -> None:
        self._opened = opened
        self._dialect = dialect
        self._texts: set[str] = set()
        self._blank: set[Place] = set()  # the places of the messages that had those texts

    def note(self, place: Place, in_the_file: Json) -> None:
        """Is told of each message of the file that the ledger has."""
        session = self._opened.session
        if not session.erasures and not session.redactions:
            return
        recorded = session.message_at(place)
        if session.shown_body(owner_of(recorded), recorded.body or "") == recorded.body:
            return
        (shown,) = (body.value() for body in self._opened.content.bodies_of([recorded]))
        # A secret that the ledger knows is cut out of any new text anyway.
        if without(in_the_file, Watchlist(session.secrets).find) != shown:
            self._texts |= texts_in(in_the_file, self._dialect) - texts_in(shown, self._dialect)
            self._blank.add(place)

    def cleaned(self, sent: Body, instead_of: Place | None) -> Body | None:
        """A message of a request as it may be stored, or None if nothing has been erased."""
        if instead_of in self._blank:
            return Body.of(blanked(sent.value(), self._dialect))
        if self._texts:
            return Body.of(without_quotations(sent.value(), self._texts, self._dialect))
        return None
