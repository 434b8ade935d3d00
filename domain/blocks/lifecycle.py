"""Switching blocks off and on: by hand, and when the conversation changes beneath them."""

from collections.abc import Iterator

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks.exchanges import is_protected
from foldbook.domain.blocks.folds import uncovered_inside
from foldbook.domain.errors import Refused
from foldbook.domain.events import BlockDeactivated, BlockReactivated, Decision
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.refs import name_of, spell
from foldbook.domain.values import SYSTEM_ROLES, Block, BlockRecord, Message, OffCause


def deactivate(
    session: SessionAggregate, block_id: str, cause: OffCause = "manual", undoes: int | None = None
) -> Decision[None]:
    block, state, _ = session.record_of(block_id)
    if state == "active":
        yield from _take_apart(session, block, cause, undoes=undoes)
    elif state != cause:
        # Whatever would have brought it back must now leave it off.
        yield BlockDeactivated(block_id=block.id, cause=cause, undoes=undoes)


def reactivate(
    session: SessionAggregate, block_id: str, undoes: int | None = None
) -> Decision[None]:
    block, state, _ = session.record_of(block_id)
    if block.id in session.excluded:
        raise Refused(f"{block.id} was swept, and only an unsweep brings it back.")
    if state == "active":
        return
    if obstacle := _obstacle(session, block, whole=False):
        raise Refused(f"{block.id} cannot be reactivated: {obstacle}.")
    yield BlockReactivated(
        block=block, absorbs=_active_beneath(session, block), manual=True, undoes=undoes
    )


def settle(
    session: SessionAggregate,
    *,
    taken_back: Runs = (),
    truncated: Runs = (),
    arrived: Runs = (),
    answered: frozenset[str] = frozenset(),
    may_return: tuple[OffCause, ...] = (),
    imports_too: bool = True,
) -> Decision[None]:
    """Brings the blocks into line with a change to the conversation that was just applied.

    An importer leaves out its own blocks, whose state it takes from the source.
    """
    for block in [b for b in session.blocks.values() if b.hides and (b.origin or imports_too)]:
        lost = runs.intersection(block.covers, taken_back)
        shrunk = lost or runs.intersection(block.covers, truncated)
        if shrunk and not runs.intersection(block.covers, session.live):
            yield from _take_apart(session, block, "detached", taken_back, answered)
        elif (
            lost
            or (arrived and runs.intersection(_inserted_inside(session, block), arrived))
            or not answered.isdisjoint(block.open_calls)
        ):
            yield from _take_apart(session, block, "edited", taken_back, answered)
    for block, _, _ in session.index.blocks(may_return) if may_return else ():
        if not (block.origin or imports_too) or _obstacle(session, block, whole=True):
            continue
        if not _is_loose(block) or _conversation_is_back(session, block):
            yield BlockReactivated(block=block, absorbs=_active_beneath(session, block))


def detach_loose_blocks(session: SessionAggregate, conversation: Runs) -> Decision[None]:
    """A whole conversation has left. Summaries that hide none of it must not stay for the next."""
    for block in list(filter(_is_loose, session.blocks.values())):
        yield BlockDeactivated(block_id=block.id, cause="detached", left_with=conversation)


def _is_loose(block: Block) -> bool:
    return not block.hides or not block.covers


def _conversation_is_back(session: SessionAggregate, block: Block) -> bool:
    left_with: Runs = ()
    for stamped in session.index.events():
        if isinstance(stamped.event, BlockDeactivated) and stamped.event.block_id == block.id:
            left_with = stamped.event.left_with
    return not runs.difference(left_with, session.live)


def overlapping_block(session: SessionAggregate, block: Block) -> Block | None:
    """A shown block, not one of its own, that already stands in for part of `block`."""
    rivals = [
        other
        for other in session.shown_blocks
        if other.id != block.id
        and (not {block.id, *block.children}.isdisjoint(other.children) or block.overlaps(other))
    ]
    own = _active_beneath(session, block) if rivals else ()
    return next((rival for rival in rivals if rival.id not in own), None)


def _take_apart(
    session: SessionAggregate,
    block: Block,
    cause: OffCause,
    taken_back: Runs = (),
    answered: frozenset[str] = frozenset(),
    undoes: int | None = None,
) -> Decision[None]:
    """Switches `block` off. The highest sound blocks beneath it take its place."""
    returns: list[Block] = []
    spoiled: list[BlockDeactivated] = []
    pending = list(block.children)
    while pending:
        child, state, _ = session.record_of(pending.pop())
        if state == "active":
            continue
        fault = _fault(session, child, taken_back, answered) if state == "distilled" else state
        if fault is None:
            returns.append(child)
            continue
        if state == "distilled":
            spoiled.append(BlockDeactivated(block_id=child.id, cause=fault))
        pending += child.children
    yield BlockDeactivated(
        block_id=block.id, cause=cause, returns=tuple(reversed(returns)), undoes=undoes
    )
    yield from spoiled


def _fault(
    session: SessionAggregate, child: Block, taken_back: Runs, answered: frozenset[str]
) -> OffCause | None:
    if not child.hides or not child.covers:
        return None
    lost = runs.intersection(child.covers, taken_back)
    # An import may stand for messages that its host had already dropped.
    if not runs.intersection(child.covers, session.live) and (lost or child.origin):
        return "detached"
    if lost or _inserted_inside(session, child) or not answered.isdisjoint(child.open_calls):
        return "edited"
    return None


def _inserted_inside(session: SessionAggregate, block: Block) -> Runs:
    """Messages that have come to stand inside the block, of which its summary knows nothing."""
    if not block.hides:
        return ()
    places = runs.difference(uncovered_inside(session, block.covers), block.spared)
    return runs.of(m.place for m in session.messages_at(places) if m.role not in SYSTEM_ROLES)


def _obstacle(session: SessionAggregate, block: Block, *, whole: bool) -> str | None:
    """Why `block` cannot be shown. Unless it must be `whole`, truncation is no obstacle."""
    missing = runs.difference(block.covers, session.live) if block.hides else ()
    if missing and whole:
        return "some of its messages are retired"
    if missing and block.origin:
        for place, retirement in session.index.retirements(missing).items():
            if retirement.cause != "truncated" or missing == block.covers:
                return f"{name_of(session.message_at(place))} has left the conversation"
    if rival := overlapping_block(session, block):
        return f"{rival.id} is in its way"
    if inserted := _inserted_inside(session, block):
        return f"{name_of(session.message_at(inserted[0][0]))} now stands inside its range"
    if reissued := _reissued(session, block):
        return f"{spell(reissued)} has since been issued to another message"
    for message in session.messages_at(block.covers) if block.hides and block.origin else ():
        if is_protected(session, message) and session.is_live(message):
            return f"{name_of(message)} is protected"
    for item in session.view if block.open_calls else ():
        if isinstance(item, Message) and not set(item.answers).isdisjoint(block.open_calls):
            return f"{name_of(item)} answers a call that it would hide"
    return None


def _reissued(session: SessionAggregate, block: Block) -> int | None:
    """A ref that the block covers or cites, and that has come to mean something else."""
    if not block.written_at or session.last_number <= (session.profile.ref_capacity or 0):
        return None
    meant = {message.ref: message.number for message in session.messages_at(block.covers)}
    cited = runs.numbers(block.summary.cites if block.summary else ())
    for ref, latest in (dict.fromkeys(cited, block.written_at) | meant).items():
        if (session.index.number_of(ref) or 0) > latest:
            return ref
    return None


def _beneath(session: SessionAggregate, block: Block) -> Iterator[BlockRecord]:
    """The blocks that `block` was built from, at any depth, stopping at active ones."""
    pending = list(block.children)
    while pending:
        record = session.record_of(pending.pop())
        yield record
        if record.state != "active":
            pending += record.block.children


def _active_beneath(session: SessionAggregate, block: Block) -> tuple[str, ...]:
    return tuple(r.block.id for r in _beneath(session, block) if r.state == "active")
