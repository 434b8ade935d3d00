"""What can happen in a host's conversation. A parser gives these, and the writer applies them.

They are plain data. The writer answers `Say` and `Recall` with fingerprints.
"""

from typing import Any, NamedTuple, NewType

from foldbook.domain.values import RetireCause, Usage

Json = dict[str, Any]

# Names a message or a compaction within one story. Each counts from 1, in the order told.
Handle = NewType("Handle", int)
CompactionHandle = NewType("CompactionHandle", int)


class At(NamedTuple):
    time: int | None  # in microseconds since the epoch
    line: int | None


class Describe(NamedTuple):
    settings: dict[str, object]


class Say(NamedTuple):
    handle: Handle
    message: Json
    key: str | None
    before: Handle | None
    is_prompt: bool
    injected: bool | tuple[int, ...]
    rank: tuple[float, ...] | None  # for one that was not said last: sorts as the conversation does


class Rewrite(NamedTuple):
    handle: Handle
    message: Json | None  # None: as it first was


class Drop(NamedTuple):
    handles: tuple[Handle, ...]
    cause: RetireCause


class BringBack(NamedTuple):
    handles: tuple[Handle, ...]


class Compact(NamedTuple):
    handle: CompactionHandle
    summary: Json | None
    keep: tuple[Handle, ...]
    after: Handle | None


class ShowCompaction(NamedTuple):
    handle: CompactionHandle | None


class Instruct(NamedTuple):
    """What travels beside the messages from now on. None leaves it as it is."""

    system: object
    tools: object


class SummaryOf(NamedTuple):
    compaction: CompactionHandle


class Extra(NamedTuple):
    """A message that only requests have."""

    message: Json
    instead_of: Handle | SummaryOf | None = None


Listed = Handle | SummaryOf | Extra


class Send(NamedTuple):
    """A request. Its messages are the first `kept` of the last request's, and then `added`."""

    key: str | None
    model: str | None
    kept: int
    added: list[Listed]
    is_exact: bool


class Count(NamedTuple):
    """What the provider counted for the last request."""

    usage: Usage


class Mark(NamedTuple):
    """A later import can take the story up at the next request."""

    line: int
    memo: Json
    recalled: list[int]


class Unmark(NamedTuple):
    """No mark so far can be used."""


class Recall(NamedTuple):
    """Asks for the fingerprints of the n forgotten messages in view. They get handles -n to -1."""


Operation = (
    At
    | Describe
    | Say
    | Rewrite
    | Drop
    | BringBack
    | Compact
    | ShowCompaction
    | Instruct
    | Send
    | Count
    | Mark
    | Unmark
    | Recall
)
