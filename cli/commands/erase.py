"""Commands that destroy something for good."""

import sys
from typing import Annotated

import typer

from foldbook import Occurrence
from foldbook.cli.app import Group
from foldbook.cli.invocation import Invocation
from foldbook.cli.options import Fix, Reason, age, text_from_stdin
from foldbook.cli.output import views
from foldbook.cli.output.formatting import plural, problems, size, table
from foldbook.cli.output.terminal import Line, Output, Styled

group = Group("Erase")


@group.command
def redact(
    run: Invocation,
    session: Annotated[
        str | None, typer.Argument(metavar="SESSION", help="A whole id, with REF.")
    ] = None,
    ref: Annotated[
        str | None, typer.Argument(metavar="REF", help="A message or block to erase whole.")
    ] = None,
    text: Annotated[
        str | None,
        typer.Option(metavar="SECRET", help="The secret. Default: read from standard input."),
    ] = None,
    fix: Fix = False,
    reason: Reason = None,
) -> Output:
    """Erase a leaked secret from all sessions, at all versions. This cannot be undone.

    Example: `foldbook redact --fix < secret.txt`
    """
    if (session is None) != (ref is None) or (ref is not None and text is not None):
        raise typer.BadParameter("give either SESSION and REF, or a secret.")
    ledger = run.ledger()
    if session is not None and ref is not None:
        report = ledger.redact_ref(session, ref, fix=fix, reason=reason)
    else:
        if text is None or text == "-":
            asked = sys.stdin.isatty()
            text = (
                typer.prompt("Secret", hide_input=True, err=True)
                if asked
                else text_from_stdin("secret")
            )
        report = ledger.redact(text, fix=fix, reason=reason)
    texts = plural(report.bodies, "stored text")
    lines = _places(report.found)
    outcome = f"Redacted {texts}." if fix else f"Dry run: --fix would redact {texts}."
    lines.append(outcome if report.bodies else "Nothing to redact.")
    remains = "exports, backups and the original transcripts still hold it. Revoke the secret."
    hint = remains if fix and report.bodies else None
    if report.elsewhere:
        lines += ["", "The same text also stands here. `redact --text` erases it everywhere."]
        lines += _places(report.elsewhere)
    warnings = problems(report.errors) + _warnings(report.warnings)
    return Output(report, lines, warnings, hint, failed=bool(report.errors), committed=fix)


@group.command
def rm(
    run: Invocation,
    sessions: Annotated[
        list[str] | None, typer.Argument(metavar="SESSION", help="Whole ids, never prefixes.")
    ] = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Idle for this long: 12h, 90d or 4w.")
    ] = None,
    fix: Fix = False,
) -> Output:
    """Delete sessions and free their space. This cannot be undone.

    Example: `foldbook rm --older-than 90d --fix`
    """
    if not sessions and older_than is None:
        raise typer.BadParameter("name a SESSION, or give --older-than.")
    idle, ledger = age(older_than), run.ledger()
    infos = ledger.sessions()
    report = ledger.remove(*sessions or (), older_than=idle, fix=fix)
    doomed = set(report.sessions)
    amount = f"{plural(len(report.sessions), 'session')} ({size(report.disk_bytes)})"
    outcome = f"Removed {amount}." if fix else f"Dry run: --fix would remove {amount}."
    listed = [info for info in infos if info.id in doomed]
    lines = [*views.sessions(listed, whole_ids=True), outcome]
    if not report.sessions:
        lines = ["No session is that old."]
    return Output(report, lines, _warnings(report.warnings), committed=fix)


def _places(places: list[Occurrence]) -> list[Line]:
    rows = [(Styled("cyan", place.session), place.ref) for place in places]
    return list(table(("SESSION", "WHERE"), rows)) if rows else []


def _warnings(warnings: list[str]) -> list[str]:
    return [f"Warning: {warning}" for warning in warnings]
