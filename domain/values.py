"""What events speak of: messages, blocks and a session's profile. Text is named by its digest."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from foldbook.domain.ids import NO_NUMBER, NO_PLACE, Digest, Number, Owner, Place, Ref, Version
from foldbook.domain.positions.runs import Runs, RunsOf, intersection

# How a message is tied to its neighbours.
Kind = Literal[
    "",
    "reasoning",  # thinking alone, which belongs to the reply after it
    "piece",  # part of a reply that may span several messages
    "reference",  # names an item that the provider keeps, which could be a call or a result
    "result",  # nothing but tool output
    "failure",  # the same, with an error flag
]

# What else a fold has to know of a message.
Trait = Literal[
    "",
    "state",  # it sets something up for all later turns, so it is never folded
    "compaction",  # state too, and the provider ignores what stands before it
    "running",  # it starts or reports on a call that goes on beside the conversation
    "passing",  # a system message that the next user message ends, so it may be folded
]

RetireCause = Literal["edited", "rewound", "removed", "truncated", "compacted", "manual"]

# A block is "active", "excluded" by a sweep, or "inactive" for one of these causes.
BlockState = Literal["active", "excluded", "inactive"]
InactiveCause = Literal["distilled", "edited", "detached", "manual", "source", "left-behind"]

BlockKind = Literal[
    "fold",  # written in this session, or in the one that it was forked from
    "host",  # the host's own compaction of a history that it syncs
    "imported",  # a source's summary of this conversation
    "unproven",  # a source's summary that may be of another conversation, and so hides nothing
    "adopted",  # another session's summary, which somebody asked to have shown here
    "copy",  # another session's summary, which the host sent as a message
]

Verdict = Literal["native", "foreign", "doubtful", "unprovable"]

SYSTEM_ROLES = frozenset({"system", "developer"})
TOP_TIER = 3
EVERY_PART = (-1,)  # for `injected`
LEFT_BEHIND = "left-behind"  # the role of what a fork has in place of a message past its cut


class Value(BaseModel):
    # Schemas are built on first use, since a short command needs few of them.
    # An alias is the name that a field is stored under, which can never change.
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )


class MessageFacts(NamedTuple):
    """What the rules need to know of a message that a host has sent."""

    role: str
    tokens: int
    fingerprint: str  # equal for two messages that say the same, however they are packaged
    body: Digest | None
    kind: Kind = ""
    calls: tuple[tuple[str, str], ...] = ()  # each call's id and tool
    answers: tuple[str, ...] = ()  # the ids of the calls that it answers, or belongs to
    host_id: str | None = None  # the id that its host gave it
    leaves_open: tuple[str, ...] = ()  # those of `answers` for which more is to come
    trait: Trait = ""
    thinking_tokens: int = 0  # the part of `tokens` that is signed thinking
    injected: tuple[int, ...] = ()  # the positions of the parts that the host wrote


class Message(NamedTuple):
    """A recorded message: where it stands, and then the fields of its MessageFacts.

    It is stored as a list. A field that is added goes last and has a default.
    """

    number: Number
    ref: Ref
    before: Place  # the place that it was put ahead of, or NO_PLACE for the end
    replaces: Place  # the place that it took over, or NO_PLACE
    role: str
    tokens: int
    fingerprint: str
    body: Digest | None  # None when a source kept only the message's id
    kind: Kind
    calls: tuple[tuple[str, str], ...]
    answers: tuple[str, ...]
    host_id: str | None
    leaves_open: tuple[str, ...] = ()
    trait: Trait = ""
    thinking_tokens: int = 0
    injected: tuple[int, ...] = ()

    @property
    def place(self) -> Place:
        return self.replaces or Place(self.number)


class Summary(Value):
    """The message that the view shows for a block."""

    body: Digest
    role: str
    tokens: int
    fingerprint: str
    cites: RunsOf[Ref] = ()  # refs that its text mentions


class Block(Value):
    """A summary, and what it stands in for. `kind` says how it came to be here."""

    id: str
    tier: int = 1
    summary: Summary | None = None  # None when a source kept no trace of it
    topic: Digest | None = None
    anchor: Place  # the summary stands right after this place
    covers: Runs = ()  # places, those of its children included
    spared: Runs = ()  # places inside its range that it leaves in the view
    children: tuple[str, ...] = ()
    open_calls: tuple[str, ...] = ()  # covered calls that had no result, for the audit
    last_number_then: int = Field(0, alias="written_at")  # only in a session that reissues refs
    origin: str | None = None  # the session that wrote it; None for imports
    adopted: bool = False  # brought in from `origin`, rather than written here or inherited
    hides: bool = True  # False for an import that is not shown to be the session's own
    host_id: str | None = None
    # The host's ids of the messages that it says it covers, for one that is not known to be ours.
    source_message_ids: tuple[str, ...] = Field((), alias="claims")
    # Those ids fit this session's messages under an older id scheme, or its parent's.
    ids_match_legacy_scheme: bool = Field(False, alias="vouched")
    kept_text: Digest | None = None  # the originals, as the source rendered them
    # Of a host's compaction: the message that is its summary, and that the view shows for it.
    summary_message: Number = NO_NUMBER

    @property
    def kind(self) -> BlockKind:
        if self.summary_message:
            return "host"
        if self.adopted:
            return "copy" if self.hides else "adopted"
        if self.origin is not None:
            return "fold"
        return "imported" if self.hides else "unproven"

    @property
    def is_compaction(self) -> bool:
        """Whether it took some of this session's own messages out of the model's context."""
        return self.kind in ("fold", "host", "imported")

    @property
    def is_from_a_source(self) -> bool:
        """Whether an import brought it, so that its source decides when it is active."""
        return self.origin is None

    @property
    def body(self) -> Digest | None:
        return self.summary.body if self.summary else None

    @property
    def role(self) -> str:
        return self.summary.role if self.summary else ""

    @property
    def tokens(self) -> int:
        return self.summary.tokens if self.summary else 0

    def overlaps(self, other: "Block") -> bool:
        """Whether both hide the same message."""
        return self.hides and other.hides and bool(intersection(self.covers, other.covers))


class Profile(Value):
    """A session's settings, and what is known of where it came from."""

    dialect: str | None = None  # None until a message shows which it is
    title: Digest | None = None
    system: Digest | None = None  # instructions that are sent beside the messages
    system_fingerprint: str | None = None  # which a moved cache marker does not change
    project: Digest | None = None  # the working folder
    source: str | None = None
    source_saved: int | None = None  # when the source was written, so an older copy is ignored
    parent: str | None = None
    fork_point: int | None = None
    complete: bool = True  # the ledger holds every message that the conversation ever had
    gaps_seen: bool = False  # its source has shown gaps, of which it may later lose the signs
    protected_tools: tuple[str, ...] = ()
    ref_capacity: int | None = None
    cache_hints: int = 4  # how many of the markers that came with its messages a view may carry
    keep_stale_thinking: bool = False
    thinking_was_checked: bool = False  # format 1 kept no account of stale thinking
    metadata: dict[str, Digest] = {}  # the caller's own keys, and the body of each one's value
    is_branch: bool = False  # its source says that a person forked it from `parent`
    provider: str | None = None  # who served its last model, for a host that cannot go on without

    @property
    def is_sub_agent(self) -> bool:
        """Whether it works under another session. A fork has a parent too, but stands alone."""
        return self.parent is not None and self.fork_point is None and not self.is_branch

    @property
    def is_for_anthropic(self) -> bool:
        """That API binds thinking to its prefix, and limits where a system message may stand.

        A framework's messages can go to any API, so they are kept fit for this one too.
        """
        return self.dialect in ("anthropic", "langchain", "pydantic-ai")


class Usage(NamedTuple):
    """What a provider counted for one request. None where it did not say."""

    input_tokens: int | None = None  # all input, cached included
    cached_tokens: int | None = None  # the part of that which was read from a cache
    output_tokens: int | None = None
    cost: float | None = None


class SentBody(NamedTuple):
    """A message that a request had and the view did not."""

    digest: Digest
    instead_of: Owner  # the message or block that it is another form of, TYPED, or ""


TYPED: Owner = "typed"  # a prompt that the ledger has nowhere else


# One message of a request: a recorded one, the summary of the block with that id, or another.
SentItem = Number | str | SentBody
UNREADABLE: SentItem = ""  # holds the position of a message that an import had to skip


class LastRequest(NamedTuple):
    """What a session remembers of its requests."""

    n: int = 0
    model: str | None = None
    # How far the provider's last count was above the estimate of the view that was sent.
    unestimated_tokens: int | None = None

    @property
    def is_counted(self) -> bool:
        """Whether the context's size goes by a provider's count, and not by estimates alone."""
        return self.unestimated_tokens is not None


class AppendKey(NamedTuple):
    """Names one append, so that it can be told from a retry."""

    digest: Digest  # of the caller's key
    messages: int  # how many it recorded


class CacheMarker(Value):
    """Where a host's last history had a cache marker."""

    place: Place = NO_PLACE
    path: tuple[int, ...]  # which block of that message has it
    field: str
    setting: str  # its value, as JSON


class Checkpoint(Value):
    """A view that was given up. If it ever returns, its thinking is valid again."""

    length: int
    digest: Digest
    stale: Runs  # the places whose thinking was stale in it already


class Finding(Value):
    """The sweep's verdict on a block, with the evidence."""

    block: str
    verdict: Verdict
    covered: int
    overlap: int
    reason: str


class Secret(Value):
    """Enough to know a redacted secret when it comes again, and too little to read it from."""

    length: int
    anchor: str  # its first few characters
    check: int  # a few bits of a quick hash, so that the slow one is seldom needed
    salt: str
    digest: str  # a slow, salted hash


class Erasure(Value):
    """What stands in for the content of one message or block, wherever else that text stays."""

    bodies: dict[Digest, Digest]  # each body that its event names, and the blank one
    fingerprint: str = ""
    blank_fingerprint: str = ""


class StandIns(NamedTuple):
    """What a session shows for text that is gone."""

    erasures: dict[Owner, Erasure]
    redactions: dict[Digest, Digest]

    def shown_body(self, owner: Owner, digest: Digest) -> Digest:
        if erasure := self.erasures.get(owner):
            digest = erasure.bodies.get(digest, digest)
        return self.redactions.get(digest, digest)


class Retirement(NamedTuple):
    """How a place last left the conversation."""

    followed: Place  # the place that came before it then
    cause: RetireCause
    version: Version


class BlockRecord(NamedTuple):
    block: Block
    cause: InactiveCause | None  # None while it is active
    version: Version  # when it was committed


Item = Message | Block


def place_of(item: Item) -> Place:
    """Where an entry stands in the conversation."""
    return item.anchor if isinstance(item, Block) else item.place


def owner_of(item: Item) -> Owner:
    """A host's summary is one text, whether it is read as a block or as a message."""
    if not isinstance(item, Block):
        return f"message {item.number}"
    return f"message {item.summary_message}" if item.summary_message else f"block {item.id}"


def block_number(block_id: str) -> int:
    """The 7 of `b7`, or 0 for an imported id of another shape."""
    digits = block_id[1:]
    return int(digits) if block_id[:1] == "b" and digits.isdecimal() and len(digits) < 16 else 0


def speaker(item: Item) -> str:
    """A role for people to read. On the wire, summaries and much else are the user's."""
    if isinstance(item, Block):
        return "summary"
    if item.kind in ("result", "failure"):
        return "tool"
    return "host" if item.role == "user" and item.injected == EVERY_PART else item.role
