"""The markers with which a host asks for a prefix of its request to be cached.

A marker's *path* says which block has it, counting from the end at each level: `()` is the message
itself, `(-1,)` its last block, and `(-1, -2)` the last but one inside that. A view adds labels and
drops thinking at the front of a message, so such a path stays right.
"""

import json
from collections.abc import Iterator

from foldbook.domain.values import CacheMarker
from foldbook.formats.body import MARKER_FIELDS
from foldbook.formats.dialects.base import Dialect, Json

_LONGEST_SETTING = 200  # characters. A real one names a type and a lifetime.

Path = tuple[int, ...]


def markers_in(message: Json) -> list[CacheMarker]:
    """A message's markers, in order. Their place is left for the caller to fill in."""
    found = [
        CacheMarker(path=path, field=field, setting=json.dumps(holder[field]))
        for path, holder in _holders(message)
        for field in MARKER_FIELDS
        if holder.get(field)
    ]
    return [marker for marker in found if len(marker.setting) <= _LONGEST_SETTING]


def remove_all(message: Json) -> None:
    for _, holder in _holders(message):
        for field in MARKER_FIELDS:
            if holder.get(field):
                del holder[field]


def add(message: Json, marker: CacheMarker, dialect: Dialect) -> None:
    """Of two markers that land on one block the first stays, as it has the longer lifetime."""
    holder = message
    for step in marker.path:
        key = _blocks_key(holder)
        if isinstance(holder.get(key), str) and holder[key]:
            holder[key] = [{"type": dialect.text_block, "text": holder[key]}]
        blocks = holder.get(key)
        if not isinstance(blocks, list) or not blocks:
            return
        holder = blocks[max(step, -len(blocks))]
        if not isinstance(holder, dict):
            return
    if not holder.get(marker.field):
        holder[marker.field] = json.loads(marker.setting)


def keep_newest(messages: list[Json], count: int) -> None:
    """Anthropic refuses a request with more than four."""
    marked = [h for message in messages for _, h in _holders(message) if h.get("cache_control")]
    for holder in marked[: max(0, len(marked) - count)]:
        del holder["cache_control"]


def _holders(holder: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    blocks = holder.get(_blocks_key(holder))
    if isinstance(blocks, list):
        for step, block in enumerate(blocks, -len(blocks)):
            if isinstance(block, dict):
                yield from _holders(block, (*path, step))
    yield path, holder


def _blocks_key(holder: Json) -> str:
    return "output" if "output" in holder else "content"
