"""Commands that destroy something for good."""

import sys
from typing import Annotated

import typer

from foldbook.cli import pages
from foldbook.cli.app import Group
from foldbook.cli.invocation import Invocation
from foldbook.cli.options import Fix, Reason, SessionNames, age, text_from_stdin
from foldbook.cli.terminal import Line, Output, Styled
from foldbook.cli.wording import plural, problems, size, table

group = Group("Erase")


@group.command
def redact(
    run: Invocation,
    session: Annotated[str | None, typer.Argument(metavar="SESSION", help="With REF.")] = None,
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
        report = ledger.redact_ref(ledger.resolve(session), ref, fix=fix, reason=reason)
    else:
        if text is None or text == "-":
            asked = sys.stdin.isatty()
            text = (
                typer.prompt("Secret", hide_input=True, err=True)
                if asked
                else text_from_stdin("secret")
            )
        report = ledger.redact(text, fix=fix, reason=reason)
    rows = [(Styled("cyan", place.session), place.ref) for place in report.found]
    texts = plural(report.bodies, "stored text")
    lines: list[Line] = list(table(("SESSION", "WHERE"), rows)) if rows else []
    outcome = f"Redacted {texts}." if fix else f"Dry run: --fix would redact {texts}."
    lines.append(outcome if report.bodies else "Nothing to redact.")
    remains = "exports, backups and the original transcripts still hold it. Revoke the secret."
    hint = remains if fix and report.bodies else None
    return Output(report, lines, problems(report.errors), hint, failed=bool(report.errors))


@group.command
def rm(
    run: Invocation,
    sessions: SessionNames = None,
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
    report = ledger.remove(*map(ledger.resolve, sessions or ()), older_than=idle, fix=fix)
    doomed = set(report.sessions)
    amount = f"{plural(len(report.sessions), 'session')} ({size(report.disk_bytes)})"
    outcome = f"Removed {amount}." if fix else f"Dry run: --fix would remove {amount}."
    lines = [*pages.sessions([info for info in infos if info.id in doomed]), outcome]
    return Output(report, lines if report.sessions else ["No session is that old."])
