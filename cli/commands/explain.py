"""The two questions: what did it forget, and what fills its context?"""

import re
from typing import Annotated

import typer

from foldbook.cli.app import Group
from foldbook.cli.invocation import Invocation
from foldbook.cli.options import WHEN, SessionOrLatest, when
from foldbook.cli.output import findings
from foldbook.cli.output.terminal import Output

group = Group("Find out")


@group.command
def dropped(
    run: Invocation,
    session: SessionOrLatest = None,
    block: Annotated[
        str | None, typer.Argument(metavar="BLOCK", help="Only this compaction, such as b1.")
    ] = None,
) -> Output:
    """What did it forget? Show the prompts and the files that each compaction took away.

    Example: `foldbook dropped`
    """
    looks_like_a_block = session and re.fullmatch("[bB][0-9]{1,3}", session)
    if session and block is None and looks_like_a_block and run.completion(session) != session:
        session, block = None, session
    found = run.session(session)
    losses = found.dropped(block)
    trimmed = found.audit().trimmed() if block is None and not run.as_json else None
    hints = []
    if losses:
        last = losses[-1].block
        hints.append(f"{run.suggest('show', found.id, last)} has the summary and the originals.")
        if found.is_resumable:
            undo = run.suggest("resume", found.id, "--before", last)
            hints.append(
                f"{undo} gives them back to the agent, or with --keep-prompts just the prompts."
            )
    if trimmed and (trimmed.cut or trimmed.cleared):
        command = run.suggest("replay", found.id, "--kind", "retire,replace")
        hints.append(f"{command} lists what was cut or cleared.")
    return Output(losses, findings.dropped(losses, trimmed), hint=" ".join(hints) or None)


@group.command
def context(
    run: Invocation,
    session: SessionOrLatest = None,
    at: Annotated[str | None, typer.Option(metavar=WHEN, help="As it was then.")] = None,
    request: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="In that call to the model.")
    ] = None,
) -> Output:
    """What fills its context? Show the tokens by kind, by tool and by file.

    Example: `foldbook context`
    """
    moment = when(at)
    contents = run.session(session).context(moment, request=request)
    return Output(contents, findings.context(contents), rows=True)
