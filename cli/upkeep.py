"""Commands that bring sessions in, check them, copy them out and erase them."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from foldbook import ImportReport, InvalidInput
from foldbook.cli.app import Group
from foldbook.cli.invocation import Invocation
from foldbook.cli.options import AnySession, Fix, Reason, age, text_from_stdin
from foldbook.cli.terminal import Line, Output, Styled, safe
from foldbook.cli.wording import plural, problems, size, table

group = Group("Keep the ledger")

_SKIPS_SHOWN_PER_FILE = 5

SessionNames = Annotated[
    list[str] | None, typer.Argument(metavar="[SESSION...]", help="Ids, or unique prefixes.")
]


class Format(StrEnum):
    jsonl = "jsonl"
    markdown = "markdown"


@group.command
def import_(
    run: Invocation,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or folders.")],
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
                ("SESSION", "SOURCE", ">NEW EVENTS", "NOTE" * any(r[3] for r in rows)), rows
            )
        counts = [f"Imported {plural(len(changed), 'session')}"]
        if unchanged := len(report.sessions) - len(changed):
            counts.append(f"{unchanged:,} had nothing new")
        counts += [f"{len(report.skipped):,} skipped"] * bool(report.skipped)
        counts += [plural(len(report.errors), "error")] * bool(report.errors)
        yield "; ".join(counts) + "."

    hint = f"{run.suggest('replay', changed[0].id)} tells a session's story." if changed else None
    warnings = _skips(report) + problems(report.errors)
    return Output(report, lines(), warnings, hint, failed=bool(report.errors), paged=False)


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
    lines = [f"Wrote {plural(len(exported), 'session')} to {output}."] if output else []
    data = {"path": str(output), "sessions": exported, "errors": errors}
    return Output(data, lines, problems(errors), failed=bool(errors))


@group.command
def rebuild(
    run: Invocation,
    session: AnySession = None,
    check: Annotated[bool, typer.Option("--check", help="Only report drift.")] = False,
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Serve a session whose last events are gone.")
    ] = False,
) -> Output:
    """Rebuild the projections from the events."""
    report = run.ledger().rebuild(run.session_id(session), check=check, accept_loss=accept_loss)
    verb = "Drifted" if check else "Mended"
    lines = [f"{verb}: the {d.projection} projection of {d.session}." for d in report.drift]
    counts = f"{plural(report.sessions, 'session')} from {plural(report.events, 'event')}"
    lines.append(
        f"{'Checked' if check else 'Rebuilt'} {counts}." + " No drift." * (not report.drift)
    )
    unmended = check and bool(report.drift)
    hint = f"{run.suggest('rebuild')} mends drift." if unmended else None
    return Output(report, lines, problems(report.errors), hint, unmended or bool(report.errors))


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
    return Output(
        report, lines, problems(report.errors), None if report.ok else hint, not report.ok
    )


@group.command
def redact(
    run: Invocation,
    session: Annotated[str | None, typer.Argument(metavar="[SESSION]", help="With REF.")] = None,
    ref: Annotated[
        str | None, typer.Argument(metavar="[REF]", help="A message or block to erase whole.")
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
    report = ledger.remove(*map(ledger.resolve, sessions or ()), older_than=idle, fix=fix)
    amount = f"{plural(len(report.sessions), 'session')} ({size(report.disk_bytes)})"
    outcome = f"Removed {amount}." if fix else f"Dry run: --fix would remove {amount}."
    lines = [*table(("SESSION",), ([name] for name in report.sessions)), outcome]
    return Output(report, lines if report.sessions else ["No session is that old."])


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


def _kept_heads(path: Path) -> dict[str, str]:
    try:
        return {
            str(entry["id"]): entry["head"] for entry in json.loads(path.read_bytes())["sessions"]
        }
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InvalidInput(f"{path} is not the output of `foldbook verify --json`.") from None
