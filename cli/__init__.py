"""The `foldbook` command: thin calls into the public API, and how their results are shown."""

import io
import sys
from itertools import pairwise

from foldbook.cli import checking, copying, demo, editing, erasing, reading, sweeping
from foldbook.cli.app import build
from foldbook.cli.terminal import warn

_TAKE_A_URL = ("--ledger", "--text", "--summary", "search")

COMMANDS = [
    command
    for module in (demo, copying, reading, sweeping, editing, checking, erasing)
    for command in module.group.commands
]


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    for before, argument in pairwise(sys.argv):
        # Any other use would end in an error that quotes it, password and all.
        if argument.startswith("postgres") and "://" in argument and before not in _TAKE_A_URL:
            warn("Error: a PostgreSQL URL belongs after --ledger.")
            sys.exit(2)
    # Typer inspects every command that it is given, which a run of just one need not wait for.
    named = [command for command in COMMANDS if [command.name] == sys.argv[1:2]]
    build(named or COMMANDS)(prog_name="foldbook")
