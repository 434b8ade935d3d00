"""Bodies are stored once, by digest. Those of one command are compressed together, as a pack."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import zstandard

from foldbook.domain.values import Digest
from foldbook.formats.body import MAX_BODY_BYTES, Body, digest_of
from foldbook.store.database import CorruptPage, Database

# Reading one body unpacks its neighbours too, so packs stay small.
_PACK_BYTES = 64 * 1024
_PACKS_PER_QUERY = 32
_INSERT_PACK = "INSERT INTO packs (session, data) VALUES (?, ?) RETURNING id"
_SET_LOCATION = (
    "INSERT INTO bodies (digest, pack, slot) VALUES (?, ?, ?) "
    "ON CONFLICT (digest) DO UPDATE SET pack = excluded.pack, slot = excluded.slot"
)
BANS = "SELECT digest, stand_in FROM bodies WHERE stand_in IS NOT NULL"


class _Codec(threading.local):
    def __init__(self) -> None:
        self._thorough = zstandard.ZstdCompressor(level=5, write_checksum=True).compress
        self._quick = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
        self.decompress = zstandard.ZstdDecompressor().decompress

    def compress(self, data: bytes) -> bytes:
        # A single turn's pack has little to go on, and the effort is small beside its commit.
        return (self._thorough if len(data) < _PACK_BYTES // 4 else self._quick)(data)


_codec = _Codec()


def put(db: Database, session_id: str, bodies: Mapping[Digest, Body]) -> None:
    """Stores those of the bodies that are new."""
    new = list(bodies.values())
    if known := [d for (d,) in db.rows_in("SELECT digest FROM bodies WHERE digest IN", [*bodies])]:
        # A damaged copy is replaced, so that it cannot spoil the next session that needs it.
        stored = {body.digest for body in read(db, known)}
        new = [body for body in new if body.digest not in stored]
    locations = []
    for batch in _batches(new):
        data = _codec.compress(b"\n".join([body.raw for body in batch]))
        ((pack,),) = db.rows(_INSERT_PACK, [session_id, data])
        locations += [(body.digest, pack, slot) for slot, body in enumerate(batch)]
    # Sorted, so that two writers of the same bodies cannot wait for each other.
    db.write_rows(_SET_LOCATION, sorted(locations))


def get(db: Database, digests: Sequence[Digest]) -> dict[Digest, Body]:
    return {body.digest: body for body in read(db, digests)}


def read(db: Database, digests: Sequence[Digest]) -> Iterator[Body]:
    """Those of the bodies that are there, and still match their digest."""
    slots = locate(db, digests)
    for pack, data in packs(db, sorted(slots)):
        raws = data.split(b"\n")
        for digest, slot in slots[pack]:
            if slot in range(len(raws)) and (body := Body(raws[slot])).digest == digest:
                yield body


def locate(db: Database, digests: Sequence[Digest]) -> dict[int, list[tuple[Digest, int]]]:
    slots = defaultdict(list)
    sql = "SELECT digest, pack, slot FROM bodies WHERE pack IS NOT NULL AND digest IN"
    for digest, pack, slot in db.rows_in(sql, digests):
        slots[pack].append((digest, slot))
    return slots


def packs_in_use(db: Database) -> set[int]:
    return {pack for (pack,) in db.rows("SELECT DISTINCT pack FROM bodies WHERE pack IS NOT NULL")}


def digests_in(db: Database, pack_ids: Collection[int]) -> set[Digest]:
    return {d for (d,) in db.rows_in("SELECT digest FROM bodies WHERE pack IN", list(pack_ids))}


def packs(db: Database, ids: Sequence[int] | None = None) -> Iterator[tuple[int, bytes]]:
    """Packs as lines of JSON: all of them, or those named. An unreadable one is empty."""
    if ids is None:
        # Ids only grow, and listing them would read as much as the packs themselves.
        ((first, last),) = db.rows(
            "SELECT (SELECT min(id) FROM packs), (SELECT max(id) FROM packs)"
        )
        ids = range(first or 1, (last or 0) + 1)
    for start in range(0, len(ids), _PACKS_PER_QUERY):
        batch = ids[start : start + _PACKS_PER_QUERY]
        try:
            found = list(db.rows_in("SELECT id, data FROM packs WHERE id IN", batch))
        except CorruptPage:
            for pack in batch if len(batch) > 1 else ():
                yield from packs(db, [pack])
        else:
            yield from ((pack, _unpack(data)) for pack, data in found)


def stand_ins(db: Database, keys: Sequence[str]) -> dict[str, Digest]:
    """What these digests or fingerprints lead to, if they are banned."""
    return dict(db.rows_in(f"{BANS} AND digest IN", keys))


def ban(db: Database, stand_ins: Mapping[str, Digest]) -> None:
    """From now on, these digests and fingerprints lead to their stand-ins."""
    sql = (
        "INSERT INTO bodies (digest, stand_in) VALUES (?, ?) "
        "ON CONFLICT (digest) DO UPDATE SET pack = NULL, slot = NULL, stand_in = excluded.stand_in"
    )
    db.write_rows(sql, list(stand_ins.items()))
    for key, stand_in in db.rows(BANS):
        if stand_in in stand_ins:
            db.rows(sql, [key, stand_ins[stand_in]])


def replace(db: Database, stand_ins: Mapping[Digest, Digest]) -> None:
    """Forgets these bodies. A ban that led to one now leads to its stand-in."""
    pairs = [(new, old) for old, new in stand_ins.items()]
    db.write_rows("UPDATE bodies SET stand_in = ? WHERE stand_in = ?", pairs)
    delete(db, stand_ins)


def delete(db: Database, digests: Collection[Digest]) -> None:
    """Forgets these bodies, and the bans that led to them. `compact` frees their space."""
    bans: dict[str, Digest] = dict(db.rows(BANS))
    keys = [d for d in digests if d not in bans] + [key for key in bans if bans[key] in digests]
    db.write_rows("DELETE FROM bodies WHERE digest = ?", [(key,) for key in keys])


def compact(db: Database, pack_ids: Collection[int]) -> dict[int, Digest]:
    """Blanks every slot that no digest leads to. Gives the packs left, with a body of each."""
    remaining = {}
    for pack, data in packs(db, sorted(pack_ids)):
        raws = data.split(b"\n")
        used = {slot: digest for digest, slot in locate(db, list(map(digest_of, raws)))[pack]}
        if used:
            kept = b"\n".join([raw if slot in used else b"" for slot, raw in enumerate(raws)])
            db.rows("UPDATE packs SET data = ? WHERE id = ?", [_codec.compress(kept), pack])
            remaining[pack] = next(iter(used.values()))
        else:
            db.rows("DELETE FROM packs WHERE id = ?", [pack])
    return remaining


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
