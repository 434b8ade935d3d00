"""Commands that bring sessions in and copy them out."""

import sys
from contextlib import closing, suppress
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from foldbook.cli.app import Group
from foldbook.cli.invocation import Invocation
from foldbook.cli.options import SessionNames
from foldbook.cli.output import imports, terminal
from foldbook.cli.output.formatting import plural, problems
from foldbook.cli.output.terminal import Output, safe

group = Group("Import and export")


class Format(StrEnum):
    jsonl = "jsonl"
    markdown = "markdown"


@group.command
def import_(
    run: Invocation,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="PATH", help="Files or folders. Default: every agent's own."),
    ] = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Keep importing what is new, until Ctrl-C.")
    ] = False,
) -> Output:
    """Import your agents' sessions, or an export.

    It knows Claude Code, Codex, pi, opencode, Gemini CLI and billion-context.
    Sources are only read, and a second run reads only what is new.

    Example: `foldbook import`
    """
    ledger = run.ledger(create=True)
    if not watch:
        return imports.summary(ledger.import_paths(*paths or ()), run)
    if run.as_json:
        raise typer.BadParameter("--json prints one document, and --watch never ends.")
    with closing(ledger.watch(*paths or ())) as reports:
        first = next(reports)
        if paths and first.errors and not first.sessions:
            return imports.summary(first, run)
        run.stop_progress(for_good=True)
        terminal.show(replace(imports.summary(first, run), hint=None), as_json=False)
        terminal.warn("Watching for changes. Ctrl-C stops.")
        with suppress(KeyboardInterrupt):
            for report in reports:
                terminal.show(imports.news(report), as_json=False)
    return Output(None, [])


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
