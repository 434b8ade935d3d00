"""Errors in the command line itself, which come before any command runs."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import typer
from typer.core import TyperGroup

from foldbook.cli import errors
from foldbook.cli.output import terminal

_TAKE_ANY_TEXT = ("--ledger", "--text", "--summary", "--topic", "--reason")
_URL = re.compile(r"postgres\S*://")


class Commands(TyperGroup):
    """Reports wrong usage as JSON too, and never quotes a URL that may hold a password."""

    def main(self, args: Sequence[str] | None = None, *others: Any, **options: Any) -> Any:
        self._arguments = list(sys.argv[1:] if args is None else args)
        return super().main(args, *others, **options)

    def make_context(self, *arguments: Any, **options: Any) -> Any:
        with self._reporting():
            return super().make_context(*arguments, **options)

    def invoke(self, context: Any) -> Any:
        with self._reporting():
            if self._misplaced_urls() and "search" not in self._arguments:
                raise typer.BadParameter("a PostgreSQL URL")
            return super().invoke(context)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # Typer exports no base class for these, and has changed where it keeps them.
            describe = getattr(error, "format_message", None)
            if describe is None:
                raise
            misplaced = self._misplaced_urls()
            message = "a PostgreSQL URL belongs after --ledger." if misplaced else describe()
            if self._is_hook():  # to an agent, status 2 means that its turn may not end
                print(errors.hook_warning(f"the hook's command is wrong: {message}"))
                raise typer.Exit(0) from None
            if "--json" in self._arguments:
                errors.print_json({"type": "UsageError", "message": message, "hint": None})
            if not misplaced:
                raise
            terminal.warn(f"Error: {message}")
            raise typer.Exit(2) from None

    def _is_hook(self) -> bool:
        pairs = pairwise(["", *self._arguments])
        words = (word for before, word in pairs if before != "--ledger")
        return next((word for word in words if word in self.commands), None) == "hook"

    def _misplaced_urls(self) -> bool:
        pairs = pairwise(["", *self._arguments])
        return any(_URL.match(word) and before not in _TAKE_ANY_TEXT for before, word in pairs)
