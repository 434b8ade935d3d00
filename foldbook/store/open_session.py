"""A session in memory at one version: its aggregate, its projections and its text."""

from pydantic import ValidationError
from zstandard import ZstdError

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.events import MessagesRecorded, RequestSent, Stamped
from foldbook.domain.ids import Digest, Number
from foldbook.domain.state import State
from foldbook.domain.values import CacheMarker, Message
from foldbook.projections.indexes import snapshots
from foldbook.projections.live_view import LiveView, LiveViewCache
from foldbook.projections.ref_map import RefMap
from foldbook.store import mapper
from foldbook.store.content import Content
from foldbook.store.last_sync import Moment
from foldbook.store.session_index import StoredIndex
from foldbook.store.storage import Storage

_SPARE_ENTRIES = 512
_BYTES_PER_MESSAGE = 500


class OpenSession:
    def __init__(
        self, storage: Storage, session_id: str, latest: "OpenSession | None" = None
    ) -> None:
        """The session before its first event. One that stays in the past names the `latest`."""
        self.storage = storage
        self.index: StoredIndex = latest.index if latest else StoredIndex(storage, session_id)
        self.session = SessionAggregate(State(session_id), self.index)
        self.content: Content = latest.content if latest else Content(storage.bodies, self.session)
        if latest is None:
            self.index.follow(self.session)
        self.head = mapper.NO_HASH  # the hash of its last event
        self.last_tools: Digest | None = None  # the last request's, so they are stored already
        self._view = LiveViewCache()
        # Moving a marker is no change to the session, so a sync that does nothing else leaves no
        # event. Its markers are kept here until the next one does.
        self.moved_markers: tuple[tuple[CacheMarker, ...], Number] | None = None

    @property
    def live_view(self) -> LiveView:
        return self._view.current(self.session)

    @property
    def has_laid_out_view(self) -> bool:
        return self._view.last is not None

    @property
    def ref_map(self) -> RefMap:
        return RefMap.of(self.session)

    @property
    def cache_markers(self) -> tuple[tuple[CacheMarker, ...] | None, Number]:
        """The markers of the last synced history, and the last message that they speak for."""
        return self.moved_markers or (self.session.cache_markers, self.session.markers_upto)

    @property
    def moment(self) -> Moment:
        return Moment(self.session.version, self.head.hex())

    def has_only_grown_since(self, moment: Moment | None) -> bool:
        """Whether the conversation still begins with all that it had then."""
        if moment is None or self.session.rewritten_at > moment.version:
            return False
        head = bytes.fromhex(moment.head)
        return head == self.head or self.storage.log.has_event(
            self.session.id, moment.version, head
        )

    def apply(self, stamped: Stamped) -> None:
        self.session.apply(stamped)
        self._view.apply(stamped.event)
        self.head = stamped.hash
        if isinstance(stamped.event, MessagesRecorded) and stamped.event.cache_markers is not None:
            self.moved_markers = None
        elif isinstance(stamped.event, RequestSent):
            self.last_tools = stamped.event.tools

    def advance(self, upto: int | None = None) -> "OpenSession":
        """Moves on to version `upto`, or the latest, by way of a snapshot if one is nearer."""
        log, session = self.storage.log, self.session
        if snapshot := log.nearest_snapshot(session.id, session.version, upto):
            self._restore(snapshot.originator_version, snapshot.state)
        for stamped in log.events(session.id, session.version, upto, self.head):
            self.apply(stamped)
        return self

    def at(self, version: int) -> "OpenSession":
        """This session as it was. Do not apply events to what this gives: it may be this one."""
        if version == self.session.version:
            return self
        return self.past_copy(version)

    def past_copy(self, version: int) -> "OpenSession":
        return OpenSession(self.storage, self.session.id, self).advance(version)

    def trim(self, *, keep_messages: bool = False) -> None:
        """Forgets what the live view does not need, once that outweighs what it does."""
        items = self._view.last.items if self._view.last else ()
        limit, held = 2 * len(items) + _SPARE_ENTRIES, self.content.held
        if len(held) > limit:
            self.content.keep_only(held[i.body] for i in items if i.body and i.body in held)
        if len(self.index.cached) > limit and not keep_messages:
            cached = self.index.cached
            shown = [
                cached[i.number] for i in items if isinstance(i, Message) and i.number in cached
            ]
            self.index.cached = {}
            self.index.remember(shown)

    @property
    def size(self) -> int:
        """Roughly how much memory this takes: each body is held as JSON and as objects."""
        return 2 * self.content.held_bytes + _BYTES_PER_MESSAGE * len(self.index.cached)

    def _restore(self, version: int, snapshot: bytes) -> None:
        try:
            state, head = snapshots.read_snapshot(snapshot)
        except (ZstdError, ValidationError, TypeError, MemoryError):
            return  # a snapshot is only a short cut, and the events give the same state
        (last_event,) = self.storage.log.stored_events(self.session.id, version - 1, version)
        if mapper.hash_of(last_event) == head:
            self.session.restore(state)
            self.head = head
            self._view, self.moved_markers = LiveViewCache(), None
