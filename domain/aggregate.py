"""The session aggregate: its state, and a way to look up what the state leaves out."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import fields
from typing import Any, Protocol

from foldbook.domain.errors import UnknownBlock
from foldbook.domain.events import MessagesRecorded, Stamped
from foldbook.domain.ids import Digest, Number, Owner, Place, Ref, Version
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
    InactiveCause,
    Item,
    Message,
    Retirement,
    StandIns,
    owner_of,
)

_INSERTED_ONE_BY_ONE = 8


class SessionIndex(Protocol):
    """Looks up what the state leaves out. Messages never change; the rest is as of now.

    An answer is complete. An index that finds one of its rows missing raises instead.
    """

    def remember(self, messages: Sequence[Message]) -> None:
        """Is told of new messages, so that it need not look them up."""

    def messages(self, numbers: Sequence[Number]) -> list[Message]: ...

    def number_of(self, ref: Ref) -> Number | None:
        """The message to which `ref` was last issued."""

    def appended_with(self, key: Digest) -> list[Message]:
        """The messages of the append that had this key, if any had."""

    def replacement(self, place: Place, fingerprint: str) -> Number | None:
        """A message with this fingerprint among the last few that replaced another at `place`."""

    def retirements(self, places: Runs) -> dict[Place, Retirement]:
        """How each of these places last left the conversation."""

    def block(self, block_id: str) -> BlockRecord | None: ...

    def blocks(self, causes: Collection[InactiveCause] = ()) -> list[BlockRecord]:
        """Blocks in the order they were committed: all, or those inactive for one of `causes`."""

    def last_sweeps(self) -> dict[str, Version]:
        """For each block that was ever swept, the event that last swept or restored it."""

    def events(self) -> Iterator[Stamped]:
        """The whole log, for the few rules that need it."""


class SessionAggregate(State):
    """What every rule is given. Rules read it and yield events; only `apply` changes it."""

    __slots__ = ("__weakref__", "_blanks", "_last_layout", "_order", "index")

    def __init__(self, state: State, index: SessionIndex) -> None:
        self.index = index
        self.restore(state)

    def restore(self, state: State) -> None:
        """Jumps to the state of a snapshot."""
        for field in fields(State):
            setattr(self, field.name, getattr(state, field.name))
        self._order: Order | None = None
        self._blanks: dict[str, str] | None = None
        self._last_layout: tuple[object, list[Item]] | None = None

    def apply(self, stamped: Stamped) -> None:
        event = stamped.event
        evolve(self, event)
        self.timing.note(stamped)
        self.log_bytes += stamped.size
        self._last_layout = None
        if not isinstance(event, MessagesRecorded):
            self._blanks = None
            return
        self.index.remember(event.messages)
        inserted = [message for message in event.messages if message.before]
        # The order cannot join runs, so it is built anew after a long insertion.
        if len(inserted) > _INSERTED_ONE_BY_ONE:
            self._order = None
        elif self._order:
            for message in inserted:
                self._order.insert(Place(message.number), message.before)

    # Positions

    @property
    def order(self) -> Order:
        if self._order is None:
            self._order = Order(self.insertions)
        return self._order

    def borrow_order(self, later: "SessionAggregate") -> None:
        """Places never move, so a later order serves a past state, until its next event."""
        self._order = later.order

    def forget_order(self) -> None:
        self._order = None

    @property
    def all_places(self) -> Runs:
        return runs.span(1, self.last_number)

    @property
    def shown_items(self) -> list[Item]:
        """What a range, a pin or a fold can name: the messages and summaries in view."""
        summarised = self.items(runs.difference(self.live, self.summary_copies), self.shown_blocks)
        return [item for item in summarised if item.body]

    def items(self, places: Runs, blocks: Collection[Block]) -> list[Item]:
        """The messages at `places`, with `blocks` in place of what they hide. Do not change it."""
        request = (places, [block.id for block in blocks])
        if self._last_layout is None or self._last_layout[0] != request:
            self._last_layout = (request, self._laid_out(places, blocks))
        return self._last_layout[1]

    def _laid_out(self, places: Runs, blocks: Collection[Block]) -> list[Item]:
        pieces = lay_out(self.order, places, blocks)
        # One look-up for all the messages, which are then dealt out to their runs.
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

    # Messages

    def message(self, number: int) -> Message:
        return self.index.messages([Number(number)])[0]

    def messages_at(self, places: Iterable[Run]) -> list[Message]:
        """The messages that stand at `places`, or last stood there."""
        numbers: list[Any] = list(runs.numbers(places))
        if self.current_message_at:
            numbers = list(map(self.current_message_at.get, numbers, numbers))
        return self.index.messages(numbers)

    def message_at(self, place: Place) -> Message:
        return self.message(self.current_message_at.get(place, place))

    def first_messages_at(self, places: Iterable[Place]) -> list[Message]:
        """The messages that these places are named after, before any replacement."""
        return self.index.messages(list(map(Number, places)))

    def all_messages(self) -> list[Message]:
        messages = self.first_messages_at(runs.numbers(self.all_places))
        return [message for message in messages if message.role != LEFT_BEHIND]

    def is_current(self, message: Message) -> bool:
        """Whether no other message has replaced this one in its place."""
        return self.current_message_at.get(message.place, Number(message.place)) == message.number

    def is_live(self, message: Message) -> bool:
        return self.is_current(message) and runs.contains(self.live, message.place)

    # Blocks

    @property
    def shown_blocks(self) -> list[Block]:
        return [block for block in self.blocks.values() if block.id not in self.excluded]

    @property
    def summary_copies(self) -> Runs:
        """Places that hold a copy of a swept summary."""
        return runs.merged(run for places in self.excluded.values() for run in places)

    def covering_block(self, place: Place) -> Block | None:
        """The shown block that hides `place`."""
        hiding = (block for block in self.shown_blocks if block.hides)
        return next((block for block in hiding if runs.contains(block.covers, place)), None)

    def record_of(self, block_id: str) -> BlockRecord:
        record = self.index.block(block_id)
        if record is None or record.cause == "left-behind":
            raise UnknownBlock(self.id, block_id)
        return record

    def state_of(self, block: Block) -> BlockState:
        if block.id in self.excluded:
            return "excluded"
        return "active" if block.id in self.blocks else "inactive"

    def cause_of(self, block: Block) -> InactiveCause | None:
        """Why a block is inactive, or None if it is not."""
        record = None if block.id in self.blocks else self.index.block(block.id)
        return record.cause if record else None

    def children_of(self, block: Block) -> list[Block]:
        return [record.block for record in map(self.index.block, block.children) if record]

    # Redacted and erased text

    def shown_body(self, owner: Owner, digest: Digest) -> Digest:
        """The body to show today for the one that an event names."""
        return StandIns(self.erasures, self.redactions).shown_body(owner, digest)

    def identity(self, fingerprint: str) -> str:
        """A fingerprint that is the same before and after a redaction or an erasure.

        Erased messages all look alike, so this can only suggest a match. `says_the_same` decides.
        """
        fingerprint = self.redacted_fingerprints.get(fingerprint, fingerprint)
        if not self.erasures:
            return fingerprint
        if self._blanks is None:
            self._blanks = {
                self._redacted(erasure.fingerprint): erasure.blank_fingerprint
                for erasure in self.erasures.values()
            }
        return self._blanks.get(fingerprint, fingerprint)

    def says_the_same(self, message: Message, fingerprint: str) -> bool:
        """Whether a host's message is this one, as it was said or as the view now shows it."""
        if self._redacted(message.fingerprint) == self._redacted(fingerprint):
            return True
        erasure = self.erasures.get(owner_of(message)) if self.erasures else None
        return erasure is not None and erasure.blank_fingerprint == fingerprint

    def _redacted(self, fingerprint: str) -> str:
        return self.redacted_fingerprints.get(fingerprint, fingerprint)
