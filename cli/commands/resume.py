"""The third question: how do I give it back?"""

from typing import Annotated

import typer

from foldbook import Resumed, Session
from foldbook.cli.app import Group
from foldbook.cli.invocation import Invocation
from foldbook.cli.options import WHEN, SessionOrLatest, when
from foldbook.cli.output.formatting import listed, plural
from foldbook.cli.output.terminal import Output, Styled

group = Group("Give it back")


@group.command
def resume(
    run: Invocation,
    session: SessionOrLatest = None,
    before: Annotated[
        str | None,
        typer.Option(metavar="BLOCK", help="Undo this compaction, and keep what was said since."),
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar=WHEN, help="Go back to then, and leave out what followed.")
    ] = None,
    keep_prompts: Annotated[
        bool,
        typer.Option("--keep-prompts", help="Keep the summary, and bring back only your prompts."),
    ] = False,
    home: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="Write under this home folder, and not your own."),
    ] = None,
) -> Output:
    """Write a new session for Claude Code, Codex, pi or opencode, and show how to continue it.

    Example: `foldbook resume --before b1`
    """
    if at is not None and before is not None:
        raise typer.BadParameter("give --at or --before, not both.")
    moment = when(at)
    new = run.session(session).resume(
        at=moment, before=before, home=home, keep_prompts=keep_prompts
    )
    beyond = "" if new.counted else ", plus the agent's instructions and tools"
    lines = [
        f"Wrote {new.path}",
        f"It has {plural(new.messages, 'message')}{_what_is_back(new)}.",
        f"Its first request will have about {plural(new.tokens, 'token')}{beyond}. To continue:",
        "",
    ]
    return Output(new, [*lines, Styled("bold", f"  {new.command}")], new.warnings, paged=False)


def _what_is_back(new: Resumed) -> str:
    back = []
    if new.undone:
        back.append(f"the originals in place of {listed(new.undone)}")
    if new.prompts:
        back.append(f"{plural(new.prompts, 'dropped prompt')} brought back")
    return f", with {' and '.join(back)}" if back else ""


def reaching_the_agent(run: Invocation, session: Session) -> str | None:
    """A hint for a change to an imported session, of which its agent knows nothing."""
    if session.source is None:
        return None
    if session.is_resumable:
        way = f"Only {run.suggest('resume', session.id)} reaches the agent."
    elif session.source == "billion-context":
        way = "Only sweeps reach the agent, through `foldbook write-back`."
    else:
        way = "Nothing that is changed here reaches that agent."
    return f"this changes the ledger, and not {session.source}'s own session. {way}"
