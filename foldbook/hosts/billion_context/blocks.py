"""Reads bili's blocks, which name what they cover by message id."""

from collections import defaultdict

from foldbook.app.commands.fold import summary_writer
from foldbook.domain.blocks import build
from foldbook.domain.blocks.build import next_block_id
from foldbook.domain.blocks.orphans import base_id, is_majority, own_messages
from foldbook.domain.ids import NO_PLACE, Place
from foldbook.domain.positions import runs
from foldbook.domain.refs import parse
from foldbook.domain.values import TOP_TIER, Block
from foldbook.formats.dialects.base import Json, text_of
from foldbook.formats.tokens import TokenCounter
from foldbook.hosts.billion_context.match import SourceMessage
from foldbook.hosts.billion_context.saved import (
    SUMMARY_ROW,
    SavedSession,
    ids_under_any_scheme,
    without_copy_number,
)
from foldbook.hosts.host import identifier
from foldbook.store.unit_of_work import UnitOfWork


def ids_in(payload: Json, field: str) -> list[str]:
    listed = payload.get(field)
    return list(filter(None, map(identifier, listed))) if isinstance(listed, list) else []


class BlockReader:
    def __init__(
        self,
        work: UnitOfWork,
        saved: SavedSession,
        entries: list[SourceMessage],
        counter: TokenCounter | None,
    ) -> None:
        self._work = work
        self._counter = counter
        self._saved = saved
        records = work.session.index.blocks()
        self.known = {r.block.host_id: r.block for r in records if r.block.host_id}
        self._taken = {record.block.id for record in records}
        self._entries: dict[str, list[SourceMessage]] = defaultdict(list)
        for entry in entries:
            self._entries[base_id(entry.id)].append(entry)
        # A message that an earlier import kept is the session's own, whatever the source has now.
        lined = {entry.place for entry in entries}
        self._held = {base_id(entry.id) for entry in entries if entry.parsed}
        self._rows = [entry for entry in entries if entry.parsed]
        self._own = self._held
        self._former_ids: set[str] | None = None
        self._inherited = set(map(base_id, saved.inherited))
        for message in work.session.all_messages():
            if message.body and message.host_id:
                self._held.add(base := base_id(message.host_id))
                if message.place not in lined:
                    self._entries[base].append(
                        SourceMessage(message.host_id, None, place=message.place)
                    )

    def set_other_conversations_aside(self) -> None:
        """Stops counting messages that left with another conversation as this one's."""
        session = self._work.session
        self._own = {base_id(m.host_id) for m in own_messages(session) if m.host_id}

    def messages_under(self, payload: Json) -> list[SourceMessage]:
        bases = dict.fromkeys(map(base_id, ids_in(payload, "effectiveMessageIds")))
        return [entry for base in bases for entry in self._entries.get(base, ())]

    def read(self, host_id: str, payload: Json) -> Block:
        """The block, once the messages that it covers are in the ledger."""
        work, session = self._work, self._work.session
        block_id = self._id_for(host_id)
        claims = ids_in(payload, "effectiveMessageIds")
        overlap = sum(base_id(claim) in self._own for claim in claims)
        inherited = sum(base_id(claim) in self._inherited for claim in claims)
        hides = is_majority(max(overlap, inherited), len(claims))
        entries = self.messages_under(payload)
        covers = runs.of(entry.place for entry in entries)
        tier, topic = payload.get("tier"), text_of(payload.get("topic"))
        write = summary_writer(work, text_of(payload.get("summary")), topic, self._counter)
        kept_text = None if overlap == len(claims) else self._saved.kept_texts.get(host_id)
        children = (self.known.get(child) for child in ids_in(payload, "directBlockIds"))
        return build.imported(
            session,
            covers,
            id=block_id,
            tier=tier if type(tier) is int and 1 <= tier <= TOP_TIER else 1,
            summary=None if payload.get("retired") else write(block_id),
            topic=work.keep_text(topic),
            anchor=self._anchor(host_id, entries, hides=hides),
            children=tuple(c.id for c in children if c and c.host_id != host_id),
            hides=hides,
            host_id=host_id,
            source_message_ids=() if hides else tuple(claims),
            ids_match_legacy_scheme=not overlap and (inherited > 0 or self._fits_older_ids(claims)),
            kept_text=work.keep_text(kept_text),
        )

    def _id_for(self, host_id: str) -> str:
        if host_id in self.known:
            return self.known[host_id].id
        usable = host_id.isprintable() and len(host_id) < 64 and host_id.split() == [host_id]
        if usable and parse(host_id) == host_id and host_id not in self._taken:
            block_id = host_id
        else:  # a fold that was made here has taken it
            block_id = next_block_id(self._work.session)
        self._taken.add(block_id)
        return block_id

    def _anchor(self, host_id: str, entries: list[SourceMessage], *, hides: bool) -> Place:
        """At its first message. One that hides none stands where its host last showed it."""
        if not hides:
            place = NO_PLACE
            for message in self._saved.messages:
                if message.id == SUMMARY_ROW + host_id:
                    return place
                place = next(
                    (s.place for s in self._entries.get(base_id(message.id), ()) if s.place), place
                )
            entries = [entry for entry in entries if base_id(entry.id) not in self._own]
            if any(base_id(entry.id) in self._held for entry in entries):
                return self._last_place_before(entries)
        return min(
            (entry.place for entry in entries), key=self._work.session.order.rank, default=NO_PLACE
        )

    def _last_place_before(self, theirs: list[SourceMessage]) -> Place:
        """Where this conversation stood when another began. bili issues refs in time order."""
        messages = self._work.session.first_messages_at(entry.place for entry in theirs)
        first_ref = min(message.ref for message in messages)
        earlier = [s for s in self._rows if s.ref < first_ref and base_id(s.id) in self._own]
        return earlier[-1].place if earlier else NO_PLACE

    def _fits_older_ids(self, claims: list[str]) -> bool:
        """Whether it covers this session's messages under ids that they have since lost."""
        if self._former_ids is None:
            current = set(map(without_copy_number, self._held))
            self._former_ids = ids_under_any_scheme(self._saved.messages) - current
        bases = (without_copy_number(base_id(claim)) for claim in claims)
        return any(base in self._former_ids for base in bases)
