"""Switching blocks off and on: by hand, and when the conversation changes beneath them."""

from collections.abc import Iterator
from typing import NamedTuple

from foldbook.domain import ref_reuse
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks import host_compactions
from foldbook.domain.blocks.build import uncovered_inside
from foldbook.domain.blocks.exchanges import exchanges, is_protected
from foldbook.domain.errors import Refused
from foldbook.domain.events import BlockDeactivated, BlockReactivated, Decision
from foldbook.domain.ids import Version
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.refs import name_of, spell
from foldbook.domain.values import SYSTEM_ROLES, Block, BlockRecord, InactiveCause, Message


class Change(NamedTuple):
    """What has just happened to the conversation."""

    taken_back: Runs = ()  # edited, rewound or removed, so a summary of it is now wrong
    truncated: Runs = ()  # dropped for lack of room, so a summary of it is still right
    arrived: Runs = ()  # inserted or restored, and so possibly inside a block
    needed: Runs = ()  # folded calls that have got a result, and so must be in view again


_NO_CHANGE = Change()


def deactivate(
    session: SessionAggregate,
    block_id: str,
    cause: InactiveCause = "manual",
    undoes: Version | None = None,
) -> Decision[None]:
    record = session.record_of(block_id)
    if cause == "manual":
        _refuse_a_hosts_block(record.block)
    if record.cause is None:
        yield from _take_apart(session, record.block, cause, _NO_CHANGE, undoes)
    elif record.cause != cause:
        # It is off already. Whatever would have brought it back must now leave it off.
        yield BlockDeactivated(block_id=block_id, cause=cause, undoes=undoes)


def reactivate(
    session: SessionAggregate, block_id: str, undoes: Version | None = None
) -> Decision[None]:
    block = session.record_of(block_id).block
    if block.id in session.excluded:
        raise Refused(f"{block.id} was swept, and only an unsweep brings it back.")
    if block.id in session.blocks:
        return
    _refuse_a_hosts_block(block)
    if obstacle := _obstacle(session, block, whole=False):
        raise Refused(f"{block.id} cannot be reactivated: {obstacle}.")
    yield from switch_on(session, block, manual=True, undoes=undoes)


def switch_on(
    session: SessionAggregate, block: Block, *, manual: bool = False, undoes: Version | None = None
) -> Decision[None]:
    """Makes a block active again. Its active children are distilled again."""
    absorbs = _active_beneath(session, block)
    yield BlockReactivated(block=block, absorbs=absorbs, manual=manual, undoes=undoes)


def settle(
    session: SessionAggregate,
    change: Change,
    *,
    may_return: tuple[InactiveCause, ...] = (),
    imports_too: bool = True,
) -> Decision[None]:
    """Ends the blocks that `change` has spoiled, and brings back those that are sound again.

    `may_return` has the causes that `change` may have mended. An import leaves its own blocks out,
    since it takes their state from the source.
    """
    for block in list(session.blocks.values()):
        is_ours_to_end = block.hides and (imports_too or not block.is_from_a_source)
        if is_ours_to_end and (cause := _spoiled_by(session, block, change)):
            yield from _take_apart(session, block, cause, change)
    if not may_return:
        return
    for block, _, _ in session.index.blocks(may_return):
        if (imports_too or not block.is_from_a_source) and _is_sound_again(session, block):
            yield from switch_on(session, block)


def detach_loose_blocks(session: SessionAggregate, conversation: Runs) -> Decision[None]:
    """A whole conversation has left. Summaries that hide none of it must not stay for the next."""
    for block in list(filter(_is_loose, session.blocks.values())):
        yield BlockDeactivated(block_id=block.id, cause="detached", left_with=conversation)


def overlapping_block(session: SessionAggregate, block: Block) -> Block | None:
    """A shown block, not one beneath `block`, that already stands in for part of it."""
    family = {block.id, *block.children}
    others = [
        other
        for other in session.shown_blocks
        if other.id != block.id and (not family.isdisjoint(other.children) or block.overlaps(other))
    ]
    beneath = _active_beneath(session, block) if others else ()
    return next((other for other in others if other.id not in beneath), None)


def _refuse_a_hosts_block(block: Block) -> None:
    if block.kind == "host":
        raise Refused(
            f"{block.id} is the host's own compaction, and follows the history that the host syncs."
        )


# Why a block ends


def _spoiled_by(session: SessionAggregate, block: Block, change: Change) -> InactiveCause | None:
    if block.kind == "host":
        return host_compactions.fault(session, block)
    taken_back = runs.intersection(block.covers, change.taken_back)
    has_shrunk = taken_back or runs.intersection(block.covers, change.truncated)
    if has_shrunk and not runs.intersection(block.covers, session.live):
        return "detached"
    inserted = _inserted_inside(session, block) if change.arrived else ()
    is_answered = runs.intersection(block.covers, change.needed)
    if taken_back or runs.intersection(inserted, change.arrived) or is_answered:
        return "edited"
    return None


def _take_apart(
    session: SessionAggregate,
    block: Block,
    cause: InactiveCause,
    change: Change,
    undoes: Version | None = None,
) -> Decision[None]:
    """Switches `block` off. The highest sound blocks beneath it take its place.

    If b3 was built from b1 and b2, and a message under b2 is edited, b1 returns to the view, and
    b2 is switched off too.
    """
    returns: list[Block] = []
    spoiled: list[BlockDeactivated] = []
    pending = list(block.children)
    while pending:
        child, child_cause, _ = session.record_of(pending.pop())
        if child_cause is None:
            continue
        if child_cause == "distilled":
            fault = _why_it_cannot_return(session, child, change)
            if block.kind == "host" and child.kind != "host" and not fault:
                # The host may have gone back to a point in the middle of it.
                fault = "edited" if _missing_message(session, child, whole=False) else None
            if fault is None:
                returns.append(child)
                continue
            spoiled.append(BlockDeactivated(block_id=child.id, cause=fault))
        pending += child.children
    yield BlockDeactivated(
        block_id=block.id, cause=cause, returns=tuple(reversed(returns)), undoes=undoes
    )
    yield from spoiled


def _why_it_cannot_return(
    session: SessionAggregate, child: Block, change: Change
) -> InactiveCause | None:
    """A child was not looked at while it was distilled, so earlier changes count too."""
    if child.kind == "host":
        return host_compactions.fault(session, child)
    if _is_loose(child):
        return None
    taken_back = runs.intersection(child.covers, change.taken_back)
    # An import may stand for messages that its host had already dropped.
    may_lack_messages = child.is_from_a_source and not taken_back
    if not runs.intersection(child.covers, session.live) and not may_lack_messages:
        return "detached"
    is_answered = runs.intersection(child.covers, change.needed)
    return "edited" if taken_back or _inserted_inside(session, child) or is_answered else None


def _inserted_inside(session: SessionAggregate, block: Block) -> Runs:
    """Messages that have come to stand inside the block, of which its summary knows nothing."""
    if not block.hides:
        return ()
    places = runs.difference(uncovered_inside(session, block.covers), block.spared)
    return runs.of(m.place for m in session.messages_at(places) if m.role not in SYSTEM_ROLES)


# Why a block cannot come back


def _is_sound_again(session: SessionAggregate, block: Block) -> bool:
    if block.kind == "host":
        return (
            host_compactions.can_return(session, block)
            and not overlapping_block(session, block)
            and not _reissued_ref(session, block)
        )
    if _obstacle(session, block, whole=True):
        return False
    return not _is_loose(block) or _conversation_is_back(session, block)


def _obstacle(session: SessionAggregate, block: Block, *, whole: bool) -> str | None:
    """Why `block` cannot be shown. Unless it must be `whole`, truncation is no obstacle."""
    return (
        _missing_message(session, block, whole=whole)
        or _something_in_its_range(session, block)
        or _reissued_ref(session, block)
        or _protected_message(session, block)
        or _parted_exchange(session, block)
    )


def _missing_message(session: SessionAggregate, block: Block, *, whole: bool) -> str | None:
    missing = runs.difference(block.covers, session.live) if block.hides else ()
    if missing and whole:
        return "some of its messages are retired"
    if missing and not block.is_from_a_source:
        for place, retirement in session.index.retirements(missing).items():
            if retirement.cause != "truncated" or missing == block.covers:
                return f"{name_of(session.message_at(place))} has left the conversation"
    return None


def _something_in_its_range(session: SessionAggregate, block: Block) -> str | None:
    if other := overlapping_block(session, block):
        return f"{other.id} is in its way"
    if inserted := _inserted_inside(session, block):
        return f"{name_of(session.message_at(inserted[0][0]))} now stands inside its range"
    return None


def _reissued_ref(session: SessionAggregate, block: Block) -> str | None:
    ref = ref_reuse.reissued_since(session, block)
    return f"{spell(ref)} has since been issued to another message" if ref else None


def _protected_message(session: SessionAggregate, block: Block) -> str | None:
    if block.hides and not block.is_from_a_source:
        for message in session.messages_at(block.covers):
            if is_protected(session, message) and session.is_live(message):
                return f"{name_of(message)} is protected"
    return None


def _parted_exchange(session: SessionAggregate, block: Block) -> str | None:
    """A result may have come since the block was made, for a call that it would hide."""
    if block.is_from_a_source or _is_loose(block):
        return None
    # Its children may be in view, so lay the conversation out with nothing of it folded.
    others = [b for b in session.shown_blocks if b.kind != "host" and not block.overlaps(b)]
    items = session.items(session.live, others)
    for exchange in exchanges(session, items):
        members = [m for m in items[exchange.start : exchange.stop] if isinstance(m, Message)]
        outside = [m for m in members if not runs.contains(block.covers, m.place)]
        if len(outside) < len(members) and any(message.answers for message in outside):
            return f"it would part {name_of(outside[-1])} from the exchange that it belongs to"
    return None


def _is_loose(block: Block) -> bool:
    """Whether it hides no message, so that no message's leaving ends it."""
    return not block.hides or not block.covers


def _conversation_is_back(session: SessionAggregate, block: Block) -> bool:
    left_with: Runs = ()
    for stamped in session.index.events():
        if isinstance(stamped.event, BlockDeactivated) and stamped.event.block_id == block.id:
            left_with = stamped.event.left_with
    return not runs.difference(left_with, session.live)


def _active_beneath(session: SessionAggregate, block: Block) -> tuple[str, ...]:
    return tuple(record.block.id for record in _beneath(session, block) if record.cause is None)


def _beneath(session: SessionAggregate, block: Block) -> Iterator[BlockRecord]:
    """The blocks that `block` was built from, at any depth, stopping at active ones."""
    pending = list(block.children)
    while pending:
        record = session.record_of(pending.pop())
        yield record
        if record.cause is not None:
            pending += record.block.children
