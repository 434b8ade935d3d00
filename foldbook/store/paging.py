"""Reads the listings that meet some conditions, in order, without reading all the others."""

from collections.abc import Iterator, Sequence

from foldbook.projections import catalogue
from foldbook.projections.catalogue import CATALOGUE, Listing
from foldbook.projections.indexes import traits
from foldbook.projections.indexes.traits import Condition
from foldbook.store.database import Database

_FIRST_STEP = 32
_IN_ORDER = f"{CATALOGUE.select_all} WHERE position > ? AND position < ? ORDER BY position LIMIT ?"
START, END = b"", b"\xff"


def listings(
    db: Database, conditions: Sequence[Condition], after: bytes, before: bytes
) -> Iterator[Listing]:
    """Those between two positions. Take no more than are needed."""
    for row in _candidates(db, conditions, after, before):
        if all(condition.holds_for(row) for condition in conditions):
            yield row


def _candidates(
    db: Database, conditions: Sequence[Condition], after: bytes, before: bytes
) -> Iterator[Listing]:
    """A rare trait is best found by its index, and a common one by walking the catalogue.

    Both are tried in steps that double, so the cost is near that of the better way.
    """
    step = _FIRST_STEP
    while True:
        for condition in conditions:
            if (names := traits.candidates(db, condition, step)) is not None:
                found = db.rows_in(f"{CATALOGUE.select_all} WHERE session IN", list(names))
                rows = filter(catalogue.is_readable, map(Listing._make, found))
                between = (row for row in rows if after < row.position < before)
                yield from sorted(between, key=lambda row: row.position)
                return
        walked = list(map(Listing._make, db.rows(_IN_ORDER, [after, before, step])))
        yield from filter(catalogue.is_readable, walked)
        if len(walked) < step:
            return
        after, step = walked[-1].position, 2 * step
