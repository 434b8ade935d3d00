"""Works out bili's last request from the history that it saved, which is that request's."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from foldbook.domain import requests
from foldbook.domain.blocks.orphans import base_id
from foldbook.domain.events import RequestSent, Stamped
from foldbook.domain.ids import Place
from foldbook.domain.values import Block, SentItem, Usage
from foldbook.formats.dialects.base import Json, object_at, text_of
from foldbook.formats.usage import storable
from foldbook.hosts.billion_context.blocks import ids_in
from foldbook.hosts.billion_context.match import SourceMessage
from foldbook.hosts.billion_context.saved import EXCLUSIONS, SavedSession
from foldbook.hosts.host import identifier
from foldbook.store.unit_of_work import UnitOfWork

_BLOCKLESS_CALLS_KEPT = 2  # so that the model sees that its latest attempts have failed


class _Row(NamedTuple):
    id: str
    place: Place
    body: Json

    @property
    def call_id(self) -> str:
        return text_of(self.body.get("toolCallId"))

    @property
    def is_compress_call(self) -> bool:
        return (self.body.get("contentType"), self.body.get("toolName")) == (
            "tool-call",
            "compress",
        )


class LastRequest:
    def __init__(self, work: UnitOfWork, saved: SavedSession) -> None:
        self._work = work
        self._saved = saved
        self._earlier: RequestSent | None = None
        self._earlier_items: list[SentItem] = []

    def note(self, stamped: Stamped) -> None:
        """Is told of each event of the earlier imports."""
        if isinstance(stamped.event, RequestSent):
            self._earlier = stamped.event
            requests.follow(self._earlier_items, stamped.event)

    def record(self, entries: list[SourceMessage], blocks: Mapping[str, Block]) -> None:
        """Comes once the messages and blocks are in the ledger. `blocks` is by bili's ids."""
        work, saved, session = self._work, self._saved, self._work.session
        count = saved.stats.get("requests")
        has_history = not saved.folded and not saved.metadata.get("egressAuthority")
        if type(count) is not int or not 0 < count < 2**40 or not has_history:
            return
        if self._earlier and count <= int(self._earlier.host_id or 0):
            if str(count) == self._earlier.host_id:
                work.run(requests.recount(session, self._earlier, _usage(saved)))
            return
        rows = [
            _Row(entry.id, entry.place, entry.parsed.body.value())
            for entry in entries
            if entry.parsed and not entry.retired_at
        ]
        items: list[SentItem] = []
        for sent in _sent(rows, saved):
            if isinstance(sent, _Row):
                items.append(session.message_at(sent.place).number)
            elif (block := blocks.get(sent)) and block.summary:
                items.append(block.id)
        if items:
            view = session.items(session.live, list(session.blocks.values()))
            estimate = sum(item.tokens for item in view)
            facts = requests.RequestFacts(
                session.version, estimate, str(count), usage=_usage(saved)
            )
            work.run(requests.record(session, facts, items, self._earlier_items))


def _usage(saved: SavedSession) -> Usage:
    """Later builds put estimates in the same field, and say which it holds."""
    origin = saved.stats.get("lastInputTokensSource", "usage" if saved.is_early_build else None)
    return (
        storable(Usage(saved.stats.get("lastInputTokens") or None))
        if origin == "usage"
        else Usage()
    )


def _sent(rows: list[_Row], saved: SavedSession) -> Iterator[_Row | str]:
    """The messages that were sent, and among them the ids of the blocks whose summary was."""
    excluded = object_at(saved.metadata, EXCLUSIONS)
    active = [
        block
        for block in saved.blocks
        if block.get("active", True) and text_of(block.get("blockId")) not in excluded
    ]
    covered = {base_id(i) for block in active for i in ids_in(block, "effectiveMessageIds")}
    # Providers refuse a conversation without a user message, so the first is sent even if covered.
    first_prompt = next((row for row in rows if row.body.get("role") == "user"), None)
    hidden = {row.place for row in rows if base_id(row.id) in covered and row is not first_prompt}
    uncovered = [row for row in rows if row.place not in hidden]
    spent = _spent_calls(uncovered, saved.blocks, active) | _split_calls(rows, uncovered)
    kept = {row.place: row for row in uncovered if row.call_id not in spent}
    calls = {row.call_id for row in kept.values() if row.is_compress_call}
    summarised = [block for block in active if _has_own_message(block, calls, saved)]
    summaries = _by_first_covered(summarised, rows)
    for position, row in enumerate(rows):
        yield from summaries.get(position, ())
        if row.place in kept:
            yield row


def _spent_calls(rows: list[_Row], blocks: list[Json], active: list[Json]) -> set[str]:
    """The ids of the compress calls that bili takes out, together with their results."""
    calls = [row.call_id for row in rows if row.is_compress_call and row.call_id]
    of_blocks = set(map(_call_of, blocks))
    blockless = [call for call in calls if call not in of_blocks]
    return set(calls).difference(map(_call_of, active), blockless[-_BLOCKLESS_CALLS_KEPT:])


def _split_calls(rows: list[_Row], uncovered: list[_Row]) -> set[str]:
    """The ids of the calls of which a block covers only the call, or only the result."""

    def halves(among: list[_Row]) -> set[tuple[str, str]]:
        return {(row.call_id, text_of(row.body.get("contentType"))) for row in among if row.call_id}

    return {call_id for call_id, _ in halves(rows) - halves(uncovered)}


def _has_own_message(block: Json, sent_calls: set[str], saved: SavedSession) -> bool:
    """The model otherwise reads a summary only in the compress call that wrote it.

    Early builds count on that call even where the history lacks it, and the summary is then lost.
    """
    call = _call_of(block)
    if not call:
        return True
    # A plugin's call has reached bili under an id that bili made up.
    is_carried = call in sent_calls or (call.startswith("plugin_") and bool(sent_calls))
    return not is_carried and not saved.is_early_build


def _by_first_covered(blocks: list[Json], rows: list[_Row]) -> dict[int, list[str]]:
    """The blocks' ids, by the position of the first message that each covers."""
    positions = {base_id(row.id): position for position, row in reversed(list(enumerate(rows)))}
    found: dict[int, list[str]] = defaultdict(list)
    for block in blocks:
        covered = map(base_id, ids_in(block, "effectiveMessageIds"))
        first = min((positions[base] for base in covered if base in positions), default=0)
        found[first].append(identifier(block.get("blockId")) or "")
    return found


def _call_of(block: Json) -> str:
    return text_of(block.get("compressCallId"))
