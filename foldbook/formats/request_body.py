"""Finds the conversation in a saved request body or message list."""

import io
import os
from typing import IO, Any, NamedTuple

from foldbook.domain.errors import InvalidInput, LimitExceeded
from foldbook.formats import files, jsonl
from foldbook.formats.files import checked_path

_TRANSCRIPT_FIELDS = frozenset({"parentUuid", "parentId", "payload", "modelId"})


class Request(NamedTuple):
    messages: list[Any]
    system: Any = None
    continues: bool = False  # it holds only what is new, and the provider keeps the rest


def request_from(source: Any) -> Request:
    """Reads parsed JSON, a binary stream or a file."""
    name = "the request"
    try:
        if isinstance(source, str | os.PathLike):
            name = os.fspath(source)
            with files.opened(checked_path(source), files.MAX_DOCUMENT_BYTES) as stream:
                return _read(stream)
        return _read(source) if hasattr(source, "read") else _as_request(source)
    except InvalidInput as error:
        raise type(error)(f"cannot record {name}: {error}.") from None


def _read(stream: IO[bytes]) -> Request:
    """Reads a request body, a JSON list of messages, or messages one to a line."""
    data = files.read_whole(stream)
    if not data.strip():
        raise InvalidInput("it is empty")
    try:
        return _as_request(jsonl.document(data))
    except LimitExceeded:
        raise
    except InvalidInput:
        if not _looks_like_lines(data):
            raise

    # A history with a hole in it would retire messages, so no line may be skipped.
    def refuse(line: int, cause: str) -> None:
        raise InvalidInput(f"line {line} cannot be read: {cause.partition(',')[0]}")

    values = [value for _, value in jsonl.json_lines(io.BytesIO(data), refuse)]
    if any(
        isinstance(value, dict) and not _TRANSCRIPT_FIELDS.isdisjoint(value) for value in values
    ):
        raise InvalidInput("it is an agent's transcript, not a request. Import it instead")
    return Request(values)


def _as_request(body: object) -> Request:
    if isinstance(body, list):
        return Request(body)
    if not isinstance(body, dict):
        raise InvalidInput("it is neither a request body nor a list of messages")
    if _is_message(body):
        return Request([body])
    messages = body.get("messages", body.get("input"))
    if isinstance(messages, str) and "input" in body:
        messages = [{"role": "user", "content": messages}]
    if not isinstance(messages, list):
        raise InvalidInput('it has no list under "messages" or "input"')
    continues = bool(body.get("previous_response_id") or body.get("conversation"))
    return Request(messages, body.get("system", body.get("instructions")), continues)


def _looks_like_lines(data: bytes) -> bool:
    first = next(jsonl.json_lines(io.BytesIO(data), lambda line, cause: None), (0, None))
    start = next((number for number, line in jsonl.lines(io.BytesIO(data)) if line.strip()), 0)
    return first[0] == start and _is_message(first[1])


def _is_message(value: object) -> bool:
    return (
        isinstance(value, dict) and "messages" not in value and ("role" in value or "type" in value)
    )
