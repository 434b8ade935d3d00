"""Walks through a session's events, and tells what each did to the view."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from foldbook.app.arguments import When, checked, to_datetime
from foldbook.app.queries.sentences import sentence
from foldbook.app.results import Step
from foldbook.app.view import Entry, entries_of
from foldbook.domain import events
from foldbook.domain.errors import InvalidInput
from foldbook.domain.events import EVENT_TYPES, Event
from foldbook.domain.refs import name_of
from foldbook.domain.values import Block, Item
from foldbook.store import log
from foldbook.store.open_session import OpenSession
from foldbook.store.repository import Repository

_VERSIONS_PER_READ = 512
_VERBS = {
    "record": "messages.recorded",
    "retire": "messages.retired",
    "rewind": "messages.retired",
    "restore": "messages.restored",
    "pin": "messages.pinned",
    "unpin": "messages.unpinned",
    "fold": "block.committed",
    "deactivate": "block.deactivated",
    "reactivate": "block.reactivated",
    "sweep": "orphans.excluded",
    "unsweep": "orphans.restored",
    "redact": "bodies.redacted",
    "fork": "session.forked",
}


class Move(NamedTuple):
    step: Step
    event: Event
    added: list[tuple[int, Item]]  # with their positions in the new view
    removed: list[Item]


@dataclass
class Diff:
    start: int
    end: int
    added: list[Entry]
    removed: list[Entry]
    change: int  # in tokens


def event_name(event_type: type[Event]) -> str:
    return event_type.topic.rpartition(".")[0]


def of_kinds(kinds: Collection[str]) -> Callable[[Event], bool]:
    """A kind is a verb such as `sweep`, an event's name, or one word of that name."""
    wanted: set[type[Event]] = set()
    # A replacement is recorded as a message, and retires the one whose place it takes.
    replacing = not {"replace", "retire"}.isdisjoint(map(str.lower, kinds))
    for kind in (kind for kind in kinds if kind.lower() != "replace"):
        name = _VERBS.get(kind.lower(), kind.lower())
        names = {t: event_name(t) for t in EVENT_TYPES.values()}
        matching = {t for t, full in names.items() if name == full or name in full.split(".")}
        if not matching:
            raise InvalidInput(
                f"no event is of kind {kind!r}. Choose from {', '.join([*_VERBS, 'replace'])}."
            )
        wanted |= matching
        if events.BodiesRedacted in matching:
            wanted.add(events.ContentErased)

    def is_wanted(event: Event) -> bool:
        recorded = event.messages if isinstance(event, events.MessagesRecorded) else ()
        return (
            not kinds or type(event) in wanted or (replacing and any(m.replaces for m in recorded))
        )

    return is_wanted


def moves(
    repository: Repository,
    session_id: str,
    start: When | None = None,
    end: When | None = None,
    wanted: Callable[[Event], bool] = bool,
) -> Iterator[Move]:
    """Reads a page at a time, and holds no transaction while the caller works."""
    first, last = repository.query(
        session_id, lambda now: (now.version_from(start), now.version_for(end))
    )

    def pages() -> Iterator[Move]:
        for after in range(first - 1, last, _VERSIONS_PER_READ):
            upto = min(last, after + _VERSIONS_PER_READ)
            yield from repository.query(session_id, partial(_walk, after, upto, wanted))

    return pages()


def steps_since(opened: OpenSession, version: int) -> list[Step]:
    return [move.step for move in _walk(version, opened.session.version, bool, opened)]


def diff(opened: OpenSession, start: When, end: When | None) -> Diff:
    checked("the start of a diff", start, When, "a version or a datetime")
    old, new = opened.as_of(start), opened.as_of(end)
    added, removed = _difference(old.view, new.view)
    return Diff(
        old.version,
        new.version,
        entries_of(opened, [item for _, item in added]),
        entries_of(opened, removed),
        new.tokens - old.tokens,
    )


def key_of(item: Item) -> int | str:
    """Unlike a ref, this never names two things."""
    return f"{item.id} {item.body}" if isinstance(item, Block) else item.number


def _walk(after: int, upto: int, wanted: Callable[[Event], bool], now: OpenSession) -> list[Move]:
    past = OpenSession(now.db, now.session.id, now.index).advance(after)
    page = list(log.events(now.db, now.session.id, after, upto, past.head))
    quoted = [s.event for s in page if isinstance(s.event, events.MessagesRecorded)]
    now.bodies_of(event.messages[0] for event in quoted if wanted(event))  # in one query
    found = []
    for stamped in page:
        event, session = stamped.event, past.session
        if not wanted(event):
            past.apply(stamped)
            continue
        old, count, tokens, profile = (
            session.view,
            len(session.view),
            session.tokens,
            session.profile,
        )
        past.apply(stamped)
        removed: list[Item] = []
        if session.view is old:  # it grew at the end
            added = list(enumerate(old[count:], count))
        else:
            added, removed = _difference(old[:count], session.view)
        step = Step(
            version=stamped.version,
            at=to_datetime(stamped.at),
            actor=stamped.actor,
            reason=stamped.reason,
            event=event_name(type(event)),
            text=sentence(now, session, event, profile),
            tokens=session.tokens,
            change=session.tokens - tokens,
            added=[name_of(item) for _, item in added],
            removed=list(map(name_of, removed)),
        )
        found.append(Move(step, event, added, removed))
    return found


def _difference(old: list[Item], new: list[Item]) -> tuple[list[tuple[int, Item]], list[Item]]:
    old_keys, new_keys = set(map(key_of, old)), set(map(key_of, new))
    added = [(index, item) for index, item in enumerate(new) if key_of(item) not in old_keys]
    return added, [item for item in old if key_of(item) not in new_keys]
