"""Chooses the conversation that a resumed session begins with. No host is known here."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from foldbook.app.arguments import When
from foldbook.app.model_tools import own_calls
from foldbook.app.queries import cut_copies, old_reminders, summary_replies
from foldbook.app.queries.dropped import compactions
from foldbook.app.queries.lost_prompts import requests_among
from foldbook.app.queries.old_reminders import Reminded
from foldbook.app.queries.versions import as_of
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks import withdrawn
from foldbook.domain.events import MessagesRecorded
from foldbook.domain.ids import Place
from foldbook.domain.positions import runs
from foldbook.domain.positions.layout import hidden_by
from foldbook.domain.positions.runs import Runs
from foldbook.domain.requests import context_tokens
from foldbook.domain.values import EVERY_PART, Block, Item, Message, owner_of, place_of
from foldbook.formats.dialects import Json
from foldbook.store.open_session import OpenSession

_EVENTS_TO_NEXT_REPLY = 256


@dataclass
class Resumed:
    """A session that has been written for its agent."""

    id: str
    path: str
    command: str  # continues it, in a POSIX shell
    host: str
    origin: str
    messages: int
    tokens: int  # an estimate for its first request
    counted: bool  # the estimate rests on a provider's count, and so has the instructions and tools
    undone: list[str]  # the blocks whose originals are back
    prompts: int  # brought back by `keep_prompts`, or in place of the hook's reminder
    warnings: list[str]


class Turn(NamedTuple):
    """One message, in the host's own dialect."""

    message: Json
    is_injected: bool = False  # the host wrote all of it
    is_summary: bool = False
    is_redacted: bool = False
    is_unchanged: bool = False  # it and all before it are as the model first saw them


class Compaction(NamedTuple):
    block: str
    tokens: int  # of the context just before it


class Conversation(NamedTuple):
    turns: list[Turn]
    undone: list[str]
    withdrawn: list[str]  # compactions whose summaries may quote what was retired by hand
    summary_replies: set[str]  # of all its compactions, shown or not
    prompts: int
    unestimated_tokens: int | None  # what the provider counted beyond the messages
    fullest: Compaction | None  # of the host's own compactions
    largest_request: int


def choose(
    opened: OpenSession, at: When | None, before: str | None, *, keep_prompts: bool
) -> Conversation:
    """The view at a moment, less what has been swept or retired by hand since."""
    now, past = opened.session, as_of(opened, at).session
    retired = withdrawn.retired_by_hand(now)
    taken_out = runs.union(retired, runs.union(now.summary_copies, past.summary_copies))
    places = runs.difference(past.live, taken_out)

    def is_spoiled(block: Block) -> bool:
        return block.id in now.excluded or withdrawn.may_quote(now, block, retired)

    is_to_undo = _undoing(now, before)
    shown = list(_in_force(now, past.shown_blocks, is_spoiled))
    unfolded = list(_in_force(now, shown, lambda block: is_spoiled(block) or is_to_undo(block)))
    blocks = shown if keep_prompts else unfolded
    items = [item for item in past.items(places, blocks) if item.body]
    items = _as_first_sent(opened, past, items)
    hidden = runs.intersection(places, hidden_by(blocks))
    asked_for = runs.difference(hidden, hidden_by(unfolded) if before else ())
    asked_for = asked_for if keep_prompts else ()
    items = _without_cut_copies(opened, items, runs.difference(hidden, asked_for))
    said, reminded = _without_reminders(opened, items, _turns(opened, items, retired))
    prompts = _prompts(opened, past, hidden, asked_for, reminded, items)
    turns = _with_prompts(past, said, prompts, blocks)

    undone = _undone(now, past.shown_blocks, blocks)
    # The count from before a compaction is the one that was taken of these very messages.
    counted = opened.at(now.record_of(undone[0].id).version - 1).session if undone else past
    requests = [event for event, _ in opened.index.requests(now.last_request.n)]
    counts = [(r.usage.input_tokens, r.estimate) for r in requests if r.usage.input_tokens]
    unestimated = counted.last_request.unestimated_tokens
    if unestimated is None and counts:  # the moment is ahead of the first count
        unestimated = counts[0][0] - counts[0][1]
    return Conversation(
        turns,
        undone=[block.id for block in undone],
        withdrawn=_withdrawn(opened, past, retired),
        summary_replies=summary_replies.texts_for(opened, (r.block for r in compactions(opened))),
        prompts=len(prompts),
        unestimated_tokens=unestimated,
        fullest=max(_host_compactions(opened), key=lambda each: each.tokens, default=None),
        largest_request=max((tokens for tokens, _ in counts), default=0),
    )


# Blocks


def _undoing(session: SessionAggregate, block_id: str | None) -> Callable[[Block], bool]:
    """Picks that block, and each later one that would still hide its messages."""
    if block_id is None:
        return lambda _: False
    named = session.record_of(block_id)

    def is_later(block: Block) -> bool:
        return session.record_of(block.id).version > named.version

    return lambda block: block.id == block_id or (block.overlaps(named.block) and is_later(block))


def _in_force(
    session: SessionAggregate, blocks: Iterable[Block], is_off: Callable[[Block], bool]
) -> Iterator[Block]:
    """A block that is off gives way to those that it was built from."""
    pending = list(blocks)
    while pending:
        block = pending.pop()
        if not is_off(block):
            yield block
            continue
        children = session.children_of(block)
        while children:
            child = children.pop()
            if session.cause_of(child) == "manual":
                children += session.children_of(child)
            else:
                pending.append(child)


def _undone(session: SessionAggregate, shown: list[Block], left: list[Block]) -> list[Block]:
    """The blocks that were shown, or lay beneath those, and no longer count. Oldest first."""
    pending, undone = list(shown), {}
    while pending:
        if (block := pending.pop()) not in left and block.id not in undone:
            undone[block.id] = block
            pending += session.children_of(block)
    return sorted(undone.values(), key=lambda block: session.record_of(block.id).version)


def _withdrawn(opened: OpenSession, past: SessionAggregate, retired: Runs) -> list[str]:
    return [
        block.id
        for block, _, version in compactions(opened)
        if version <= past.version and withdrawn.is_withdrawn(opened.session, block, retired)
    ]


def _host_compactions(opened: OpenSession) -> Iterator[Compaction]:
    for block, _, version in compactions(opened):
        if block.is_from_a_source:
            before = opened.at(version - 1)
            yield Compaction(block.id, context_tokens(before.session, before.live_view.tokens))


# Messages


def _as_first_sent(opened: OpenSession, past: SessionAggregate, items: list[Item]) -> list[Item]:
    """An import records a huge output whole, and then the short form that the model got.

    A moment can fall between the two.
    """
    replies = [position for position, item in enumerate(items) if item.role == "assistant"]
    unsent = replies[-1] if replies else 0
    last = min(opened.session.version, past.version + _EVENTS_TO_NEXT_REPLY)
    forms: dict[Place, Item] = {}
    for stamped in opened.storage.log.events(past.id, past.version, last):
        messages = stamped.event.messages if isinstance(stamped.event, MessagesRecorded) else ()
        if any(message.role == "assistant" and not message.replaces for message in messages):
            break
        forms = {m.replaces: m for m in messages if m.replaces and m.body} | forms
    return items[:unsent] + [
        item if isinstance(item, Block) or item.replaces else forms.get(item.place, item)
        for item in items[unsent:]
    ]


def _turns(opened: OpenSession, items: Sequence[Item], retired: Runs) -> list[Turn]:
    session, turns = opened.session, []
    versions = [record.version for record in opened.index.blocks()]
    last_unfolded = opened.at(versions[0] if versions else session.version).session.last_number
    first_gap = min(map(session.order.rank, runs.numbers(retired)), default=None)
    is_unchanged = True
    for item, body in zip(items, opened.content.bodies_of(items), strict=True):
        is_redacted = bool(item.body) and (
            owner_of(item) in session.erasures or body.digest != item.body
        )
        if isinstance(item, Block):
            is_unchanged = False
            turns.append(Turn(body.value(), True, True, is_redacted))
            continue
        is_after_a_gap = first_gap is not None and session.order.rank(item.place) > first_gap
        if is_redacted or is_after_a_gap or item.replaces or item.number > last_unfolded:
            is_unchanged = False
        message = own_calls.emptied(original := body.value(), opened.content.dialect)
        is_unchanged = is_unchanged and message is original
        is_injected = item.injected == EVERY_PART
        turns.append(Turn(message, is_injected, False, is_redacted, is_unchanged))
    return turns


def _without_cut_copies(opened: OpenSession, items: list[Item], still_hidden: Runs) -> list[Item]:
    """Such a copy stays only where it is all that the model will have of a prompt."""
    originals = cut_copies.originals_of(opened, [i for i in items if isinstance(i, Message)])
    needless = {
        number
        for number, whole in originals.items()
        if cut_copies.is_erased(opened, whole) or not runs.contains(still_hidden, whole.place)
    }
    return [item for item in items if isinstance(item, Block) or item.number not in needless]


def _without_reminders(
    opened: OpenSession, items: Sequence[Item], turns: Sequence[Turn]
) -> tuple[list[tuple[Item, Turn]], dict[Place, Reminded]]:
    """Also gives the prompts that they quote. One that this session lacks takes their place."""
    said: list[tuple[Item, Turn]] = []
    reminded: dict[Place, Reminded] = {}
    inherited: set[str] = set()
    for item, turn in zip(items, turns, strict=True):
        if not (reminder := old_reminders.text_of(opened, item, turn.message)):
            said.append((item, turn))
        for prompt in old_reminders.prompts_in(opened, reminder):
            if prompt.original:
                reminded[prompt.original.place] = prompt
            elif prompt.quotation not in inherited:
                inherited.add(prompt.quotation)
                said.append((item, Turn(opened.content.dialect.user_message(prompt.quotation))))
    return said, reminded


def _prompts(
    opened: OpenSession,
    past: SessionAggregate,
    hidden: Runs,
    asked_for: Runs,
    reminded: dict[Place, Reminded],
    shown: Sequence[Item],
) -> dict[Place, Turn]:
    """Only what the person typed, without the files and images that came with it."""

    def typed(items: Iterable[Item]) -> dict[Place, str]:
        texts: dict[Place, list[str]] = {}
        for one in requests_among(opened, [item for item in items if isinstance(item, Message)]):
            texts.setdefault(one.message.place, []).append(one.text)
        return {place: "\n".join(pieces) for place, pieces in texts.items()}

    wanted = runs.union(asked_for, runs.intersection(hidden, runs.of(reminded)))
    still_there, prompts = set(typed(shown).values()), {}
    for place, text in typed(past.messages_at(wanted)).items():
        if text not in still_there:
            words = text if runs.contains(asked_for, place) else reminded[place].as_much_of(text)
            prompts[place] = Turn(opened.content.dialect.user_message(words))
    return prompts


def _with_prompts(
    session: SessionAggregate,
    said: Sequence[tuple[Item, Turn]],
    prompts: dict[Place, Turn],
    blocks: Sequence[Block],
) -> list[Turn]:
    """Prompts go ahead of their summary, which then tells the model what has been done of them."""
    rank = session.order.rank
    # At one place there can stand a message, then prompts, and then a summary.
    placed = [
        ((rank(place_of(item)), 2 if isinstance(item, Block) else 0, 0), turn)
        for item, turn in said
    ]
    for place, turn in prompts.items():
        anchor = next(b.anchor for b in blocks if b.hides and runs.contains(b.covers, place))
        placed.append(((min(rank(place), rank(anchor)), 1, rank(place)), turn))
    return [turn for _, turn in sorted(placed, key=lambda pair: pair[0])]
