"""Finds text. `patterns` says what matches, `scope` where to look, and `run` takes the steps."""

from foldbook.app.queries.search.run import search
from foldbook.app.queries.search.scope import Scope

__all__ = ["Scope", "search"]
