"""Rebuilding projections from events: on request, and when a release has changed them."""

from foldbook.app.progress import Progress, tracked
from foldbook.app.results import Drift, Problem, RebuildReport
from foldbook.domain.errors import DamagedSession
from foldbook.store import integrity, log, schema
from foldbook.store.database import SESSION_FAULTS, Database, Unwritable
from foldbook.store.replay import Replayed


def rebuild(
    db: Database, session_id: str | None, progress: Progress, *, check: bool, accept_loss: bool
) -> RebuildReport:
    """Each session has a transaction of its own, so writers on the others go on."""
    report = RebuildReport()
    task = "Checking projections" if check else "Rebuilding projections"
    for name in tracked(progress, task, [session_id] if session_id else log.session_ids(db)):
        with db.reading() if check else db.writing(name):
            try:
                if name in integrity.quarantined(db):
                    replayed = integrity.check(db, name, accept_loss=accept_loss)
                    if not check:
                        integrity.quarantine(db, name, None)
                else:
                    replayed = Replayed(db, name, accept_loss=accept_loss).run()
                drifted = replayed.drift() if check else replayed.write()
            except SESSION_FAULTS as error:
                report.errors.append(Problem.of(name, error))
                if isinstance(error, DamagedSession) and not check:
                    integrity.quarantine(db, name, error)
                continue
        report.sessions += 1
        report.events += replayed.opened.session.version
        report.drift += [Drift(name, projection) for projection in drifted]
    return report


def upgrade(db: Database, progress: Progress) -> None:
    """Migrates the format and replaces outdated projections, all in one transaction."""

    def bring_up_to_date() -> None:
        # Each step looks again under the lock, since another process may have come first.
        with db.writing():
            schema.migrate(db)
            if not schema.projections_are_current(db):
                schema.reset_projections(db)
                rebuild(db, None, progress, check=False, accept_loss=False)

    if not schema.is_current(db):
        try:
            bring_up_to_date()
        except Unwritable:
            db.read_upgraded_copy(bring_up_to_date)
