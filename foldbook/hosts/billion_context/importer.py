"""Adds what has changed in a saved session to the ledger, in the order that it happened."""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from foldbook.app.commands import sweep
from foldbook.app.commands.foreign_summaries import hide_summary_copies
from foldbook.domain import imports
from foldbook.domain.blocks import orphans
from foldbook.domain.errors import InvalidInput
from foldbook.domain.ids import NO_PLACE
from foldbook.domain.messages import Placement
from foldbook.domain.positions import runs
from foldbook.domain.refs import spell
from foldbook.domain.settings import configure
from foldbook.formats.dialects.base import Json, object_at, text_of
from foldbook.formats.message import name
from foldbook.formats.tokens import TokenCounter
from foldbook.hosts.billion_context import SOURCE
from foldbook.hosts.billion_context.blocks import BlockReader
from foldbook.hosts.billion_context.last_request import LastRequest
from foldbook.hosts.billion_context.match import SourceMessage, match
from foldbook.hosts.billion_context.saved import EXCLUSIONS, SavedSession
from foldbook.hosts.host import identifier, moment
from foldbook.hosts.sources import begin, move
from foldbook.store.unit_of_work import UnitOfWork


def tell(work: UnitOfWork, saved: SavedSession, counter: TokenCounter | None) -> str | None:
    if (saved.saved or 0) < (work.session.profile.source_saved or 0):
        return "the ledger already has a later state of this session"
    _Importer(work, saved, counter).tell()
    if saved.metadata.get("egressAuthority"):
        return "it is in egress mode, so only its history from before that is here"
    return None if work.session.profile.complete else "its transcript has gaps"


class _Importer:
    def __init__(self, work: UnitOfWork, saved: SavedSession, counter: TokenCounter | None) -> None:
        self._work = work
        self._counter = counter
        self._saved = saved
        self._request = LastRequest(work, saved)
        self._told = begin(work, SOURCE, self._request.note)
        self._entries = match(work.session, saved)
        self._blocks = BlockReader(work, saved, self._entries, counter)
        # New messages are placed by these. A bare ref's position in the line is only a guess, and
        # counts only where the source leaves messages out on purpose.
        self._recorded = [
            index
            for index, entry in enumerate(self._entries)
            if entry.place and (entry.parsed or saved.folded)
        ]
        self._end = saved.saved or work.at
        self._start = min(saved.created or self._end, self._end)
        self._agenda: list[tuple[int, Callable[[], None]]] = []
        self._payloads: dict[str, Json] = {}
        for position, payload in enumerate(saved.blocks, 1):
            if not (host_id := identifier(payload.get("blockId"))):
                raise InvalidInput(f"block {position} of session {saved.id} has no blockId")
            self._payloads[host_id] = payload

    def tell(self) -> None:
        work, saved, session = self._work, self._saved, self._work.session
        gaps_seen = session.profile.gaps_seen or saved.shows_gaps
        profile = {"title": work.keep_text(saved.title), "gaps_seen": gaps_seen}
        profile["complete"] = saved.complete and not gaps_seen
        if not session.version:
            work.at = self._start
            lineage = {"parent": saved.parent, "fork_point": saved.fork_point}
            origin = {"source": SOURCE, "dialect": SOURCE, "source_saved": saved.saved}
            work.run(configure(work.session, **profile, **lineage, **origin))
        self._plan_messages()
        self._plan_blocks()
        self._plan_retirements()
        for time, step in sorted(self._agenda, key=lambda entry: entry[0]):
            work.at = time
            step()
            work.spill()
        work.at = self._end
        self._pin(self._entries)
        self._follow_departures()
        self._follow_block_states()
        self._read_blocks_again()
        self._follow_exclusions()
        work.at = self._end
        self._request.record(self._entries, self._blocks.known)
        work.run(configure(work.session, **profile))
        if work.new_events:
            work.run(configure(work.session, source_saved=saved.saved))

    def _plan_messages(self) -> None:
        # A bare ref has no time of its own, but is older than what follows or covers it.
        for payload in self._payloads.values():
            for entry in self._blocks.messages_under(payload):
                if entry.parsed is None and (time := moment(payload.get("createdAt"))):
                    entry.at = min(entry.at or time, time)
        # A message with no time was not there at the last import, if there was one.
        untimed = self._end if self._recorded else self._start
        following = self._end
        batches: dict[int, list[int]] = defaultdict(list)
        for index, entry in reversed(list(enumerate(self._entries))):
            own = entry.at or (untimed if entry.parsed else following)
            entry.at = following = own if entry.parsed else min(own, following)
            if not entry.place:
                batches[entry.at].append(index)
        self._agenda += [(at, partial(self._record, batch[::-1])) for at, batch in batches.items()]

    def _record(self, indexes: list[int]) -> None:
        work, entries = self._work, [self._entries[index] for index in indexes]
        placements = []
        for index, entry in zip(indexes, entries, strict=True):
            if entry.parsed:
                tokens = work.keep_message(entry.parsed, self._counter).tokens
                entry.facts = entry.facts._replace(tokens=tokens)
            later = bisect_right(self._recorded, index)
            before = (
                self._entries[self._recorded[later]].place
                if later < len(self._recorded)
                else NO_PLACE
            )
            placements.append(Placement(entry.facts, before, ref=entry.ref))
        messages = work.run(imports.add(work.session, placements))
        for index, entry, message in zip(indexes, entries, messages, strict=True):
            entry.place = message.place
            insort(self._recorded, index)
        self._pin(entries)
        hide_summary_copies(work, messages)

    def _pin(self, entries: list[SourceMessage]) -> None:
        protected = runs.of(entry.place for entry in entries if entry.protected)
        if pins := runs.difference(protected, self._told.pins):
            self._told.pins = runs.union(self._told.pins, pins)
            self._work.run(imports.pin(pins))

    def _plan_blocks(self) -> None:
        time = self._start
        for host_id, payload in self._payloads.items():
            if host_id in self._blocks.known:
                continue
            covered = (entry.at or 0 for entry in self._blocks.messages_under(payload))
            time = max(time, moment(payload.get("createdAt")) or self._end, *covered)
            self._agenda.append((time, partial(self._commit, host_id, payload)))

    def _read_blocks_again(self) -> None:
        """Whose a block is depends on the conversation as it is now, not as it was imported."""
        if self._payloads:
            self._blocks.set_other_conversations_aside()
        for host_id, payload in self._payloads.items():
            self._commit(host_id, payload)

    def _commit(self, host_id: str, payload: Json) -> None:
        session, old = self._work.session, self._blocks.known.get(host_id)
        if old and (old.id not in session.blocks or old.id in session.excluded):
            return
        block = self._blocks.read(host_id, payload)
        if not old or (old.body, old.covers, old.hides) != (block.body, block.covers, block.hides):
            self._blocks.known[host_id] = self._told.blocks[block.id] = block
            for child in block.children:
                self._told.blocks.pop(child, None)
            self._work.run(imports.commit(session, block))

    def _plan_retirements(self) -> None:
        batches: dict[int, list[SourceMessage]] = defaultdict(list)
        for entry in self._entries:
            if entry.retired_at and (
                not entry.place or runs.contains(self._told.live, entry.place)
            ):
                batches[max(entry.retired_at, entry.at or 0)].append(entry)
        self._agenda += [(at, partial(self._retire, batch)) for at, batch in batches.items()]

    def _retire(self, entries: list[SourceMessage]) -> None:
        move(self._work, runs.of(entry.place for entry in entries), (), "removed")

    def _follow_departures(self) -> None:
        """Messages that have come back to the source, or have vanished from it."""
        work, saved, told = self._work, self._saved, self._told
        rows = [entry for entry in self._entries if entry.parsed]
        old = runs.span(1, told.last_number)
        live = runs.intersection(runs.of(s.place for s in rows if not s.retired_at), old)
        missing = work.session.messages_at(
            runs.difference(told.live, runs.of(s.place for s in rows))
        )
        if saved.folded:  # what is under a block, or older than all the rest, is merely left out
            rank = work.session.order.rank
            oldest = min((rank(entry.place) for entry in rows), default=float("inf"))
            covered = {
                s.place for p in self._payloads.values() for s in self._blocks.messages_under(p)
            }
            missing = [
                message
                for message in missing
                if spell(message.ref) in saved.dead_refs
                or (rank(message.place) > oldest and message.place not in covered)
            ]
        gone = runs.of(message.place for message in missing)
        move(work, gone, runs.difference(live, told.live), "removed")

    def _follow_block_states(self) -> None:
        work, told = self._work, self._told
        ever_swept = work.session.ever_swept
        for host_id, block in self._blocks.known.items():
            # bili deletes a block once it is excluded, and an unsweep must still find it.
            if host_id not in self._payloads and block.id in ever_swept:
                continue
            active = host_id in self._payloads and self._payloads[host_id].get("active", True)
            if active and block.id not in told.blocks:
                work.run(imports.switch_on(work.session, block))
            elif not active and block.id in told.blocks:
                work.run(imports.switch_off(work.session, block, "source"))

    def _follow_exclusions(self) -> None:
        work, session = self._work, self._work.session
        excluded = object_at(self._saved.metadata, EXCLUSIONS)
        last_sweeps = session.index.last_sweeps()
        for host_id, block in self._blocks.known.items():
            swept, version = block.id in session.excluded, last_sweeps.get(block.id)
            if version and not work.opened.storage.log.event_at(session.id, version).is_imported:
                continue  # somebody has decided this here
            if host_id in excluded and not swept:
                entry = object_at(excluded, host_id)
                work.at = moment(entry.get("at")) or self._end
                work.reason = name(text_of(entry.get("reason"))[:500]) or None
                sweep.exclude(work, orphans.judge(session, [block]))
                work.reason = None
            elif swept and host_id not in excluded:
                work.run(orphans.restore(session, [block.id], version))
