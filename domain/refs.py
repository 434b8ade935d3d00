"""Refs: how they are spelled, what they name, and which are in use."""

import re

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.errors import InvalidInput, StaleRef
from foldbook.domain.ids import Owner, Ref
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs, RunsOf
from foldbook.domain.values import LEFT_BEHIND, Block, Item

_SPELLING = re.compile(r"([mb])0*([0-9]{1,15})", re.IGNORECASE)
_CITATION = re.compile(r"(?<![a-z0-9])m([0-9]{1,15})(?![a-z0-9])", re.IGNORECASE)


def spell(ref: Ref) -> str:
    return f"m{ref:05d}"


def name_of(item: Item) -> str:
    return item.id if isinstance(item, Block) else spell(item.ref)


def name_of_owner(session: SessionAggregate, owner: Owner) -> str:
    """A ref, a block's id, "title" or "system"."""
    kind, _, name = owner.partition(" ")
    if kind == "message":
        return name_of(session.message(int(name)))
    return name or kind


def parse(text: str) -> Ref | str:
    """A message's ref as a number, or a block's id. Case and padding do not matter."""
    if not isinstance(text, str) or not text.strip() or not text.strip().isprintable():
        raise InvalidInput(f"{text!r:.60} is not a ref. Refs look like m00007 or b1.")
    match = _SPELLING.fullmatch(text.strip())
    if match is None:
        return text.strip()
    return Ref(int(match[2])) if match[1] in "mM" else f"b{match[2]}"


def block_id_in(text: str) -> str:
    ref = parse(text)
    if isinstance(ref, int):
        raise InvalidInput(f"{spell(ref)} is a message, where a block such as b1 belongs.")
    return ref


def cited_in(text: str) -> RunsOf[Ref]:
    return runs.of(Ref(int(digits)) for digits in _CITATION.findall(text))


def look_up(session: SessionAggregate, text: str) -> Item:
    """The message or block that `text` names, whether or not it is in the view."""
    ref = parse(text)
    if isinstance(ref, str):
        record = session.index.block(ref)
        if record and record.cause != "left-behind":
            return record.block
    elif number := session.index.number_of(ref):
        message = session.message(number)
        if message.role != LEFT_BEHIND:
            return message
    name = ref if isinstance(ref, str) else spell(ref)
    view = session.shown_items
    extent = f"; its view runs from {name_of(view[0])} to {name_of(view[-1])}" if view else ""
    raise StaleRef(session.id, name, "unknown", f"was never issued in session {session.id}{extent}")


def places_in_use(session: SessionAggregate) -> Runs:
    """The places whose refs are taken: those in the conversation, or under a shown block."""
    covered = runs.merged(run for block in session.shown_blocks for run in block.covers)
    return runs.difference(runs.union(session.live, covered), session.summary_copies)
