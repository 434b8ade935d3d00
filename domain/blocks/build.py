"""The one place where a block is made. There is a function for each way that one comes about."""

from collections.abc import Sequence
from typing import Any

from foldbook.domain import ref_reuse
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.ids import Digest, Number, Place
from foldbook.domain.positions import runs
from foldbook.domain.positions.layout import hidden_by
from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import TOP_TIER, Block, Item, Message, Summary, place_of


def next_block_id(session: SessionAggregate) -> str:
    return f"b{session.last_block + 1}"


def fold(
    session: SessionAggregate,
    items: Sequence[Item],
    summary: Summary,
    topic: Digest | None,
    open_calls: tuple[str, ...],
) -> Block:
    """A block over `items` of the view."""
    children = [item for item in items if isinstance(item, Block)]
    places = runs.of(item.place for item in items if isinstance(item, Message))
    # Another conversation's summary can stand anywhere, so it does not decide where this one does.
    first = next((i for i in items if isinstance(i, Message) or hidden_by([i])), items[0])
    return _block(
        session,
        runs.union(hidden_by(children), places),
        tier=tier_above(children),
        summary=ref_reuse.keeping_cited_refs(session, summary, children),
        topic=topic,
        anchor=place_of(first),
        children=tuple(child.id for child in children),
        open_calls=open_calls + tuple(call for child in children for call in child.open_calls),
        last_number_then=ref_reuse.last_number_then(session),
        origin=session.id,
    )


def host_compaction(
    session: SessionAggregate,
    gone: Runs,
    children: Sequence[Block],
    summary: Summary,
    summary_message: Number,
    anchor: Place,
) -> Block:
    """It spares nothing, as its messages leave the conversation and the others are not moved."""
    return Block(
        id=next_block_id(session),
        tier=tier_above(children),
        summary=summary,
        anchor=anchor,
        covers=runs.union(hidden_by(children), gone),
        children=tuple(child.id for child in children),
        last_number_then=ref_reuse.last_number_then(session),
        origin=session.id,
        summary_message=summary_message,
    )


def adopted(
    session: SessionAggregate, origin: str, summary: Summary, anchor: Place, ids: Sequence[str]
) -> Block:
    """Another session's summary, which hides nothing. `ids` name its messages in that session."""
    fields = {"origin": origin, "adopted": True, "source_message_ids": tuple(ids)}
    return _block(session, (), summary=summary, anchor=anchor, hides=False, **fields)


def copy(session: SessionAggregate, origin: str, summary: Summary, place: Place) -> Block:
    """Another session's summary, in place of the message at `place` that has its text."""
    covers = runs.of([place])
    return _block(session, covers, summary=summary, anchor=place, origin=origin, adopted=True)


def imported(session: SessionAggregate, covers: Runs, *, host_id: str, **fields: Any) -> Block:
    """A source's summary, with as many of a Block's fields as the source knows."""
    return _block(session, covers, host_id=host_id, **fields)


def tier_above(children: Sequence[Block]) -> int:
    return min(TOP_TIER, 1 + max((child.tier for child in children), default=0))


def uncovered_inside(session: SessionAggregate, covers: Runs) -> Runs:
    """The live places that stand among `covers`, ahead of its last live one, but are not in it."""
    present = runs.intersection(covers, session.live)
    if not present:
        return ()
    low, high = session.order.span(covers)[0], session.order.span(present)[1]
    inside = runs.merged(session.order.arrange(session.live, low, high))
    return runs.difference(inside, covers)


def _block(session: SessionAggregate, covers: Runs, *, hides: bool = True, **fields: Any) -> Block:
    fields.setdefault("id", next_block_id(session))
    spared = uncovered_inside(session, covers) if hides else ()
    return Block(covers=covers, spared=spared, hides=hides, **fields)
