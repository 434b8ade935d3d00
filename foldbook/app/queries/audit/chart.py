"""The context's size over time, from a bounded number of versions, each reached by a snapshot."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TypeVar, assert_never

from foldbook.app.arguments import to_datetime
from foldbook.app.findings import ContentKind
from foldbook.app.queries.aftermath import Aftermath
from foldbook.app.queries.audit.layout import Layout, stale_places
from foldbook.app.queries.audit.results import Mark, MarkKind, Point, Timeline
from foldbook.app.queries.event_kinds import kind_of
from foldbook.app.results import EventKind
from foldbook.domain import events
from foldbook.domain.events import Stamped
from foldbook.domain.positions import runs
from foldbook.domain.requests import context_tokens
from foldbook.domain.values import EVERY_PART, SYSTEM_ROLES, Block, Item
from foldbook.projections.indexes.compactions import UNDONE
from foldbook.store import landmarks
from foldbook.store.open_session import OpenSession

T = TypeVar("T")

_POINTS = 160  # for a short session. A point of a long one costs more, so that gets fewer.
_POINTS_OF_A_LONG_SESSION = 40
_LONG_SESSION = 10_000  # messages
_MOST_MARKS = 1000  # besides those of new blocks
_LONGEST_VIEW_READ_WHOLE = 4096
_SAMPLES, _SAMPLE_LENGTH = 64, 32

_MARKED: list[type[events.Event]] = [
    events.BlockReactivated,
    events.BlockDeactivated,
    events.MessagesRetired,
    events.OrphansExcluded,
    events.OrphansRestored,
]


def timeline(opened: OpenSession) -> Timeline:
    session = opened.session
    count = _POINTS if session.last_number < _LONG_SESSION else _POINTS_OF_A_LONG_SESSION
    marks = _marks(opened, count)
    folds = [mark for mark in marks if mark.block]
    if len(folds) > count:  # evenly spaced versions would draw teeth that are not there
        versions = {1, session.version, *(mark.version - 1 for mark in spread(folds, count))}
    else:
        versions = set(spread(range(1, session.version + 1), count))
        for mark in [*folds, *spread(marks, count // 4)]:
            versions |= {
                mark.version - 1,
                mark.version,
            }  # so that a drop is drawn where it happened
    past, aftermath = opened.past_copy(0), Aftermath(opened)
    return Timeline([point(past.advance(v), aftermath) for v in sorted(versions)], marks)


def point(past: OpenSession, aftermath: Aftermath) -> Point:
    session = past.session
    layout, stale = Layout.of_view(session), stale_places(session)
    by_kind: Counter[ContentKind] = Counter()
    for items, weight in _samples(layout):
        for item in items:
            thinking = 0 if isinstance(item, Block) else item.thinking_tokens
            by_kind[_main_kind(item)] += round((item.tokens - thinking) * weight)
            if thinking and not isinstance(item, Block) and not runs.contains(stale, item.place):
                by_kind["thinking"] += round(thinking * weight)
    is_sampled = len(layout) > _LONGEST_VIEW_READ_WHOLE
    is_counted = session.last_request.is_counted
    tokens = context_tokens(session, by_kind.total())
    if is_sampled and is_counted:
        tokens = past.index.request(session.last_request.n).usage.input_tokens or tokens
    if count := aftermath.count_at(past):
        tokens, is_counted = count, True
    at = to_datetime(past.storage.log.event_at(session.id, session.version).at)
    return Point(session.version, at, len(layout), tokens, dict(+by_kind), is_counted, is_sampled)


def spread(values: Sequence[T], count: int) -> list[T]:
    """At most `count` of them, evenly spaced, with the first and the last."""
    if len(values) <= count:
        return list(values)
    return [values[n * (len(values) - 1) // (count - 1)] for n in range(count)]


def _samples(layout: Layout) -> Iterator[tuple[list[Item], float]]:
    """Stretches of a view, each with how many times its own length it stands for."""
    size = len(layout)
    if size <= _LONGEST_VIEW_READ_WHOLE:
        yield layout.items(0, size), 1
        return
    stride = 1 << (size // _SAMPLES).bit_length()  # so that a growing view keeps its samples
    for start in range(0, size, stride):
        items = layout.items(start, start + _SAMPLE_LENGTH)
        yield items, min(stride, size - start) / len(items)


def _main_kind(item: Item) -> ContentKind:
    if isinstance(item, Block) or item.trait == "compaction":
        return "summary"
    if item.answers:
        return "result"
    if item.calls:
        return "call"
    if item.role == "assistant":
        return "thinking" if item.kind == "reasoning" else "reply"
    if item.role in SYSTEM_ROLES:
        return "system"
    return "injected" if item.injected == EVERY_PART else "prompt"


def _marks(opened: OpenSession, most_replacements: int) -> list[Mark]:
    versions = landmarks.versions_of(opened, [events.BlockCommitted])
    versions += spread(landmarks.versions_of(opened, _MARKED), _MOST_MARKS)
    found = {s.version: s for s in opened.storage.log.events_at(opened.session.id, versions)}
    # A replacement has no topic of its own. Those of one event have numbers in a row.
    replacements = runs.of(opened.session.current_message_at.values())
    for number, _ in spread(replacements, most_replacements):
        stamped = landmarks.recording_of(opened, number)
        found[stamped.version] = stamped
    undone = {record.block.id for record in opened.index.blocks() if record.cause in UNDONE}
    return [mark for version in sorted(found) if (mark := _mark(found[version], undone))]


def _mark(stamped: Stamped, undone: set[str]) -> Mark | None:
    event, block = stamped.event, None
    if isinstance(event, events.BlockCommitted) and event.block.is_compaction:
        block = event.block.id
    kind = _mark_kind(kind_of(event))
    at = to_datetime(stamped.at)
    return kind and Mark(stamped.version, at, kind, kind_of(event), block, block in undone)


def _mark_kind(kind: EventKind) -> MarkKind | None:
    match kind:
        case "fold" | "reactivate":
            return "fold"
        case "retire" | "replace" | "deactivate":
            return "rewind"
        case "sweep" | "unsweep":
            return kind
        case "start" | "configure" | "fork" | "record" | "restore" | "request":
            return None
        case "pin" | "unpin" | "hide" | "redact" | "thinking":
            return None
        case _:
            assert_never(kind)
