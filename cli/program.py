"""Every command, and running the one that the command line names."""

import io
import sys

from foldbook.cli.app import build
from foldbook.cli.commands import TOPIC_COMMANDS
from foldbook.cli.demo import tour

COMMANDS = [*tour.group.commands, *TOPIC_COMMANDS]


def run() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Typer inspects every command that it is given, which a run of just one need not wait for.
    named = [command for command in COMMANDS if [command.name] == sys.argv[1:2]]
    build(named or COMMANDS)(prog_name="foldbook")
