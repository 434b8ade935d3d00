"""Commands that show the audit in a browser."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from foldbook.cli.app import Group
from foldbook.cli.invocation import Invocation
from foldbook.cli.options import SessionOrLatest
from foldbook.cli.output import terminal
from foldbook.cli.output.terminal import Output

group = Group("In a browser")


@group.command
def serve(
    run: Invocation,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Default: any free one.")] = 0,
    open_it: Annotated[bool, typer.Option("--open", help="Open the address in a browser.")] = False,
) -> Output:
    """Serve the whole ledger to a browser on this machine, to read and search.

    Example: `foldbook serve --open`
    """
    import webbrowser  # these are slow to import

    from foldbook.servers.browser import Server

    ledger = run.ledger()
    run.stop_progress(for_good=True)
    with suppress(KeyboardInterrupt), Server(ledger, port=port) as server:
        address = Output({"url": server.url}, [server.url], paged=False)
        terminal.show(address, as_json=run.as_json)
        terminal.warn(f"Serving {ledger.location}, read-only. Ctrl-C ends it.")
        if open_it and not webbrowser.open(server.url):
            terminal.warn("Warning: no browser was found, so open the address yourself.")
        server.wait()
    sys.exit(0)  # its one result is printed already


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
