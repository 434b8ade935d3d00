"""What the API returns. The CLI's `--json` prints these fields under the same names."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from foldbook.app.entries import Entry, Part
from foldbook.domain.errors import DamagedSession, LedgerError, StaleRef
from foldbook.domain.values import BlockKind, BlockState, InactiveCause, Verdict
from foldbook.projections.ref_map import Status

# What an event does, in a word. `replay` selects by it, and each front end gives it a colour.
EventKind = Literal[
    "start", "configure", "fork", "record", "replace", "retire", "restore", "pin", "unpin",
    "fold", "deactivate", "reactivate", "sweep", "hide", "unsweep", "redact", "thinking",
    "request",
]  # fmt: skip


@dataclass
class SessionInfo:
    id: str
    version: int
    messages: int  # in the conversation, folded ones included
    tokens: int  # in the view
    title: str | None
    dialect: str | None
    source: str | None
    parent: str | None
    project: str | None  # the working folder
    model: str | None  # of its last request
    context_tokens: int | None  # None if no provider has counted, so that `tokens` is all there is
    compactions: int  # folds included: those that `dropped` lists, less the undone
    metadata: dict[str, str | int | float | bool]
    complete: bool
    updated: datetime
    head: str
    disk_bytes: int | None  # None in a filtered or limited list: it takes a pass over the ledger
    damaged: bool
    unreadable: str | None  # why this release cannot open it, damaged or not


@dataclass
class ProjectInfo:
    path: str  # the working folder
    sessions: int  # in that very folder, those of sub-agents included
    updated: datetime


@dataclass
class RefInfo:
    ref: str
    status: Status
    role: str
    speaker: str  # the role, or "tool" or "host" where the wire says "user"
    tokens: int
    block: str | None  # the shown block that covers it
    protected: bool
    host_id: str | None


@dataclass
class MessageInfo(RefInfo):
    body: dict[str, Any] | None  # None when a source kept only the id
    text: str
    parts: list[Part]
    cause: str | None  # why it is retired
    replaced_by: str | None
    replaces: str | None


@dataclass
class BlockInfo:
    id: str
    kind: BlockKind
    tier: int
    state: BlockState
    cause: InactiveCause | None  # why it is inactive
    summary: str | None
    topic: str | None
    tokens: int
    covered: list[str]  # the messages and blocks that it directly stands for
    children: list[str]
    messages: int  # covered at any depth
    origin: str | None


@dataclass
class Folded(BlockInfo):
    widened: list[str]  # taken in from outside the range, to keep an exchange whole
    left_out: list[str]  # inside the range, but protected or waiting for a tool result
    tokens_saved: int


@dataclass
class FoldBatch:
    blocks: list[Folded] = field(default_factory=list)
    skipped: list[StaleRef] = field(default_factory=list)

    @property
    def warnings(self) -> list[str]:
        return [f"Skipped a range: {stale}" for stale in self.skipped]


@dataclass
class Range:
    """A range to fold. `foldable` fills in `tokens` and `entries`; the caller adds `summary`."""

    start: str
    end: str
    summary: str = ""
    topic: str | None = None
    tokens: int = 0
    entries: int = 0


@dataclass
class RequestInfo:
    """One call to the model. A count or a cost is None unless the source states it."""

    n: int
    version: int  # of the view that was sent
    at: datetime
    model: str | None
    input_tokens: int | None  # all input, cached included
    cached_tokens: int | None
    output_tokens: int | None
    cost: float | None
    exact: bool  # the host recorded the request itself


@dataclass
class Request(RequestInfo):
    system: Any
    tools: Any
    messages: list[Any]
    entries: list[Entry]


@dataclass
class Step:
    """An event, and what it did to the view."""

    version: int
    at: datetime
    actor: str
    reason: str | None
    event: str
    kind: EventKind
    text: str
    tokens: int
    change: int
    added: list[str]
    removed: list[str]
    context_tokens: int = 0  # as `View` has it, but just after a compaction the next count
    input_tokens: int | None = None  # of a request, as the provider counted them


@dataclass
class Diff:
    start: int
    end: int
    added: list[Entry]
    removed: list[Entry]
    change: int  # in tokens
    # `View.context_tokens` at each end, or None where no provider had counted yet.
    context_tokens: tuple[int | None, int | None] = (None, None)


@dataclass
class Explanation:
    ref: str
    message: MessageInfo | None
    block: BlockInfo | None
    originals: list[MessageInfo]
    kept_text: str | None  # what a source kept of originals that it did not store
    events: list[Step]
    verdict: "SweepFinding | None" = None  # for a block that is not native


@dataclass
class Hit:
    session: str
    ref: str  # or "system", for a system prompt
    status: str  # a message's status, or a block's state
    block: str | None  # the block that hides it
    role: str  # the same as `speaker`
    speaker: str
    snippet: str
    spans: tuple[tuple[int, int], ...]  # what matched, as slices of the snippet
    at: datetime
    version: int  # of the event that recorded it
    project: str | None


@dataclass
class Problem:
    message: str
    session: str | None = None
    version: int | None = None
    path: str | None = None
    line: int | None = None

    @classmethod
    def of(cls, session_id: str, error: LedgerError) -> "Problem":
        version = error.version if isinstance(error, DamagedSession) else None
        named = f"session {session_id}" in str(error)
        return cls(str(error) if named else f"session {session_id}: {error}", session_id, version)


class Hits(list[Hit]):
    """A list of hits. `errors` names the sessions that could not be searched."""

    def __init__(self) -> None:
        self.errors: list[Problem] = []


@dataclass
class SweepFinding:
    session: str
    block: str
    verdict: Verdict
    covered: int
    overlap: int
    reason: str
    selected: bool  # excluded by this sweep, or would be if it were not a dry run


@dataclass
class SweepReport:
    dry_run: bool
    scanned: int
    swept: int = 0
    findings: list[SweepFinding] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)


@dataclass
class Drift:
    session: str
    projection: str


@dataclass
class RebuildReport:
    sessions: int = 0
    events: int = 0
    drift: list[Drift] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)


@dataclass
class Head:
    id: str
    version: int
    head: str


@dataclass
class VerifyReport:
    ok: bool
    sessions: list[Head]
    errors: list[Problem]


@dataclass
class ImportedSession:
    id: str
    new_events: int
    source: str
    path: str
    note: str | None = None


@dataclass
class ImportReport:
    sessions: list[ImportedSession] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)
    skipped: list[Problem] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)  # those given, or else the hosts' own


@dataclass(frozen=True)
class Occurrence:
    session: str
    ref: str  # a message, a block, "title", "system", "project" or "metadata"


@dataclass
class RedactReport:
    dry_run: bool
    bodies: int
    found: list[Occurrence] = field(default_factory=list)
    elsewhere: list[Occurrence] = field(default_factory=list)  # the same text, which stays
    errors: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # what is left to do after the commit


@dataclass
class RemoveReport:
    dry_run: bool
    sessions: list[str]
    disk_bytes: int
    warnings: list[str] = field(default_factory=list)  # what is left to do after the commit


@dataclass
class ExclusionChange:
    session: str
    block: str
    action: Literal["exclude", "restore"]


@dataclass
class WriteBackReport:
    dry_run: bool
    database: str
    changes: list[ExclusionChange]
    backup: str | None
    errors: list[Problem]
