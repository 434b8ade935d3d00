"""Makes the conversation equal to the history that a host has sent.

1. Compare the two, and find the stretches that differ (`diff.py`).
2. Plan: what leaves and why, what is a retired message coming back (`restore.py`), what is new.
3. If the host has put a summary in place of what leaves, commit a block (`compaction.py`).
4. Retire, restore and record, in that order, and bring the blocks into line.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks import host_compactions
from foldbook.domain.blocks.lifecycle import Change, detach_loose_blocks, settle
from foldbook.domain.continuity import COINCIDENTAL_MESSAGES
from foldbook.domain.errors import UnrelatedHistory
from foldbook.domain.events import Decision, MessagesRestored
from foldbook.domain.ids import NO_PLACE, Number, Place, Ref
from foldbook.domain.messages import Placement, folded_calls, record, retirement
from foldbook.domain.positions import runs
from foldbook.domain.positions.order import END
from foldbook.domain.positions.runs import Runs
from foldbook.domain.ref_reuse import reissues_refs, still_own_refs
from foldbook.domain.sync import compaction
from foldbook.domain.sync.compaction import Compaction
from foldbook.domain.sync.diff import Comparison, Difference, compare
from foldbook.domain.sync.restore import come_back, earlier_form, same_message
from foldbook.domain.values import (
    EVERY_PART,
    SYSTEM_ROLES,
    Block,
    CacheMarker,
    InactiveCause,
    Message,
    MessageFacts,
    RetireCause,
)

_STRETCHES_TRIED = 2  # such a return shows in the first two differences, or not at all


@dataclass(slots=True)
class Changes:
    recorded: list[Message] = field(default_factory=list)
    retired: list[Message] = field(default_factory=list)
    restored: list[Message] = field(default_factory=list)
    cache_markers: tuple[CacheMarker, ...] | None = None  # the history's, after a sync


class _New(NamedTuple):
    position: int  # in the history
    before: Place = NO_PLACE
    replaces: Place = NO_PLACE


@dataclass
class _Plan:
    leaving: dict[RetireCause, list[Place]] = field(default_factory=lambda: defaultdict(list))
    retired: list[Message] = field(default_factory=list)  # those, and the ones that are replaced
    returning: dict[int, Message] = field(default_factory=dict)  # by position in the history
    new: list[_New] = field(default_factory=list)


class History(Protocol):
    """What a host has sent. Anything that takes its text to tell, the rule asks for."""

    @property
    def facts(self) -> Sequence[MessageFacts]: ...

    @property
    def summaries(self) -> Mapping[int, Block]:
        """The positions that hold the session's own summaries."""

    @property
    def headed(self) -> Collection[int]:
        """The positions that have the heading of a fold's summary, any session's."""

    @property
    def cache_markers(self) -> Sequence[tuple[int, CacheMarker]]:
        """Each marker, after the position of its message."""

    def keep(self, position: int, leaving: Collection[Ref]) -> MessageFacts:
        """Is told of each message that is to be recorded, and gives the facts to record.

        An edited message may still carry the label of the one it replaces, which is in `leaving`.
        """

    def without_thinking(self, message: Message) -> str:
        """The fingerprint that a recorded reply has without its signed thinking."""


def sync(
    session: SessionAggregate,
    history: History,
    *,
    known: int = 0,
    replace: bool = False,
    summary_at: int | None = None,
) -> Decision[Changes]:
    """Records what is new, retires what is gone and restores what has come back.

    A caller who knows that the first `known` messages are the conversation's first can say so.
    That saves comparing them, and changes nothing else. `summary_at` is the position of the
    host's own summary, if the caller knows of one.
    """
    changes = Changes()
    is_compacted = summary_at is not None and not replace
    comparison = yield from _compare_after_returns(session, history, known, changes, is_compacted)
    plan = _plan(session, comparison, history.facts)
    is_returning = any(message.role not in SYSTEM_ROLES for message in plan.returning.values())
    compacted = None
    if comparison.related or not (replace or is_returning):
        compacted = _compaction(session, history, comparison, plan, summary_at)
    related = comparison.related or compacted is not None
    is_vouched_for = summary_at is not None and summary_at not in history.headed
    if not (related or is_returning or replace or is_vouched_for):
        raise UnrelatedHistory(session.id)

    plan.new.sort()
    placements = _placements(history, plan, compacted.summary if compacted else summary_at)
    if compacted:
        yield from _record_compaction(session, compacted, plan, placements)
    taken_back = yield from _retire_and_restore(session, plan, related=related)
    changes.retired = plan.retired
    changes.restored += plan.returning.values()
    changes.cache_markers = _placed_markers(session, history, comparison, plan)
    changes.recorded = yield from record(session, placements, changes.cache_markers)
    yield from _settle_arrivals(session, changes, anything_taken_back=bool(taken_back))
    return changes


def _placements(history: History, plan: _Plan, summary: int | Message | None) -> list[Placement]:
    leaving_refs = {message.ref for message in plan.retired}
    placements = []
    for position, before, replaces in plan.new:
        facts = history.keep(position, leaving_refs)
        if position == summary and facts.role == "user":  # no person typed it
            facts = facts._replace(injected=EVERY_PART)
        placements.append(Placement(facts, before, replaces))
    return placements


def _compaction(
    session: SessionAggregate,
    history: History,
    comparison: Comparison,
    plan: _Plan,
    summary_at: int | None,
) -> Compaction | None:
    if not plan.retired or summary_at in history.headed:
        return None
    new = {new.position for new in plan.new}.difference(history.headed)
    if summary_at is not None:
        return compaction.stated(session, comparison, summary_at, new)
    # A block keeps its messages' refs taken, which a session that has few cannot afford unasked.
    if not comparison.related or reissues_refs(session):
        return None
    return compaction.guessed(session, comparison, history.facts, new)


def _record_compaction(
    session: SessionAggregate, compacted: Compaction, plan: _Plan, placements: Sequence[Placement]
) -> Decision[None]:
    """Commits the block, and gives its messages their cause."""
    summary, gone = compacted
    places = {message.place for message in gone}
    leaving = [place for left in plan.leaving.values() for place in left if place in places]
    plan.leaving = {
        cause: others
        for cause, left in plan.leaving.items()
        if (others := [place for place in left if place not in places])
    }
    if leaving:
        plan.leaving.setdefault("compacted", []).extend(leaving)
    if isinstance(summary, Message):
        yield from compaction.commit(session, gone, summary, summary.number, summary.place)
        return
    index = [new.position for new in plan.new].index(summary)
    facts, before, replaces, _ = placements[index]
    number = Number(session.last_number + 1 + index)
    yield from compaction.commit(session, gone, facts, number, before or replaces or Place(number))


def _placed_markers(
    session: SessionAggregate, history: History, comparison: Comparison, plan: _Plan
) -> tuple[CacheMarker, ...]:
    """Names each marker's message by its place. A new one's place is its coming number."""
    if not history.cache_markers:
        return ()
    places = {position: message.place for position, message in plan.returning.items()}
    for number, new in enumerate(plan.new, session.last_number + 1):
        places[new.position] = new.replaces or Place(number)
    return tuple(
        marker.model_copy(update={"place": place})
        for position, marker in history.cache_markers
        if (place := places.get(position) or comparison.place_at(position))
    )


def _compare_after_returns(
    session: SessionAggregate, history: History, known: int, changes: Changes, is_compacted: bool
) -> Decision[Comparison]:
    """Some retired messages have to be restored first, for the comparison to come out right."""
    incoming, summaries = history.facts, history.summaries
    missing = {index: _missing_under(session, block) for index, block in summaries.items()}
    # A summary whose messages have lost their refs is kept as the ordinary message that it now is.
    summaries = {i: b for i, b in summaries.items() if still_own_refs(session, missing[i])}
    if returned := sorted({message for index in summaries for message in missing[index]}):
        yield _restoration(session, returned)
        changes.restored += returned
    known = 0 if history.summaries else known
    compared = partial(compare, session, incoming, summaries, history.without_thinking)
    comparison = compared(known, is_compacted=is_compacted)
    returned = _return_of_a_stretch(session, comparison, incoming)
    if returned := returned or _return_up_to_a_scrap(session, comparison, incoming):
        yield _restoration(session, returned)
        changes.restored += returned
        comparison = compared(is_compacted=is_compacted)
    return comparison


def _plan(
    session: SessionAggregate, comparison: Comparison, incoming: Sequence[MessageFacts]
) -> _Plan:
    plan = _Plan()
    for difference in comparison.differences:
        plan.retired += difference.gone
        for message, cause in zip(difference.gone, _causes(difference, incoming), strict=True):
            plan.leaving[cause].append(message.place)
        if difference.new:
            _plan_arrivals(session, difference, incoming, plan)
    for message, position in comparison.rewritten:
        plan.retired.append(message)
        if earlier := earlier_form(session, message.place, incoming[position]):
            plan.returning[position] = earlier
        else:
            plan.new.append(_New(position, replaces=message.place))
    return plan


def _retire_and_restore(session: SessionAggregate, plan: _Plan, *, related: bool) -> Decision[Runs]:
    """Gives the places that were taken back, as opposed to truncated."""
    # All are built before any is applied, so that each says where its messages stood at first.
    yield from [retirement(session, runs.of(left), cause) for cause, left in plan.leaving.items()]
    if plan.returning:
        yield _restoration(session, list(plan.returning.values()))
    gone = runs.of(place for places in plan.leaving.values() for place in places)
    truncated = runs.of(plan.leaving.get("truncated", ()))
    taken_back = runs.difference(gone, truncated)
    if gone:  # before any ref is issued, since a block that ends releases some
        yield from settle(session, Change(taken_back, truncated))
    if not related:
        yield from detach_loose_blocks(session, gone)
    return taken_back


def _missing_under(session: SessionAggregate, block: Block) -> list[Message]:
    """What a summary brings back with it, when its messages had left the conversation."""
    missing = runs.difference(block.covers, session.live)
    if not missing or not block.hides or block.id in session.blocks or block.id in session.excluded:
        return []
    # The host cannot know what was retired by hand, and a block outlives truncation.
    staying: tuple[str, ...] = ("manual", "truncated") if missing != block.covers else ()
    if staying and session.cause_of(block) in ("edited", "detached"):
        staying = ("manual",)
    retirements = session.index.retirements(missing).items()
    return session.messages_at(runs.of(p for p, how in retirements if how.cause not in staying))


def _return_of_a_stretch(
    session: SessionAggregate, comparison: Comparison, incoming: Sequence[MessageFacts]
) -> list[Message]:
    """Retired messages that come back in order, up to another point than the comparison found.

    That happens when all that survived them is a much repeated message, such as "continue",
    which was then matched with the wrong one. Once they are restored, they show which is right.
    """
    for _, new, low, high, _ in comparison.differences[:_STRETCHES_TRIED]:
        if new and high != END:
            # A rolling summary is new on each turn, and the "continue" after it is no sign of more.
            probed = len(new) if len(new) <= COINCIDENTAL_MESSAGES else None
            returned = come_back(session, incoming[new[0] :], low, high, probed).leading
            if len(returned) > 1 and len(returned) != len(new):
                return returned
    return []


def _return_up_to_a_scrap(
    session: SessionAggregate, comparison: Comparison, incoming: Sequence[MessageFacts]
) -> list[Message]:
    """Retired messages that lead up to the little that outlived them, which is then no chance.

    That happens when a host goes back to before a compaction that kept a message or two.
    """
    if comparison.related or not comparison.differences:
        return []
    gone, new, low, high, _ = comparison.differences[-1]
    returned = come_back(session, [incoming[position] for position in new], low, high).leading
    if COINCIDENTAL_MESSAGES < len(returned) < len(new):
        following = incoming[new[len(returned)]]
        if any(same_message(session, message, following) for message in gone):
            return returned
    return []


def _restoration(session: SessionAggregate, messages: Sequence[Message]) -> MessagesRestored:
    return MessagesRestored(
        places=runs.difference(runs.of(m.place for m in messages), session.live),
        current_message_at={m.place: m.number for m in messages if not session.is_current(m)},
    )


def _causes(difference: Difference, incoming: Sequence[MessageFacts]) -> list[RetireCause]:
    """Why each message of a stretch is gone, going by where it was and what took its place."""
    gone, new, _, high, _ = difference
    if not gone:
        return []
    otherwise: RetireCause = "edited" if new else "removed"
    if high == END:
        return ["edited" if new and len(gone) == 1 else "rewound"] * len(gone)
    lost = sum(message.role not in SYSTEM_ROLES for message in gone)
    added = sum(incoming[index].role not in SYSTEM_ROLES for index in new)
    cause = otherwise
    if compaction.is_of_the_oldest(difference, lost, added):
        cause = "compacted" if added else "truncated"
    return [otherwise if message.role in SYSTEM_ROLES else cause for message in gone]


def _plan_arrivals(
    session: SessionAggregate, difference: Difference, incoming: Sequence[MessageFacts], plan: _Plan
) -> None:
    """Splits a stretch into what has come back and what is new, and finds where the new goes."""
    gone, new, low, high, _ = difference
    order = session.order
    leading, trailing = come_back(session, [incoming[position] for position in new], low, high)
    if leading:
        low = order.rank(leading[-1].place)
    if trailing:
        high = order.rank(trailing[0].place)
    if high == END:
        before = NO_PLACE
    elif gone and not difference.at_head and low < order.rank(gone[0].place) < high:
        before = gone[0].place  # an edit stands where its original did
    else:
        before = order.place_at(min(low + 1, high))
    plan.returning.update(zip(new, leading, strict=False))
    plan.returning.update(zip(new[len(new) - len(trailing) :], trailing, strict=True))
    plan.new += [_New(j, before) for j in new[len(leading) : len(new) - len(trailing)]]


def _settle_arrivals(
    session: SessionAggregate, changes: Changes, anything_taken_back: bool
) -> Decision[None]:
    arrived = [m.place for m in changes.recorded if m.before] + [m.place for m in changes.restored]
    needed = folded_calls(session, changes.recorded + changes.restored)
    may_return: tuple[InactiveCause, ...] = ()
    if changes.restored:
        may_return = ("edited", "detached")
    elif anything_taken_back:  # it may have been the message that was inserted into a block
        may_return = ("edited",)
    # A host's summary may have been rewritten in its place.
    may_be_outdated = changes.retired and host_compactions.active(session)
    if arrived or needed or may_return or may_be_outdated:
        change = Change(arrived=runs.of(arrived), needed=needed)
        yield from settle(session, change, may_return=may_return)
