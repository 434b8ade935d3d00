"""Names each message of a story's request as the ledger does: a number, a block or a body."""

from collections.abc import Mapping
from typing import NamedTuple

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.ids import Number, Place
from foldbook.domain.values import TYPED, Block, SentBody, SentItem, owner_of
from foldbook.formats.message import ParsedMessage
from foldbook.hosts import operations as ops
from foldbook.hosts.changes import Changes
from foldbook.hosts.erased_texts import ErasedTexts
from foldbook.hosts.operations import CompactionHandle, Handle
from foldbook.hosts.reader import Reader
from foldbook.hosts.request_writer import Keep
from foldbook.hosts.strays import Strays


class SentItems(NamedTuple):
    """It reads these, and the writer keeps them up to date."""

    session: SessionAggregate
    reader: Reader
    place_of: Mapping[Handle, Place]
    compactions: Mapping[CompactionHandle | None, Block]
    strays: Strays
    changes: Changes
    erased: ErasedTexts

    def resolve(self, listed: ops.Listed, keep: Keep) -> SentItem | None:
        """None for a message that could not be read."""
        if isinstance(listed, ops.SummaryOf):
            block = self.compactions[listed.compaction]
            return block.id if block.summary else None
        if isinstance(listed, ops.Extra):
            return self._sent_body(self.reader.read(listed.message), listed.instead_of, keep)
        if stray := self.strays.get(listed):
            sent = self._sent_body(stray.parsed, None, keep)
            return sent._replace(instead_of=TYPED) if sent and stray.is_prompt else sent
        if not (place := self.place_of.get(listed)):
            return None
        if change := self.changes.pending.get(place):
            return self._sent_body(change.parsed, listed, keep) or Number(place)
        return self.session.current_message_at.get(place, Number(place))

    def _sent_body(
        self, parsed: ParsedMessage | None, original: Handle | ops.SummaryOf | None, keep: Keep
    ) -> SentBody | None:
        if parsed is None:
            return None
        session, owner, place = self.session, "", None
        if isinstance(original, ops.SummaryOf):
            owner = owner_of(self.compactions[original.compaction])
        elif original and (place := self.place_of.get(original)):
            owner = owner_of(session.message_at(place))
        if clean := self.erased.cleaned(parsed.body, place):
            return SentBody(keep(clean, None), owner)
        return SentBody(keep(parsed.body, parsed.facts.fingerprint), owner)
