"""Turns plain functions into commands that share `--ledger`, `--json` and error handling."""

import inspect
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

import typer

from foldbook import LedgerError
from foldbook.cli import errors, usage
from foldbook.cli.invocation import Invocation
from foldbook.cli.output import terminal
from foldbook.cli.output.terminal import Output

Handler = Callable[..., Output]

LedgerOption = Annotated[
    str | None,
    typer.Option(
        "--ledger",
        metavar="PATH_OR_URL",
        help="The ledger. Default: FOLDBOOK_LEDGER, else a file in your data directory.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


class Command(NamedTuple):
    name: str
    group: str
    handler: Handler


class Group:
    def __init__(self, title: str) -> None:
        self.title = title
        self.commands: list[Command] = []

    def command(self, handler: Handler) -> Handler:
        """Registers a function that takes an Invocation, then its own arguments."""
        name = handler.__name__.rstrip("_").replace("_", "-")
        self.commands.append(Command(name, self.title, handler))
        return handler


def build(commands: Iterable[Command]) -> typer.Typer:
    app = typer.Typer(
        name="foldbook",
        cls=usage.Commands,
        help="An event-sourced session ledger for LLM agents. New here? Run `foldbook demo`.",
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name, group, handler in commands:
        app.command(name, rich_help_panel=group)(_wrapped(handler))
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version  # slow to import

        print(f"foldbook {version('foldbook')}")
        raise typer.Exit


def _root(
    context: typer.Context,
    ledger: LedgerOption = None,
    as_json: JsonOption = False,
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    context.obj = (ledger, as_json)


def _wrapped(handler: Handler) -> Callable[..., None]:
    def run(
        *,
        context: typer.Context,
        ledger: LedgerOption = None,
        as_json: JsonOption = False,
        **arguments: Any,
    ) -> None:
        earlier_ledger, earlier_json = context.obj  # both may also come before the command
        invocation = Invocation(
            earlier_ledger if ledger is None else ledger, as_json or earlier_json
        )
        with invocation:
            raise typer.Exit(_execute(handler, invocation, arguments))

    own = list(inspect.signature(handler).parameters.values())[1:]
    shared = list(inspect.signature(run).parameters.values())[:-1]
    run.__signature__ = inspect.Signature(own + shared)  # type: ignore[attr-defined]  # typer reads it
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + shared}
    run.__doc__ = handler.__doc__
    return run


def _execute(handler: Handler, invocation: Invocation, arguments: dict[str, Any]) -> int:
    output = None
    try:
        output = handler(invocation, **arguments)
        invocation.stop_progress()
        terminal.show(output, as_json=invocation.as_json)
    except BrokenPipeError:
        _discard_output()  # the reader has all that it wants
        return 0
    except typer.BadParameter:
        raise
    except (Exception, KeyboardInterrupt) as error:
        invocation.stop_progress()
        if output and output.committed:  # whoever is told of a failure would do it again
            _discard_output()
            cause = errors.message_of(error)
            terminal.warn(f"Warning: the change is recorded, but its report was cut short: {cause}")
            return int(output.failed)
        if isinstance(error, KeyboardInterrupt):
            terminal.warn("Interrupted. Nothing is left half-written.")
            return 130
        if not isinstance(error, LedgerError) and os.environ.get("FOLDBOOK_DEBUG"):
            raise
        errors.report(error, invocation)
        return 1
    return int(output.failed)


def _discard_output() -> None:
    """Python would otherwise complain again, as it flushes on exit."""
    with suppress(OSError, AttributeError):  # with no standard output at all, it is None
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
