"""Makes the conversation equal to the history that a host has sent."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from foldbook.domain import refs
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks.lifecycle import detach_loose_blocks, settle
from foldbook.domain.errors import UnrelatedHistory
from foldbook.domain.events import Decision, MessagesRestored
from foldbook.domain.messages import Placement, late_answers, record, retirement
from foldbook.domain.positions import runs
from foldbook.domain.positions.order import END
from foldbook.domain.sync.diff import Comparison, Difference, compare
from foldbook.domain.sync.restore import come_back, earlier_holder
from foldbook.domain.values import SYSTEM_ROLES, Block, Message, MessageFacts, OffCause, RetireCause

# Called for each position of the history that is to be recorded, with the refs that are leaving:
# an edited message may still carry the label of the one it replaces. Gives the facts to record.
Keep = Callable[[int, Collection[int]], MessageFacts]

_STRETCHES_TRIED = 2  # a stranger differs right after the system prompt


@dataclass(slots=True)
class Changes:
    recorded: list[Message] = field(default_factory=list)
    retired: list[Message] = field(default_factory=list)
    restored: list[Message] = field(default_factory=list)


def sync(
    session: SessionAggregate,
    incoming: Sequence[MessageFacts],
    keep: Keep,
    *,
    summaries: Mapping[int, Block],
    known: int = 0,
    replace: bool = False,
) -> Decision[Changes]:
    """Records what is new, retires what is gone and restores what has come back.

    `summaries` has the positions that hold the session's own. The caller may vouch that the
    first `known` incoming are exactly the conversation, which saves comparing them.
    """
    changes = Changes()
    if known and session.live and not summaries:
        last_live = session.order.span(session.live)[1]
        tail = Difference([], list(range(known, len(incoming))), last_live, END, at_head=False)
        comparison = Comparison([tail], [], related=True)
    else:
        # A summary whose messages cannot come back is kept as the message that it now is.
        missing = {index: _missing_under(session, block) for index, block in summaries.items()}
        summaries = {i: b for i, b in summaries.items() if refs.still_own_refs(session, missing[i])}
        changes.restored = list({message for index in summaries for message in missing[index]})
        if changes.restored:
            changes.restored.sort()
            yield _restoration(session, changes.restored)
        comparison = compare(session, incoming, summaries)
        if returned := _return_of_a_stretch(session, comparison, incoming):
            yield _restoration(session, returned)
            changes.restored += returned
            comparison = compare(session, incoming, summaries)

    leaving: dict[RetireCause, list[int]] = defaultdict(list)
    returning: list[Message] = []
    placed: list[tuple[int, int, int]] = []
    for difference in comparison.differences:
        changes.retired += difference.gone
        for message, cause in zip(difference.gone, _causes(difference, incoming), strict=True):
            leaving[cause].append(message.place)
        back, new, before = _place(session, difference, incoming)
        returning += back
        placed += [(index, before, 0) for index in new]
    for message, index in comparison.rewritten:
        changes.retired.append(message)
        if earlier := earlier_holder(session, message.place, incoming[index]):
            returning.append(earlier)
        else:
            placed.append((index, 0, message.place))
    related = comparison.related or any(m.role not in SYSTEM_ROLES for m in returning)
    if not related and not replace:
        raise UnrelatedHistory(session.id)

    # Built before any is applied, so that each tells where its messages stood in the old history.
    yield from [retirement(session, runs.of(places), cause) for cause, places in leaving.items()]
    if returning:
        yield _restoration(session, returning)
        changes.restored += returning
    gone = runs.of(place for places in leaving.values() for place in places)
    truncated = runs.of(leaving.get("truncated", ()))
    if gone:  # first, since a block that goes releases refs
        yield from settle(session, taken_back=runs.difference(gone, truncated), truncated=truncated)
    if not comparison.related:
        yield from detach_loose_blocks(session, gone)
    stale = {message.ref for message in changes.retired}
    placements = [Placement(keep(index, stale), *where) for index, *where in sorted(placed)]
    changes.recorded = yield from record(session, placements)
    yield from _settle_arrivals(session, changes, anything_taken_back=gone != truncated)
    return changes


def _missing_under(session: SessionAggregate, block: Block) -> list[Message]:
    """What a summary brings back with it, when its messages had left the conversation."""
    missing = runs.difference(block.covers, session.live)
    if not missing or not block.hides or block.id in session.blocks or block.id in session.excluded:
        return []
    # The host cannot know what was retired by hand, and a block outlives truncation.
    staying: tuple[str, ...] = ("manual", "truncated") if missing != block.covers else ()
    if staying and session.state_of(block) in ("edited", "detached"):
        staying = ("manual",)
    retirements = session.index.retirements(missing).items()
    return session.messages_at(runs.of(p for p, how in retirements if how.cause not in staying))


def _return_of_a_stretch(
    session: SessionAggregate, comparison: Comparison, incoming: Sequence[MessageFacts]
) -> list[Message]:
    """Retired messages that come back in order, up to another point than the comparison found.

    That happens when all that survived them is a message with twins, such as "continue", which
    was then matched with the wrong one. Once they are restored, they show which is right.
    """
    for _, new, low, high, _ in comparison.differences[:_STRETCHES_TRIED]:
        if new and high != END:
            returned = come_back(session, incoming[new[0] :], low, high).leading
            if len(returned) > 1 and len(returned) != len(new):
                return returned
    return []


def _restoration(session: SessionAggregate, messages: Sequence[Message]) -> MessagesRestored:
    return MessagesRestored(
        places=runs.difference(runs.of(m.place for m in messages), session.live),
        current_message_at={m.place: m.number for m in messages if not session.holds(m)},
    )


def _causes(difference: Difference, incoming: Sequence[MessageFacts]) -> list[RetireCause]:
    gone, new, _, high, at_head = difference
    if not gone:
        return []
    otherwise: RetireCause = "edited" if new else "removed"
    if high == END:
        return ["edited" if new and len(gone) == 1 else "rewound"] * len(gone)
    if not at_head:
        return [otherwise] * len(gone)
    lost = sum(message.role not in SYSTEM_ROLES for message in gone)
    added = sum(incoming[index].role not in SYSTEM_ROLES for index in new)
    cause: RetireCause = "edited" if added >= lost else "compacted" if added else "truncated"
    return [otherwise if message.role in SYSTEM_ROLES else cause for message in gone]


def _place(
    session: SessionAggregate, difference: Difference, incoming: Sequence[MessageFacts]
) -> tuple[list[Message], list[int], int]:
    """Splits a stretch into what came back and what is new, and says what the new precedes."""
    gone, new, low, high, at_head = difference
    if not new:
        return [], [], 0
    order = session.order
    leading, trailing = come_back(session, [incoming[index] for index in new], low, high)
    if leading:
        low = order.rank(leading[-1].place)
    if trailing:
        high = order.rank(trailing[0].place)
    if high == END:
        before = 0
    elif gone and not at_head and low < order.rank(gone[0].place) < high:
        before = gone[0].place
    else:
        before = order.place_at(min(low + 1, high))
    return leading + trailing, new[len(leading) : len(new) - len(trailing)], before


def _settle_arrivals(
    session: SessionAggregate, changes: Changes, anything_taken_back: bool
) -> Decision[None]:
    arrived = [m.place for m in changes.recorded if m.before] + [m.place for m in changes.restored]
    answered = late_answers(session, changes.recorded + changes.restored)
    may_return: tuple[OffCause, ...] = ("edited",) if anything_taken_back else ()
    if changes.restored:
        may_return = ("edited", "detached")
    if arrived or answered or may_return:
        yield from settle(
            session, arrived=runs.of(arrived), answered=answered, may_return=may_return
        )
