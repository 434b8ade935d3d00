"""All that follows from `ref_capacity`: a session whose refs run out issues released ones again.

Without a capacity a ref is never issued twice, and every function here takes its short way out.
"""

from collections.abc import Iterable, Sequence
from itertools import islice

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.errors import RefsExhausted, Refused
from foldbook.domain.ids import Ref
from foldbook.domain.positions import runs
from foldbook.domain.refs import places_in_use
from foldbook.domain.values import Block, Message, Profile, Summary


def issue(session: SessionAggregate, count: int) -> list[Ref]:
    """The next `count` refs: new numbers while they last, then the lowest released ones."""
    capacity = session.profile.ref_capacity
    last = session.last_ref + count if capacity is None else min(session.last_ref + count, capacity)
    issued = list(map(Ref, range(session.last_ref + 1, last + 1)))
    if capacity is None or len(issued) == count:
        return issued
    taken = _taken(session)
    released = (Ref(ref) for ref in range(1, session.last_ref + 1) if ref not in taken)
    issued += islice(released, count - len(issued))
    if len(issued) < count:
        raise RefsExhausted(session.id, capacity)
    return issued


def still_own_refs(session: SessionAggregate, messages: Iterable[Message]) -> bool:
    """Whether none of these messages has lost its ref to a later one."""
    if not _has_reused_refs(session):
        return True
    return all(session.index.number_of(message.ref) == message.number for message in messages)


def reissued_since(session: SessionAggregate, block: Block) -> Ref | None:
    """A ref that the block covers or cites, and that has come to mean another message."""
    if not block.last_number_then or not _has_reused_refs(session):
        return None
    cited = runs.numbers(block.summary.cites if block.summary else ())
    latest_meant: dict[Ref, int] = dict.fromkeys(cited, block.last_number_then)
    latest_meant |= {message.ref: message.number for message in session.messages_at(block.covers)}
    for ref, number in latest_meant.items():
        if (session.index.number_of(ref) or 0) > number:
            return ref
    return None


def reissues_refs(session: SessionAggregate) -> bool:
    return bool(session.profile.ref_capacity)


def last_number_then(session: SessionAggregate) -> int:
    """What a new fold notes, so that `reissued_since` can tell what its refs meant."""
    return session.last_number if reissues_refs(session) else 0


def keeping_cited_refs(
    session: SessionAggregate, summary: Summary, children: Sequence[Block]
) -> Summary:
    """A child's summary can return to the view, so its parent reserves the refs that it cites."""
    cited = [run for child in children if child.summary for run in child.summary.cites]
    if not cited or not session.profile.ref_capacity:
        return summary
    return summary.model_copy(update={"cites": runs.merged([*summary.cites, *cited])})


def refuse_another_capacity(session: SessionAggregate, changed: Profile) -> None:
    if changed.ref_capacity != session.profile.ref_capacity:
        raise Refused(f"session {session.id} has begun, so its ref capacity cannot change.")


def _has_reused_refs(session: SessionAggregate) -> bool:
    capacity = session.profile.ref_capacity
    return capacity is not None and session.last_number > capacity


def _taken(session: SessionAggregate) -> set[Ref]:
    # An unsweep can bring a copy of a summary back into the view, under the ref that it has.
    places = runs.union(places_in_use(session), session.summary_copies)
    taken = {message.ref for message in session.messages_at(places)}
    for block in session.blocks.values():
        taken.update(runs.numbers(block.summary.cites if block.summary else ()))
    return taken
