"""Rebuilding projections from events: on request, and when a release has changed them."""

from foldbook.app.maintenance import search_index
from foldbook.app.progress import Progress, tracked
from foldbook.app.results import Drift, Problem, RebuildReport
from foldbook.domain.errors import DamagedSession
from foldbook.store import integrity
from foldbook.store.errors import SESSION_FAULTS
from foldbook.store.replay import Replay
from foldbook.store.storage import Storage


def rebuild(
    storage: Storage, session_id: str | None, progress: Progress, *, check: bool, accept_loss: bool
) -> RebuildReport:
    report = _rebuild_sessions(storage, session_id, progress, check=check, accept_loss=accept_loss)
    if session_id is None:  # the index of words is the whole ledger's
        drift = [
            Drift(name, search_index.NAME)
            for name in search_index.check_words(storage, mend=not check)
        ]
        report.drift += [found for found in drift if found not in report.drift]
    return report


def _rebuild_sessions(
    storage: Storage, session_id: str | None, progress: Progress, *, check: bool, accept_loss: bool
) -> RebuildReport:
    """Each session has a transaction of its own, so writers on the others go on."""
    report = RebuildReport()
    task = "Checking projections" if check else "Rebuilding projections"
    for name in tracked(progress, task, [session_id] if session_id else storage.sessions.ids()):
        with storage.reading() if check else storage.writing(name):
            try:
                if name in storage.sessions.quarantined():
                    replayed = integrity.check(storage, name, accept_loss=accept_loss)
                    if not check:
                        storage.sessions.quarantine(name, None)
                else:
                    replayed = Replay(storage, name, accept_loss=accept_loss).run()
                drifted = replayed.drift() if check else replayed.write()
                if search_index.check_session(storage, name, mend=not check):
                    drifted = [*drifted, search_index.NAME]
            except SESSION_FAULTS as error:
                report.errors.append(Problem.of(name, error))
                if isinstance(error, DamagedSession) and not check:
                    storage.sessions.quarantine(name, error)
                continue
        report.sessions += 1
        report.events += replayed.opened.session.version
        report.drift += [Drift(name, projection) for projection in drifted]
    return report


def rebuild_all(storage: Storage, progress: Progress) -> RebuildReport:
    return _rebuild_sessions(storage, None, progress, check=False, accept_loss=False)
