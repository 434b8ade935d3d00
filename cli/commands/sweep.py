"""Commands that deal with blocks from other conversations."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from foldbook.cli.app import Group
from foldbook.cli.commands.resume import reaching_the_agent
from foldbook.cli.invocation import Invocation
from foldbook.cli.options import AnySession, Fix, Reason, SessionName
from foldbook.cli.output.formatting import plural, problems, table
from foldbook.cli.output.terminal import Line, Output, Styled

group = Group("Sweep")


@group.command
def sweep(
    run: Invocation,
    session: AnySession = None,
    fix: Fix = False,
    block: Annotated[
        list[str] | None, typer.Option(help="Take this block, even if doubtful or unprovable.")
    ] = None,
    reason: Reason = None,
) -> Output:
    """Find blocks that another conversation produced, and exclude them from the view.

    Example: `foldbook sweep fix-login --fix`
    """
    if block and session is None:
        raise typer.BadParameter("--block needs a SESSION.")
    report = run.ledger().sweep(run.session_id(session), fix=fix, blocks=block or (), reason=reason)
    selected = [finding for finding in report.findings if finding.selected]

    def lines() -> Iterator[Line]:
        rows = [
            (
                Styled("cyan", finding.session),
                finding.block,
                Styled("red" if finding.verdict == "foreign" else "yellow", finding.verdict),
                f"{finding.overlap} of {finding.covered}",
                ("swept" if fix else "to sweep") if finding.selected else "left",
                finding.reason,
            )
            for finding in report.findings
        ]
        if rows:
            yield from table(("SESSION", "BLOCK", "VERDICT", ">OVERLAP", "ACTION", "WHY"), rows)
        blocks = plural(len(selected), "block")
        outcome = f"Swept {blocks}." if fix else f"Dry run: --fix would sweep {blocks}."
        scanned = f"Scanned {plural(report.scanned, 'session')}."
        yield f"{scanned} {outcome if selected else 'Nothing to sweep.'}"

    hint = None
    if fix and selected:
        hint = f"{run.suggest('unsweep', selected[0].session)} takes a sweep back."
        swept = map(run.session, dict.fromkeys(finding.session for finding in selected))
        if way := next(filter(None, (reaching_the_agent(run, each) for each in swept)), None):
            hint = f"{way} {hint}"
    elif left := next((finding for finding in report.findings if not finding.selected), None):
        look = run.suggest("show", left.session, left.block)
        hint = f"only foreign blocks are swept unless named with --block. {look} helps to judge."
    return Output(
        report, lines(), problems(report.errors), hint, bool(report.errors), committed=fix
    )


@group.command
def unsweep(
    run: Invocation,
    session: SessionName,
    blocks: Annotated[
        list[str] | None, typer.Argument(metavar="BLOCK", help="Default: the last sweep's.")
    ] = None,
    reason: Reason = None,
) -> Output:
    """Take a sweep back, with a compensating event."""
    ledger = run.ledger()
    restored = ledger.unsweep(ledger.resolve(session), blocks or (), reason=reason)
    line = (
        f"Restored {', '.join(restored)}." if restored else "Nothing to restore: nothing is swept."
    )
    hint = reaching_the_agent(run, run.session(session)) if restored else None
    return Output({"restored": restored}, [line], hint=hint, committed=True)


@group.command
def write_back(
    run: Invocation,
    path: Annotated[
        Path, typer.Argument(metavar="PATH", help="A sessions folder, or its index.db.")
    ],
    fix: Fix = False,
) -> Output:
    """Hand sweeps and unsweeps to billion-context, after backing its database up.

    Example: `foldbook write-back ~/.local/share/billion-context/sessions --fix`
    """
    report = run.ledger().write_back(path, fix=fix)
    rows = [(change.session, change.block, change.action) for change in report.changes]
    changes = plural(len(rows), "change")
    lines: list[Line] = [f"{report.database} already agrees with this ledger."]
    if rows:
        done = f"Made {changes}. The database as it was is in {report.backup}."
        outcome = done if fix else f"Dry run: --fix would make {changes} to {report.database}."
        lines = [*table(("SESSION", "BLOCK", "ACTION"), rows), outcome]
    return Output(report, lines, problems(report.errors), failed=bool(report.errors), committed=fix)
