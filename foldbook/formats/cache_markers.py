"""The markers with which a host asks for a prefix of its request to be cached."""

from collections.abc import Iterator

from foldbook.formats.dialects.base import Json, objects_in


def drop_old_hints(messages: list[Json], keep: int) -> None:
    """Hosts move cache markers forward each turn, and the API refuses a request with over four."""
    marked = [holder for message in messages for holder in _hinted(message)]
    for holder in marked[: max(0, len(marked) - keep)]:
        del holder["cache_control"]


def _hinted(holder: Json) -> Iterator[Json]:
    for block in objects_in(holder.get("content")):
        yield from _hinted(block)
    if holder.get("cache_control"):
        yield holder
