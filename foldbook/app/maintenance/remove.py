"""Deleting sessions, and the bodies that no other session needs."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from foldbook.app.results import RemoveReport
from foldbook.domain.errors import UnknownSession
from foldbook.domain.ids import Digest
from foldbook.domain.timing import is_activity
from foldbook.projections import catalogue
from foldbook.store import holdings, integrity
from foldbook.store.errors import SESSION_FAULTS
from foldbook.store.repository import Repository
from foldbook.store.storage import Storage


def remove(
    repository: Repository, named: Sequence[str], older_than: timedelta | None, *, fix: bool
) -> RemoveReport:
    """Removes the named sessions, or all, keeping any that have been active more recently."""
    storage = repository.storage
    with storage.writing() if fix else storage.reading():
        existing = storage.sessions.ids()
        if unknown := [session_id for session_id in named if session_id not in existing]:
            raise UnknownSession(unknown[0])
        doomed = set(named or existing)
        if older_than is not None:
            doomed &= _idle(storage, older_than, repository.clock())
        disk = storage.sessions.disk_use()
        report = RemoveReport(not fix, sorted(doomed), sum(disk[name] for name in doomed))
        if not fix or not doomed:
            return report
        _keep_out_of_imports(storage, doomed)
        _delete(storage, doomed, [name for name in existing if name not in doomed])
    report.warnings = storage.reclaim()
    return report


def _idle(storage: Storage, age: timedelta, now: int) -> set[str]:
    before = now - age // timedelta(microseconds=1)
    idle = set()
    for row in filter(catalogue.is_readable, storage.sessions.listings()):
        if row.updated < before:
            # The listing has the last event's time, and that one clock may have been wrong.
            with suppress(*SESSION_FAULTS):
                activity = filter(is_activity, storage.log.events(row.session))
                if any(before <= stamped.at <= now for stamped in activity):
                    continue
            idle.add(row.session)
    return idle


def _keep_out_of_imports(storage: Storage, doomed: set[str]) -> None:
    """Not a damaged session, which is removed in order to be imported again."""
    imported = {row.session for row in storage.sessions.listings() if row.source}
    storage.imports.forget_removed(doomed)
    for name in (doomed & imported) - storage.sessions.quarantined():
        with suppress(*SESSION_FAULTS):
            integrity.check(storage, name)
            storage.imports.note_removed([name])


def _delete(storage: Storage, doomed: set[str], survivors: list[str]) -> None:
    storage.bodies.pack_recent()
    owned = storage.bodies.packs_of(doomed)
    candidates = {digest for name in doomed for digest in storage.log.digests(name)}
    if not all(integrity.has_all_its_events(storage, name) for name in doomed):
        # Its events no longer tell all that it had.
        candidates |= _all_but_the_unsound(storage, survivors)
    heirs: dict[Digest, str] = {}
    for name in survivors:
        heirs.update(dict.fromkeys(candidates & holdings.needed_by(storage, name), name))
    garbage = candidates - heirs.keys()
    packs = owned | storage.bodies.locate(list(garbage)).keys()
    storage.bodies.delete(garbage)
    for pack, digest in storage.bodies.compact(packs).items():
        if pack in owned:
            storage.bodies.hand_over(pack, heirs.get(digest, ""))
    for name in doomed:
        storage.sessions.delete(name)
    storage.log.segments.forget(doomed)
    storage.imports.forget(doomed)


def _all_but_the_unsound(storage: Storage, survivors: list[str]) -> set[Digest]:
    """Every body, but for those that a damaged survivor stored and may have lost track of."""
    unsound = {name for name in survivors if not integrity.has_all_its_events(storage, name)}
    return {digest for digest, owner in storage.bodies.owners().items() if owner not in unsound}
