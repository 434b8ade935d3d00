"""Bodies are stored once, by digest. Those of one command are compressed together, as a pack."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import NamedTuple

import zstandard

from foldbook.domain.ids import Digest
from foldbook.formats.body import MAX_BODY_BYTES, Body, digest_of
from foldbook.store.database import Database
from foldbook.store.errors import CorruptPage
from foldbook.store.search_index.vocabularies import SHELVES, Vocabularies, Vocabulary

# Reading one body unpacks its neighbours too, which takes a third of a millisecond at this size.
_PACK_BYTES = 256 * 1024
_SMALL_PACK_BYTES = 16 * 1024
_PACKS_PER_QUERY = 16
_WORTH_A_VOCABULARY = 128 * 1024
_INSERT_PACK = "INSERT INTO packs (session, data) VALUES (?, ?) RETURNING id"
_SET_LOCATION = (
    "INSERT INTO bodies (digest, pack, slot) VALUES (?, ?, ?) "
    "ON CONFLICT (digest) DO UPDATE SET pack = excluded.pack, slot = excluded.slot"
)
BANS = "SELECT digest, stand_in FROM bodies WHERE stand_in IS NOT NULL"


class _Codec(threading.local):
    def __init__(self) -> None:
        self._thorough = zstandard.ZstdCompressor(level=5, write_checksum=True).compress
        self._quick = zstandard.ZstdCompressor(level=3, write_checksum=True).compress
        self.decompress = zstandard.ZstdDecompressor().decompress

    def compress(self, data: bytes) -> bytes:
        # A single turn's pack has little to go on, and the effort is small beside its commit.
        return (self._thorough if len(data) < _SMALL_PACK_BYTES else self._quick)(data)


_codec = _Codec()


class Pack(NamedTuple):
    """A pack that is ready to be stored. Making one needs no database, and so no lock."""

    data: bytes
    digests: list[Digest]  # by slot
    size: int  # before compression
    vocabulary: Vocabulary | None = None  # shared by the packs that were made with it
    group_size: int = 0  # how many those are


def packed(bodies: Iterable[Body]) -> Iterator[Pack]:
    batches = _batches(bodies)
    while group := list(islice(batches, SHELVES)):
        texts = [b"\n".join([body.raw for body in batch]) for batch in group]
        vocabulary = Vocabulary.of(texts) if sum(map(len, texts)) >= _WORTH_A_VOCABULARY else None
        for batch, text in zip(group, texts, strict=True):
            digests = [body.digest for body in batch]
            yield Pack(_codec.compress(text), digests, len(text), vocabulary, len(group))


class BodyStore:
    """A body is found by its digest, which leads to a pack and to a line in that."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.vocabularies = Vocabularies(db, self.packs)

    def put(self, session_id: str, bodies: Mapping[Digest, Body]) -> None:
        """Stores those of the bodies that are new."""
        self.put_packs(session_id, packed(self.missing(bodies)))

    def missing(self, bodies: Mapping[Digest, Body]) -> list[Body]:
        new = list(bodies.values())
        if known := [
            d for (d,) in self._db.rows_in("SELECT digest FROM bodies WHERE digest IN", [*bodies])
        ]:
            # A damaged copy is replaced, so that it cannot spoil the next session that needs it.
            stored = {body.digest for body in self.read(known)}
            new = [body for body in new if body.digest not in stored]
        return new

    def put_packs(self, session_id: str, packs: Iterable[Pack]) -> None:
        """Stores packs in the order that `packed` gave them, and indexes them."""
        locations = []
        unindexed: dict[int, int] = {}
        for vocabulary, group in groupby(packs, key=lambda pack: pack.vocabulary):
            sizes = {}
            for pack in group:
                ((pack_id,),) = self._db.rows(_INSERT_PACK, [session_id, pack.data])
                locations += [(digest, pack_id, slot) for slot, digest in enumerate(pack.digests)]
                sizes[pack_id] = pack.size
            # Without all of its packs, a vocabulary would keep words that no pack has.
            if vocabulary and len(sizes) == pack.group_size:
                self.vocabularies.add(vocabulary, [[pack_id] for pack_id in sizes])
            else:
                unindexed |= sizes
        # Sorted, so that two writers of the same bodies cannot wait for each other.
        self._db.write_rows(_SET_LOCATION, sorted(locations))
        if unindexed:
            self.vocabularies.add_later(unindexed)

    def get(self, digests: Sequence[Digest]) -> dict[Digest, Body]:
        return {body.digest: body for body in self.read(digests)}

    def read(self, digests: Sequence[Digest]) -> Iterator[Body]:
        """Those of the bodies that are there, and still match their digest."""
        slots = self.locate(digests)
        for pack, data in self.packs(sorted(slots)):
            raws = data.split(b"\n")
            for digest, slot in slots[pack]:
                if slot in range(len(raws)) and (body := Body(raws[slot])).digest == digest:
                    yield body

    def locate(self, digests: Sequence[Digest]) -> dict[int, list[tuple[Digest, int]]]:
        slots = defaultdict(list)
        sql = "SELECT digest, pack, slot FROM bodies WHERE pack IS NOT NULL AND digest IN"
        for digest, pack, slot in self._db.rows_in(sql, digests):
            slots[pack].append((digest, slot))
        return slots

    def packs_in_use(self) -> set[int]:
        return {
            pack
            for (pack,) in self._db.rows("SELECT DISTINCT pack FROM bodies WHERE pack IS NOT NULL")
        }

    def digests_in(self, pack_ids: Collection[int]) -> set[Digest]:
        return {
            d
            for (d,) in self._db.rows_in("SELECT digest FROM bodies WHERE pack IN", list(pack_ids))
        }

    def packs(self, ids: Sequence[int] | None = None) -> Iterator[tuple[int, bytes]]:
        """Packs as lines of JSON: all of them, or those named. An unreadable one is empty."""
        if ids is None:
            # Listing the ids would read as much as the packs themselves, so try every one.
            sql = "SELECT (SELECT min(id) FROM packs), (SELECT max(id) FROM packs)"
            ((first, last),) = self._db.rows(sql)
            ids = range(first or 1, (last or 0) + 1)
        for start in range(0, len(ids), _PACKS_PER_QUERY):
            batch = ids[start : start + _PACKS_PER_QUERY]
            try:
                found = list(self._db.rows_in("SELECT id, data FROM packs WHERE id IN", batch))
            except CorruptPage:
                if len(batch) > 1:  # the others may lie on sound pages
                    for pack in batch:
                        yield from self.packs([pack])
            else:
                yield from ((pack, _unpack(data)) for pack, data in found)

    def stand_ins(self, keys: Sequence[str]) -> dict[str, Digest]:
        """What these digests or fingerprints lead to, if they are banned."""
        return dict(self._db.rows_in(f"{BANS} AND digest IN", keys))

    def ban(self, stand_ins: Mapping[str, Digest]) -> None:
        """From now on, these digests and fingerprints lead to their stand-ins."""
        sql = (
            "INSERT INTO bodies (digest, stand_in) VALUES (?, ?) ON CONFLICT (digest) "
            "DO UPDATE SET pack = NULL, slot = NULL, stand_in = excluded.stand_in"
        )
        self._db.write_rows(sql, list(stand_ins.items()))
        for key, stand_in in self._db.rows(BANS):
            if stand_in in stand_ins:
                self._db.rows(sql, [key, stand_ins[stand_in]])

    def replace(self, stand_ins: Mapping[Digest, Digest]) -> None:
        """Forgets these bodies. A ban that led to one now leads to its stand-in."""
        pairs = [(new, old) for old, new in stand_ins.items()]
        self._db.write_rows("UPDATE bodies SET stand_in = ? WHERE stand_in = ?", pairs)
        self.delete(stand_ins)

    def delete(self, digests: Collection[Digest]) -> None:
        """Forgets these bodies, and the bans that led to them. `compact` frees their space."""
        bans: dict[str, Digest] = dict(self._db.rows(BANS))
        keys = [d for d in digests if d not in bans] + [key for key in bans if bans[key] in digests]
        self._db.write_rows("DELETE FROM bodies WHERE digest = ?", [(key,) for key in keys])

    def compact(self, pack_ids: Collection[int]) -> dict[int, Digest]:
        """Blanks every slot that no digest leads to. Gives the packs left, with a body of each."""
        remaining = {}
        for pack, data in self.packs(sorted(pack_ids)):
            raws = data.split(b"\n")
            used = {slot: digest for digest, slot in self.locate(list(map(digest_of, raws)))[pack]}
            if used:
                kept = b"\n".join([raw if slot in used else b"" for slot, raw in enumerate(raws)])
                self._db.rows(
                    "UPDATE packs SET data = ? WHERE id = ?", [_codec.compress(kept), pack]
                )
                remaining[pack] = next(iter(used.values()))
            else:
                self._db.rows("DELETE FROM packs WHERE id = ?", [pack])
        self.reindex(pack_ids)
        return remaining

    def reindex(self, pack_ids: Collection[int]) -> None:
        """Leaves the index only the words that these packs have now. Lock the ledger first."""
        if pack_ids:
            forgotten = self.vocabularies.forget(pack_ids)
            self.vocabularies.index(forgotten & self.packs_in_use())

    def owners(self) -> dict[Digest, str]:
        """Every body, with the session that its disk use counts for."""
        return dict(
            self._db.rows("SELECT digest, session FROM bodies JOIN packs ON packs.id = bodies.pack")
        )

    def owners_of(self, pack_ids: Collection[int]) -> set[str]:
        sql = "SELECT session FROM packs WHERE id IN"
        return {session_id for (session_id,) in self._db.rows_in(sql, list(pack_ids))}

    def packs_of(self, session_ids: Collection[str]) -> set[int]:
        return {
            pack
            for (pack,) in self._db.rows_in("SELECT id FROM packs WHERE session IN", [*session_ids])
        }

    def hand_over(self, pack: int, session_id: str) -> None:
        self._db.rows("UPDATE packs SET session = ? WHERE id = ?", [session_id, pack])

    def packs_with(self, wanted: Iterable[Body]) -> set[int]:
        """Scans every pack, because two writers at once can each have stored a copy of a body."""
        raws = [body.raw for body in wanted]
        if not raws:
            return set()
        return {pack for pack, data in self.packs() if any(raw in data for raw in raws)}

    def destroy(self, digests: Collection[Digest]) -> None:
        """Deletes bodies, and every copy of their bytes."""
        holding = self.packs_with(self.read(list(digests)))
        unreadable = self.locate(list(digests)).keys() - holding
        self.delete(digests)
        self.compact(holding)
        self.reindex(unreadable)  # the index still has the words that they had


def _unpack(data: bytes) -> bytes:
    try:
        if zstandard.frame_content_size(data) <= MAX_BODY_BYTES + _PACK_BYTES:
            return _codec.decompress(data)
    except (zstandard.ZstdError, TypeError):
        pass  # whoever needs one of its bodies reports the damage, with the session's name
    return b""


def _batches(bodies: Iterable[Body]) -> Iterator[list[Body]]:
    batch: list[Body] = []
    size = 0
    for body in bodies:
        if batch and size + len(body.raw) > _PACK_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(body)
        size += len(body.raw) + 1
    if batch:
        yield batch
