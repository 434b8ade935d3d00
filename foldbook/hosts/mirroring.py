"""Applies a change that a source has made, without undoing what people have done here."""

from collections.abc import Mapping

from foldbook.app.commands.foreign_summaries import hide_summary_copies
from foldbook.domain.blocks import lifecycle
from foldbook.domain.events import (
    BlockCommitted,
    BlockDeactivated,
    BlockReactivated,
    MessagesRestored,
)
from foldbook.domain.messages import Placement, record, retirement
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import Block, RetireCause
from foldbook.formats.message import ParsedMessage
from foldbook.store.unit_of_work import UnitOfWork


def move(work: UnitOfWork, gone: Runs, back: Runs, cause: RetireCause) -> None:
    session = work.session
    if gone := runs.intersection(gone, session.live):
        work.emit(retirement(session, gone, cause))
    retirements = session.index.retirements(back).items() if back else ()
    if back := runs.of(place for place, how in retirements if how.cause != "manual"):
        work.emit(MessagesRestored(places=back))
        hide_summary_copies(work, session.messages_at(back))
    settle_local_blocks(work, taken_back=gone, arrived=back)


def rewrite(work: UnitOfWork, changes: Mapping[int, tuple[ParsedMessage | None, bool]]) -> None:
    """Gives places a new message, or with None their first. One that only grew keeps its ref."""
    session = work.session
    if originals := {place: place for place, (parsed, _) in changes.items() if parsed is None}:
        work.emit(MessagesRestored(current_message_at=originals))
    placements = []
    for place, (parsed, grown) in changes.items():
        if parsed:
            old = session.message_at(place)
            facts = work.keep_message(parsed)._replace(host_id=old.host_id)
            placements.append(Placement(facts, replaces=place, ref=old.ref if grown else 0))
    work.run(record(session, placements))


def commit(work: UnitOfWork, block: Block) -> None:
    _make_room(work, block)
    work.emit(BlockCommitted(block=block))


def reactivate(work: UnitOfWork, block: Block) -> None:
    if work.session.record_of(block.id).state not in ("manual", "active"):
        _make_room(work, block)
        absorbs = tuple(child for child in block.children if child in work.session.blocks)
        work.emit(BlockReactivated(block=block, absorbs=absorbs))


def imported_blocks(work: UnitOfWork) -> tuple[str, ...]:
    return tuple(block.id for block in work.session.blocks.values() if block.origin is None)


def show_only(work: UnitOfWork, block: Block | None) -> None:
    """Of a transcript's compactions, the model sees only the last on its branch."""
    for other in imported_blocks(work):
        if not block or other != block.id:
            work.emit(BlockDeactivated(block_id=other, cause="edited"))
    if block:
        reactivate(work, block)


def settle_local_blocks(work: UnitOfWork, *, taken_back: Runs = (), arrived: Runs = ()) -> None:
    work.run(
        lifecycle.settle(
            work.session,
            taken_back=taken_back,
            arrived=arrived,
            may_return=("edited", "detached") if arrived else (),
            imports_too=False,
        )
    )


def _make_room(work: UnitOfWork, block: Block) -> None:
    """A fold that was made here gives way, so that no message is under two summaries."""
    while rival := next(
        (b for b in work.session.shown_blocks if b.origin and b.overlaps(block)), None
    ):
        work.run(lifecycle.deactivate(work.session, rival.id, "source"))
