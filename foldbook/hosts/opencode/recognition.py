"""Tells opencode's exports and databases from the files of other hosts."""

from typing import Any

from foldbook.formats.dialects.base import object_at, objects_in

VERSION_1_TABLES = {"session", "message", "part"}
VERSION_2_TABLES = {"session_v2", "session_message"}


def is_database(tables: set[str]) -> bool:
    return tables >= VERSION_1_TABLES or tables >= VERSION_2_TABLES


def is_export(value: Any) -> bool:
    info = object_at(value, "info")
    if "id" not in info or not isinstance(value.get("messages"), list):
        return False
    return str(info["id"]).startswith("ses_") or any(
        "role" in object_at(message, "info") and "parts" in message
        for message in objects_in(value["messages"])
    )
