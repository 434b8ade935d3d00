"""Foldbook: an event-sourced session ledger for LLM agents.

Its names are listed in `public.py`, and loaded when the first is used. So the command can prepare
for that wait, and an import's workers load only the layers that they need.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from foldbook.public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # `from foldbook import hosts` asks here before it looks for that module.
        if name.isidentifier() and not find_spec(f"foldbook.{name}"):
            public = import_module("foldbook.public")
            if name == "__all__" or name in public.__all__:
                return globals().setdefault(name, getattr(public, name))
        raise AttributeError(f"module 'foldbook' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), *(name for name in globals() if name.startswith("__"))]
