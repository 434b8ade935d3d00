"""Middleware for LangChain's agents. It needs the `langchain` extra."""

try:
    import langchain.agents.middleware  # noqa: F401
except ImportError as error:
    raise ImportError(
        "foldbook.langchain needs LangChain 1.7 or later. Install Foldbook's `langchain` extra."
    ) from error

from foldbook.langchain.messages import to_messages
from foldbook.langchain.middleware import FoldbookMiddleware

__all__ = ["FoldbookMiddleware", "to_messages"]
