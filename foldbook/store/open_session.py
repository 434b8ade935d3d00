"""A session in memory: the aggregate, the end of its hash chain, and the bodies it has needed."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from pydantic import ValidationError
from zstandard import ZstdError

from foldbook.app.arguments import When, to_datetime, to_microseconds
from foldbook.domain import timing
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.errors import DamagedSession, InvalidInput, UnknownVersion
from foldbook.domain.events import MessagesRecorded, MessagesRestored, MessagesRetired, Stamped
from foldbook.domain.state import State
from foldbook.domain.values import Block, Digest, Item, Message, Owner, owner_of
from foldbook.formats import dialects
from foldbook.formats.body import Body
from foldbook.formats.message import plain_text, title_in
from foldbook.projections.indexes import snapshots
from foldbook.store import bodies, log, mapper
from foldbook.store.database import Database
from foldbook.store.session_index import StoredIndex

_CHANGES_CONVERSATION = (MessagesRecorded, MessagesRetired, MessagesRestored)
_SPARE_ENTRIES = 512
_BYTES_PER_MESSAGE = 500


class OpenSession:
    def __init__(self, db: Database, session_id: str, index: StoredIndex | None = None) -> None:
        """The session before its first event."""
        self.db = db
        self.index = index or StoredIndex(db, session_id)
        self.session = SessionAggregate(State(session_id), self.index)
        self.head = mapper.NO_HASH
        self.revision = self.head  # stays the same for as long as the conversation does
        self.held: dict[Digest, Body] = {}
        self._held_bytes = 0

    @property
    def dialect(self) -> dialects.Dialect:
        return dialects.named(self.session.profile.dialect)

    def apply(self, stamped: Stamped) -> None:
        self.session.apply(stamped.event)
        self.session.timing.note(stamped)
        self.head = stamped.hash
        if isinstance(stamped.event, _CHANGES_CONVERSATION):
            self.revision = self.head

    def advance(self, upto: int | None = None) -> "OpenSession":
        """Moves on to version `upto`, or the latest, by way of a snapshot if one is nearer."""
        session_id = self.session.id
        nearest = self.db.snapshots.select_events(
            session_id, gt=self.session.version, lte=upto, desc=True, limit=1
        )
        if nearest:
            self._restore(nearest[0].originator_version, nearest[0].state)
        for stamped in log.events(self.db, session_id, self.session.version, upto, self.head):
            self.apply(stamped)
        return self

    def as_of(self, when: When | None) -> SessionAggregate:
        version = self.version_for(when)
        if version == self.session.version:
            return self.session
        return OpenSession(self.db, self.session.id, self.index).advance(version).session

    def version_for(self, when: When | None) -> int:
        """The version that a caller means by a number or a time. None means the latest."""
        session = self.session
        if when is None:
            return session.version
        if isinstance(when, datetime):
            if version := self._version_at(to_microseconds(when)):
                return version
            start = to_datetime(log.event_at(self.db, session.id, 1).at)
            raise UnknownVersion(session.id, f"starts at {start.isoformat()}, after that time")
        if type(when) is not int:
            raise InvalidInput(f"{when!r:.40} is neither a version nor a datetime.")
        if not 1 <= when <= session.version:
            raise UnknownVersion(session.id, f"has versions 1 to {session.version}, not {when}")
        return when

    def version_from(self, when: When | None) -> int:
        """The first version of a range that begins with a number or a time."""
        if isinstance(when, datetime):
            return 1 + self._version_at(to_microseconds(when) - 1)
        return 1 if when is None else self.version_for(when)

    def hold(self, body: Body) -> None:
        self.held[body.digest] = body
        self._held_bytes += len(body.raw)

    def bodies(self, digests: Sequence[Digest]) -> list[Body]:
        """These bodies as they may be shown now, whichever version asks for them."""
        if redactions := self.session.redactions:
            digests = list(map(redactions.get, digests, digests))
        try:
            return list(map(self.held.__getitem__, digests))
        except KeyError:
            missing = list({digest for digest in digests if digest not in self.held})
        for body in self.read(missing):
            self.hold(body)
        return list(map(self.held.__getitem__, digests))

    def read(self, digests: Sequence[Digest]) -> Iterator[Body]:
        """Distinct bodies, straight from the store and in its order."""
        count = 0
        for body in bodies.read(self.db, digests):
            count += 1
            yield body
        if count < len(digests):
            raise DamagedSession(self.session.id, None, "a body is altered or missing")

    def bodies_of(self, items: Iterable[Item]) -> list[Body]:
        """The bodies of those items that have one."""
        if not self.session.erasures:
            return self.bodies([digest for item in items if (digest := item.body)])
        shown = self.session.shown_body
        return self.bodies([shown(owner_of(item), item.body) for item in items if item.body])

    def texts_of(self, items: Iterable[Item]) -> list[str]:
        dialect = self.dialect
        return [plain_text(body.value(), dialect) for body in self.bodies_of(items)]

    @property
    def title(self) -> str | None:
        digest = self.session.profile.title
        return title_in(self.body("title", digest), self.dialect) if digest else None

    def body(self, owner: Owner, digest: Digest) -> Body:
        return self.bodies([self.session.shown_body(owner, digest)])[0]

    def topic_of(self, block: Block) -> str | None:
        return str(self.body(owner_of(block), block.topic).value()) if block.topic else None

    def kept_text_of(self, block: Block) -> str | None:
        return str(self.body(owner_of(block), block.kept_text).value()) if block.kept_text else None

    def forget_bodies(self) -> None:
        self.held, self._held_bytes = {}, 0

    def trim(self, *, keep_messages: bool = False) -> None:
        """Forgets what the live view does not need, once that outweighs what it does."""
        view = self.session.view_if_known
        limit = 2 * len(view) + _SPARE_ENTRIES
        if len(self.held) > limit:
            shown = [self.held[i.body] for i in view if i.body and i.body in self.held]
            self.forget_bodies()
            for body in shown:
                self.hold(body)
        if len(self.index.cached) > limit and not keep_messages:
            self.index.cached = {}
            self.index.remember([item for item in view if isinstance(item, Message)])

    @property
    def size(self) -> int:
        """Roughly how much memory this takes: each body is held as JSON and as objects."""
        return 2 * self._held_bytes + _BYTES_PER_MESSAGE * len(self.index.cached)

    def _version_at(self, moment: int) -> int:
        db, session = self.db, self.session
        if session.timing.in_order:  # then a few events are enough to find it
            versions = range(1, session.version + 1)
            return bisect_right(versions, moment, key=lambda v: log.event_at(db, session.id, v).at)
        stored = log.stored_events(db, session.id, upto=session.version)
        return timing.version_at(map(mapper.time_of, stored), moment)

    def _restore(self, version: int, snapshot: bytes) -> None:
        try:
            state, head = snapshots.read_snapshot(snapshot)
        except (ZstdError, ValidationError, TypeError, MemoryError):
            return  # a snapshot is only a short cut, and the events give the same state
        if head == mapper.hash_of(
            next(log.stored_events(self.db, self.session.id, version - 1, version))
        ):
            self.session, self.head = SessionAggregate(state, self.index), head
            self.revision = head
