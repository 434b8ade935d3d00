"""Commands that connect an agent to the ledger."""

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import foldbook
from foldbook import InvalidInput, SetupReport
from foldbook.cli import deadline, errors
from foldbook.cli.app import Group
from foldbook.cli.invocation import Invocation
from foldbook.cli.options import Fix, text_from_stdin
from foldbook.cli.output.terminal import Line, Output, Styled

group = Group("Connect an agent")

_MARKS = {
    "add": Styled("green", "+"),
    "change": Styled("yellow", "~"),
    "remove": Styled("red", "-"),
}


@group.command
def setup(
    run: Invocation,
    host: Annotated[
        str,
        typer.Argument(metavar="HOST", help="claude-code, codex, pi, opencode or gemini-cli."),
    ],
    fix: Fix = False,
    remove: Annotated[bool, typer.Option("--remove", help="Take them out again.")] = False,
    home: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A home folder to use instead of the agent's own."),
    ] = None,
) -> Output:
    """Install the hook and the MCP server in an agent's settings.

    All else in those files stays as it is, and each is backed up first.

    Example: `foldbook setup claude-code --fix`
    """
    report = foldbook.setup(host, ledger=run.named_ledger(), home=home, remove=remove, fix=fix)
    is_pending = report.dry_run and report.files
    hint = "this was a dry run. Add --fix to make these changes." if is_pending else None
    return Output(report, _setup_lines(report, remove=remove), hint=hint)


def _setup_lines(report: SetupReport, *, remove: bool) -> Iterator[Line]:
    if not report.files:
        yield f"Nothing to change: {report.host} is {'not' if remove else 'already'} set up."
    for file in report.files:
        yield Styled("bold", f"{'Would change' if report.dry_run else 'Changed'} {file.path}")
        for change in file.changes:
            value = json.dumps(change.value, ensure_ascii=False)
            shown = change.key if change.action == "remove" else f"{change.key}: {value}"
            yield ["  ", _MARKS[change.action], f" {shown}"]
        if file.backup:
            yield f"  Backup: {file.backup}"
    yield from report.notes


@group.command
def hook(
    run: Invocation,
    wait: Annotated[
        float,
        typer.Option(
            metavar="SECONDS", min=0, max=300, help="The longest that the agent waits. Default: 5."
        ),
    ] = 5,
) -> Output:
    """Answer a hook of Claude Code or Codex. `setup` has the agent run this.

    When a turn ends, it imports the transcript. After a compaction, it hands the agent your
    dropped prompts. It prints one JSON object and exits with 0, whatever happens.

    Example: `foldbook hook < payload.json`
    """
    try:
        answer = deadline.within(wait, partial(_answer, run))
    except Exception as error:  # the agent would take a failure for its own
        answer = errors.hook_warning(errors.message_of(error))
    late = f"no answer within {wait:g} s, so the import goes on in the background."
    answer = answer or errors.hook_warning(late)
    return Output(json.loads(answer), [answer], committed=True, paged=False)


def _answer(run: Invocation) -> str:
    try:
        payload = _payload()
        with run:
            run.stop_progress(for_good=True)
            return json.dumps(run.ledger(create=True).hook(payload).output)
    except Exception as error:
        return errors.hook_warning(errors.message_of(error))


def _payload() -> object:
    if not sys.stdin or sys.stdin.isatty():
        raise InvalidInput("an agent runs this command. `foldbook setup HOST` arranges that.")
    try:
        return json.loads(text_from_stdin("hook's payload"))
    except (ValueError, RecursionError):
        raise InvalidInput("the hook's payload on standard input is not JSON.") from None
