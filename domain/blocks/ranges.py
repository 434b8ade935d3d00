"""Resolves the two ends of a range into what a fold may take from the view."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks import host_compactions
from foldbook.domain.blocks.exchanges import (
    Exchange,
    around,
    exchanges,
    is_protected,
    is_unfinished,
)
from foldbook.domain.errors import StaleRef
from foldbook.domain.ids import Place
from foldbook.domain.positions import runs
from foldbook.domain.refs import look_up, name_of
from foldbook.domain.values import Block, Item, Message, place_of


class Selection(NamedTuple):
    taken: list[Item]
    widened: list[Item]  # those of `taken` that lie outside the range as asked
    left_out: list[Item]
    open_calls: tuple[str, ...]


def entries(session: SessionAggregate) -> list[Item]:
    return host_compactions.without_their_blocks(session, session.shown_items)


def select(session: SessionAggregate, start: str, end: str) -> Selection:
    """The whole exchanges that the range touches, less those that must stay."""
    view = entries(session)
    first, last = sorted((locate(session, start, view), locate(session, end, view)))
    touched = around(session, view, first, last)
    foldable = [exchange for exchange in touched if not _must_stay(session, view, exchange)]
    taken = set(_after_any_compaction(view, foldable))
    selection = Selection([], [], [], ())
    open_calls: list[str] = []
    for exchange in touched:
        if exchange not in taken:
            selection.left_out.extend(view[exchange.start : exchange.stop])
            continue
        selection.taken.extend(view[exchange.start : exchange.stop])
        selection.widened.extend(view[exchange.start : first] + view[last + 1 : exchange.stop])
        open_calls += exchange.open_calls
    return selection._replace(open_calls=tuple(open_calls))


def _after_any_compaction(view: list[Item], foldable: list[Exchange]) -> list[Exchange]:
    """A summary stands where its range begins, and the provider ignores all before a compaction."""
    for position in range(len(foldable) - 1, 0, -1):
        between = view[foldable[position - 1].stop : foldable[position].start]
        if any(isinstance(item, Message) and item.trait == "compaction" for item in between):
            return foldable[position:]
    return foldable


def newest_requests(session: SessionAggregate, room: int) -> list[Item]:
    """What the person last asked for, and anything that they have added beside a tool's result.

    Of several prompts in a row, those ahead of the last are included as far as `room` tokens go.
    """
    view = session.shown_items
    found: list[Item] = []
    for position in range(len(view) - 1, -1, -1):
        item = view[position]
        if isinstance(item, Message) and item.role == "user" and not item.kind:
            # Chat Completions has no room in a result for a screenshot, so it comes right after.
            nearby = view[max(0, position - 1) : position + 1]
            if not any(isinstance(other, Message) and other.answers for other in nearby):
                return [*found, item, *_within(room, _last_prompts(session, view[:position]))]
            found = found or [item]
    return found


def _last_prompts(session: SessionAggregate, view: Sequence[Item]) -> list[Item]:
    """Those since the model or a tool last spoke, newest first."""
    prompts: list[Item] = []
    for item in reversed(view):
        if isinstance(item, Block):  # it may be a paste that was folded from among them
            ends = [place for run in item.covers for place in run]
            is_live = ends and all(runs.contains(session.live, place) for place in ends)
            if not is_live or any(_is_the_agents(session.message_at(place)) for place in ends):
                break
        elif _is_the_agents(item):
            break
        elif item.role == "user" and not item.kind:
            prompts.append(item)
    return prompts


def _is_the_agents(message: Message) -> bool:
    return bool(message.answers) or message.role not in ("user", "system", "developer")


def _within(room: int, prompts: list[Item]) -> list[Item]:
    """The oldest has the first claim, since a task usually comes ahead of its material."""
    kept = []
    for prompt in prompts[-1:] + prompts[:-1]:
        if prompt.tokens <= room:
            kept.append(prompt)
            room -= prompt.tokens
    return kept


def foldable(
    session: SessionAggregate,
    *,
    spare: int,
    with_blocks: bool,
    max_tokens: float = inf,
    keep: Sequence[Item] = (),
) -> list[list[Item]]:
    """The stretches of the view that can be folded whole, short of its last `spare` entries."""
    view = entries(session)
    stretches: list[list[Item]] = [[]]
    room = max_tokens
    for exchange in exchanges(session, view):
        if exchange.stop > len(view) - spare:
            break
        items = view[exchange.start : exchange.stop]
        has_block = any(isinstance(item, Block) for item in items)
        is_kept = any(item is kept for item in items for kept in keep)
        if is_kept or _must_stay(session, view, exchange) or (has_block and not with_blocks):
            stretches.append([])
            room = max_tokens
            continue
        tokens = sum(item.tokens for item in items)
        if tokens > room:
            stretches.append([])
            room = max_tokens
        stretches[-1] += items
        room -= tokens
    return [stretch for stretch in stretches if stretch]


def locate(session: SessionAggregate, ref: str, view: list[Item]) -> int:
    """Where `ref` stands in the view. One that is not there is never moved to a neighbour."""
    item = host_compactions.shown_as(session, look_up(session, ref))
    try:
        return view.index(item)
    except ValueError:
        if isinstance(item, Block):
            raise _stale_block(session, item) from None
        raise _stale_message(session, item) from None


def _must_stay(session: SessionAggregate, view: list[Item], exchange: Exchange) -> bool:
    items = view[exchange.start : exchange.stop]
    return is_unfinished(view, exchange) or any(is_protected(session, item) for item in items)


def _stale_message(session: SessionAggregate, message: Message) -> StaleRef:
    ref, place = name_of(message), message.place
    if block := session.covering_block(place):
        return StaleRef(session.id, ref, "consumed", f"is folded into {block.id}", block.id)
    if runs.contains(session.live, place) and not session.is_current(message):
        successor = name_of(session.message_at(place))
        return StaleRef(session.id, ref, "edit-drift", "was rewritten by the host", successor)
    use = _nearest(session, place)
    records = session.index.blocks()
    if covering := [r.block.id for r in records if runs.contains(r.block.covers, place)]:
        cause = f"has left the conversation, and {covering[-1]}, which covered it, is not shown"
        return StaleRef(session.id, ref, "generation-replaced", cause, use)
    return StaleRef(session.id, ref, "edit-drift", "was edited or removed, so it is retired", use)


def _stale_block(session: SessionAggregate, block: Block) -> StaleRef:
    parents = {
        child: record.block.id
        for record in session.index.blocks()
        if record.cause in (None, "distilled")
        for child in record.block.children
    }
    top = block.id
    while top in parents:
        top = parents.pop(top)
    if top != block.id and top in session.blocks and top not in session.excluded:
        return StaleRef(session.id, block.id, "consumed", f"is folded into {top}", top)
    cause = "was swept" if block.id in session.excluded else "is no longer active"
    return StaleRef(
        session.id, block.id, "generation-replaced", cause, _nearest(session, block.anchor)
    )


def _nearest(session: SessionAggregate, place: Place) -> str | None:
    """What now stands where `place` did: its edit if it has one, else the closest entry."""
    rank = session.order.rank
    retirement = session.index.retirements(((place, place),)).get(place)
    edited = retirement is not None and retirement.cause == "edited"
    low = rank(retirement.followed) + 1 if retirement and edited else rank(place)
    view = entries(session)
    for item in view:
        if rank(place_of(item)) >= low:
            return name_of(item)
    return name_of(view[-1]) if view else None
