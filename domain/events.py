"""Everything that can happen to a session. Topics are stored, so they are never renamed."""

from collections.abc import Generator, Iterator
from itertools import repeat
from typing import Annotated, ClassVar, NamedTuple, TypeVar, get_args

from pydantic import Field

from foldbook.domain.ids import Digest, Number, Owner, Place, Version
from foldbook.domain.positions.runs import Runs
from foldbook.domain.stored_lists import stored_as_lists
from foldbook.domain.values import (
    AppendKey,
    Block,
    CacheMarker,
    Checkpoint,
    Erasure,
    Finding,
    InactiveCause,
    Message,
    Profile,
    RetireCause,
    Secret,
    SentBody,
    Usage,
    Value,
    owner_of,
)

IMPORT_ACTOR = "import:"  # an import signs its events with this and the name of its source
REQUESTS: Owner = "request"  # owns the messages that only requests have


class BaseEvent(Value):
    topic: ClassVar[str]

    undoes: Version | None = None  # the version that this event compensates

    def bodies(self) -> Iterator[tuple[Owner, Digest | None]]:
        """The bodies that this event brings into the session, as they were before any redaction."""
        return iter(())


class _ProfileSet(BaseEvent):
    profile: Profile  # whole, and not only what has changed

    def bodies(self) -> Iterator[tuple[Owner, Digest | None]]:
        profile = self.profile
        yield from (("title", profile.title), ("system", profile.system))
        yield "project", profile.project
        yield from zip(repeat("metadata"), profile.metadata.values())


class SessionStarted(_ProfileSet):
    topic: ClassVar[str] = "session.started.v1"


class SessionDescribed(_ProfileSet):
    topic: ClassVar[str] = "session.described.v1"


class SessionForked(BaseEvent):
    """The events before this one are the parent's."""

    topic: ClassVar[str] = "session.forked.v1"
    parent: str
    fork_point: Version


class MessagesRecorded(BaseEvent):
    topic: ClassVar[str] = "messages.recorded.v1"
    messages: Annotated[tuple[Message, ...], stored_as_lists(Message)]
    # After a sync: every marker of that history. They replace those of all messages so far.
    cache_markers: tuple[CacheMarker, ...] | None = Field(None, alias="markers")
    key: AppendKey | None = None  # on the first event of an append

    def bodies(self) -> Iterator[tuple[Owner, Digest | None]]:
        return ((owner_of(message), message.body) for message in self.messages)


class MessagesRetired(BaseEvent):
    topic: ClassVar[str] = "messages.retired.v1"
    places: Runs
    followed: dict[Place, Place] = {}  # what each came after, if not the place before
    cause: RetireCause


class MessagesRestored(BaseEvent):
    topic: ClassVar[str] = "messages.restored.v1"
    places: Runs = ()
    # Places whose message had been replaced, and the earlier message that each has again.
    current_message_at: dict[Place, Number] = Field({}, alias="holders")


class MessagesPinned(BaseEvent):
    topic: ClassVar[str] = "messages.pinned.v1"
    places: Runs


class MessagesUnpinned(BaseEvent):
    topic: ClassVar[str] = "messages.unpinned.v1"
    places: Runs


class BlockCommitted(BaseEvent):
    """The block's children are distilled by the same event."""

    topic: ClassVar[str] = "block.committed.v1"
    block: Block

    def bodies(self) -> Iterator[tuple[Owner, Digest | None]]:
        block = self.block
        return ((owner_of(block), digest) for digest in (block.body, block.topic, block.kept_text))


class BlockDeactivated(BaseEvent):
    topic: ClassVar[str] = "block.deactivated.v1"
    block_id: str
    cause: InactiveCause
    returns: tuple[Block, ...] = ()  # the blocks beneath it that take its place
    left_with: Runs = ()  # for one that hides nothing: the conversation that it went with


class BlockReactivated(BaseEvent):
    topic: ClassVar[str] = "block.reactivated.v1"
    block: Block
    absorbs: tuple[str, ...] = ()  # the blocks beneath it that it distils again
    manual: bool = False


class OrphansExcluded(BaseEvent):
    topic: ClassVar[str] = "orphans.excluded.v1"
    findings: tuple[Finding, ...]
    # For each block, the places of ordinary messages that repeat its summary.
    summary_copies: dict[str, Runs] = Field({}, alias="echoes")


class SummaryCopiesHidden(BaseEvent):
    """Copies of swept summaries arrived as ordinary messages."""

    topic: ClassVar[str] = "echoes.hidden.v1"
    summary_copies: dict[str, Runs] = Field(alias="echoes")


class OrphansRestored(BaseEvent):
    topic: ClassVar[str] = "orphans.restored.v1"
    block_ids: tuple[str, ...]


class BodiesRedacted(BaseEvent):
    topic: ClassVar[str] = "bodies.redacted.v1"
    digests: dict[Digest, Digest]  # each erased body, and the one that stands in for it
    fingerprints: dict[str, str]
    secrets: tuple[Secret, ...] = ()  # to look out for from now on


class ContentErased(BaseEvent):
    """Particular messages or blocks lose their content. Others that say the same keep theirs."""

    topic: ClassVar[str] = "content.erased.v1"
    erasures: dict[Owner, Erasure]


class ThinkingChecked(BaseEvent):
    """The view has changed ahead of signed thinking, or has changed back."""

    topic: ClassVar[str] = "thinking.checked.v1"
    stale: Runs  # all the places whose signed thinking the view now leaves out
    given_up: Checkpoint | None = None


class RequestSent(BaseEvent):
    """One call to the model. If a source tells more of the last one, it is stated again."""

    topic: ClassVar[str] = "request.sent.v1"
    n: int  # from 1
    view: Version  # the version of the view that was sent
    estimate: int = 0  # that view's tokens
    host_id: str | None = None
    model: str | None = None
    usage: Usage = Usage()
    exact: bool = False  # the host recorded the request itself
    system: Digest | None = None
    tools: Digest | None = None
    labels: bool = False
    sent_at: int | None = None  # a source tells the usage later, and the event has that time
    # Its messages are just that view's if `kept` is None. Otherwise they are the first `kept` of
    # the last request that lists its own, then `added`, which has numbers as [first, last].
    kept: int | None = None
    added: tuple[tuple[Number, Number] | str | SentBody, ...] = ()

    def bodies(self) -> Iterator[tuple[Owner, Digest | None]]:
        sent = (item.digest for item in self.added if isinstance(item, SentBody))
        return iter([("system", self.system), ("tools", self.tools), *zip(repeat(REQUESTS), sent)])


# Every kind of event. mypy finds each `match` that does not yet handle one that is added here.
Event = (
    SessionStarted
    | SessionDescribed
    | SessionForked
    | MessagesRecorded
    | MessagesRetired
    | MessagesRestored
    | MessagesPinned
    | MessagesUnpinned
    | BlockCommitted
    | BlockDeactivated
    | BlockReactivated
    | OrphansExcluded
    | SummaryCopiesHidden
    | OrphansRestored
    | BodiesRedacted
    | ContentErased
    | ThinkingChecked
    | RequestSent
)

EVENT_TYPES: dict[str, type[Event]] = {kind.topic: kind for kind in get_args(Event)}

T = TypeVar("T")

# A rule is a generator of events. Whoever runs it applies each event to the session before the
# rule goes on, so a rule can look at the result of its own earlier events.
Decision = Generator[Event, None, T]


class Stamped(NamedTuple):
    """An event in a session's log."""

    version: Version
    at: int  # microseconds since the epoch, by the clock of whoever wrote it
    actor: str
    reason: str | None
    event: Event
    hash: bytes
    size: int = 0  # bytes, as it is stored

    @property
    def is_imported(self) -> bool:
        return self.actor.startswith(IMPORT_ACTOR)
