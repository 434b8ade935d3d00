"""Committing a block over a range of the view."""

from collections.abc import Callable
from typing import NamedTuple

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks import build
from foldbook.domain.blocks.ranges import Selection, select
from foldbook.domain.errors import Refused
from foldbook.domain.events import BlockCommitted, Decision
from foldbook.domain.ids import Digest
from foldbook.domain.refs import name_of
from foldbook.domain.values import Block, Summary

# A summary names its block, so it can be written only once the id is known.
WriteSummary = Callable[[str], Summary]


class Fold(NamedTuple):
    block: Block
    selection: Selection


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
    summary = write(build.next_block_id(session))
    block = build.fold(session, selection.taken, summary, topic, selection.open_calls)
    yield BlockCommitted(block=block)
    return Fold(block, selection)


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
