"""Sweeping sessions for orphans, and taking a sweep back."""

from collections.abc import Sequence
from functools import partial

from foldbook.app.commands.foreign_summaries import copies_among
from foldbook.app.progress import Progress, tracked
from foldbook.app.results import Problem, SweepFinding, SweepReport
from foldbook.domain.blocks import orphans
from foldbook.domain.errors import InvalidInput
from foldbook.domain.refs import block_id_in
from foldbook.domain.values import Finding
from foldbook.store import integrity
from foldbook.store.errors import SESSION_FAULTS
from foldbook.store.open_session import OpenSession
from foldbook.store.repository import Repository
from foldbook.store.unit_of_work import UnitOfWork

Verdicts = tuple[list[Finding], list[Finding]]


def sweep(
    repository: Repository,
    session_id: str | None,
    named: Sequence[str],
    *,
    fix: bool,
    reason: str | None,
    progress: Progress,
) -> SweepReport:
    if named and session_id is None:
        raise InvalidInput("block ids belong to a session, so name the session too.")
    named = list(map(block_id_in, named))
    storage = repository.storage
    report = SweepReport(dry_run=not fix, scanned=1)
    candidates = [session_id or ""]
    if session_id is None:
        with storage.reading():
            report.scanned = len(storage.sessions.ids())
            candidates = sorted(
                {*storage.sessions.with_suspect_blocks(), *storage.sessions.in_doubt()}
            )
    for candidate in tracked(progress, "Sweeping", candidates):
        try:
            findings, chosen = repository.query(candidate, partial(_examine, named=named))
            if fix and chosen:
                exclude = partial(_exclude, named=named)
                findings, chosen = repository.command(candidate, exclude, reason=reason)
                report.swept += len(chosen)
        except SESSION_FAULTS as error:
            report.errors.append(Problem.of(candidate, error))
            continue
        report.findings += [
            SweepFinding(candidate, **dict(finding), selected=finding in chosen)
            for finding in findings
        ]
    return report


def unsweep(work: UnitOfWork, named: Sequence[str]) -> list[str]:
    return work.run(orphans.unsweep(work.session, list(map(block_id_in, named))))


def exclude(work: UnitOfWork, findings: Sequence[Finding]) -> None:
    session = work.session
    blocks = [session.record_of(finding.block).block for finding in findings]
    copies = copies_among(work.opened, blocks, session.messages_at(session.live))
    work.run(orphans.exclude(findings, copies))


def _examine(opened: OpenSession, named: Sequence[str]) -> Verdicts:
    findings, chosen = orphans.examine(opened.session, named)
    if chosen:  # a verdict is only as good as its evidence
        integrity.check(opened.storage, opened.session.id)
    return findings, chosen


def _exclude(work: UnitOfWork, named: Sequence[str]) -> Verdicts:
    findings, chosen = orphans.examine(work.session, named)
    exclude(work, chosen)
    return findings, chosen
