"""Undo: a compensating event, or the reason why later events stand in its way."""

from collections.abc import Iterable
from typing import assert_never

from foldbook.domain import events, ref_reuse
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks import lifecycle, orphans
from foldbook.domain.errors import Refused
from foldbook.domain.events import Decision, Event, Stamped
from foldbook.domain.ids import Version
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import Block

_NotUndoable = (
    events.SessionStarted
    | events.SessionDescribed
    | events.SessionForked
    | events.MessagesRecorded
    | events.MessagesRestored
    | events.SummaryCopiesHidden
    | events.OrphansRestored
    | events.BodiesRedacted
    | events.ContentErased
    | events.ThinkingChecked
    | events.RequestSent
)


def is_deliberate(event: Event) -> bool:
    """Whether somebody chose this, rather than a host's history or the ledger's own rules."""
    match event:
        case events.MessagesRetired() | events.BlockDeactivated():
            return event.cause == "manual"
        case events.BlockReactivated():
            return event.manual
        case events.BlockCommitted():
            return event.block.kind in ("fold", "adopted")
        case events.OrphansExcluded() | events.MessagesPinned() | events.MessagesUnpinned():
            return True
        case _ if isinstance(event, _NotUndoable):
            return False
        case _:
            assert_never(event)


def last_deliberate(session: SessionAggregate, newest_first: Iterable[Stamped]) -> Version:
    undone = set()
    for stamped in newest_first:
        if stamped.event.undoes:
            undone.add(stamped.event.undoes)
        elif isinstance(stamped.event, events.SessionForked):
            break  # what came before, the parent did
        elif stamped.is_imported:
            continue  # its source decided that, and nobody here
        elif is_deliberate(stamped.event) and stamped.version not in undone:
            return stamped.version
    raise Refused(f"session {session.id} has nothing to undo.")


def undo(session: SessionAggregate, target: Stamped, later: Iterable[Stamped]) -> Decision[None]:
    version, event = target.version, target.event
    recorded_since = 0
    for stamped in later:
        if stamped.event.undoes == version:
            raise Refused(f"version {version} was already undone, at version {stamped.version}.")
        if isinstance(stamped.event, events.MessagesRecorded):
            recorded_since = recorded_since or stamped.version
    before = session.version
    try:
        yield from _compensate(session, event, version, recorded_since)
    except Refused as refusal:
        raise Refused(f"version {version} cannot be undone: {refusal}") from None
    if session.version == before:
        raise Refused(f"version {version} cannot be undone: later events have reversed it.")


def _compensate(
    session: SessionAggregate, event: Event, version: Version, recorded: int
) -> Decision[None]:
    """`recorded` is the first later version that recorded a message, or 0."""
    match event:
        case events.OrphansExcluded():
            yield from orphans.restore(session, [f.block for f in event.findings], version)
        case events.BlockCommitted() | events.BlockReactivated():
            yield from _switch_off(session, event.block, version)
        case events.BlockDeactivated():
            yield from lifecycle.reactivate(session, event.block_id, undoes=version)
        case events.MessagesRetired():
            if recorded and event.cause in ("edited", "rewound", "compacted"):
                raise Refused(f"the conversation went another way at version {recorded}.")
            yield from _restore(session, event, version)
        case events.MessagesPinned():
            if places := runs.intersection(event.places, session.pins):
                yield events.MessagesUnpinned(places=places, undoes=version)
        case events.MessagesUnpinned():
            yield from _pin_again(session, event.places, version)
        case _ if isinstance(event, _NotUndoable):
            raise Refused("it is not a sweep, fold, deactivation, retirement or pin.")
        case _:
            assert_never(event)


def _switch_off(session: SessionAggregate, block: Block, version: Version) -> Decision[None]:
    if block.id in session.blocks:
        yield from lifecycle.deactivate(session, block.id, undoes=version)
    elif session.cause_of(block) == "distilled":
        above = lifecycle.overlapping_block(session, block)
        raise Refused(f"{above.id if above else 'another block'} is built on {block.id}.")


def _pin_again(session: SessionAggregate, places: Runs, version: Version) -> Decision[None]:
    for place in runs.numbers(places):
        if block := session.covering_block(place):
            raise Refused(f"{block.id} has folded what it unpinned.")
    if places := runs.difference(places, session.pins):
        yield events.MessagesPinned(places=places, undoes=version)


def _restore(
    session: SessionAggregate, event: events.MessagesRetired, version: Version
) -> Decision[None]:
    places = runs.difference(event.places, session.live)
    if not places:
        return
    if places != event.places:
        raise Refused("some of its messages have come back since.")
    for retirement in session.index.retirements(places).values():
        if retirement.version != version:
            raise Refused(f"its messages were retired again at version {retirement.version}.")
    if not ref_reuse.still_own_refs(session, session.messages_at(places)):
        raise Refused("its refs have been issued to other messages.")
    yield events.MessagesRestored(places=places, undoes=version)
    yield from lifecycle.settle(
        session, lifecycle.Change(arrived=places), may_return=("edited", "detached")
    )
