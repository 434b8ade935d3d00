"""Pinning a message keeps it, and its exchange, out of every fold."""

from collections.abc import Sequence

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks.ranges import locate
from foldbook.domain.errors import InvalidInput
from foldbook.domain.events import Decision, MessagesPinned, MessagesUnpinned
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.refs import look_up
from foldbook.domain.values import Block


def pin(session: SessionAggregate, names: Sequence[str]) -> Decision[Runs]:
    for name in names:
        locate(session, name, session.shown_items)  # refuses one that is folded or retired
    if places := runs.difference(_places(session, names), session.pins):
        yield MessagesPinned(places=places)
    return places


def unpin(session: SessionAggregate, names: Sequence[str]) -> Decision[Runs]:
    if places := runs.intersection(_places(session, names), session.pins):
        yield MessagesUnpinned(places=places)
    return places


def _places(session: SessionAggregate, names: Sequence[str]) -> Runs:
    places = []
    for item in (look_up(session, name) for name in names):
        if isinstance(item, Block):
            raise InvalidInput(f"{item.id} is a block, and only messages can be pinned.")
        places.append(item.place)
    return runs.of(places)
