"""Checks the search index against the packs and the events, and mends it."""

from contextlib import suppress

from foldbook.store.errors import CorruptPage
from foldbook.store.storage import Storage

NAME = "search-index"


def check_session(storage: Storage, session_id: str, *, mend: bool) -> bool:
    """Whether a sound session's segments had drifted. The caller holds the transaction."""
    segments = storage.log.segments
    return segments.rebuild(session_id) if mend else segments.have_drifted(session_id)


def check_words(storage: Storage, *, mend: bool) -> list[str]:
    """The sessions that stored packs whose words are wrong. Only mending holds up writers."""
    packs: set[int] = set()
    with storage.reading(), suppress(CorruptPage):  # the check of each session reports its loss
        packs = storage.bodies.vocabularies.drifted(storage.bodies.packs_in_use())
    if not packs:
        return []
    with storage.writing() if mend else storage.reading():
        if mend:
            storage.bodies.reindex(packs)
        return sorted(storage.bodies.owners_of(packs))
