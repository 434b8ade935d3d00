"""A session's working set, and how each event changes it. Applying a fact never refuses it."""

from dataclasses import dataclass, field

from foldbook.domain import events
from foldbook.domain.positions import runs
from foldbook.domain.positions.order import Insertion
from foldbook.domain.positions.runs import Runs
from foldbook.domain.timing import Timing
from foldbook.domain.values import Block, Digest, Erasure, Message, Owner, Profile, Secret


@dataclass(slots=True)
class State:
    """All that a snapshot holds: numbers, runs of numbers and the active blocks."""

    id: str
    version: int = 0
    profile: Profile = field(default_factory=Profile)
    live: Runs = ()
    live_count: int = 0
    insertions: list[Insertion] = field(default_factory=list)
    current_message_at: dict[int, int] = field(
        default_factory=dict
    )  # places whose message was replaced
    pins: Runs = ()
    blocks: dict[str, Block] = field(default_factory=dict)  # active, swept or not
    excluded: dict[str, Runs] = field(default_factory=dict)  # swept blocks, with their copies
    redactions: dict[Digest, Digest] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)  # fingerprints, before and after those
    secrets: tuple[Secret, ...] = ()
    erasures: dict[Owner, Erasure] = field(default_factory=dict)
    last_number: int = 0
    last_ref: int = 0
    last_block: int = 0
    timing: Timing = field(default_factory=Timing)


def evolve(state: State, event: events.Event) -> None:
    state.version += 1
    match event:
        case events.MessagesRecorded():
            _record(state, event.messages)
        case events.MessagesRetired():
            state.live = runs.difference(state.live, event.places)
            state.live_count = runs.count(state.live)
        case events.MessagesRestored():
            state.live = runs.union(state.live, event.places)
            state.live_count = runs.count(state.live)
            for place, number in event.current_message_at.items():
                state.current_message_at[place] = number
                if number == place:
                    del state.current_message_at[place]
        case events.MessagesPinned():
            state.pins = runs.union(state.pins, event.places)
        case events.MessagesUnpinned():
            state.pins = runs.difference(state.pins, event.places)
        case events.BlockCommitted():
            _exchange(state, event.block.children, (event.block,))
            state.last_block = max(state.last_block, block_number(event.block.id))
        case events.BlockDeactivated():
            _exchange(state, (event.block_id,), event.returns)
        case events.BlockReactivated():
            _exchange(state, event.absorbs, (event.block,))
        case events.OrphansExcluded():
            for finding in event.findings:
                state.excluded[finding.block] = event.summary_copies.get(finding.block, ())
        case events.SummaryCopiesHidden():
            for block_id, places in event.summary_copies.items():
                state.excluded[block_id] = runs.union(state.excluded.get(block_id, ()), places)
        case events.OrphansRestored():
            for block_id in event.block_ids:
                state.excluded.pop(block_id, None)
        case events.BodiesRedacted():
            state.redactions = _chained(state.redactions, event.digests)
            state.aliases = _chained(state.aliases, event.fingerprints)
            state.secrets += event.secrets
        case events.ContentErased():
            state.erasures = state.erasures | event.erasures
        case events.SessionDescribed():
            state.profile = event.profile
        case events.SessionForked():
            lineage = {"parent": event.parent, "fork_point": event.fork_point}
            state.profile = state.profile.model_copy(update=lineage)


def block_number(block_id: str) -> int:
    """The 7 of `b7`, or 0 for an imported id of another shape."""
    digits = block_id[1:]
    return int(digits) if block_id[:1] == "b" and digits.isdecimal() and len(digits) < 16 else 0


def _record(state: State, messages: tuple[Message, ...]) -> None:
    no_places = []
    for message in messages:
        if message.ref > state.last_ref:
            state.last_ref = message.ref
        if message.replaces:
            state.current_message_at[message.replaces] = message.number
            no_places.append(message.number)
        elif message.body is None:
            no_places.append(message.number)
        if message.before:
            first = message.number
            if state.insertions and state.insertions[-1][1:] == (first - 1, message.before):
                first = state.insertions.pop()[0]
            state.insertions.append((first, message.number, message.before))
    state.last_number = messages[-1].number
    recorded: Runs = ((messages[0].number, state.last_number),)
    if no_places:
        recorded = runs.difference(recorded, runs.of(no_places))
    state.live = runs.union(state.live, recorded)
    state.live_count += len(messages) - len(no_places)


def _exchange(state: State, leaving: tuple[str, ...], entering: tuple[Block, ...]) -> None:
    for block_id in leaving:
        state.blocks.pop(block_id, None)
    state.blocks.update((block.id, block) for block in entering)


def _chained(earlier: dict[str, str], later: dict[str, str]) -> dict[str, str]:
    if later.keys().isdisjoint(earlier.values()):
        return earlier | later
    return {old: later.get(new, new) for old, new in earlier.items()} | later
