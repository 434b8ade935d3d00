"""Leads from words to the packs that may have them.

A vocabulary lists the distinct words of up to 32 *shelves*, each word with a bit for every shelf
that has it. A shelf is one full pack, or several small ones. Packs that are too few for a
vocabulary wait until more have gathered, and a search reads them all.
"""

import json
import struct
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple
from zlib import crc32

import zstandard

from foldbook.formats.compression import decompressed_if_sound
from foldbook.store.database import Database
from foldbook.store.errors import CorruptPage
from foldbook.store.search_index.words import folded, words_in

SHELVES = 32
_EVERY_SHELF = (1 << SHELVES) - 1
_SHELF_BYTES = 48 * 1024
_WAITING_BYTES = 512 * 1024  # to index this much holds up one turn for some milliseconds
_PACKS_BETWEEN_COUNTS = 32
_MATCHES_WORTH_A_LOOK = 64  # what is part of more words than this rules out too little
_ANY_WORD = b"*"  # listed last, for the shelves whose words are not
_ROWS_PER_QUERY = 64
_MAX_BYTES = 2**32

PackReader = Callable[[Sequence[int]], Iterable[tuple[int, bytes]]]
Shelves = list[list[int]]  # the ids of each shelf's packs


class Vocabulary(NamedTuple):
    """Both parts are compressed. Making one needs no database."""

    words: bytes  # one to a line
    masks: bytes  # for each word, 32 bits

    @classmethod
    def of(cls, shelves: Iterable[bytes]) -> "Vocabulary":
        masks: dict[bytes, int] = {}
        mask_of = masks.get
        for number, data in enumerate(shelves):
            bit = 1 << number
            words = dict.fromkeys(words_in(data))
            # Where little repeats, as in a hex dump, the list would be a second copy.
            if sum(map(len, words)) > max(len(data) * 2 // 3, _SHELF_BYTES // 2):
                words = {_ANY_WORD: None}
            for word in words:
                masks[word] = mask_of(word, 0) | bit
        if _ANY_WORD in masks:
            masks[_ANY_WORD] = masks.pop(_ANY_WORD)
        compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
        return cls(
            compress(folded(b"\n".join(masks))),
            compress(struct.pack(f"<{len(masks)}I", *masks.values())),
        )


def create_tables(db: Database) -> None:
    db.rows(
        "CREATE TABLE IF NOT EXISTS vocabularies (first_pack BIGINT PRIMARY KEY, "
        "checksum BIGINT NOT NULL, shelves TEXT NOT NULL, "
        "words BYTEA NOT NULL, masks BYTEA NOT NULL)"
    )
    db.rows(
        "CREATE TABLE IF NOT EXISTS waiting_packs (pack BIGINT PRIMARY KEY, size BIGINT NOT NULL)"
        + db.keyed_table
    )


class Vocabularies:
    """Every pack is in one vocabulary, or else it is waiting."""

    def __init__(self, db: Database, read_packs: PackReader) -> None:
        self._db = db
        self._read_packs = read_packs

    # Writing

    def add(self, vocabulary: Vocabulary, shelves: Shelves) -> None:
        listed = json.dumps(shelves, separators=(",", ":"))
        row = [shelves[0][0], _checksum(listed, vocabulary), listed, *vocabulary]
        self._db.rows("INSERT INTO vocabularies VALUES (?, ?, ?, ?, ?)", row)

    def add_later(self, sizes: dict[int, int]) -> None:
        """Lets packs wait, and indexes all that wait once they are enough."""
        self._let_wait(sizes)
        is_large = sum(sizes.values()) > _SHELF_BYTES // 2
        if is_large or any(pack % _PACKS_BETWEEN_COUNTS == 0 for pack in sizes):
            ((waiting,),) = self._db.rows("SELECT sum(size) FROM waiting_packs")
            if waiting >= _WAITING_BYTES:
                self._index_waiting_packs()

    def forget(self, packs: Collection[int]) -> set[int]:
        """Deletes all that is known of these packs. Gives them, and those forgotten with them."""
        forgotten = set(packs)
        for key, shelves in self._db.rows("SELECT first_pack, shelves FROM vocabularies"):
            listed = _packs_on(_parsed(shelves))
            if key in packs or not listed or not listed.isdisjoint(packs):
                self._db.rows("DELETE FROM vocabularies WHERE first_pack = ?", [key])
                forgotten |= listed
        self._stop_waiting(forgotten)
        return forgotten

    def index(self, packs: Collection[int]) -> None:
        """One that cannot be read waits for good, so that each search says that it is lost."""
        unread = set(packs)
        shelves: Shelves = []
        texts: list[bytearray] = []
        for pack, data in self._read_packs(sorted(packs)):
            if not data:
                continue
            if not shelves or len(texts[-1]) + len(data) > _SHELF_BYTES:
                if len(shelves) == SHELVES:
                    self.add(Vocabulary.of(map(bytes, texts)), shelves)
                    shelves, texts = [], []
                shelves.append([])
                texts.append(bytearray())
            shelves[-1].append(pack)
            texts[-1] += b"\n" + data if texts[-1] else data
            unread.remove(pack)
        if shelves:
            self.add(Vocabulary.of(map(bytes, texts)), shelves)
        self._let_wait(dict.fromkeys(unread, 0))

    def _index_waiting_packs(self) -> None:
        # On PostgreSQL, the writer of another session may be doing the same.
        sql = f"SELECT pack FROM waiting_packs{self._db.unless_locked}"
        packs = [pack for (pack,) in self._db.rows(sql)]
        self._stop_waiting(packs)
        self.index(packs)

    def _let_wait(self, sizes: dict[int, int]) -> None:
        sql = "INSERT INTO waiting_packs VALUES (?, ?) ON CONFLICT (pack) DO NOTHING"
        self._db.write_rows(sql, sizes.items())

    def _stop_waiting(self, packs: Iterable[int]) -> None:
        self._db.write_rows("DELETE FROM waiting_packs WHERE pack = ?", [(p,) for p in packs])

    # Reading

    def packs_with(self, words: Sequence[bytes]) -> set[int] | None:
        """The packs that may have all these words. None if the index is too damaged to tell."""
        try:
            found = self._waiting()
            for _, shelves, vocabulary in self._rows():
                if mask := _shelves_with(words, vocabulary):
                    if not (listed := _parsed(shelves)):
                        return None
                    found |= _packs_on(s for n, s in enumerate(listed) if mask >> n & 1)
        except CorruptPage:
            return None
        return found

    def drifted(self, packs_in_use: set[int]) -> set[int]:
        """The packs that the index has missed, or whose row is not as it was written."""
        missed, wrong = packs_in_use - self._waiting(), set()
        written: dict[int, int] = dict(
            self._db.rows("SELECT first_pack, checksum FROM vocabularies")
        )
        for key, shelves, stored in self._rows():
            packs = _packs_on(_parsed(shelves))
            missed -= packs
            if written[key] != _checksum(shelves, stored):
                wrong |= packs | {key}
        return missed | wrong

    def _waiting(self) -> set[int]:
        return {pack for (pack,) in self._db.rows("SELECT pack FROM waiting_packs")}

    def _rows(self) -> Iterator[tuple[int, str, Vocabulary]]:
        sql = (
            "SELECT first_pack, shelves, words, masks FROM vocabularies "
            "WHERE first_pack > ? ORDER BY first_pack LIMIT ?"
        )
        after = 0
        while page := self._db.rows(sql, [after, _ROWS_PER_QUERY]):
            yield from ((key, shelves, Vocabulary(*parts)) for key, shelves, *parts in page)
            after = page[-1][0]


def _checksum(shelves: str, vocabulary: Vocabulary) -> int:
    """To work the words out again would cost a check as much as all the rest."""
    parts = (shelves, *vocabulary)  # damage can give any of them another type
    return crc32(b"".join(p if isinstance(p, bytes) else ascii(p).encode() for p in parts))


def _shelves_with(words: Sequence[bytes], vocabulary: Vocabulary) -> int:
    """A bit for each shelf that may have all the words. A damaged vocabulary rules none out."""
    listed = _unpacked(vocabulary.words)
    if listed is None:
        return _EVERY_SHELF
    has_all, has_unlisted = all(map(listed.__contains__, words)), listed.endswith(_ANY_WORD)
    if not has_all and not has_unlisted:
        return 0
    masks = _unpacked(vocabulary.masks)
    if masks is None:
        return _EVERY_SHELF
    shelves = _EVERY_SHELF if has_all else 0
    for word in words:
        if shelves and (lines := _lines_with(word, listed)):
            shelves &= reduce(or_, (_mask(masks[4 * line : 4 * line + 4]) for line in lines))
    return shelves | _mask(masks[-4:]) if has_unlisted else shelves


def _mask(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _lines_with(word: bytes, listed: bytes) -> list[int] | None:
    """The numbers of the lines that have `word` in them, or None if they are too many."""
    lines: list[int] = []
    line = counted = 0
    found = listed.find(word)
    while found >= 0:
        if len(lines) == _MATCHES_WORTH_A_LOOK:
            return None
        line += listed.count(b"\n", counted, found)
        lines.append(line)
        counted, found = found, listed.find(word, found + len(word))
    return lines


def _unpacked(data: bytes) -> bytes | None:
    try:
        return decompressed_if_sound(data, _MAX_BYTES)
    except MemoryError:  # a search can do without it
        return None


def _parsed(shelves: str) -> Shelves:
    """Empty if the row is damaged."""
    try:
        return [list(map(int, shelf)) for shelf in json.loads(shelves)]
    except (ValueError, TypeError):
        return []


def _packs_on(shelves: Iterable[list[int]]) -> set[int]:
    return {pack for shelf in shelves for pack in shelf}
