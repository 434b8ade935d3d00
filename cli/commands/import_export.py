"""Commands that bring sessions in and copy them out."""

import sys
from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from foldbook import ImportReport
from foldbook.cli.app import Group
from foldbook.cli.invocation import Invocation
from foldbook.cli.options import SessionNames
from foldbook.cli.output.formatting import plural, problems, table
from foldbook.cli.output.terminal import Line, Output, Styled, safe

group = Group("Import and export")

_SKIPS_SHOWN_PER_FILE = 5


class Format(StrEnum):
    jsonl = "jsonl"
    markdown = "markdown"


@group.command
def import_(
    run: Invocation,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", help="Files or folders.")],
) -> Output:
    """Import Claude Code, Codex, pi, opencode or billion-context sessions, or an export.

    Sources are only read, and a second run adds only what is new.

    Example: `foldbook import ~/.claude/projects`
    """
    report = run.ledger(create=True).import_paths(*paths)
    changed = [session for session in report.sessions if session.new_events]

    def lines() -> Iterator[Line]:
        rows = [(Styled("cyan", s.id), s.source, s.new_events, s.note or "") for s in changed]
        if rows:
            yield from table(
                ("SESSION", "SOURCE", ">NEW EVENTS", "NOTE" if any(r[3] for r in rows) else ""),
                rows,
            )
        ids = {session.id for session in changed}  # a session can have several files
        counts = [f"Imported {plural(len(ids), 'session')}"]
        if unchanged := len({session.id for session in report.sessions} - ids):
            counts.append(f"{unchanged:,} had nothing new")
        if report.skipped:
            counts.append(f"{len(report.skipped):,} skipped")
        if report.errors:
            counts.append(plural(len(report.errors), "error"))
        yield "; ".join(counts) + "."

    hint = f"{run.suggest('replay', changed[0].id)} tells a session's story." if changed else None
    warnings = _skips(report) + problems(report.errors)
    return Output(report, lines(), warnings, hint, bool(report.errors), committed=True, paged=False)


@group.command
def export(
    run: Invocation,
    sessions: SessionNames = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The file. Default: standard output.")
    ] = None,
    form: Annotated[
        Format | None,
        typer.Option("--format", help="Default: markdown for a .md file, else jsonl."),
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Markdown with nothing folded.")] = False,
) -> Output:
    """Write sessions as JSON Lines that `import` reads back, or as a Markdown transcript.

    Example: `foldbook export -o backup.jsonl`
    """
    output = None if output == Path("-") else output
    if run.as_json and output is None:
        raise typer.BadParameter("--json needs --output, since the export is not one document.")
    if full and form is Format.jsonl:
        raise typer.BadParameter("--full is for Markdown. JSON Lines always hold everything.")
    ledger = run.ledger()
    ids = [ledger.resolve(name) for name in sessions or ()]
    markdown = form is Format.markdown or (
        not form and (full or (output and output.suffix == ".md"))
    )
    errors = []
    if markdown:
        ids = ids or [info.id for info in ledger.sessions()]
        with ledger.output(output or sys.stdout) as file:
            file.write("\n".join(safe(ledger.find(name).markdown(full=full)) for name in ids))
        exported: list[object] = [{"id": name} for name in ids]
    else:
        report = ledger.export(output or sys.stdout, ids)
        exported, errors = list(report.sessions), report.errors
    written = f"Wrote {plural(len(exported), 'session')}" + ("." if errors else f" to {output}.")
    lines = [written] if output else []
    data = {"path": str(output), "sessions": exported, "errors": errors}
    return Output(data, lines, problems(errors), failed=bool(errors))


def _skips(report: ImportReport) -> list[str]:
    seen: Counter[str | None] = Counter()
    lines = []
    for problem in report.skipped:
        seen[problem.path] += 1
        if seen[problem.path] <= _SKIPS_SHOWN_PER_FILE:
            lines += problems([problem], "Skipped")
    return lines + [
        f"Skipped: {path}: {count - _SKIPS_SHOWN_PER_FILE:,} more, which --json lists."
        for path, count in seen.items()
        if count > _SKIPS_SHOWN_PER_FILE
    ]
