"""What the ledger has been told of a session by earlier imports, and by this one so far."""

from dataclasses import dataclass, field

from foldbook.domain import events, imports, requests
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.events import RequestSent, Stamped
from foldbook.domain.ids import NO_PLACE, Digest, Place, Version
from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import Block, Message, SentItem
from foldbook.hosts.token_sum import TokenSum


@dataclass
class Told:
    """After a bookmark, it lacks the messages and requests that lie before the mark."""

    at: int = 0  # the time of the latest event
    live: Runs = ()
    compaction: Block | None = None
    places: dict[str | None, Place] = field(default_factory=dict)  # by the message's key
    versions: dict[Place, Version] = field(default_factory=dict)  # at which each was recorded
    bodies: dict[Digest | None, Place] = field(default_factory=dict)  # of every form of a message
    last_place: Place = NO_PLACE
    tokens: TokenSum = field(default_factory=TokenSum)
    request_keys: set[str | None] = field(default_factory=set)
    last_request: RequestSent | None = None
    last_request_version: int = 0
    items: list[SentItem | None] = field(default_factory=list)  # of that one. None: forgotten.

    @classmethod
    def from_events(cls, session: SessionAggregate, source: str) -> "Told":
        told = cls()

        def visit(stamped: Stamped) -> None:
            told.at, event = max(told.at, stamped.at), stamped.event
            if isinstance(event, events.RequestSent):
                told.note_request(event, stamped.version)
            elif isinstance(event, events.MessagesRecorded):
                for message in event.messages:
                    told.note_message(message, stamped.version)
            elif isinstance(event, events.MessagesRestored):
                for number in event.current_message_at.values():
                    told.tokens.note(session.message(number))

        state = imports.as_last_imported(session, source, visit)
        told.live = state.live
        told.compaction = next((b for b in state.blocks.values() if b.is_from_a_source), None)
        return told

    def note_message(self, message: Message, version: Version) -> None:
        self.places.setdefault(message.host_id, message.place)
        self.versions.setdefault(message.place, version)
        self.bodies.setdefault(message.body, message.place)
        self.last_place = max(self.last_place, message.place)
        self.tokens.note(message)

    def note_request(self, event: RequestSent, version: int) -> None:
        self.request_keys.add(event.host_id)
        self.last_request, self.last_request_version = event, version
        requests.follow(self.items, event)
