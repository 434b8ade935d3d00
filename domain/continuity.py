"""Which retired messages belong to the conversation that is going on now.

One session can hold several conversations: after `clear()`, a replaced history, or a sub-agent
under the same id. A message that left for lack of room is still part of the present one if the
messages that outlived it are. For example, with `|` for a `clear()`:

    a b c  ->  b c d  |  x y z  ->  y z        x belongs, and a does not
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from foldbook.domain import events
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks import host_compactions, withdrawn
from foldbook.domain.events import Stamped
from foldbook.domain.positions import runs
from foldbook.domain.positions.layout import hidden_by
from foldbook.domain.positions.runs import Runs
from foldbook.domain.state import State, evolve
from foldbook.domain.values import SYSTEM_ROLES, Block, Message

COINCIDENTAL_MESSAGES = (
    2  # messages that any two conversations may share, such as a greeting and its answer
)
COMMONPLACE_TOKENS = 14  # about 40 characters: anybody might say that, and mean it anew

_FOR_LACK_OF_ROOM = ("truncated", "compacted")
_NEWEST_COMPARED = 5


class _Departure(NamedTuple):
    places: Runs
    survivors: Runs  # what was left of the conversation, system prompts aside
    aged_out: bool
    unexplained: bool  # an import saw them go, and its source gave no cause


class Continuity:
    """Reads the session's whole log, so it is for audits and tools rather than for turns."""

    def __init__(self, session: SessionAggregate) -> None:
        self._session = session
        # The conversation, and what has left it for lack of room.
        self.own = runs.union(session.live, hidden_by(host_compactions.active(session).values()))
        self.of_other_conversations: Runs = ()  # in an import: what left along with one of those
        accounted_for = self.own
        was_emptied = False
        for departure in reversed(list(_departures(session))):
            places = runs.difference(departure.places, accounted_for)
            accounted_for = runs.union(accounted_for, places)
            was_emptied = was_emptied or not departure.survivors
            if departure.aged_out and self._goes_on(departure.survivors, was_emptied):
                self.own = runs.union(self.own, places)
            elif departure.unexplained and (departure.survivors or self._is_back_from(places)):
                self.of_other_conversations = runs.union(self.of_other_conversations, places)

    def may_recall(self, item: Message | Block) -> bool:
        """Whether the model may be shown this again. What was taken back, it may not."""
        if isinstance(item, Block):
            return self._may_recall_block(item)
        session = self._session
        is_tool_output = item.kind in ("result", "failure")
        return (
            (session.is_current(item) or is_tool_output)
            and (runs.contains(self.own, item.place) or self._is_under_a_shown_import(item))
            and not runs.contains(session.summary_copies, item.place)
            and not runs.contains(self._retired_by_hand, item.place)
        )

    @cached_property
    def withdrawn_blocks(self) -> list[Block]:
        """The compactions that the model may be told of, but not be shown the summaries of."""
        session, retired = self._session, self._retired_by_hand
        blocks = (record.block for record in session.index.blocks()) if retired else ()
        return [block for block in blocks if withdrawn.is_withdrawn(session, block, retired)]

    @cached_property
    def _retired_by_hand(self) -> Runs:
        return withdrawn.retired_by_hand(self._session)

    def _goes_on(self, survivors: Runs, was_emptied: bool) -> bool:
        still_here = runs.count(runs.intersection(survivors, self.own))
        # After a new start, another conversation's equal greeting can restore an old message.
        needed = min(runs.count(survivors), COINCIDENTAL_MESSAGES + 1) if was_emptied else 1
        return still_here >= max(1, needed)

    def _is_back_from(self, places: Runs) -> bool:
        """Whether a conversation that is older than these messages has returned since."""
        return bool(places and self.own) and self.own[0][0] < places[0][0]

    def _is_under_a_shown_import(self, message: Message) -> bool:
        block = self._session.covering_block(message.place)
        return block is not None and block.is_from_a_source

    def _may_recall_block(self, block: Block) -> bool:
        session = self._session
        if block.id in session.excluded or withdrawn.may_quote(
            session, block, self._retired_by_hand
        ):
            return False
        if block.id in session.blocks:
            return True
        if not block.hides or session.cause_of(block) not in ("distilled", "detached"):
            return False
        messages = session.messages_at(block.covers)
        return bool(messages) and all(map(self.may_recall, messages))


def _departures(session: SessionAggregate) -> Iterator[_Departure]:
    state = State(session.id)
    system: Runs = ()
    recorded: list[tuple[int, int]] = []  # since the last import: when, and the first number
    last_import_at = None
    for stamped in session.index.events():
        event = stamped.event
        talk = runs.difference(state.live, system) if _is_retirement(stamped) else ()
        evolve(state, event)
        if isinstance(event, events.MessagesRecorded):
            prompts = runs.of(m.place for m in event.messages if m.role in SYSTEM_ROLES)
            system = runs.union(system, prompts)
            recorded.append((stamped.at, event.messages[0].number))
        elif isinstance(event, events.MessagesRetired):
            unexplained = stamped.is_imported and event.cause == "removed"
            aged_out = event.cause in _FOR_LACK_OF_ROOM
            if unexplained and session.profile.source_saved:
                earlier = _present_before(talk, recorded, stamped.at, last_import_at)
                aged_out = _was_outlived(session, event.places, earlier)
            survivors = runs.difference(talk, event.places)
            yield _Departure(event.places, survivors, aged_out, unexplained)
        elif stamped.is_imported and isinstance(event, events.SessionDescribed):
            recorded, last_import_at = [], stamped.at


def _is_retirement(stamped: Stamped) -> bool:
    return isinstance(stamped.event, events.MessagesRetired)


def _present_before(
    talk: Runs, recorded: list[tuple[int, int]], retired_at: int, last_import_at: int | None
) -> Runs:
    """Leaves out the messages that came with the very save in which others went."""
    for at, first_number in recorded:
        if at >= retired_at or at == last_import_at:  # the latter has no time of its own
            return tuple(runs.within(talk, 1, first_number - 1))
    return talk


def _was_outlived(session: SessionAggregate, gone: Runs, earlier: Runs) -> bool:
    """Whether a source's conversation went on without `gone`, rather than give way to another."""
    if not earlier or _has_an_opening_of_its_own(session, gone):
        return False
    in_order = session.order.arrange(earlier)[-_NEWEST_COMPARED:]
    ends = ((max(first, last - _NEWEST_COMPARED), last) for first, last in in_order)
    stayed = [not runs.contains(gone, place) for place in runs.numbers(ends)][-_NEWEST_COMPARED:]
    # The very last may have been a reply that was asked for again.
    return stayed[-1] or 2 * sum(stayed) > len(stayed)


def _has_an_opening_of_its_own(session: SessionAggregate, gone: Runs) -> bool:
    """Whether these messages began with a prompt at a point where a reply was due."""
    first = gone[0][0]
    if first == 1:
        return False
    previous, opening = session.message(first - 1), session.message(first)
    is_prompt = opening.role in ("user", *SYSTEM_ROLES) and not opening.answers
    reply_was_due = previous.role in ("user", "tool")
    has_replies = any(message.role == "assistant" for message in session.messages_at(gone))
    return is_prompt and reply_was_due and has_replies
