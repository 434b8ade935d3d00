"""The `foldbook` command: thin calls into the public API, and how their results are shown."""

import gc
import io
import sys

from foldbook.cli.app import build
from foldbook.cli.commands import TOPIC_COMMANDS
from foldbook.cli.demo import tour

COMMANDS = [*tour.group.commands, *TOPIC_COMMANDS]

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main() -> None:
    # What has been imported stays to the end. Looking through it takes a fifth of a short run.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Typer inspects every command that it is given, which a run of just one need not wait for.
    named = [command for command in COMMANDS if [command.name] == sys.argv[1:2]]
    build(named or COMMANDS)(prog_name="foldbook")
