"""Refs: how they are spelled, which are in use, and which to issue next."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.errors import InvalidInput, RefsExhausted, StaleRef
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import LEFT_BEHIND, Block, Item, Message, Owner

_SPELLING = re.compile(r"([mb])0*([0-9]{1,15})", re.IGNORECASE)
_CITATION = re.compile(r"(?<![a-z0-9])m([0-9]{1,15})(?![a-z0-9])", re.IGNORECASE)


def spell(ref: int) -> str:
    return f"m{ref:05d}"


def name_of(item: Item) -> str:
    return item.id if isinstance(item, Block) else spell(item.ref)


def name_of_owner(session: SessionAggregate, owner: Owner) -> str:
    """A ref, a block's id, "title" or "system"."""
    kind, _, name = owner.partition(" ")
    if kind == "message":
        return name_of(session.index.messages([int(name)])[0])
    return name or kind


def parse(text: str) -> int | str:
    """A message's ref as a number, or a block's id. Case and padding do not matter."""
    if not isinstance(text, str) or not text.strip() or not text.strip().isprintable():
        raise InvalidInput(f"{text!r:.60} is not a ref. Refs look like m00007 or b1.")
    match = _SPELLING.fullmatch(text.strip())
    if match is None:
        return text.strip()
    return int(match[2]) if match[1] in "mM" else f"b{match[2]}"


def block_id_in(text: str) -> str:
    ref = parse(text)
    if isinstance(ref, int):
        raise InvalidInput(f"{spell(ref)} is a message, where a block such as b1 belongs.")
    return ref


def cited_in(text: str) -> Runs:
    return runs.of(int(digits) for digits in _CITATION.findall(text))


def look_up(session: SessionAggregate, text: str) -> Item:
    """The message or block that `text` names, whether or not it is in the view."""
    ref = parse(text)
    if isinstance(ref, str):
        record = session.index.block(ref)
        if record and record.state != "left-behind":
            return record.block
    elif number := session.index.number_of(ref):
        (message,) = session.index.messages([number])
        if message.role != LEFT_BEHIND:
            return message
    name = ref if isinstance(ref, str) else spell(ref)
    view = session.view
    extent = f"; its view runs from {name_of(view[0])} to {name_of(view[-1])}" if view else ""
    raise StaleRef(session.id, name, "unknown", f"was never issued in session {session.id}{extent}")


def in_use(session: SessionAggregate) -> list[Message]:
    """The ref map: messages in the view or under a shown block, in reading order."""
    covered = runs.merged(run for block in session.shown_blocks for run in block.covers)
    places = runs.difference(runs.union(session.live, covered), session.summary_copies)
    return session.messages_at(session.order.arrange(places))


def issue(session: SessionAggregate, count: int) -> Sequence[int]:
    """The next `count` refs: new numbers while they last, then the lowest released ones."""
    capacity = session.profile.ref_capacity
    if capacity is None or session.last_ref + count <= capacity:
        return range(session.last_ref + 1, session.last_ref + 1 + count)
    fresh = range(session.last_ref + 1, capacity + 1)
    taken = {message.ref for message in in_use(session)}
    # An unsweep or a deactivation can bring these back into the view without a new ref.
    taken.update(message.ref for message in session.messages_at(session.summary_copies))
    for block in session.blocks.values():
        taken.update(runs.numbers(block.summary.cites if block.summary else ()))
    released = (ref for ref in range(1, session.last_ref + 1) if ref not in taken)
    refs = [*fresh, *islice(released, count - len(fresh))]
    if len(refs) < count:
        raise RefsExhausted(session.id, capacity)
    return refs


def still_own_refs(session: SessionAggregate, messages: Iterable[Message]) -> bool:
    """Whether none of these messages has lost its ref to a later one."""
    capacity = session.profile.ref_capacity
    if capacity is None or session.last_number <= capacity:
        return True
    return all(session.index.number_of(message.ref) == message.number for message in messages)
