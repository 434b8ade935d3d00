"""Brings one imported session up to date, from where its agent keeps it."""

import os
from pathlib import Path

from foldbook.app.context import SessionContext
from foldbook.app.progress import no_progress
from foldbook.app.results import ImportReport
from foldbook.domain.errors import LedgerError
from foldbook.hosts import discovery
from foldbook.hosts.importer import Importer

_UNDER_A_HOME = {
    "claude-code": ".claude/projects",
    "codex": ".codex/sessions",
    "opencode": ".local/share/opencode/opencode.db",
    "pi": ".pi/agent/sessions",
}


def refresh(context: SessionContext, source: str, home: Path | None) -> str | None:
    """Gives the cause, if the ledger may still be behind. Removed sessions stay removed."""
    report = ImportReport()
    if files := _files_of(context.id, source, home):
        importer = Importer(context.repository, no_progress, context.counter)
        try:
            report = importer.run(files, may_be_empty=True, restore=False)
        except LedgerError as error:
            return f"Its transcript could not be imported ({str(error).rstrip('.')})"
    # opencode's database has other sessions too.
    if errors := [problem for problem in report.errors if problem.session in (None, context.id)]:
        return f"Its transcript could not be imported ({errors[0].message})"
    if not any(session.id == context.id for session in report.sessions):
        return "Its transcript is not in the agent's folder"
    return None


def _files_of(session_id: str, source: str, home: Path | None) -> list[Path]:
    """A host has one database, or else puts the session's id in its transcript's name."""
    (host,) = (host for host in discovery.HOSTS if host.name == source)
    places = [home / _UNDER_A_HOME[source]] if home else host.locations()
    found = discovery.find_files(
        list(filter(os.path.exists, places)), ImportReport(), lambda _: False
    )
    return [path for path, is_database in found.items() if is_database or session_id in path.stem]
