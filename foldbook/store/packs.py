"""A pack is several bodies, one to a line, that are compressed together."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from foldbook.domain.ids import Digest
from foldbook.formats.body import MAX_BODY_BYTES, Body
from foldbook.formats.compression import compressed, decompressed_if_sound
from foldbook.projections.tables import Row
from foldbook.store.database import Database
from foldbook.store.errors import CorruptPage
from foldbook.store.search_index.vocabularies import SHELVES, Vocabulary

# Reading one body unpacks its neighbours too, which takes a third of a millisecond at this size.
_PACK_BYTES = 256 * 1024
_ROWS_PER_QUERY = 16
_WORTH_A_VOCABULARY = 128 * 1024


class Pack(NamedTuple):
    """A pack that is ready to be stored. Making one needs no database, and so no lock."""

    data: bytes
    digests: list[Digest]  # by slot
    size: int  # before compression
    vocabulary: Vocabulary | None = None  # shared by the packs that were made with it
    group_size: int = 0  # how many those are


def packed(bodies: Iterable[Body], *, small: bool = False) -> Iterator[Pack]:
    """Small packs take a little more space, and are quicker to read a few bodies from."""
    batches = _batches(bodies, _PACK_BYTES // 4 if small else _PACK_BYTES)
    while group := list(islice(batches, SHELVES)):
        texts = [b"\n".join([body.raw for body in batch]) for batch in group]
        vocabulary = Vocabulary.of(texts) if sum(map(len, texts)) >= _WORTH_A_VOCABULARY else None
        for batch, text in zip(group, texts, strict=True):
            digests = [body.digest for body in batch]
            yield Pack(compressed(text), digests, len(text), vocabulary, len(group))


def unpacked(data: bytes) -> bytes:
    """Empty if it is unreadable. Whoever needs one of its bodies reports that, with the session."""
    return decompressed_if_sound(data, MAX_BODY_BYTES + _PACK_BYTES) or b""


def all_ids(db: Database, table: str) -> range:
    """With any gaps. To list the ids would read as much as the rows themselves."""
    ((first, last),) = db.rows(
        f"SELECT (SELECT min(id) FROM {table}), (SELECT max(id) FROM {table})"
    )
    return range(first or 1, (last or 0) + 1)


def readable_rows(db: Database, select: str, ids: Sequence[int]) -> Iterator[Row | None]:
    """The rows with these ids, a few at a time. None for one that lies on a corrupt page."""
    for start in range(0, len(ids), _ROWS_PER_QUERY):
        batch = ids[start : start + _ROWS_PER_QUERY]
        try:
            found = list(db.rows_in(f"{select} WHERE id IN", batch))
        except CorruptPage:
            if len(batch) > 1:  # the others may lie on sound pages
                for one in batch:
                    yield from readable_rows(db, select, [one])
            else:
                yield None
        else:
            yield from found


def _batches(bodies: Iterable[Body], most_bytes: int) -> Iterator[list[Body]]:
    batch: list[Body] = []
    size = 0
    for body in bodies:
        if batch and size + len(body.raw) > most_bytes:
            yield batch
            batch, size = [], 0
        batch.append(body)
        size += len(body.raw) + 1
    if batch:
        yield batch
