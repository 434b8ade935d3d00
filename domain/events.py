"""The facts of a session. Topics are stored, so they are never renamed."""

from collections.abc import Generator, Iterator
from functools import partial
from types import GenericAlias
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar

from pydantic import Field, GetCoreSchemaHandler, GetPydanticSchema
from pydantic_core.core_schema import CoreSchema, no_info_after_validator_function

from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import (
    Block,
    Digest,
    Erasure,
    Finding,
    Message,
    OffCause,
    Owner,
    Profile,
    RetireCause,
    Secret,
    Value,
    owner_of,
)

IMPORT_ACTOR = "import:"  # an import signs its events with this and the name of its source


class Event(Value):
    topic: ClassVar[str]

    undoes: int | None = None  # the version that this event compensates

    def bodies(self) -> Iterator[tuple[Owner, Digest | None]]:
        """The bodies that this event brings into the session, as they were before any redaction."""
        return iter(())


class Stamped(NamedTuple):
    """An event in a session's log."""

    version: int
    at: int  # microseconds since the epoch, by the clock of whoever wrote it
    actor: str
    reason: str | None
    event: Event
    hash: bytes

    @property
    def is_imported(self) -> bool:
        return self.actor.startswith(IMPORT_ACTOR)


T = TypeVar("T")

# A rule yields events, and whoever runs it applies each to the session before the rule goes on.
Decision = Generator[Event, None, T]


class SessionDescribed(Event):
    topic: ClassVar[str] = "session.described.v1"
    profile: Profile

    def bodies(self) -> Iterator[tuple[Owner, Digest | None]]:
        return iter((("title", self.profile.title), ("system", self.profile.system)))


class SessionStarted(SessionDescribed):
    topic: ClassVar[str] = "session.started.v1"


class SessionForked(Event):
    """The events before this one are the parent's."""

    topic: ClassVar[str] = "session.forked.v1"
    parent: str
    fork_point: int


def _messages_schema(_: object, handler: GetCoreSchemaHandler) -> CoreSchema:
    """Checks them as plain tuples, which is much faster than a NamedTuple's own schema."""
    row: Any = GenericAlias(tuple, tuple(Message.__annotations__.values()))
    as_message = partial(tuple.__new__, Message)
    rows = handler.generate_schema(tuple[row, ...])
    return no_info_after_validator_function(lambda plain: tuple(map(as_message, plain)), rows)


class MessagesRecorded(Event):
    topic: ClassVar[str] = "messages.recorded.v1"
    messages: Annotated[tuple[Message, ...], GetPydanticSchema(_messages_schema)]

    def bodies(self) -> Iterator[tuple[Owner, Digest | None]]:
        return ((owner_of(message), message.body) for message in self.messages)


class MessagesRetired(Event):
    topic: ClassVar[str] = "messages.retired.v1"
    places: Runs
    followed: dict[int, int] = {}  # what each came after, if not the place before
    cause: RetireCause


class MessagesRestored(Event):
    topic: ClassVar[str] = "messages.restored.v1"
    places: Runs = ()
    # Places whose message had been replaced, and the earlier message that each has again.
    current_message_at: dict[int, int] = Field({}, alias="holders")


class MessagesPinned(Event):
    topic: ClassVar[str] = "messages.pinned.v1"
    places: Runs


class MessagesUnpinned(Event):
    topic: ClassVar[str] = "messages.unpinned.v1"
    places: Runs


class BlockCommitted(Event):
    """The block's children are distilled by the same fact."""

    topic: ClassVar[str] = "block.committed.v1"
    block: Block

    def bodies(self) -> Iterator[tuple[Owner, Digest | None]]:
        block = self.block
        return ((owner_of(block), digest) for digest in (block.body, block.topic, block.kept_text))


class BlockDeactivated(Event):
    topic: ClassVar[str] = "block.deactivated.v1"
    block_id: str
    cause: OffCause
    returns: tuple[Block, ...] = ()  # the blocks beneath it that take its place
    left_with: Runs = ()  # for one that hides nothing: the conversation that it went with


class BlockReactivated(Event):
    topic: ClassVar[str] = "block.reactivated.v1"
    block: Block
    absorbs: tuple[str, ...] = ()  # the blocks beneath it that it distils again
    manual: bool = False


class OrphansExcluded(Event):
    topic: ClassVar[str] = "orphans.excluded.v1"
    findings: tuple[Finding, ...]
    # For each block, the places of ordinary messages that repeat its summary.
    summary_copies: dict[str, Runs] = Field({}, alias="echoes")


class SummaryCopiesHidden(Event):
    """Copies of swept summaries arrived as ordinary messages."""

    topic: ClassVar[str] = "echoes.hidden.v1"
    summary_copies: dict[str, Runs] = Field(alias="echoes")


class OrphansRestored(Event):
    topic: ClassVar[str] = "orphans.restored.v1"
    block_ids: tuple[str, ...]


class BodiesRedacted(Event):
    topic: ClassVar[str] = "bodies.redacted.v1"
    digests: dict[Digest, Digest]  # each erased body, and the one that stands in for it
    fingerprints: dict[str, str]
    secrets: tuple[Secret, ...] = ()  # to look out for from now on


class ContentErased(Event):
    """Particular messages or blocks lose their content. Others that say the same keep theirs."""

    topic: ClassVar[str] = "content.erased.v1"
    erasures: dict[Owner, Erasure]


EVENT_TYPES: dict[str, type[Event]] = {
    event_type.topic: event_type
    for event_type in (
        SessionStarted,
        SessionDescribed,
        SessionForked,
        MessagesRecorded,
        MessagesRetired,
        MessagesRestored,
        MessagesPinned,
        MessagesUnpinned,
        BlockCommitted,
        BlockDeactivated,
        BlockReactivated,
        OrphansExcluded,
        SummaryCopiesHidden,
        OrphansRestored,
        BodiesRedacted,
        ContentErased,
    )
}
