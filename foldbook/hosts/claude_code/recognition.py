"""Tells Claude Code's records from those of other hosts."""

from foldbook.formats.dialects.base import Json, object_at


def owns_record(record: Json) -> bool:
    """Other tools have copied the links between records, so what a record holds counts too."""
    return is_linked(record) and (
        "content" in object_at(record, "message")
        or "type" in object_at(record, "attachment")
        or record.get("subtype") in ("compact_boundary", "local_command")
    )


def is_linked(record: Json) -> bool:
    return all(key in record for key in ("uuid", "parentUuid", "sessionId"))
