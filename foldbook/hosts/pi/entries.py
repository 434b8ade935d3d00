"""The fields of pi's entries that the parser relies on."""

from typing import Annotated, Any

from pydantic import Field

from foldbook.domain.values import Usage
from foldbook.hosts.host import ORIGIN_FIELD
from foldbook.hosts.records import Identifier, Lenient, Moment, Record

_Tokens = Lenient[Annotated[int, Field(ge=0, lt=2**40)]]


class Header(Record):
    id: Identifier = None
    cwd: Identifier = None
    parent_file: Identifier = Field(None, alias="parentSession")
    branched_from: Identifier = Field(None, alias="branchedFrom")  # its name in version 1
    resumed_from: Identifier = Field(None, alias=ORIGIN_FIELD)


class Entry(Record):
    """What every entry has. In version 1 there are no ids."""

    type: Identifier = None
    id: Identifier = None
    parent_id: Identifier = Field(None, alias="parentId")
    timestamp: Moment = None


class Cost(Record):
    total: Lenient[Annotated[float, Field(ge=0, allow_inf_nan=False)]] = None


class Counts(Record):
    input: _Tokens = None  # only what was neither read from the cache nor written to it
    output: _Tokens = None
    cache_read: _Tokens = Field(None, alias="cacheRead")
    cache_write: _Tokens = Field(None, alias="cacheWrite")
    cost: Lenient[Cost] = None

    def usage(self) -> Usage | None:
        """pi writes zeros where the provider gave no figures."""
        all_input = (self.input or 0) + (self.cache_read or 0) + (self.cache_write or 0)
        if not all_input and not self.output:
            return None
        cost = self.cost.total if self.cost else None
        return Usage(all_input or None, self.cache_read, self.output, cost)


class Message(Record):
    role: str = Field(min_length=1)
    provider: Identifier = None
    api: Identifier = None
    model: Identifier = None
    usage: Lenient[Counts] = None
    stop_reason: Lenient[str] = Field(None, alias="stopReason")
    is_excluded: Any = Field(None, alias="excludeFromContext")

    @property
    def is_sent(self) -> bool:
        return self.stop_reason not in ("error", "aborted") and not self.is_excluded


class MessageEntry(Record):
    message: Message


class Compaction(Record):
    summary: Any = None
    first_kept_id: Identifier = Field(None, alias="firstKeptEntryId")
    # In version 1: a position among the file's entries, with the header as 0.
    first_kept_index: Lenient[int] = Field(None, alias="firstKeptEntryIndex")
    checkpoint: Lenient[dict[str, Any]] = Field(None, alias="systemMessage")


class ContextEdit(Record):
    target_id: Identifier = Field(None, alias="targetId")
    replacement: Any = None  # None removes the target

    @property
    def content(self) -> Any:
        if isinstance(self.replacement, dict):
            return self.replacement.get("content")
        return self.replacement
