"""A guided tour, which runs the real commands on data that it makes."""

import io
import json
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from foldbook import InvalidInput, Refused
from foldbook.cli.app import Group, build
from foldbook.cli.commands import TOPIC_COMMANDS
from foldbook.cli.invocation import Invocation
from foldbook.cli.output.formatting import indented
from foldbook.cli.output.terminal import Line, Output, Styled

group = Group("Start here")

_TOUR = [
    ("Two agents have left their sessions on disk.", "import claude store"),
    ("One added a migration, although it was told not to. What did it forget?", "dropped faster"),
    (
        "The instruction was lost in a compaction. What filled the context?",
        "context faster --request 8",
    ),
    (
        "The other has begun to talk about a billing database. Look at b2, in what it is sent.",
        "view fix-login --brief",
    ),
    ("A sub-agent wrote b2, and it has haunted the parent since. A dry run proves it.", "sweep"),
    ("Sweep it. The genuine folds stay.", "sweep --fix"),
    ("The sweep is one more event, and this is all that it changed.", "diff fix-login {before}"),
    ("Taking it back is an event too.", "unsweep fix-login"),
    ("Replay shows both.", "replay fix-login --kind sweep,unsweep"),
    ("All else is derived from the events, and can be made again.", "rebuild"),
]


@group.command
def demo(
    run: Invocation,
    keep: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep the data in this new folder.")
    ] = None,
) -> Output:
    """Find a lost instruction and sweep a stray summary, in a throwaway ledger."""
    # Only the demo needs its data.
    from foldbook.cli.demo.store import make_store
    from foldbook.cli.demo.transcript import make_transcript

    steps, before = [], None
    with _workshop(keep):
        make_transcript(Path("claude"))
        make_store(Path("store"))
        for narration, template in _TOUR:
            if template == "sweep --fix":
                before = json.loads(_run("view fix-login --json"))["version"]
            command = template.format(before=before)
            printed = _run(f"{command} --json" if run.as_json else command)
            output = json.loads(printed) if run.as_json else printed
            steps.append(
                {"narration": narration, "command": f"foldbook {command}", "output": output}
            )

    def lines() -> Iterator[Line]:
        for step in steps:
            yield Styled("bold", step["narration"])
            yield Styled("green", f"$ {step['command']}")
            yield indented(step["output"])
        yield "Now try your own: `foldbook import`, then `foldbook dropped` in a project."

    return Output({"steps": steps}, lines(), paged=False)


@contextmanager
def _workshop(keep: Path | None) -> Iterator[None]:
    if keep and keep.exists() and (not keep.is_dir() or any(keep.iterdir())):
        raise InvalidInput(f"{keep} is in use. Name a new or an empty folder.")
    with tempfile.TemporaryDirectory(prefix="foldbook-demo-") as throwaway:
        folder = keep or Path(throwaway)
        folder.mkdir(parents=True, exist_ok=True)
        with chdir(folder):
            yield


def _run(command: str) -> str:
    printed, complaints = io.StringIO(), io.StringIO()
    arguments = [*shlex.split(command), "--ledger", "ledger.db"]
    with redirect_stdout(printed), redirect_stderr(complaints):
        status = build(TOPIC_COMMANDS)(arguments, prog_name="foldbook", standalone_mode=False)
    if status:
        raise Refused(f"`foldbook {command}` failed in the demo: {complaints.getvalue()}")
    return printed.getvalue()
