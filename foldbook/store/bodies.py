"""Bodies are stored once, by digest. A turn's are among the recent ones until they are packed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from foldbook.domain.ids import Digest
from foldbook.formats.body import Body, digest_of
from foldbook.formats.compression import compressed
from foldbook.store import recent_bodies
from foldbook.store.database import Database
from foldbook.store.packs import Pack, all_ids, packed, readable_rows, unpacked
from foldbook.store.search_index.vocabularies import Vocabularies

_INSERT_PACK = "INSERT INTO packs (session, data) VALUES (?, ?)"
_ADD_LOCATION = "INSERT INTO bodies (digest, pack, slot) VALUES (?, ?, ?) ON CONFLICT (digest)"
_SET_LOCATION = f"{_ADD_LOCATION} DO UPDATE SET pack = excluded.pack, slot = excluded.slot"
BANS = "SELECT digest, stand_in FROM bodies WHERE stand_in IS NOT NULL"


class BodyStore:
    """A body is found by its digest, which leads to a pack and to a line in that.

    `locate`, `ban`, `replace`, `delete` and `compact` see only packs, so call `pack_recent` first.
    """

    def __init__(self, db: Database) -> None:
        self._db = db
        self.recent = recent_bodies.RecentBodies(db)

    @property
    def vocabularies(self) -> Vocabularies:
        return Vocabularies(self._db, self.packs)

    def put(self, session_id: str, bodies: Mapping[Digest, Body], *, has_messages: bool) -> None:
        """A turn's messages join the recent bodies, and all else gets a pack at once.

        A summary or a title is read long after its neighbours, which should not be unpacked for it.
        """
        if (
            has_messages
            and sum([len(body.raw) for body in bodies.values()]) <= recent_bodies.MOST_BYTES
        ):
            self.recent.add(session_id, bodies)
        else:
            self.put_packs(session_id, packed(self.missing(bodies)))

    def pack_recent(self) -> None:
        """Moves the recent bodies into packs, one session's together."""
        sound: dict[str, dict[Digest, Body]] = defaultdict(dict)
        damaged = []
        for row in self.recent.take():
            bodies = row.bodies()
            sound[row.session_id].update((body.digest, body) for body in bodies)
            if len(bodies) < len(row.digests):
                damaged.append(row)
        for session_id, by_digest in sound.items():
            self.put_packs(session_id, packed(self.missing(by_digest), small=True))
        for row in damaged:
            self._keep_damaged(row)

    def _keep_damaged(self, row: recent_bodies.RecentRow) -> None:
        """It becomes a damaged pack, so that a search and a redaction still know of it."""
        pack = self._db.insert(_INSERT_PACK, [row.session_id, row.data])
        slots = [(digest, pack, slot) for slot, digest in enumerate(row.digests)]
        self._db.write_rows(f"{_ADD_LOCATION} DO NOTHING", slots)
        self.vocabularies.index([pack])

    def missing(self, bodies: Mapping[Digest, Body]) -> list[Body]:
        """Those that no pack has. A damaged copy does not count, so it spoils no more sessions."""
        stored = {body.digest for body in self._read_packed(list(bodies))}
        return [body for digest, body in bodies.items() if digest not in stored]

    def put_packs(self, session_id: str, packs: Iterable[Pack]) -> None:
        """Stores packs in the order that `packed` gave them, and indexes them."""
        locations = []
        unindexed: dict[int, int] = {}
        for vocabulary, group in groupby(packs, key=lambda pack: pack.vocabulary):
            sizes = {}
            for pack in group:
                pack_id = self._db.insert(_INSERT_PACK, [session_id, pack.data])
                locations += [(digest, pack_id, slot) for slot, digest in enumerate(pack.digests)]
                sizes[pack_id] = pack.size
            # Without all of its packs, a vocabulary would keep words that no pack has.
            if vocabulary and len(sizes) == pack.group_size:
                self.vocabularies.add(vocabulary, [[pack_id] for pack_id in sizes])
            else:
                unindexed |= sizes
        # Sorted, so that two writers of the same bodies seldom deadlock and have to retry.
        self._db.write_rows(_SET_LOCATION, sorted(locations))
        if unindexed:
            self.vocabularies.add_later(unindexed)

    def get(self, digests: Sequence[Digest]) -> dict[Digest, Body]:
        return {body.digest: body for body in self.read(digests)}

    def read(self, digests: Sequence[Digest]) -> Iterator[Body]:
        """Those of the bodies that are there, and still match their digest."""
        wanted = set(digests)
        # A writer on PostgreSQL sees the commits of others, who may pack a recent body meanwhile.
        for look_in in (self._read_packed, self._read_recent, self._read_packed):
            for body in look_in(list(wanted)) if wanted else ():
                wanted.remove(body.digest)
                yield body

    def _read_recent(self, digests: Sequence[Digest]) -> Iterator[Body]:
        wanted = set(digests)
        for row in filter(None, self.recent.rows()):
            if not wanted.isdisjoint(row.digests):
                found = [body for body in row.bodies() if body.digest in wanted]
                wanted.difference_update(body.digest for body in found)
                yield from found
                if not wanted:
                    return

    def _read_packed(self, digests: Sequence[Digest]) -> Iterator[Body]:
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
        wanted = all_ids(self._db, "packs") if ids is None else ids
        for pack, data in filter(
            None, readable_rows(self._db, "SELECT id, data FROM packs", wanted)
        ):
            yield pack, unpacked(data)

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
                self._db.rows("UPDATE packs SET data = ? WHERE id = ?", [compressed(kept), pack])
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
        self.pack_recent()
        holding = self.packs_with(self.read(list(digests)))
        unreadable = self.locate(list(digests)).keys() - holding
        self.delete(digests)
        self.compact(holding)
        self.reindex(unreadable)  # the index still has the words that they had
