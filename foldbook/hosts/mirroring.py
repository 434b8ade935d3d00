"""Applies a change that a source has made, without undoing what people have done here."""

from collections.abc import Mapping

from foldbook.app.commands.foreign_summaries import hide_echoes
from foldbook.domain.blocks import lifecycle
from foldbook.domain.events import (
    BlockCommitted,
    BlockDeactivated,
    BlockReactivated,
    MessagesRestored,
)
from foldbook.domain.messages import Arrival, record, retirement
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import Block, RetireCause
from foldbook.formats.message import Parcel
from foldbook.store.unit_of_work import Work


def move(work: Work, gone: Runs, back: Runs, cause: RetireCause) -> None:
    session = work.session
    if gone := runs.intersection(gone, session.live):
        work.emit(retirement(session, gone, cause))
    retirements = session.archive.retirements(back).items() if back else ()
    if back := runs.of(place for place, how in retirements if how.cause != "manual"):
        work.emit(MessagesRestored(places=back))
        hide_echoes(work, session.messages_at(back))
    settle_local_blocks(work, taken_back=gone, arrived=back)


def rewrite(work: Work, changes: Mapping[int, tuple[Parcel | None, bool]]) -> None:
    """Gives places a new message, or with None their first. One that only grew keeps its ref."""
    session = work.session
    if originals := {place: place for place, (parcel, _) in changes.items() if parcel is None}:
        work.emit(MessagesRestored(holders=originals))
    arrivals = []
    for place, (parcel, grown) in changes.items():
        if parcel:
            old = session.message_at(place)
            draft = work.keep_message(parcel)._replace(host_id=old.host_id)
            arrivals.append(Arrival(draft, replaces=place, ref=old.ref if grown else 0))
    work.run(record(session, arrivals))


def commit(work: Work, block: Block) -> None:
    _make_room(work, block)
    work.emit(BlockCommitted(block=block))


def reactivate(work: Work, block: Block) -> None:
    if work.session.record_of(block.id).state not in ("manual", "active"):
        _make_room(work, block)
        absorbs = tuple(child for child in block.children if child in work.session.blocks)
        work.emit(BlockReactivated(block=block, absorbs=absorbs))


def imported_blocks(work: Work) -> tuple[str, ...]:
    return tuple(block.id for block in work.session.blocks.values() if block.origin is None)


def show_only(work: Work, block: Block | None) -> None:
    """Of a transcript's compactions, the model sees only the last on its branch."""
    for other in imported_blocks(work):
        if not block or other != block.id:
            work.emit(BlockDeactivated(block_id=other, cause="edited"))
    if block:
        reactivate(work, block)


def settle_local_blocks(work: Work, *, taken_back: Runs = (), arrived: Runs = ()) -> None:
    work.run(
        lifecycle.settle(
            work.session,
            taken_back=taken_back,
            arrived=arrived,
            may_return=("edited", "detached") if arrived else (),
            imports_too=False,
        )
    )


def _make_room(work: Work, block: Block) -> None:
    """A fold that was made here gives way, so that no message is under two summaries."""
    while rival := next(
        (b for b in work.session.shown_blocks if b.origin and b.overlaps(block)), None
    ):
        work.run(lifecycle.deactivate(work.session, rival.id, "source"))
