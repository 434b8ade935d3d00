"""The kind of each event, and selecting events by kind."""

from collections.abc import Callable, Collection
from typing import assert_never, get_args

from foldbook.app.results import EventKind
from foldbook.domain import events
from foldbook.domain.errors import InvalidInput
from foldbook.domain.events import EVENT_TYPES, Event

_KINDS: tuple[str, ...] = get_args(EventKind)
# A replacement is recorded as a message, and retires the one whose place it takes.
_ALSO_SELECTS = {"record": "replace", "retire": "replace", "rewind": "retire"}


def kind_of(event: Event) -> EventKind:  # noqa: C901  # one case for each event
    match event:
        case events.MessagesRecorded():
            return "replace" if any(message.replaces for message in event.messages) else "record"
        case events.MessagesRetired():
            return "retire"
        case events.MessagesRestored():
            return "restore"
        case events.MessagesPinned():
            return "pin"
        case events.MessagesUnpinned():
            return "unpin"
        case events.BlockCommitted():
            return "fold"
        case events.BlockDeactivated():
            return "deactivate"
        case events.BlockReactivated():
            return "reactivate"
        case events.OrphansExcluded():
            return "sweep"
        case events.SummaryCopiesHidden():
            return "hide"
        case events.OrphansRestored():
            return "unsweep"
        case events.BodiesRedacted() | events.ContentErased():
            return "redact"
        case events.ThinkingChecked():
            return "thinking"
        case events.RequestSent():
            return "request"
        case events.SessionStarted():
            return "start"
        case events.SessionDescribed():
            return "configure"
        case events.SessionForked():
            return "fork"
        case _:
            assert_never(event)


def name_of_event(event: Event | type[Event]) -> str:
    """Its topic without the version, such as `block.committed`."""
    return event.topic.rpartition(".")[0]


def selector(asked: Collection[str]) -> Callable[[Event], bool]:
    """Each of `asked` is a kind such as `sweep`, an event's name, or one word of that name."""
    kinds: set[str] = set()
    types: set[type[Event]] = set()
    for given in asked:
        word = given.lower()
        if word in _KINDS or word in _ALSO_SELECTS:
            kinds |= {word, _ALSO_SELECTS.get(word, word)}
        elif named := {kind for kind in EVENT_TYPES.values() if _is_named(kind, word)}:
            types |= named
        else:
            raise InvalidInput(f"no event is of kind {given!r}. Choose from {', '.join(_KINDS)}.")
    return lambda event: not asked or type(event) in types or kind_of(event) in kinds


def _is_named(event_type: type[Event], word: str) -> bool:
    name = name_of_event(event_type)
    return word == name or word in name.split(".")
