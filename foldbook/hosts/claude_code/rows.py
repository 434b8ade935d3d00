"""The fields of Claude Code's records that are relied on. A row is a record of its tree."""

from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from foldbook.domain.values import Usage
from foldbook.formats.dialects.base import Json
from foldbook.hosts.records import Identifier, Lenient, Moment, Record

Flag = Annotated[bool, BeforeValidator(bool)]
Tokens = Annotated[int, Field(ge=0, lt=2**40)]
Identifiers = Lenient[list[Identifier]]


class CamelCased(Record):
    model_config = ConfigDict(alias_generator=to_camel)


class Counts(Record):
    input_tokens: Lenient[Tokens] = None  # only what was neither read from a cache nor put in one
    cache_creation_input_tokens: Lenient[Tokens] = None
    cache_read_input_tokens: Lenient[Tokens] = None
    output_tokens: Lenient[Tokens] = None

    def usage(self) -> Usage | None:
        """None for counts that are all zero, as in a reply that a fork has copied."""
        cached = self.cache_read_input_tokens
        sent = (self.input_tokens or 0) + (self.cache_creation_input_tokens or 0) + (cached or 0)
        if not sent and not self.output_tokens:
            return None
        return Usage(sent or None, cached, self.output_tokens)


class Message(Record):
    content: Any
    id: Identifier = None
    model: Identifier = None
    usage: Lenient[Counts] = None


class Tool(Record):
    definition: Json = Field(alias="schema")


class Attachment(CamelCased):
    type: Identifier = None
    prompt: Any = None  # of a queued_command
    scope: Identifier = None  # of thinking_stripped
    # Of a prompt_snapshot:
    cli_prefix: Lenient[str] = None
    system_prompt: Lenient[list[str]] = None
    tools: Lenient[list[Tool]] = None


class Rendered(Record):
    content: str | list[Json]


class Preserved(CamelCased):
    anchor_uuid: Identifier = None
    head_uuid: Identifier = None
    tail_uuid: Identifier = None
    uuids: Identifiers = None


class CompactMetadata(CamelCased):
    preserved_messages: Lenient[Preserved] = None
    preserved_segment: Lenient[Preserved] = None


class MicrocompactMetadata(CamelCased):
    compacted_tool_ids: Identifiers = None


class Origin(Record):
    kind: Identifier = None


class PermissionDecision(Record):
    source: Identifier = None


class Row(CamelCased):
    """No field is required: even a damaged row may be the parent of a sound one."""

    type: Identifier = None
    subtype: Identifier = None
    uuid: Identifier = None
    parent_uuid: Identifier = None
    timestamp: Moment = None
    cwd: Lenient[str] = None
    version: Identifier = None
    message: Lenient[Message] = None
    # Of a user row:
    is_meta: Flag = False
    is_compact_summary: Flag = False
    own_note: Flag = False
    hook_text: Flag = False
    hook_text_lead: Lenient[str] = None
    origin: Lenient[Origin] = None
    source_call: Identifier = Field(None, alias="sourceToolUseID")
    tool_denial_kind: Identifier = None
    permission_decision: Lenient[PermissionDecision] = None
    # Of an assistant row:
    request_ref: Identifier = None
    is_api_error_message: Flag = False
    refused_tool_use_ids: Identifiers = None
    # Of an attachment row:
    attachment: Lenient[Attachment] = None
    rendered: Lenient[list[Rendered]] = None
    rendered_role: Identifier = None
    # Of a system row:
    content: Any = None
    logical_parent_uuid: Identifier = None
    compact_metadata: Lenient[CompactMetadata] = None
    microcompact_metadata: Lenient[MicrocompactMetadata] = None


class QueueOperation(Record):
    operation: Identifier = None
    content: Any = None
    reason: Identifier = None


class ApiRequest(CamelCased):
    """Its messages are the first `keep` of request `base`, and then `tail`, all as hashes."""

    id: str
    base: str | None = None
    keep: int = Field(0, ge=0)
    tail: list[str]
    shape_hash: Lenient[str] = None


class Blob(Record):
    hash: str
    message: Json


class Shape(Record):
    system: Lenient[str | list[Json]] = None
    tools: Lenient[list[Json]] = None


class ShapeRecord(CamelCased):
    shape_hash: str
    shape: Shape
