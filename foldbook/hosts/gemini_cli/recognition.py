"""Tells Gemini CLI's chats from the files of other hosts."""

from typing import Any

from foldbook.formats.dialects.base import Json


def is_header(record: Json) -> bool:
    return "type" not in record and all(
        isinstance(record.get(field), str) for field in ("sessionId", "projectHash")
    )


def is_whole_chat(document: Any) -> bool:
    return (
        isinstance(document, dict)
        and is_header(document)
        and isinstance(document.get("messages"), list)
    )
