"""What a host has taken out of the context without a compaction."""

from foldbook.app.queries.audit.results import Trimmed
from foldbook.domain.events import MessagesRetired
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.store import landmarks
from foldbook.store.open_session import OpenSession


def trimmed(opened: OpenSession) -> Trimmed:
    session = opened.session
    cut: Runs = ()
    versions = landmarks.versions_of(opened, [MessagesRetired])
    for stamped in opened.storage.log.events_at(session.id, versions):
        event = stamped.event
        if isinstance(event, MessagesRetired) and event.cause in ("truncated", "compacted"):
            cut = runs.union(cut, event.places)
    replaced = runs.intersection(runs.of(sorted(session.current_message_at)), session.live)
    originals = session.first_messages_at(runs.numbers(replaced))
    pairs = zip(originals, session.messages_at(replaced), strict=True)
    cleared = sum(bool(first.answers) and now.tokens < first.tokens for first, now in pairs)
    return Trimmed(runs.count(runs.difference(cut, session.live)), cleared)
