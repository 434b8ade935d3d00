"""What an import has done, for people."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from foldbook import ImportedSession, ImportReport, Problem
from foldbook.cli.invocation import Invocation
from foldbook.cli.output.formatting import plural, problems, table
from foldbook.cli.output.terminal import Line, Output, Styled

_SESSIONS_SHOWN = 20
_SKIPS_SHOWN_PER_FILE = 5
_SKIPS_SHOWN = 20


def summary(report: ImportReport, run: Invocation) -> Output:
    changed = _changed(report)
    hint = None
    if len(changed) > _SESSIONS_SHOWN:
        hint = f"in a project's folder, {run.suggest('dropped')} shows what its agent forgot."
    elif changed:
        hint = f"{run.suggest('dropped', changed[0].id)} shows what a session's agent forgot."
    lines = _summary_lines(report, changed)
    warnings = _skips(report) + problems(report.errors)
    return Output(report, lines, warnings, hint, bool(report.errors), committed=True, paged=False)


def news(report: ImportReport) -> Output:
    """A line for each session that has grown, while watching."""
    now = Styled("dim", time.strftime("%H:%M:%S"))
    lines: list[Line] = [
        [now, "  ", Styled("cyan", s.id), f"  {s.source}  {plural(s.new_events, 'new event')}"]
        for s in _changed(report)
    ]
    return Output(report, lines, _skips(report) + problems(report.errors), paged=False)


def _changed(report: ImportReport) -> list[ImportedSession]:
    """The sessions with news, each once although it can have several files."""
    changed: dict[str, ImportedSession] = {}
    for session in filter(lambda session: session.new_events, report.sessions):
        first = changed.setdefault(session.id, session)
        if first is not session:
            events, note = first.new_events + session.new_events, first.note and session.note
            changed[session.id] = replace(first, new_events=events, note=note)
    return list(changed.values())


def _summary_lines(report: ImportReport, changed: list[ImportedSession]) -> Iterator[Line]:
    if len(changed) > _SESSIONS_SHOWN:
        yield from _by_source(changed)
    elif changed:
        rows = [(Styled("cyan", s.id), s.source, s.new_events, s.note or "") for s in changed]
        note = "NOTE" if any(session.note for session in changed) else ""
        yield from table(("SESSION", "SOURCE", ">NEW EVENTS", note), rows)
    ids = {session.id for session in changed}
    counts = [f"Imported {plural(len(ids), 'session')}"]
    if unchanged := len({session.id for session in report.sessions} - ids):
        counts.append(f"{unchanged:,} had nothing new")
    if report.skipped:
        counts.append(f"{len(report.skipped):,} skipped")
    if report.errors:
        counts.append(plural(len(report.errors), "error"))
    yield "; ".join(counts) + "."


def _by_source(changed: list[ImportedSession]) -> Iterator[Line]:
    groups = defaultdict(list)
    for session in changed:
        groups[session.source].append(session)
    rows = [
        (source, len(sessions), sum(s.new_events for s in sessions))
        for source, sessions in sorted(groups.items())
    ]
    yield from table(("SOURCE", ">SESSIONS", ">NEW EVENTS"), rows)


def _skips(report: ImportReport) -> list[str]:
    seen: Counter[str | None] = Counter()
    shown: list[Problem] = []
    for problem in report.skipped:
        seen[problem.path] += 1
        if seen[problem.path] <= _SKIPS_SHOWN_PER_FILE and len(shown) < _SKIPS_SHOWN:
            shown.append(problem)
    lines = problems(shown, "Skipped")
    if more := len(report.skipped) - len(shown):
        lines.append(f"Skipped: {more:,} more, which --json lists.")
    return lines
