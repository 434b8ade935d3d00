"""One run of `setup`: every file is read and edited in memory before any is written."""

import os
from importlib.util import find_spec

from foldbook.app.arguments import check_switches
from foldbook.app.hook_results import SetupReport
from foldbook.domain.errors import InvalidInput
from foldbook.formats.files import checked_path
from foldbook.hosts.setup import command_line, entries, files
from foldbook.hosts.setup.agents import AGENTS, Folders

PathLike = str | os.PathLike[str]

_NEEDS_EXTRA = "The server needs Foldbook installed with its `mcp` extra."
_NEEDS_PASSWORD = (
    "The ledger's password is not written to the settings. Put it in ~/.pgpass, or set "
    "PGPASSWORD where you start the agent."
)


def run(
    host: str, ledger: PathLike | None, home: PathLike | None, *, remove: bool, fix: bool
) -> SetupReport:
    check_switches(remove=remove, fix=fix)
    if not isinstance(host, str) or host not in AGENTS:
        raise InvalidInput(f"there is no setup for {host!r:.40}. Choose from {', '.join(AGENTS)}.")
    agent = AGENTS[host](Folders(None if home is None else checked_path(home).absolute()))
    servers = [files.read(path, allows_comments=agent.allows_comments) for path in agent.servers]
    hooks = [files.read(agent.hooks, allows_comments=False)] if agent.hooks else []

    notes = [
        f"Your own {event} hook names `foldbook hook`. It stays as it is, and none is added there."
        for file in hooks
        for event in entries.events_with_handwritten_hooks(file)
    ]
    if remove:
        for file in hooks:
            entries.remove_hooks(file)
        for file in servers:
            entries.remove_server(file, agent)
    else:
        command = command_line.for_ledger(ledger)
        for file in hooks:
            entries.add_hooks(file, command.words("hook"))
        listing = [file for file in servers if entries.has_server(file, agent)]
        entries.add_server((listing or servers)[0], agent, command.words("mcp"))
        if command.lost_a_password:
            notes.append(_NEEDS_PASSWORD)
        if not find_spec("mcp"):
            notes.append(_NEEDS_EXTRA)
        notes += agent.notes

    changed = [file for file in (*hooks, *servers) if file.report.changes]
    if fix:
        files.write_all(changed)
    return SetupReport(host, not fix, [file.report for file in changed], notes)
