"""Narrows a search to the bodies that match, by reading the packs that the index leaves."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from foldbook.app.queries.search.patterns import BEST, Pattern, Rank
from foldbook.domain.ids import Digest
from foldbook.formats.body import digest_of
from foldbook.formats.dialects import Dialect
from foldbook.store.packs import unpacked
from foldbook.store.recent_bodies import RecentRow
from foldbook.store.search_index.segments import Segment, key_of, keys_in
from foldbook.store.storage import Storage


class Candidates:
    """The bodies that match, and those that cannot be read to tell."""

    def __init__(self, ranks: dict[Digest, Rank]) -> None:
        self.digests = ranks.keys()
        worst_first = sorted(ranks, key=ranks.__getitem__, reverse=True)  # two may share a key
        self._ranks = {key_of(digest): ranks[digest] for digest in worst_first}

    def best_in(self, segment: Segment) -> Rank | None:
        keys = self._ranks.keys() & keys_in(segment.bodies)
        return min(map(self._ranks.__getitem__, keys)) if keys else None

    def stand_in_for_others(self, segment: Segment) -> bool:
        return bool(segment.stand_ins and self._ranks.keys() & keys_in(segment.stand_ins))


class Texts(NamedTuple):
    """What a scan has to read. Both are of one moment, since recent bodies move into packs."""

    packs: set[int]
    recent: list[RecentRow]


def texts_for(storage: Storage, pattern: Pattern) -> Texts | None:
    """None if a scan would miss text, and could not tell whose."""
    with storage.reading():
        recent = list(storage.bodies.recent.rows())
        if None in recent:
            return None
        packs = storage.bodies.vocabularies.packs_with(pattern.words)
        if packs is None:
            packs = storage.bodies.packs_in_use()
        return Texts(packs, list(filter(None, recent)))


def scan(
    storage: Storage, texts: Texts, pattern: Pattern, dialects: Collection[Dialect]
) -> Candidates:
    """A body belongs to no session, so it is read in the dialect of each."""
    ranks: dict[Digest, Rank] = {}

    def rank_lines(data: bytes) -> None:
        for raw in filter(pattern.may_match, data.split(b"\n")):
            with suppress(ValueError):  # it is damaged, and so no event names it
                if rank := pattern.best_rank(raw, dialects):
                    ranks[digest_of(raw)] = rank

    unread = set(texts.packs)
    with storage.reading():
        for pack, data in storage.bodies.packs(sorted(texts.packs)):
            if data:
                unread.remove(pack)
            rank_lines(data)
        ranks |= dict.fromkeys(storage.bodies.digests_in(unread), BEST)
    for row in texts.recent:
        if data := unpacked(row.data):
            rank_lines(data)
        else:
            ranks |= dict.fromkeys(row.digests, BEST)
    return Candidates(ranks)
