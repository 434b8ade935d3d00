"""The session aggregate: its working set, its live view, and a way to look up the rest."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import fields
from typing import Protocol

from foldbook.domain.errors import UnknownBlock
from foldbook.domain.events import Event, MessagesRecorded, Stamped
from foldbook.domain.positions import runs
from foldbook.domain.positions.layout import lay_out
from foldbook.domain.positions.order import Order
from foldbook.domain.positions.runs import Run, Runs
from foldbook.domain.state import State, evolve
from foldbook.domain.values import (
    LEFT_BEHIND,
    Block,
    BlockRecord,
    BlockState,
    Digest,
    Item,
    Message,
    Owner,
    Retirement,
    owner_of,
)


class SessionIndex(Protocol):
    """What lies outside the working set. Messages never change; the rest is as of now."""

    def remember(self, messages: Sequence[Message]) -> None: ...

    def messages(self, numbers: Sequence[int]) -> list[Message]: ...

    def number_of(self, ref: int) -> int | None:
        """The message to which `ref` was last issued."""

    def replacement(self, place: int, fingerprint: str) -> int | None:
        """A message with these words that has lately held `place` in another's stead."""

    def retirements(self, places: Runs) -> dict[int, Retirement]: ...

    def block(self, block_id: str) -> BlockRecord | None: ...

    def blocks(self, states: Collection[BlockState] = ()) -> list[BlockRecord]:
        """Blocks in the order they were committed: all, or those in one of `states`."""

    def events(self) -> Iterator[Stamped]:
        """The whole log, for the few rules that need it."""


class SessionAggregate(State):
    __slots__ = ("_blanks", "_order", "_tokens", "_view", "index")

    def __init__(self, state: State, index: SessionIndex) -> None:
        super().__init__(**{field.name: getattr(state, field.name) for field in fields(State)})
        self.index = index
        self._order: Order | None = None
        self._view: list[Item] | None = None
        self._tokens = 0
        self._blanks: dict[str, str] | None = None

    def apply(self, event: Event) -> None:
        evolve(self, event)
        if not isinstance(event, MessagesRecorded):
            self._view = self._blanks = None
            return
        self.index.remember(event.messages)
        for message in event.messages:
            if message.before or message.replaces:
                self._order = self._view = None
            elif self._view is not None and message.body:
                self._view.append(message)
                self._tokens += message.tokens

    @property
    def order(self) -> Order:
        if self._order is None:
            self._order = Order(self.insertions)
        return self._order

    @property
    def view(self) -> list[Item]:
        """What the model is sent. The list is the session's own, and changes with it."""
        if self._view is None:
            items = self.items(runs.difference(self.live, self.summary_copies), self.shown_blocks)
            self._view = [item for item in items if isinstance(item, Message) or item.summary]
            self._tokens = sum([item.tokens for item in self._view])
        return self._view

    @property
    def view_if_known(self) -> list[Item]:
        """The view if it needs no look-up, and otherwise nothing."""
        return self._view or []

    @property
    def tokens(self) -> int:
        return self._tokens if self.view else 0

    @property
    def shown_blocks(self) -> list[Block]:
        return [block for block in self.blocks.values() if block.id not in self.excluded]

    @property
    def summary_copies(self) -> Runs:
        """Places that hold a copy of a swept summary."""
        return runs.merged(run for places in self.excluded.values() for run in places)

    def items(self, places: Runs, blocks: Collection[Block]) -> list[Item]:
        pieces = lay_out(self.order, places, blocks)
        messages = self.messages_at(piece for piece in pieces if not isinstance(piece, Block))
        items: list[Item] = []
        done = 0
        for piece in pieces:
            if isinstance(piece, Block):
                items.append(piece)
            else:
                start, done = done, done + piece[1] - piece[0] + 1
                items += messages[start:done]
        return items

    def messages_at(self, places: Iterable[Run]) -> list[Message]:
        """The messages that hold `places`, or last held them."""
        numbers = list(runs.numbers(places))
        if self.current_message_at:
            numbers = list(map(self.current_message_at.get, numbers, numbers))
        return self.index.messages(numbers)

    def message_at(self, place: int) -> Message:
        return self.messages_at([(place, place)])[0]

    def all_messages(self) -> list[Message]:
        messages = self.index.messages(range(1, self.last_number + 1))
        return [message for message in messages if message.role != LEFT_BEHIND]

    def holds(self, message: Message) -> bool:
        """Whether `message` is the latest to hold its place."""
        return self.current_message_at.get(message.place, message.place) == message.number

    def is_live(self, message: Message) -> bool:
        return self.holds(message) and runs.contains(self.live, message.place)

    def covering_block(self, place: int) -> Block | None:
        """The shown block that stands in for `place`."""
        hiding = (block for block in self.shown_blocks if block.hides)
        return next((block for block in hiding if runs.contains(block.covers, place)), None)

    def record_of(self, block_id: str) -> BlockRecord:
        record = self.index.block(block_id)
        if record is None or record.state == "left-behind":
            raise UnknownBlock(self.id, block_id)
        return record

    def state_of(self, block: Block) -> BlockState | None:
        record = self.index.block(block.id)
        return record.state if record else None

    def children_of(self, block: Block) -> list[Block]:
        return [record.block for record in map(self.index.block, block.children) if record]

    def shown_body(self, owner: Owner, digest: Digest) -> Digest:
        """The body to show today for the one that an event names."""
        if erasure := self.erasures.get(owner):
            digest = erasure.bodies.get(digest, digest)
        return self.redactions.get(digest, digest)

    def identity(self, fingerprint: str) -> str:
        """A fingerprint that is the same before and after a redaction or an erasure.

        Erased messages all look alike, so this can only suggest a match. `says_the_same` decides.
        """
        fingerprint = self.aliases.get(fingerprint, fingerprint)
        if not self.erasures:
            return fingerprint
        if self._blanks is None:
            self._blanks = {
                self.aliases.get(e.fingerprint, e.fingerprint): e.blank_fingerprint
                for e in self.erasures.values()
            }
        return self._blanks.get(fingerprint, fingerprint)

    def says_the_same(self, message: Message, fingerprint: str) -> bool:
        """Whether a host's message is this one, as it was said or as the view now shows it."""
        aliases = self.aliases
        if aliases.get(message.fingerprint, message.fingerprint) == aliases.get(
            fingerprint, fingerprint
        ):
            return True
        erasure = self.erasures.get(owner_of(message)) if self.erasures else None
        return erasure is not None and erasure.blank_fingerprint == fingerprint
