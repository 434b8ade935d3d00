"""Deleting sessions, and the bodies that no other session needs."""

from collections.abc import Sequence

from foldbook import projections
from foldbook.app.maintenance.reclaim import reclaim
from foldbook.app.queries.sessions import disk_use
from foldbook.app.results import RemoveReport
from foldbook.domain.errors import UnknownSession
from foldbook.domain.values import Digest
from foldbook.projections import catalogue
from foldbook.store import bodies, holdings, integrity, log
from foldbook.store.database import Database


def remove(db: Database, named: Sequence[str], before: int | None, *, fix: bool) -> RemoveReport:
    """Removes the named sessions, or all, keeping any that were active at `before` or later."""
    with db.writing() if fix else db.reading():
        existing = log.session_ids(db)
        for session_id in set(named).difference(existing):
            raise UnknownSession(session_id)
        doomed = set(named or existing)
        if before is not None:
            doomed &= {
                row.session
                for row in filter(catalogue.is_readable, catalogue.listings(db))
                if row.updated < before
            }
        disk = disk_use(db)
        report = RemoveReport(not fix, sorted(doomed), sum(disk[name] for name in doomed))
        if not fix or not doomed:
            return report
        _delete(db, doomed, [name for name in existing if name not in doomed])
    report.warnings = reclaim(db)
    return report


def _delete(db: Database, doomed: set[str], survivors: list[str]) -> None:
    owned = {pack for (pack,) in db.rows_in("SELECT id FROM packs WHERE session IN", list(doomed))}
    candidates = {digest for name in doomed for digest in log.digests(db, name)}
    if not all(log.is_sound(db, name) for name in doomed):
        candidates |= _all_but_the_unsound(db, survivors)  # its events no longer tell all it had
    heirs: dict[Digest, str] = {}
    for name in survivors:
        heirs.update(dict.fromkeys(candidates & holdings.needed_by(db, name), name))
    garbage = candidates - heirs.keys()
    packs = owned | bodies.locate(db, list(garbage)).keys()
    bodies.delete(db, garbage)
    for pack, digest in bodies.compact(db, packs).items():
        if pack in owned:
            db.rows("UPDATE packs SET session = ? WHERE id = ?", [heirs.get(digest, ""), pack])
    for name in doomed:
        db.rows("DELETE FROM stored_events WHERE originator_id = ?", [name])
        integrity.quarantine(db, name, None)
        for projection in projections.PROJECTIONS:
            for table in projection.tables:
                db.rows(table.clear, [name])


def _all_but_the_unsound(db: Database, survivors: list[str]) -> set[Digest]:
    """Every body, but for those that a damaged survivor stored and may have lost track of."""
    unsound = {name for name in survivors if not log.is_sound(db, name)}
    stored = db.rows("SELECT digest, session FROM bodies JOIN packs ON packs.id = bodies.pack")
    return {digest for digest, owner in stored if owner not in unsound}
