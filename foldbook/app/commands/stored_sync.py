"""Lets the first sync in a process recognise most of a history by a stored digest.

The digests end a little short of the history, where hosts move cache markers and clear tool
results. If 1,000 messages were synced, the next process finds the digests of the first 992, 960,
928 and so on. It takes the longest that still fits, and reads only the messages after that.
"""

from typing import Any

from foldbook.app.commands.sync_cache import SyncCache, read_message
from foldbook.formats import stretches
from foldbook.formats.dialects import Dialect
from foldbook.formats.stretches import STRETCH
from foldbook.store.last_sync import LastSync
from foldbook.store.open_session import OpenSession

_UNSETTLED = 8  # messages at the end, which no digest covers
_DIGESTS_STORED = 8


def settled_stretches(messages: list[Any]) -> int:
    return max(0, len(messages) - _UNSETTLED) // STRETCH


def last_sync(opened: OpenSession) -> LastSync | None:
    """What was last stored, if the conversation still begins with that."""
    last = opened.storage.sessions.last_syncs.get(opened.session.id)
    return last if last and opened.has_only_grown_since(last.moment) else None


def recognise(cache: SyncCache, messages: list[Any], last: LastSync, dialect: Dialect) -> int:
    """Fills an empty cache with the start that `messages` share with `last`. Gives its length."""
    packed = extend_digests(cache, messages, max(last.digests) // STRETCH)
    ours = {STRETCH * n: digest for n, digest in enumerate(cache.digests, 1)}
    length = max((n for n, digest in last.digests.items() if ours.get(n) == digest), default=0)
    cache.marked = {n: read_message(n, messages[n], dialect) for n in last.marked if n < length}
    cache.values, cache.facts = [None] * length, [None] * length
    cache.packed = packed[: length // STRETCH]
    cache.packed_bytes = sum(map(len, cache.packed))
    cache.moment = last.moment
    return length


def extend_digests(cache: SyncCache, messages: list[Any], count: int) -> list[bytes]:
    """Works out the digests of the first `count` stretches. Gives those that it had to pack."""
    digests, packed = cache.digests, []
    for start in range(STRETCH * len(digests), STRETCH * count, STRETCH):
        stretch = stretches.packed(messages[start : start + STRETCH])
        if stretch is None:
            break  # reading it will say what is wrong
        digests.append(stretches.chained(digests[-1] if digests else "", stretch))
        packed.append(stretch)
    return packed


def store(opened: OpenSession, cache: SyncCache, last: LastSync | None) -> None:
    """Stores the digests of a history that is equal to the conversation, unless `last` has them."""
    newest = list(enumerate(cache.digests, 1))[-_DIGESTS_STORED:]
    digests = {STRETCH * n: digest for n, digest in newest}
    if last and last.digests == digests and opened.has_only_grown_since(last.moment):
        return
    if digests:
        stored = LastSync(opened.moment, digests, sorted(cache.marked))
        opened.storage.sessions.last_syncs.put(opened.session.id, stored)
