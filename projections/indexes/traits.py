"""What a list of sessions is filtered by: project, source and metadata.

It is apart from the catalogue so that a turn does not rewrite it. A row stays when its value
changes, so it names a candidate, and the session's listing decides.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from foldbook.domain import events
from foldbook.domain.events import Stamped
from foldbook.domain.ids import Digest
from foldbook.domain.state import State
from foldbook.domain.values import StandIns
from foldbook.projections.catalogue import Listing
from foldbook.projections.tables import Projection, Queries, Rows, Table

TRAITS = Table(
    "traits",
    {"session": "TEXT", "name": "TEXT", "value": "TEXT"},
    key_size=3,
    indexes=["CREATE INDEX traits_by_value ON traits (name, value, session)"],
)
PROJECT, SOURCE = "project", "source"

# Hops along the index from one project to the next, where DISTINCT would read every session's row.
_NEXT = f"SELECT min(value) FROM traits WHERE name = '{PROJECT}'"
_PROJECTS = (
    f"WITH RECURSIVE found (digest) AS ({_NEXT} UNION ALL "
    f"SELECT ({_NEXT} AND value > digest) FROM found WHERE digest IS NOT NULL) "
    "SELECT digest FROM found WHERE digest IS NOT NULL"
)
_CHANGING = (events.SessionStarted, events.SessionDescribed, events.BodiesRedacted)


class Condition(NamedTuple):
    """That a trait has one of some values. None stands for a session without that trait."""

    name: str
    values: Collection[str | None]

    def holds_for(self, row: Listing) -> bool:
        traits = dict(_traits(row.project, row.source, row.metadata_digests))
        return traits.get(self.name) in self.values


def of_metadata(key: str) -> str:
    return f"metadata {key}"


def project(rows: Rows, state: State, stamped: Stamped) -> None:
    if isinstance(stamped.event, _CHANGING):
        profile, shown = state.profile, StandIns(state.erasures, state.redactions).shown_body
        folder = profile.project and shown("project", profile.project)
        metadata = {key: shown("metadata", digest) for key, digest in profile.metadata.items()}
        for name, value in _traits(folder, profile.source, metadata):
            if value:
                rows.put(TRAITS, state.id, name, value)


PROJECTION = Projection("traits", 1, (TRAITS,), project)


def projects(db: Queries) -> list[Digest]:
    return [digest for (digest,) in db.rows(_PROJECTS)]


def candidates(db: Queries, condition: Condition, most: int) -> set[str] | None:
    """The sessions that may meet a condition, or None if there may be more than `most`."""
    if None in condition.values:
        return None
    sql = "SELECT session FROM traits WHERE name = ? AND value = ? ORDER BY session LIMIT ?"
    found: list[str] = []
    for value in condition.values:
        found += [name for (name,) in db.rows(sql, [condition.name, value, most + 1 - len(found)])]
        if len(found) > most:
            return None
    return set(found)


def _traits(
    folder: Digest | None, source: str | None, metadata: dict[str, Digest]
) -> Iterator[tuple[str, str | None]]:
    yield PROJECT, folder
    yield SOURCE, source
    for key, digest in metadata.items():
        yield of_metadata(key), digest
