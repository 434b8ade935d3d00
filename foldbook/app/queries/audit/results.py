"""What an `Audit` returns."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from foldbook.app.entries import Part
from foldbook.app.findings import ContentKind
from foldbook.app.results import EventKind

MarkKind = Literal["fold", "rewind", "sweep", "unsweep"]


@dataclass
class Overview:
    id: str
    title: str | None
    version: int
    messages: int
    requests: int
    source: str | None
    project: str | None
    model: str | None
    parent: str | None


@dataclass
class Point:
    """The size of the context at one version."""

    version: int
    at: datetime
    entries: int
    tokens: int  # as `Step.context_tokens`
    by_kind: dict[ContentKind, int]  # estimates, in which a message counts as its main kind
    counted: bool  # `tokens` rests on the provider's count
    sampled: bool  # the view is so long that only a sample of it was read


@dataclass
class Mark:
    """An event that took something out of the view, or gave it back."""

    version: int
    at: datetime
    kind: MarkKind
    event: EventKind
    block: str | None  # for a fold or compaction, which `Session.dropped` tells more of
    undone: bool  # that block has since given its messages back


@dataclass
class Trimmed:
    """What the host has taken out of the context with no compaction, and not put back."""

    cut: int  # messages, from the start of the history
    cleared: int  # messages whose tool output it cleared or shortened


@dataclass
class Timeline:
    points: list[Point]
    marks: list[Mark]


@dataclass
class Change:
    """An event, with the keys of what it moved."""

    version: int
    at: datetime
    actor: str
    reason: str | None
    kind: EventKind
    text: str
    added: list[tuple[int, str]]  # each after its position in the new view
    removed: list[str]
    recorded: list[str]  # what it brought into the session, in view or not


@dataclass
class Row:
    """A message, a block or a system prompt, in one line."""

    key: str  # unlike a ref, it never names two things
    ref: str
    speaker: str
    tokens: int
    tool: str | None
    failed: bool
    preview: str


@dataclass
class Page:
    """Some rows of a longer list."""

    total: int
    start: int  # the position of the first
    rows: list[Row]


@dataclass
class Detail:
    """All of a row. `status` and `block` are as of today."""

    row: Row
    text: str  # as search sees it
    parts: list[Part]
    images: list[str]  # `data:` URLs
    status: str  # a message's status, or a block's state
    block: str | None  # the fold or compaction that took it out of the view
    recorded_at: int  # a version
    callers: list[str]  # the keys of the messages whose calls it answers
    members: int = 0  # how many rows a block directly stands for
    kept_text: str | None = None  # what a source kept of originals that it did not store


@dataclass
class Sighting:
    """Where to look for a row."""

    key: str
    version: int
    position: int | None  # in the view of that version, or None if that lacks it
