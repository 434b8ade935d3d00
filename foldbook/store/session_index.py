"""Looks up what lies outside a session's working set. Projections point; the events tell."""

from collections.abc import Callable, Collection, Iterator, Sequence

from foldbook.domain.errors import DamagedSession
from foldbook.domain.events import BlockCommitted, MessagesRecorded, Stamped
from foldbook.domain.positions import runs
from foldbook.domain.values import BlockRecord, BlockState, Message, Retirement
from foldbook.projections.indexes import message_index, snapshots
from foldbook.store import log, mapper
from foldbook.store.database import Database

_MESSAGES_KEPT_ON_A_WALK = 8192


class StoredIndex:
    def __init__(self, db: Database, session_id: str) -> None:
        self._db = db
        self._id = session_id
        self.cached: dict[int, Message] = {}
        self.write_pending: Callable[[], None] | None = None  # set while a command runs

    def shed(self) -> None:
        """Lets a walk through a whole session keep only the messages near where it is."""
        if len(self.cached) > _MESSAGES_KEPT_ON_A_WALK:
            self.cached.clear()

    def remember(self, messages: Sequence[Message]) -> None:
        for message in messages:
            self.cached[message.number] = message

    def messages(self, numbers: Sequence[int]) -> list[Message]:
        try:
            return list(map(self.cached.__getitem__, numbers))
        except KeyError:
            self._load([number for number in numbers if number not in self.cached])
        if missing := [number for number in numbers if number not in self.cached]:
            raise DamagedSession(self._id, None, f"message {missing[0]} is not in its events")
        return self.messages(numbers)

    def number_of(self, ref: int) -> int | None:
        with self._db.reading():
            other = message_index.renumbered(self._settled(), self._id, ref)
            if ref not in self.cached:
                self._load([ref])
        same = self.cached.get(ref)
        return max(other or 0, ref if same and same.ref == ref else 0) or None

    def replacement(self, place: int, fingerprint: str) -> int | None:
        return message_index.replacement(self._settled(), self._id, place, fingerprint)

    def retirements(self, places: runs.Runs) -> dict[int, Retirement]:
        return message_index.retirements(self._settled(), self._id, places)

    def block(self, block_id: str) -> BlockRecord | None:
        found = snapshots.block_versions(self._settled(), self._id, block_id=block_id)
        return self._record(*found[0]) if found else None

    def blocks(self, states: Collection[BlockState] = ()) -> list[BlockRecord]:
        found = snapshots.block_versions(self._settled(), self._id, states)
        return [self._record(version, state) for version, state in found]

    def events(self) -> Iterator[Stamped]:
        return log.events(self._settled(), self._id)

    def _record(self, version: int, state: BlockState) -> BlockRecord:
        event = log.event_at(self._db, self._id, version).event
        if not isinstance(event, BlockCommitted):
            raise DamagedSession(self._id, version, "its projections expect a block here")
        return BlockRecord(event.block, state, version)

    def _load(self, numbers: Sequence[int]) -> None:
        with self._db.reading():
            for first, last in runs.bridged(runs.of(numbers)):
                low, high = message_index.versions_around(self._settled(), self._id, first, last)
                for stored in log.stored_events(self._db, self._id, low - 1, high):
                    if stored.topic == MessagesRecorded.topic:
                        event = mapper.decode(stored).event
                        assert isinstance(event, MessagesRecorded)
                        self.remember(event.messages)

    def _settled(self) -> Database:
        """The database, once it shows the running command's own events too."""
        if self.write_pending:
            self.write_pending()
        return self._db
