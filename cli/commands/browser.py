"""Commands that show the audit in a browser."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from foldbook.cli.app import Group
from foldbook.cli.invocation import Invocation
from foldbook.cli.options import SessionOrLatest
from foldbook.cli.output.terminal import Output

group = Group("In a browser")


@group.command
def report(
    run: Invocation,
    session: SessionOrLatest = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The page to write.")] = Path(
        "audit.html"
    ),
) -> Output:
    """Write the audit as one HTML page that makes no network request.

    Example: `foldbook report fix-login -o audit.html`
    """
    found = run.session(session)
    if output == Path("-") and not run.as_json:
        sys.stdout.write(found.report())
        return Output(None, ())
    with run.ledger().output(output) as file:
        file.write(found.report())
    return Output({"session": found.id, "path": str(output)}, [f"Wrote {output}."])
