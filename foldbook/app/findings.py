"""What `dropped` and `context` return. The CLI's `--json` prints these fields."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from foldbook.domain.values import BlockState

# What tokens are spent on. "injected" is text that the host wrote, and "tools" their definitions.
ContentKind = Literal[
    "system", "tools", "prompt", "injected", "summary", "reply", "thinking", "call", "result",
    "media", "other",
]  # fmt: skip

# A "rejection" was typed while refusing a tool call. An "answer" is to a question tool, and may
# have the agent's words in it. A "command" was for the host or the shell. An "image" has no words.
PromptKind = Literal["prompt", "rejection", "answer", "command", "image"]


@dataclass
class DroppedPrompt:
    """Something that the person typed. `quoted` and `overlap` compare words, not meaning."""

    ref: str
    text: str
    quoted: bool  # the summary has all its words, in a row
    overlap: float  # the share of its words that the summary has in phrases, from 0 to 1
    kind: PromptKind


@dataclass
class Dropped:
    """What one fold or compaction took out of the context."""

    block: str
    version: int
    at: datetime
    state: BlockState  # now
    undone: bool  # it has since given its messages back
    tokens_before: int
    tokens_after: int
    counted: bool  # those rest on the provider's counts, and not on estimates alone
    messages: int  # how many left
    has_summary: bool  # one that can be read: a provider may encrypt it
    prompts: list[DroppedPrompt]
    prompts_kept: int  # the host kept these beside the summary, so they are not in `prompts`
    no_longer_quoted: list[DroppedPrompt]  # an earlier summary quoted these, and this one does not
    files: list[str]  # read or edited in what left, and nowhere in what stayed
    edited_files: list[str]  # those of them that were edited
    project: str | None  # where relative names start


@dataclass
class LargeEntry:
    ref: str
    speaker: str
    tokens: int
    tool: str | None
    file: str | None
    text: str  # its first words


@dataclass
class Context:
    """What fills the model's context. Each table has the largest first, in estimated tokens."""

    version: int
    request: int | None  # the request that sent just this, if one did
    tokens: int
    counted: bool  # `tokens` rests on the provider's count, and not on estimates alone
    by_kind: dict[ContentKind, int]
    by_tool: dict[str, int]  # calls with their results
    by_file: dict[str, int]  # the same, for the calls that read or edit a file
    largest: list[LargeEntry]
    unaccounted: int  # `tokens` less all the kinds. Below 0, the estimates are too high.
    project: str | None  # where relative names start
