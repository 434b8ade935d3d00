"""Commands that check a ledger against its events."""

import json
from pathlib import Path
from typing import Annotated

import typer

from foldbook import InvalidInput
from foldbook.cli.app import Group
from foldbook.cli.invocation import Invocation
from foldbook.cli.options import AnySession
from foldbook.cli.output.formatting import plural, problems, table
from foldbook.cli.output.terminal import Line, Output, Styled

group = Group("Check")


@group.command
def rebuild(
    run: Invocation,
    session: AnySession = None,
    check: Annotated[bool, typer.Option("--check", help="Only report drift.")] = False,
    accept_loss: Annotated[
        bool,
        typer.Option(
            "--accept-loss", help="Serve a session, named in full, whose last events are gone."
        ),
    ] = False,
) -> Output:
    """Rebuild the projections from the events."""
    session_id = session if accept_loss else run.session_id(session)  # a loss is for good
    report = run.ledger().rebuild(session_id, check=check, accept_loss=accept_loss)
    verb = "Drifted" if check else "Mended"
    lines = [f"{verb}: the {d.projection} projection of {d.session}." for d in report.drift]
    counts = f"{plural(report.sessions, 'session')} from {plural(report.events, 'event')}"
    lines.append(
        f"{'Checked' if check else 'Rebuilt'} {counts}." + ("" if report.drift else " No drift.")
    )
    unmended = check and bool(report.drift)
    hint = f"{run.suggest('rebuild')} mends drift." if unmended else None
    failed = unmended or bool(report.errors)
    return Output(report, lines, problems(report.errors), hint, failed, committed=not check)


@group.command
def verify(
    run: Invocation,
    session: AnySession = None,
    head: Annotated[
        str | None, typer.Option(metavar="HASH", help="SESSION's head hash, as kept elsewhere.")
    ] = None,
    heads: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The output of an earlier `verify --json`.")
    ] = None,
) -> Output:
    """Check the hash chain, the bodies and the projections, and print each head hash.

    Only a head hash that was kept elsewhere can show that a log was rewritten or shortened.

    Example: `foldbook verify --heads last-week.json`
    """
    if head is not None and session is None:
        raise typer.BadParameter("--head needs a SESSION.")
    session_id = run.session_id(session)
    kept = _kept_heads(heads) if heads else {}
    if session_id and head is not None:
        kept[session_id] = head
    report = run.ledger().verify(session_id, heads=kept)
    rows = [(Styled("cyan", found.id), found.version, found.head) for found in report.sessions]
    lines: list[Line] = list(table(("SESSION", ">VERSION", "HEAD"), rows)) if rows else []
    verified = f"Verified {plural(len(rows), 'session')}."
    lines.append(verified if report.ok else f"Found {plural(len(report.errors), 'problem')}.")
    hint = (
        f"{run.suggest('rebuild')} mends drift. For damage, `rm` the session and import a backup."
    )
    is_damage = any(" is damaged" in problem.message for problem in report.errors)
    return Output(
        report, lines, problems(report.errors), hint if is_damage else None, not report.ok
    )


def _kept_heads(path: Path) -> dict[str, str]:
    try:
        return {
            str(entry["id"]): entry["head"] for entry in json.loads(path.read_bytes())["sessions"]
        }
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InvalidInput(f"{path} is not the output of `foldbook verify --json`.") from None
