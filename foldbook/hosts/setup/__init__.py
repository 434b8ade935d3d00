"""Installs the hook and the MCP server in an agent's own settings."""

import os

from foldbook.app.hook_results import SetupReport


def setup(
    host: str,
    *,
    ledger: str | os.PathLike[str] | None = None,
    home: str | os.PathLike[str] | None = None,
    remove: bool = False,
    fix: bool = False,
) -> SetupReport:
    """Lists the changes that connect an agent to a ledger, or `remove` that. `fix` makes them.

    With no `ledger`, the agent uses the command line's default. `home` stands in for the user's
    home folder, and for any variable that moves the agent's settings.
    """
    from foldbook.hosts.setup.run import run  # few programs need it

    return run(host, ledger, home, remove=remove, fix=fix)
