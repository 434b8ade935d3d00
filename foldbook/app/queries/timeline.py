"""Walks through a session's events, and tells what each did to the view."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from foldbook.app.arguments import When, checked, to_datetime
from foldbook.app.context import SessionContext
from foldbook.app.entries import entries_of
from foldbook.app.queries.aftermath import Aftermath
from foldbook.app.queries.event_kinds import kind_of, name_of_event
from foldbook.app.queries.sentences import sentence
from foldbook.app.queries.versions import as_of, version_for, version_from
from foldbook.app.results import Diff, Step
from foldbook.domain.events import Event, MessagesRecorded, RequestSent, Stamped
from foldbook.domain.refs import name_of
from foldbook.domain.values import Block, Item, speaker
from foldbook.projections.live_view import appended_by
from foldbook.store.open_session import OpenSession

_VERSIONS_PER_READ = 512

Added = list[tuple[int, Item]]  # with their positions in the new view


def steps(
    context: SessionContext,
    start: When | None = None,
    end: When | None = None,
    wanted: Callable[[Event], bool] = bool,
) -> Iterator[Step]:
    """Reads a page at a time, and holds no transaction while the caller works."""
    first, last = context.query(lambda now: (version_from(now, start), version_for(now, end)))

    def pages() -> Iterator[Step]:
        for after in range(first - 1, last, _VERSIONS_PER_READ):
            upto = min(last, after + _VERSIONS_PER_READ)
            yield from context.query(partial(_walk, after, upto, wanted))

    return pages()


def steps_since(opened: OpenSession, version: int) -> list[Step]:
    return _walk(version, opened.session.version, bool, opened)


def diff(opened: OpenSession, start: When, end: When | None, whose: str | None) -> Diff:
    """With `whose`, only that speaker's entries are listed. The tokens are still of all."""
    checked("the start of a diff", start, When, "a version or a datetime")
    old, new = as_of(opened, start), as_of(opened, end)
    added, removed = _difference(old.live_view.items, new.live_view.items)
    return Diff(
        old.session.version,
        new.session.version,
        entries_of(opened, [item for _, item in added if whose in (None, speaker(item))]),
        entries_of(opened, [item for item in removed if whose in (None, speaker(item))]),
        new.live_view.tokens - old.live_view.tokens,
        (_counted_tokens(opened, old), _counted_tokens(opened, new)),
    )


def _counted_tokens(now: OpenSession, past: OpenSession) -> int | None:
    if not past.session.last_request.is_counted:
        return None
    return Aftermath(now).tokens_at(past, past.live_view.tokens)


def key_of(item: Item) -> int | str:
    """Unlike a ref, this never names two things."""
    return f"{item.id} {item.body}" if isinstance(item, Block) else item.number


def _walk(after: int, upto: int, wanted: Callable[[Event], bool], now: OpenSession) -> list[Step]:
    walker = _Walker(now, after)
    page = list(now.storage.log.events(now.session.id, after, upto, walker.past.head))
    recorded = [stamped.event for stamped in page if isinstance(stamped.event, MessagesRecorded)]
    now.content.bodies_of(e.messages[0] for e in recorded if wanted(e))  # one query for the quotes
    found = []
    for stamped in page:
        if wanted(stamped.event):
            found.append(walker.describe(stamped))
        else:
            walker.skip(stamped)
    return found


class _Walker:
    """Applies events to a past copy of a session. One that only appends costs no new view."""

    def __init__(self, now: OpenSession, version: int) -> None:
        self._now = now
        self._aftermath = Aftermath(now)
        self.past = now.past_copy(version)
        self._size: tuple[int, int] | None = None  # the view's entries and tokens, if known

    def skip(self, stamped: Stamped) -> None:
        self.past.apply(stamped)
        self._size = None

    def describe(self, stamped: Stamped) -> Step:
        event, profile = stamped.event, self.past.session.profile
        count, tokens = self._size or (len(self.past.live_view.items), self.past.live_view.tokens)
        added: Added
        removed: list[Item] = []
        if (appended := appended_by(event)) is not None:
            self.past.apply(stamped)
            added = list(enumerate(appended, count))
            change = sum(message.tokens for message in appended)
        else:
            old = self.past.live_view
            self.past.apply(stamped)
            added, removed = _difference(old.items, self.past.live_view.items)
            change = self.past.live_view.tokens - tokens
        self._size = (count + len(added) - len(removed), tokens + change)
        return Step(
            version=stamped.version,
            at=to_datetime(stamped.at),
            actor=stamped.actor,
            reason=stamped.reason,
            event=name_of_event(event),
            kind=kind_of(event),
            text=sentence(self._now, self.past.session, event, profile),
            tokens=tokens + change,
            change=change,
            added=[name_of(item) for _, item in added],
            removed=list(map(name_of, removed)),
            context_tokens=self._aftermath.tokens_at(self.past, tokens + change),
            input_tokens=event.usage.input_tokens if isinstance(event, RequestSent) else None,
        )


def _difference(old: Sequence[Item], new: Sequence[Item]) -> tuple[Added, list[Item]]:
    old_keys, new_keys = set(map(key_of, old)), set(map(key_of, new))
    added = [(index, item) for index, item in enumerate(new) if key_of(item) not in old_keys]
    return added, [item for item in old if key_of(item) not in new_keys]
