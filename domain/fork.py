"""Forking: what a new session inherits of its parent's log, and how it is cut at a message."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import assert_never

from foldbook.domain import events, redaction
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks import lifecycle
from foldbook.domain.errors import Refused
from foldbook.domain.events import Decision, Event, Stamped
from foldbook.domain.ids import NO_PLACE, Digest, Number, Owner, Place, Version
from foldbook.domain.messages import MESSAGES_PER_EVENT, whole_exchanges
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.refs import look_up, name_of
from foldbook.domain.values import LEFT_BEHIND, SYSTEM_ROLES, Block, Message


class Fork:
    """The parent's events are copied, so that the fork stands on its own.

    Whatever lies past a cut is copied as a placeholder with no text. Its number and its ref stay
    taken, so every other event means in the fork what it meant in the parent.
    """

    def __init__(
        self, parent: SessionAggregate, version: Version, last_ref: str | None = None
    ) -> None:
        self._parent = parent
        self._version = version
        self._last, self._beyond = _cut_at(parent, last_ref) if last_ref else (NO_PLACE, ())
        self._last_recorded_at: int | None = None
        self._is_later = False  # than the turn of the last message that is kept
        self._system: dict[str, str | None] = {}  # the instructions of that turn
        self._later_prompts: set[Number] = set()
        self._left_behind: set[str] = set()
        self._named: set[tuple[Owner, Digest]] = set()

    def inherited(self) -> Iterator[Stamped]:
        """The parent's log, as the fork has it."""
        versions: dict[Version, Version] = {}  # from the parent's to the fork's
        for count, stamped in enumerate(_merge_placeholders(self._trimmed()), 1):
            version = versions[stamped.version] = Version(count)
            event = stamped.event
            self._named.update((owner, digest) for owner, digest in event.bodies() if digest)
            if event.undoes:
                event = event.model_copy(update={"undoes": versions.get(event.undoes)})
            yield stamped._replace(version=version, event=event)

    def begin(self, session: SessionAggregate) -> Decision[None]:
        """What follows the inherited events."""
        yield events.SessionForked(parent=self._parent.id, fork_point=self._version)
        yield from redaction.inherit(session, self._parent, sorted(self._named))
        for block, _, _ in reversed(session.index.blocks()):
            if block.id in self._left_behind:
                yield from lifecycle.deactivate(session, block.id, "left-behind")

    def _trimmed(self) -> Iterator[Stamped]:
        for stamped in islice(self._parent.index.events(), self._version):
            self._follow_time(stamped)
            event = self._trim(stamped.event) if self._beyond else stamped.event
            if event == stamped.event:
                yield stamped
            elif event:  # its reason may speak of what was cut
                yield stamped._replace(event=event, reason=None)

    def _follow_time(self, stamped: Stamped) -> None:
        """Later instructions can tell of later turns, though they stand ahead of the cut."""
        event = stamped.event
        if self._is_later:
            return
        if isinstance(event, events.SessionStarted | events.SessionDescribed):
            self._system = event.profile.model_dump(include={"system", "system_fingerprint"})
        elif isinstance(event, events.MessagesRecorded):
            if event.messages[0].number <= self._last:
                self._last_recorded_at = stamped.at
            elif stamped.at != self._last_recorded_at:
                self._is_later = any(self._is_beyond(message.place) for message in event.messages)

    def _trim(self, event: Event) -> Event | None:  # noqa: C901  # one case for each event
        changes: dict[str, object]
        match event:
            case events.MessagesRecorded():
                changes = {"messages": tuple(map(self._message, event.messages)), "key": None}
            case events.MessagesRestored():
                return self._restoration(event)
            case events.MessagesRetired() | events.MessagesPinned() | events.MessagesUnpinned():
                if not (places := runs.difference(event.places, self._beyond)):
                    return None
                changes = {"places": places}
            case events.BlockCommitted() | events.BlockReactivated():
                changes = {"block": self._block(event.block)}
            case events.BlockDeactivated():
                changes = {
                    "returns": tuple(map(self._block, event.returns)),
                    "left_with": runs.difference(event.left_with, self._beyond),
                }
            case events.BodiesRedacted() | events.ContentErased():
                return None  # they name stand-ins past the cut. `begin` restates the others.
            case events.RequestSent():
                return None  # any of them may hold words of a branch that lies past the cut
            case events.SessionDescribed() if self._is_later:
                changes = {"profile": event.profile.model_copy(update=self._system)}
            case (
                events.SessionStarted()
                | events.SessionDescribed()
                | events.SessionForked()
                | events.OrphansExcluded()
                | events.OrphansRestored()
                | events.SummaryCopiesHidden()
                | events.ThinkingChecked()
            ):
                return event
            case _:
                assert_never(event)
        return event.model_copy(update=changes)

    def _restoration(self, event: events.MessagesRestored) -> Event | None:
        places = runs.difference(event.places, self._beyond)
        current = {
            place: number
            for place, number in event.current_message_at.items()
            if not self._is_beyond(place) and number not in self._later_prompts
        }
        if not places and not current:
            return None
        return event.model_copy(update={"places": places, "current_message_at": current})

    def _message(self, message: Message) -> Message:
        if self._is_later and message.replaces and message.role in SYSTEM_ROLES:
            self._later_prompts.add(message.number)
            message = message._replace(replaces=NO_PLACE)
        elif not self._is_beyond(message.place):
            return message
        where = (message.number, message.ref, message.before, message.replaces)
        return Message(*where, LEFT_BEHIND, 0, "", None, "", (), (), None)

    def _block(self, block: Block) -> Block:
        if (
            runs.intersection(block.covers, self._beyond)
            or self._is_beyond(block.anchor)
            or not self._left_behind.isdisjoint(block.children)
        ):
            self._left_behind.add(block.id)
            return block.model_copy(update={"summary": None, "topic": None, "kept_text": None})
        return block

    def _is_beyond(self, place: Place) -> bool:
        return runs.contains(self._beyond, place)


def _cut_at(session: SessionAggregate, ref: str) -> tuple[Place, Runs]:
    """The last place of `ref` and its exchange, and every place after it, retired ones too."""
    item = look_up(session, ref)
    if isinstance(item, Block):
        last = runs.intersection(item.covers, session.live)
    else:
        last = whole_exchanges(session, [ref])
    if not last:
        raise Refused(f"{name_of(item)} is not in the conversation, so a fork cannot end there.")
    cut = session.order.span(last)[1]
    return session.order.place_at(cut), runs.merged(session.order.arrange(session.all_places, cut))


def _merge_placeholders(log: Iterable[Stamped]) -> Iterator[Stamped]:
    """Turns that are wholly past the cut share events, so that a replay does not list each."""
    held: Stamped | None = None
    for stamped in log:
        earlier, later = _placeholders_in(held), _placeholders_in(stamped)
        if held and earlier and later and len(earlier) + len(later) <= MESSAGES_PER_EVENT:
            held = held._replace(event=events.MessagesRecorded(messages=earlier + later))
            continue
        if held:
            yield held
        held = stamped
    if held:
        yield held


def _placeholders_in(stamped: Stamped | None) -> tuple[Message, ...]:
    if stamped and isinstance(stamped.event, events.MessagesRecorded):
        messages = stamped.event.messages
        return messages if all(message.role == LEFT_BEHIND for message in messages) else ()
    return ()
