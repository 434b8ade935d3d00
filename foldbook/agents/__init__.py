"""Foldbook for the OpenAI Agents SDK. It needs the `agents` extra."""

try:
    from agents import RunConfig  # noqa: F401
except ImportError as error:
    raise ImportError(
        "foldbook.agents needs Foldbook installed with its `agents` extra."
    ) from error

from foldbook.agents.session import FoldbookSession
from foldbook.agents.tools import RECALL_TOOLS

__all__ = ["RECALL_TOOLS", "FoldbookSession"]
