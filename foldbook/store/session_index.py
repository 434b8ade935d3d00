"""Looks up what a session's state leaves out.

An index row gives the version to read, and the event at that version has the message or block.
The state says which rows there must be, so a missing one is never taken for "there is none".
"""

import weakref
from collections.abc import Callable, Collection, Iterator, Sequence

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.errors import DamagedSession
from foldbook.domain.events import BlockCommitted, MessagesRecorded, RequestSent, Stamped
from foldbook.domain.ids import Digest, Number, Place, Ref, Version
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import BlockRecord, InactiveCause, Message, Retirement
from foldbook.projections.indexes import append_keys, block_index, message_index, requests, sweeps
from foldbook.projections.tables import Queries
from foldbook.store import mapper
from foldbook.store.errors import ProjectionsIncomplete
from foldbook.store.storage import Storage

_MESSAGES_KEPT_ON_A_WALK = 8192


class StoredIndex:
    """The domain's SessionIndex, on the database."""

    def __init__(self, storage: Storage, session_id: str) -> None:
        self._storage = storage
        self._id = session_id
        self.cached: dict[Number, Message] = {}
        self.write_pending: Callable[[], None] | None = None  # set while a command runs

    def follow(self, latest: SessionAggregate) -> None:
        """Names the aggregate that the rows are checked against. It holds this index in turn."""
        self._latest: SessionAggregate = weakref.proxy(latest)

    def trim_cache(self) -> None:
        """Lets a walk through a whole session keep only the messages near where it is."""
        if len(self.cached) > _MESSAGES_KEPT_ON_A_WALK:
            self.cached.clear()

    # Messages

    def remember(self, messages: Sequence[Message]) -> None:
        for message in messages:
            self.cached[message.number] = message

    def messages(self, numbers: Sequence[Number]) -> list[Message]:
        try:
            return list(map(self.cached.__getitem__, numbers))
        except KeyError:
            self._load([number for number in numbers if number not in self.cached])
        if missing := [number for number in numbers if number not in self.cached]:
            raise DamagedSession(self._id, None, f"message {missing[0]} is not in its events")
        return self.messages(numbers)

    def number_of(self, ref: Ref) -> Number | None:
        latest = self._latest
        candidates = []
        if 0 < ref <= latest.last_number and latest.message(ref).ref == ref:
            candidates.append(Number(ref))
        if latest.last_renumbered:
            last_ref, last_number = latest.last_renumbered
            if message_index.renumbered(self._settled(), self._id, last_ref) != last_number:
                raise ProjectionsIncomplete(self._id, "a ref")
            if number := message_index.renumbered(self._settled(), self._id, ref):
                candidates.append(number)
            elif not candidates and self._was_issued(ref):
                raise ProjectionsIncomplete(self._id, "a ref")
        return max(candidates, default=None)

    def appended_with(self, key: Digest) -> list[Message]:
        last = self._latest.last_key
        if not last:
            return []
        if not append_keys.numbers(self._settled(), self._id, last):
            raise ProjectionsIncomplete(self._id, "a key")
        return self.messages(list(map(Number, append_keys.numbers(self._settled(), self._id, key))))

    def replacement(self, place: Place, fingerprint: str) -> Number | None:
        found = message_index.replacements(self._settled(), self._id, place)
        current = self._latest.current_message_at.get(place, 0)
        if current > (found[0][0] if found else 0):
            raise ProjectionsIncomplete(self._id, "a replacement")
        return next((number for number, other in found if other == fingerprint), None)

    def retirements(self, places: Runs) -> dict[Place, Retirement]:
        found = message_index.retirements(self._settled(), self._id, places)
        gone = runs.numbers(runs.difference(places, self._latest.live))
        # Replacements, and messages that a source did not keep, never had a place to leave.
        unexplained = self._latest.first_messages_at(p for p in gone if p not in found)
        if any(message.body and not message.replaces for message in unexplained):
            raise ProjectionsIncomplete(self._id, "a retirement")
        return found

    # Blocks

    def block(self, block_id: str) -> BlockRecord | None:
        if found := block_index.one(self._settled(), self._id, block_id):
            return self._record(*found)
        self._check_blocks()
        return None

    def blocks(self, causes: Collection[InactiveCause] = ()) -> list[BlockRecord]:
        self._check_blocks()
        return [
            self._record(*row) for row in block_index.several(self._settled(), self._id, causes)
        ]

    def last_sweeps(self) -> dict[str, Version]:
        found = sweeps.last_sweeps(self._settled(), self._id)
        if sorted(found) != self._latest.ever_swept:
            raise ProjectionsIncomplete(self._id, "a sweep")
        return found

    def requests(self, upto: int) -> list[tuple[RequestSent, int]]:
        """The first `upto` requests, each with its time."""
        versions = requests.versions(self._settled(), self._id, upto)
        if len(versions) < upto:
            raise ProjectionsIncomplete(self._id, "a request")
        found = self._storage.log.events_at(self._id, versions)
        return [(s.event, s.at) for s in found if isinstance(s.event, RequestSent)]

    def request(self, n: int) -> RequestSent:
        version = requests.version_of(self._settled(), self._id, n)
        event = self._storage.log.event_at(self._id, version).event if version else None
        if not isinstance(event, RequestSent):
            raise ProjectionsIncomplete(self._id, "a request")
        return event

    def events(self) -> Iterator[Stamped]:
        self._settled()
        return self._storage.log.events(self._id)

    def _check_blocks(self) -> None:
        if block_index.count(self._settled(), self._id) < self._latest.blocks_committed:
            raise ProjectionsIncomplete(self._id, "a block")

    def _was_issued(self, ref: Ref) -> bool:
        latest = self._latest
        return ref <= latest.last_ref and any(m.ref == ref for m in latest.all_messages())

    def _record(self, version: Version, cause: InactiveCause | None) -> BlockRecord:
        event = self._storage.log.event_at(self._id, version).event
        if not isinstance(event, BlockCommitted):
            raise DamagedSession(self._id, version, "its projections expect a block here")
        return BlockRecord(event.block, cause, version)

    def _load(self, numbers: Sequence[Number]) -> None:
        with self._storage.reading():
            for first, last in runs.bridged(runs.of(numbers)):
                low, high = message_index.versions_around(self._settled(), self._id, first, last)
                for stored in self._storage.log.stored_events(self._id, low - 1, high):
                    if stored.topic == MessagesRecorded.topic:
                        event = mapper.decode(stored).event
                        assert isinstance(event, MessagesRecorded)
                        self.remember(event.messages)

    def _settled(self) -> Queries:
        """The indexes, once they show the running command's own events too."""
        if self.write_pending:
            self.write_pending()
        return self._storage.projected
