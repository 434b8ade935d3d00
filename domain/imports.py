"""Following a source's changes, without undoing what people have done in the ledger since."""

from collections.abc import Callable, Iterable, Sequence

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks import lifecycle
from foldbook.domain.blocks.lifecycle import Change
from foldbook.domain.errors import Refused
from foldbook.domain.events import (
    IMPORT_ACTOR,
    BlockCommitted,
    BlockDeactivated,
    Decision,
    MessagesPinned,
    MessagesRestored,
    Stamped,
)
from foldbook.domain.ids import Number, Place
from foldbook.domain.messages import Placement, record, retirement
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.state import State, evolve
from foldbook.domain.values import Block, InactiveCause, Message, MessageFacts, RetireCause


def actor_of(source: str) -> str:
    return f"{IMPORT_ACTOR}{source}"


def as_last_imported(
    session: SessionAggregate, source: str, visit: Callable[[Stamped], object] = id
) -> State:
    """The session as its source last had it. `visit` gets each of the source's events.

    An import compares its source with this, so that it does not undo changes made here.
    """
    if session.version and session.profile.source != source:
        owner = session.profile.source or "this ledger"
        raise Refused(f"session {session.id} is already here, and came from {owner}")
    imported = State(session.id)
    for stamped in session.index.events():
        if stamped.actor == actor_of(source):
            evolve(imported, stamped.event)
            visit(stamped)
    return imported


# Messages


def add(session: SessionAggregate, placements: Sequence[Placement]) -> Decision[list[Message]]:
    messages = yield from record(session, placements)
    if inserted := runs.of(message.place for message in messages if message.before):
        yield from _settle_local_blocks(session, Change(arrived=inserted))
    return messages


def move(session: SessionAggregate, gone: Runs, back: Runs, cause: RetireCause) -> Decision[Runs]:
    """Retires `gone`, and restores `back` but for what was retired by hand. Gives the restored."""
    if gone := runs.intersection(gone, session.live):
        yield retirement(session, gone, cause)
    retirements = session.index.retirements(runs.difference(back, session.live))
    if back := runs.of(place for place, how in retirements.items() if how.cause != "manual"):
        yield MessagesRestored(places=back)
    yield from _settle_local_blocks(session, Change(taken_back=gone, arrived=back))
    return back


def put_back_first_messages(places: Iterable[Place]) -> Decision[None]:
    """The source has these places as they first were, before it replaced their messages."""
    if originals := {place: Number(place) for place in places}:
        yield MessagesRestored(current_message_at=originals)


def add_unsent_form(session: SessionAggregate, place: Place, facts: MessageFacts) -> Decision[None]:
    """Records another form of a message, for a search to find, and leaves the view as it is."""
    shown = session.message_at(place)
    yield from record(session, [Placement(facts, replaces=place)])
    yield MessagesRestored(current_message_at={place: shown.number})


def pin(places: Runs) -> Decision[None]:
    """Unlike a pin by hand, this holds for a message that is folded or retired too."""
    if places:
        yield MessagesPinned(places=places)


# Blocks


def active_blocks(session: SessionAggregate) -> list[Block]:
    return [block for block in session.blocks.values() if block.is_from_a_source]


def commit(session: SessionAggregate, block: Block) -> Decision[None]:
    yield from _make_room(session, block)
    yield BlockCommitted(block=block)


def switch_on(session: SessionAggregate, block: Block) -> Decision[None]:
    if session.record_of(block.id).cause not in (None, "manual"):
        yield from _make_room(session, block)
        yield from lifecycle.switch_on(session, block)


def switch_off(session: SessionAggregate, block: Block, cause: InactiveCause) -> Decision[None]:
    """No child returns in its place: the source says which of its blocks are active."""
    if block.id in session.blocks:
        yield BlockDeactivated(block_id=block.id, cause=cause)


def show_only(session: SessionAggregate, block: Block | None) -> Decision[None]:
    """Of a transcript's compactions, the model sees only the last on its branch."""
    for other in active_blocks(session):
        if block is None or other.id != block.id:
            yield from switch_off(session, other, "edited")
    if block:
        yield from switch_on(session, block)


def _make_room(session: SessionAggregate, block: Block) -> Decision[None]:
    """A fold that was made here gives way, so that no message is under two summaries."""

    def in_the_way() -> Block | None:
        local = (other for other in session.shown_blocks if not other.is_from_a_source)
        return next(filter(block.overlaps, local), None)

    while other := in_the_way():
        yield from lifecycle.deactivate(session, other.id, "source")


def _settle_local_blocks(session: SessionAggregate, change: Change) -> Decision[None]:
    may_return: tuple[InactiveCause, ...] = ("edited", "detached") if change.arrived else ()
    yield from lifecycle.settle(session, change, may_return=may_return, imports_too=False)
