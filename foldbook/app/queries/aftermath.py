"""The context right after a compaction, which only the next request's count tells."""

from collections.abc import Iterator
from typing import NamedTuple

from foldbook.domain import events
from foldbook.domain.requests import context_tokens
from foldbook.domain.values import BlockRecord
from foldbook.store.open_session import OpenSession

_EVENTS_TO_SETTLE = 256
_USUALLY_ENOUGH = 8  # events


class Settled(NamedTuple):
    """When the host had put back what it puts back after a compaction."""

    version: int
    input_tokens: int | None  # of the request that sent that view
    recorded_at: int = 0  # that request's own version. An import records it after the reply.


class Aftermath:
    """Gives one size for all the versions from a compaction up to the request that follows it.

    The count before, less the estimate of what left, is far off when so much has left.
    """

    def __init__(self, now: OpenSession) -> None:
        self._now = now
        self._settled: dict[str, Settled | None] = {}  # by block

    def tokens_at(self, past: OpenSession, view_tokens: int) -> int:
        return self.count_at(past) or context_tokens(past.session, view_tokens)

    def count_at(self, past: OpenSession) -> int | None:
        version = past.session.version
        if (newest := next(reversed(past.session.blocks), None)) is None:
            return None
        if newest not in self._settled:
            record = self._now.index.block(newest)
            self._settled[newest] = None
            if record and 0 <= version - record.version <= _EVENTS_TO_SETTLE:
                self._settled[newest] = settled(self._now, record)
        found = self._settled[newest]
        if not found or not found.input_tokens or version >= found.recorded_at:
            return None
        if version <= found.version:
            return found.input_tokens
        since = past.live_view.tokens - self._now.at(found.version).live_view.tokens
        return max(0, found.input_tokens + since)


def settled(opened: OpenSession, record: BlockRecord) -> Settled:
    """Follows the events after a block up to the next reply, and looks for that reply's request."""
    version, is_answered = record.version, False
    for stamped in _following(opened, version):
        event = stamped.event
        if isinstance(event, events.BlockCommitted):
            break
        if isinstance(event, events.RequestSent) and event.view >= record.version:
            if event.view <= version:
                return Settled(event.view, event.usage.input_tokens, stamped.version)
            break
        if isinstance(event, events.MessagesRecorded):
            is_answered = is_answered or any(m.role == "assistant" for m in event.messages)
        elif not isinstance(event, (events.RequestSent, events.ThinkingChecked)):
            is_answered = is_answered or not stamped.is_imported
        if not is_answered:
            version = stamped.version
    # With no request to go by, only a host's own additions belong to its compaction.
    return Settled(version if record.block.is_from_a_source else record.version, None)


def _following(opened: OpenSession, version: int) -> Iterator[events.Stamped]:
    log, session = opened.storage.log, opened.session
    soon, last = (min(session.version, version + n) for n in (_USUALLY_ENOUGH, _EVENTS_TO_SETTLE))
    yield from log.events(session.id, version, soon)
    yield from log.events(session.id, soon, last)
