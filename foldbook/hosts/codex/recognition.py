"""Tells Codex's rollouts from the files of other hosts."""

from foldbook.formats.dialects.base import Json

# The first rollouts open with a bare header, and their items have no envelope either.
_BARE_HEADER = frozenset({"id", "timestamp", "instructions"})
_BARE_HEADER_EXTRAS = frozenset({"git", "cwd", "model", "originator", "cli_version"})


def is_header(record: Json) -> bool:
    if record.get("type") == "session_meta":
        return isinstance(record.get("payload"), dict)
    return record.keys() - _BARE_HEADER_EXTRAS == _BARE_HEADER
