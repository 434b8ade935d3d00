"""The command that serves agents."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from foldbook.cli.app import Group
from foldbook.cli.invocation import Invocation
from foldbook.cli.output import terminal
from foldbook.cli.output.terminal import Output

group = Group("Connect an agent")


@group.command
def mcp(
    run: Invocation,
    project: Annotated[
        list[Path] | None,
        typer.Option(metavar="FOLDER", help="Also see this folder and all below it. Repeatable."),
    ] = None,
    all_projects: Annotated[
        bool, typer.Option("--all-projects", help="See every session in the ledger.")
    ] = False,
) -> Output:
    """Let an agent search and read what this project's sessions have lost, over MCP on stdio.

    Example: `foldbook mcp --project ~/code/library`
    """
    from foldbook.servers.mcp import server  # slow to import

    for folder in project or ():
        if not os.path.isdir(os.path.expanduser(folder)):  # noqa: PTH111, PTH112  # never raise
            raise typer.BadParameter(f"there is no folder {folder}.", param_hint="--project")
    recall = run.ledger(create=True).recall(also=project or (), all_projects=all_projects)
    run.stop_progress(for_good=True)
    if sys.stdin.isatty():
        terminal.warn("This is for an agent to start, and waits for MCP on stdin. Ctrl-D ends it.")
    with suppress(KeyboardInterrupt):
        server(recall).run()
    sys.exit(0)  # stdout is for the protocol alone
