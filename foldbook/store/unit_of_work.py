"""One command's work on a session: its events, bodies and rows, written in one transaction."""

from collections.abc import Sequence
from typing import TypeVar

from eventsourcing.persistence import StoredEvent

from foldbook import projections
from foldbook.domain import redaction, thinking
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.events import Decision, Event, MessagesRecorded, SessionDescribed, Stamped
from foldbook.domain.ids import Digest, Version
from foldbook.domain.values import Message, MessageFacts, Secret, owner_of
from foldbook.formats.body import Body
from foldbook.formats.message import ParsedMessage, counted
from foldbook.formats.tokens import TokenCounter
from foldbook.projections import catalogue
from foldbook.projections.live_view import appended_by
from foldbook.projections.tables import Rows
from foldbook.store import mapper, redactions
from foldbook.store.open_session import OpenSession

T = TypeVar("T")

_SPILL_BYTES = 8 * 2**20


class UnitOfWork:
    """Set `at`, `actor` or `reason` to stamp the events that follow."""

    def __init__(self, opened: OpenSession, at: int, actor: str, reason: str | None = None) -> None:
        self.opened = opened
        self.session = opened.session
        self.at = at
        self.actor = actor
        self.reason = reason
        self.bookmark: tuple[Digest, bytes] | None = None  # an import's file, and where it stopped
        self.first_version = opened.session.version + 1
        self._events: list[StoredEvent] = []
        self._rows = Rows()
        self._bodies: dict[Digest, Body] = {}
        self._fingerprints: dict[Digest, str] = {}
        self._has_messages = False
        self._unwritten_bytes = 0
        self._redacted: list[redactions.Swap] = []
        self._has_changed = False  # in a session whose thinking is tracked
        self._prefix: thinking.Prefix | None = None  # the view before its first change
        self._secrets: set[Secret] = set()
        self._listed = opened.session.version
        # None once the view has done more than grow, or if it is at hand and counts its own.
        self._added_tokens: int | None = None if opened.has_laid_out_view else 0
        opened.index.write_pending = self._write_events

    @property
    def new_events(self) -> int:
        return self.session.version + 1 - self.first_version

    def at_version(self, version: int) -> SessionAggregate:
        self._write_events()
        return self.opened.at(version).session

    def run(self, decision: Decision[T]) -> T:
        """Runs a rule, applying each event that it yields before it goes on."""
        try:
            while True:
                self._emit(next(decision))
        except StopIteration as done:
            result: T = done.value
            return result

    def _emit(self, event: Event) -> None:
        session = self.session
        if self._prefix is None and thinking.is_tracked(session):
            if thinking.may_change_the_prefix(session, event):
                self._prefix = thinking.Prefix.of(session)
            self._has_changed = True
        stamp = (self.at, self.actor, self.reason, event)
        self._append(mapper.encode(*stamp), *stamp)
        if self.session.erasures and isinstance(event, MessagesRecorded):
            self._erase_resends(event.messages)

    def copy(self, stored: StoredEvent) -> None:
        """Appends an event from an export, byte for byte."""
        _, at, actor, reason, event, *_ = mapper.decode(stored)
        self._append(mapper.payload_of(stored), at, actor, reason, event)

    def inherit(self, stamped: Stamped) -> None:
        """Appends a parent's event to its fork, with the time and the actor that it had there."""
        stamp = (stamped.at, stamped.actor, stamped.reason, stamped.event)
        self._append(mapper.encode(*stamp), *stamp)

    def _append(
        self, payload: bytes, at: int, actor: str, reason: str | None, event: Event
    ) -> None:
        opened, session = self.opened, self.opened.session
        version = Version(session.version + 1)
        stored = mapper.seal(session.id, version, event.topic, opened.head, payload)
        stamped = Stamped(
            version, at, actor, reason, event, mapper.hash_of(stored), len(stored.state)
        )
        opened.apply(stamped)
        if self._added_tokens is not None:
            self._added_tokens = _grown(self._added_tokens, session, event)
        self._events.append(stored)
        self._unwritten_bytes += len(stored.state)
        projections.project(self._rows, session, stamped)

    def keep(self, body: Body, fingerprint: str | None = None) -> Digest:
        """With its fingerprint, a body is known for a redacted one in any packaging."""
        if fingerprint:
            self._fingerprints[body.digest] = fingerprint
        self._bodies[body.digest] = body
        self._unwritten_bytes += len(body.raw)
        self.opened.content.hold(body)
        return body.digest

    def keep_message(
        self, parsed: ParsedMessage, counter: TokenCounter | None = None
    ) -> MessageFacts:
        self._has_messages = True
        self.keep(parsed.body, parsed.facts.fingerprint)
        return counted(parsed, counter) if counter else parsed.facts

    def keep_text(self, text: str | None) -> Digest | None:
        return self.keep(Body.of(text)) if text else None

    def spill(self) -> None:
        """Lets a long command write as it goes, so that its memory does not follow its input."""
        if self._unwritten_bytes > _SPILL_BYTES:
            self._write_bodies()
            self._write_events()
            # What was redacted as it arrived is not stored, and not yet known as redacted.
            self.opened.content.keep_only(old for old, _ in self._redacted)
        self.opened.index.trim_cache()

    def finish(self) -> None:
        """Writes what is left. The caller commits."""
        self._write_bodies()
        if self._redacted:  # the host has sent something that was redacted, so that holds here too
            swaps, self._redacted = self._redacted, []
            self.run(redactions.record(self.session, swaps, self._secrets))
        if self._has_changed:
            self._check_thinking()
        if self.session.version != self._listed:
            catalogue.summarise(self._rows, self.session, self._view_tokens(), self.opened.head)
            self._listed = self.session.version
            self._write_events()
        if self.bookmark:
            self.opened.storage.imports.set_bookmark(self.session.id, *self.bookmark)
            self.bookmark = None

    def end(self) -> None:
        """Lets go of the session, whether or not the work is finished."""
        self.opened.index.write_pending = None

    def _view_tokens(self) -> int:
        """An import of one turn does not lay out a long view just to count it."""
        if self._added_tokens is not None and not self.opened.has_laid_out_view:
            with self.opened.storage.reading():
                listings = catalogue.listings(self.opened.storage.db, self.session.id)
            for listing in listings:
                if listing.version == self.first_version - 1 and catalogue.is_readable(listing):
                    return listing.tokens + self._added_tokens
        return self.opened.live_view.tokens

    def _check_thinking(self) -> None:
        """Every command ends with this, so that no way of changing the view can skip it."""
        session, any_signed = self.session, self.opened.content.any_signed_thinking
        if not session.profile.thinking_was_checked:
            self.run(thinking.catch_up(session, any_signed))
        elif self._prefix:
            self.run(thinking.check(session, self._prefix, any_signed))
        self._has_changed, self._prefix = False, None

    def _write_bodies(self) -> None:
        if not self._bodies:
            return
        storage, arriving = self.opened.storage, self._bodies
        with storage.reading():
            swaps, secrets = redactions.screen(storage, arriving, self._fingerprints)
        for old, _ in swaps:
            del arriving[old.digest]
        for _, new in swaps:
            arriving[new.digest] = new
        storage.bodies.put(self.session.id, arriving, has_messages=self._has_messages)
        self._redacted += swaps
        self._secrets |= secrets
        self._bodies, self._fingerprints = {}, {}

    def _write_events(self) -> None:
        if self._events:
            self.opened.storage.log.append(self._events)
        self.opened.storage.write_rows(self._rows)
        self._events, self._unwritten_bytes = [], 0

    def _erase_resends(self, recorded: Sequence[Message]) -> None:
        erasures, content = {}, self.opened.content
        resent = redaction.resent(self.session, recorded)
        for message in resent:
            # As it arrived: a stand-in that a redaction once made for it may have been erased too.
            body = self._bodies.get(message.body or "") or content.bodies_of([message])[0]
            erasure, blank = redactions.blank_form(message, body, content.dialect)
            erasures[owner_of(message)] = erasure
            self.keep(blank)
        needed = {message.body for message in recorded if message not in resent}
        for digest in {message.body or "" for message in resent} - needed:
            self._bodies.pop(digest, None)
        self.run(redaction.erase(self.session, erasures))


def _grown(tokens: int, session: SessionAggregate, event: Event) -> int | None:
    if isinstance(event, SessionDescribed) and not session.stale_thinking:
        return tokens
    appended = appended_by(event)
    return None if appended is None else tokens + sum([message.tokens for message in appended])
