"""The fields of Codex's records that are relied on."""

from functools import cache
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, Field

from foldbook.domain.values import Usage
from foldbook.hosts.host import ORIGIN_FIELD
from foldbook.hosts.operations import Json
from foldbook.hosts.records import Identifier, Lenient, Moment, Record

Number = Annotated[int, Field(strict=True, ge=0, lt=2**40)]


def _inside(*path: str) -> Any:
    return Field(default=None, validation_alias=AliasPath(*path))


class HistoryBase(Record):
    """The start of another rollout, which this one continues."""

    rollout_id: Identifier = _inside("thread_id")
    end_ordinal_exclusive: Lenient[Number] = None


class Header(Record):
    id: Identifier = None
    timestamp: Moment = None
    cwd: Identifier = None
    model_provider: Identifier = None
    instructions: Lenient[str] = _inside("base_instructions", "text")
    history_base: Lenient[HistoryBase] = None
    spawned_by: Identifier = _inside("source", "subagent", "thread_spawn", "parent_thread_id")
    parent_thread_id: Identifier = None
    forked_from_id: Identifier = Field(
        None, validation_alias=AliasChoices(ORIGIN_FIELD, "forked_from_id")
    )
    agent_path: Identifier = None  # a sub-agent's name, such as /root/tester

    @property
    def parent(self) -> str | None:
        return self.spawned_by or self.parent_thread_id or self.forked_from_id


class Envelope(Record):
    type: str | None = None
    timestamp: Moment = None
    payload: Json | None = None
    metadata: object = None


class ItemMetadata(Record):
    """What newer rollouts note beside an item. None of it is sent."""

    # How far the history went when the model was last called. The items of one reply share it.
    sampled_through_sequence: Lenient[Number] = None
    token_limit: Lenient[Number] = _inside("fallback_token_limit_override")
    is_inherited: Lenient[bool] = _inside("inherited_user_message")  # from a sub-agent's parent


def metadata_from(value: object) -> ItemMetadata:
    return ItemMetadata.model_validate(value) if isinstance(value, dict) else _no_metadata()


@cache
def _no_metadata() -> ItemMetadata:
    return ItemMetadata()


class Item(Record):
    """What is looked at in a Responses item. The item itself is stored as it is."""

    type: Lenient[str] = None
    role: Lenient[str] = None
    id: Identifier = None
    call_id: Lenient[str] = None
    execution: Lenient[str] = None
    # Where each block of the content came from, such as "user.text" or "agents_md.instructions".
    labels: Lenient[list[str]] = _inside(
        "internal_chat_message_metadata_passthrough", "content_item_kinds"
    )


class Compacted(Record):
    message: object = None
    replacement_history: Lenient[list[Any]] = None
    replacement_history_metadata: Lenient[list[Any]] = None


class TurnContext(Record):
    model: Identifier = None


class Tokens(Record):
    input_tokens: Lenient[Number] = None  # cached ones included
    cached_input_tokens: Lenient[Number] = None
    output_tokens: Lenient[Number] = None

    def as_usage(self) -> Usage:
        return Usage(self.input_tokens, self.cached_input_tokens, self.output_tokens)


class UsageRecord(Record):
    response_id: Identifier = None
    model: Identifier = None
    usage: Lenient[Tokens] = None


class TokenCount(Record):
    last: Lenient[Tokens] = _inside("info", "last_token_usage")
    total: Lenient[Tokens] = _inside("info", "total_token_usage")


class RolledBack(Record):
    num_turns: Number


class ThreadName(Record):
    """The event of a renaming."""

    thread_id: Identifier = None
    thread_name: Lenient[str] = None
