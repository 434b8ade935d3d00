"""Committing a block over a range of the view."""

from collections.abc import Callable
from typing import NamedTuple

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks.ranges import Selection, select
from foldbook.domain.errors import Refused
from foldbook.domain.events import BlockCommitted, Decision
from foldbook.domain.positions import runs
from foldbook.domain.positions.layout import hidden_by
from foldbook.domain.refs import name_of
from foldbook.domain.values import TOP_TIER, Block, Digest, Message, Summary, place_of

# A summary names its block, so it can be written only once the id is known.
WriteSummary = Callable[[str], Summary]


class Fold(NamedTuple):
    block: Block
    selection: Selection


def next_block_id(session: SessionAggregate) -> str:
    return f"b{session.last_block + 1}"


def fold(
    session: SessionAggregate,
    start: str,
    end: str,
    write: WriteSummary,
    *,
    topic: Digest | None = None,
    seen: SessionAggregate | None = None,
) -> Decision[Fold]:
    """Folds a range. `seen` is the session as the summary's author saw it."""
    selection = select(session, start, end)
    if seen is not None and seen.version != session.version:
        selection = _unchanged_since(seen, session, start, end)
    if not selection.taken:
        raise Refused(
            f"nothing from {start} to {end} can be folded: "
            "its messages are protected, or wait for a tool result."
        )
    children = [item for item in selection.taken if isinstance(item, Block)]
    places = runs.of(item.place for item in selection.taken if isinstance(item, Message))
    covers = runs.union(hidden_by(children), places)
    # A foreign summary can stand anywhere, so it does not decide where this one does.
    first = next((i for i in selection.taken if isinstance(i, Message) or hidden_by([i])), None)
    first = first or selection.taken[0]
    block_id = next_block_id(session)
    summary = write(block_id)
    # A child's summary can return to the view, so the refs it cites stay reserved.
    cited = [run for child in children if child.summary for run in child.summary.cites]
    if cited and session.profile.ref_capacity:
        summary = summary.model_copy(update={"cites": runs.merged([*summary.cites, *cited])})
    block = Block(
        id=block_id,
        tier=min(TOP_TIER, 1 + max((child.tier for child in children), default=0)),
        summary=summary,
        topic=topic,
        anchor=place_of(first),
        covers=covers,
        spared=uncovered_inside(session, covers),
        children=tuple(child.id for child in children),
        open_calls=selection.open_calls + tuple(c for b in children for c in b.open_calls),
        written_at=session.last_number if session.profile.ref_capacity else 0,
        origin=session.id,
    )
    yield BlockCommitted(block=block)
    return Fold(block, selection)


def uncovered_inside(session: SessionAggregate, covers: runs.Runs) -> runs.Runs:
    """The live places that stand among `covers`, ahead of its last live one, but are not in it."""
    present = runs.intersection(covers, session.live)
    if not present:
        return ()
    low, high = session.order.span(covers)[0], session.order.span(present)[1]
    inside = runs.merged(session.order.arrange(session.live, low, high))
    return runs.difference(inside, covers)


def _unchanged_since(
    seen: SessionAggregate, session: SessionAggregate, start: str, end: str
) -> Selection:
    then = select(seen, start, end)
    if not then.taken:
        return then
    now = select(session, name_of(then.taken[0]), name_of(then.taken[-1]))
    if now.taken != then.taken:
        raise Refused(
            f"the range {start} to {end} has changed since version {seen.version}, "
            "so the summary may not fit it. Read the range again."
        )
    return then
