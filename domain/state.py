"""A session's state, and how each event changes it. An event has happened, so none is refused."""

from dataclasses import dataclass, field
from typing import assert_never

from foldbook.domain import events
from foldbook.domain.ids import (
    NO_NUMBER,
    NO_REF,
    NO_VERSION,
    Digest,
    Number,
    Owner,
    Place,
    Ref,
    Version,
)
from foldbook.domain.positions import runs
from foldbook.domain.positions.order import Insertion
from foldbook.domain.positions.runs import Runs
from foldbook.domain.timing import Timing
from foldbook.domain.values import (
    Block,
    CacheMarker,
    Checkpoint,
    Erasure,
    LastRequest,
    Message,
    Profile,
    Secret,
    block_number,
)

_CHECKPOINTS_KEPT = 8
_REWRITING = (
    events.MessagesRetired,
    events.MessagesRestored,
    events.BodiesRedacted,
    events.ContentErased,
)
NO_REQUEST = LastRequest()


@dataclass(slots=True)
class State:
    """All that a snapshot holds. Its size follows the live view, and not the history."""

    id: str
    version: Version = NO_VERSION
    profile: Profile = field(default_factory=Profile)
    timing: Timing = field(default_factory=Timing)
    log_bytes: int = 0  # of all its events

    # The conversation
    live: Runs = ()  # its places, folded ones included
    live_count: int = 0
    insertions: list[Insertion] = field(default_factory=list)
    current_message_at: dict[Place, Number] = field(default_factory=dict)  # where one was replaced
    pins: Runs = ()
    rewritten_at: Version = NO_VERSION  # since then, it has at most grown at its end

    # Blocks
    blocks: dict[str, Block] = field(default_factory=dict)  # the active ones, swept or not
    excluded: dict[str, Runs] = field(default_factory=dict)  # swept, with copies of their summaries

    # How the view differs from the messages as they were recorded
    cache_markers: tuple[CacheMarker, ...] | None = None  # those of the last synced history
    markers_upto: Number = NO_NUMBER  # messages after this one were appended, and keep their own
    stale_thinking: Runs = ()
    ever_stale: Runs = ()  # a host may hold any of these without its thinking
    checkpoints: tuple[Checkpoint, ...] = ()

    last_request: LastRequest = NO_REQUEST

    # What stands in for text that is gone
    redactions: dict[Digest, Digest] = field(default_factory=dict)
    redacted_fingerprints: dict[str, str] = field(default_factory=dict)
    secrets: tuple[Secret, ...] = ()
    erasures: dict[Owner, Erasure] = field(default_factory=dict)

    # What has been issued
    last_number: Number = NO_NUMBER
    last_ref: Ref = NO_REF
    last_block: int = 0

    # What the look-up tables must hold, so that a missing row is noticed
    blocks_committed: int = 0
    ever_swept: list[str] = field(default_factory=list)
    last_renumbered: tuple[Ref, Number] | None = None
    last_key: Digest | None = None


def evolve(state: State, event: events.Event) -> None:  # noqa: C901  # one case for each event
    state.version = Version(state.version + 1)
    if _rewrites(state, event):
        state.rewritten_at = state.version
    match event:
        case events.MessagesRecorded():
            _record(state, event.messages)
            if event.key:
                state.last_key = event.key.digest
            if event.cache_markers is not None:
                state.cache_markers, state.markers_upto = event.cache_markers, state.last_number
        case events.MessagesRetired():
            _set_live(state, runs.difference(state.live, event.places))
        case events.MessagesRestored():
            _restore(state, event)
        case events.MessagesPinned():
            state.pins = runs.union(state.pins, event.places)
        case events.MessagesUnpinned():
            state.pins = runs.difference(state.pins, event.places)
        case events.BlockCommitted():
            _commit(state, event.block)
        case events.BlockDeactivated():
            _swap_blocks(state, (event.block_id,), event.returns)
        case events.BlockReactivated():
            _swap_blocks(state, event.absorbs, (event.block,))
        case events.OrphansExcluded():
            for finding in event.findings:
                state.excluded[finding.block] = event.summary_copies.get(finding.block, ())
            state.ever_swept = sorted({*state.ever_swept, *state.excluded})
        case events.SummaryCopiesHidden():
            for block_id, places in event.summary_copies.items():
                state.excluded[block_id] = runs.union(state.excluded.get(block_id, ()), places)
        case events.OrphansRestored():
            for block_id in event.block_ids:
                state.excluded.pop(block_id, None)
        case events.BodiesRedacted():
            state.redactions = _chained(state.redactions, event.digests)
            state.redacted_fingerprints = _chained(state.redacted_fingerprints, event.fingerprints)
            state.secrets += event.secrets
        case events.ContentErased():
            state.erasures = state.erasures | event.erasures
        case events.SessionStarted() | events.SessionDescribed():
            state.profile = event.profile
        case events.ThinkingChecked():
            state.stale_thinking = event.stale
            state.ever_stale = runs.union(state.ever_stale, event.stale)
            if event.given_up:
                state.checkpoints = (*state.checkpoints, event.given_up)[-_CHECKPOINTS_KEPT:]
        case events.RequestSent():
            state.last_request = _after_request(state.last_request, event)
        case events.SessionForked():
            lineage = {"parent": event.parent, "fork_point": event.fork_point}
            state.profile = state.profile.model_copy(update=lineage)
        case _:
            assert_never(event)


def _rewrites(state: State, event: events.Event) -> bool:
    """Whether a history that was equal to the conversation may no longer be equal to its start."""
    if isinstance(event, events.MessagesRecorded):
        return any(message.before or message.replaces for message in event.messages)
    if isinstance(event, events.SessionDescribed):
        return event.profile.dialect != state.profile.dialect
    return isinstance(event, _REWRITING)


def _after_request(last: LastRequest, event: events.RequestSent) -> LastRequest:
    counted = event.usage.input_tokens
    unestimated = counted - event.estimate if counted else last.unestimated_tokens
    return LastRequest(event.n, event.model or last.model, unestimated)


def _record(state: State, messages: tuple[Message, ...]) -> None:
    without_a_place = []  # replacements, and messages whose text a source did not keep
    for message in messages:
        if message.ref > state.last_ref:
            state.last_ref = message.ref
        if int(message.ref) != message.number:
            state.last_renumbered = (message.ref, message.number)
        if message.replaces:
            state.current_message_at[message.replaces] = message.number
        if message.replaces or message.body is None:
            without_a_place.append(Place(message.number))
        if message.before:
            _insert(state, Place(message.number), message.before)
    state.last_number = messages[-1].number
    recorded = runs.span(messages[0].number, state.last_number)
    if without_a_place:
        recorded = runs.difference(recorded, runs.of(without_a_place))
    state.live = runs.union(state.live, recorded)
    state.live_count += len(messages) - len(without_a_place)


def _insert(state: State, place: Place, before: Place) -> None:
    first = place
    if state.insertions and state.insertions[-1][1:] == (place - 1, before):
        first = state.insertions.pop()[0]  # it continues the last insertion
    state.insertions.append((first, place, before))


def _restore(state: State, event: events.MessagesRestored) -> None:
    _set_live(state, runs.union(state.live, event.places))
    for place, number in event.current_message_at.items():
        if Place(number) == place:  # its first message, which needs no entry
            state.current_message_at.pop(place, None)
        else:
            state.current_message_at[place] = number


def _commit(state: State, block: Block) -> None:
    if block.id not in state.blocks:  # an import commits an active block again if it has changed
        state.blocks_committed += 1
    state.last_block = max(state.last_block, block_number(block.id))
    _swap_blocks(state, block.children, (block,))


def _set_live(state: State, places: Runs) -> None:
    state.live, state.live_count = places, runs.count(places)


def _swap_blocks(state: State, leaving: tuple[str, ...], entering: tuple[Block, ...]) -> None:
    for block_id in leaving:
        state.blocks.pop(block_id, None)
    state.blocks.update((block.id, block) for block in entering)


def _chained(earlier: dict[str, str], later: dict[str, str]) -> dict[str, str]:
    """If a led to b, and now b leads to c, both lead to c."""
    if later.keys().isdisjoint(earlier.values()):
        return earlier | later
    return {old: later.get(new, new) for old, new in earlier.items()} | later
