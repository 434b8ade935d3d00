"""The live view: the messages and summaries that the model is sent, at one version."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from foldbook.domain import events
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks import host_compactions
from foldbook.domain.events import Event, Stamped
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.state import State
from foldbook.domain.values import Item, Message
from foldbook.projections.exclusions import ExclusionFilter
from foldbook.projections.indexes import block_index, snapshots
from foldbook.projections.tables import Projection, Rows

_NEAR_THE_END = 256


class LiveView(NamedTuple):
    items: tuple[Item, ...]
    tokens: int
    blank_blocks: tuple[str, ...]  # they hide messages, but their source kept no summary to show
    stale_thinking: Runs  # the places whose messages are sent without their signed thinking

    @classmethod
    def of(cls, session: SessionAggregate) -> "LiveView":
        exclusions = ExclusionFilter.of(session)
        blocks = exclusions.kept_blocks(session.blocks.values())
        laid_out = session.items(exclusions.kept_places(session.live), blocks)
        laid_out = host_compactions.without_their_blocks(session, laid_out)
        items = tuple([item for item in laid_out if item.body])
        stale = () if session.profile.keep_stale_thinking else session.stale_thinking
        if stale:
            items = tuple(_without_stale_thinking(items, stale))
        blank_blocks = tuple(block.id for block in blocks if not block.summary)
        return cls(items, sum([item.tokens for item in items]), blank_blocks, stale)

    def with_more(self, messages: list[Message]) -> "LiveView":
        tokens = self.tokens + sum([message.tokens for message in messages])
        return LiveView(self.items + tuple(messages), tokens, *self[2:])

    def with_rewritten(self, message: Message) -> "LiveView | None":
        """With a new form of one of its last messages. None if it has to be laid out again."""
        if not message.body or message.role == "assistant":  # its thinking may be stale
            return None
        items = self.items
        for index in reversed(range(len(items))[-_NEAR_THE_END:]):
            old = items[index]
            if isinstance(old, Message) and old.place == message.place:
                tokens = self.tokens - old.tokens + message.tokens
                return LiveView((*items[:index], message, *items[index + 1 :]), tokens, *self[2:])
        return None


class LiveViewCache:
    """Follows a session's events, so that an ordinary turn need not lay the view out again."""

    def __init__(self) -> None:
        self.last: LiveView | None = None
        self._appended: list[Message] = []  # since `last`

    def apply(self, event: Event) -> None:
        if self.last is None:
            return
        messages = appended_by(event)
        if messages is not None:
            self._appended += messages
        else:
            view, self.last = self.last.with_more(self._appended), None
            self._appended = []
            if isinstance(event, events.MessagesRecorded):
                self.last = _rewritten(view, event.messages)

    def current(self, session: SessionAggregate) -> LiveView:
        if self.last is None:
            self.last = LiveView.of(session)
        elif self._appended:
            self.last, self._appended = self.last.with_more(self._appended), []
        return self.last


def _rewritten(view: LiveView, messages: Sequence[Message]) -> LiveView | None:
    """The view after a turn that also rewrites some messages, as when tool results are cleared."""
    if any(message.before for message in messages):
        return None
    changed: LiveView | None = view.with_more([m for m in messages if m.body and not m.replaces])
    for message in messages:
        if changed and message.replaces:
            changed = changed.with_rewritten(message)
    return changed


def appended_by(event: Event) -> list[Message] | None:
    """What an event adds to the end of the view, or None if it may change the view otherwise."""
    if not isinstance(event, events.MessagesRecorded):
        return [] if isinstance(event, events.RequestSent) else None
    appended = []
    for message in event.messages:
        if message.before or message.replaces:
            return None
        if message.body:
            appended.append(message)
    return appended


def _without_stale_thinking(items: Iterable[Item], stale: Runs) -> Iterator[Item]:
    for item in items:
        if not isinstance(item, Message) or not runs.contains(stale, item.place):
            yield item
        elif item.kind != "reasoning":  # the API refuses a message that has nothing left
            yield item._replace(tokens=item.tokens - item.thinking_tokens)


def _project(rows: Rows, state: State, stamped: Stamped) -> None:
    block_index.project(rows, state, stamped)
    snapshots.project(rows, state, stamped)


_TABLES = (snapshots.SNAPSHOTS, block_index.BLOCKS, block_index.BLOCK_STATES)
PROJECTION = Projection("live-view", 5, _TABLES, _project)
