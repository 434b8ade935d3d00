"""Tells pi's sessions from the files of other hosts."""

from foldbook.formats.dialects.base import Json


def is_header(record: Json) -> bool:
    """Version 1 does not state its version, but it has a working folder."""
    return (
        record.get("type") == "session"
        and isinstance(record.get("id"), str)
        and (type(record.get("version")) is int or isinstance(record.get("cwd"), str))
    )
