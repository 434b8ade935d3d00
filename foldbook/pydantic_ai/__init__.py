"""A capability for pydantic-ai's agents. It needs the `pydantic-ai` extra."""

try:
    from foldbook.pydantic_ai.capability import FoldbookCapability
except ImportError as error:
    raise ImportError(
        "foldbook.pydantic_ai needs pydantic-ai 2.85 or later: pip install 'foldbook[pydantic-ai]'"
    ) from error

__all__ = ["FoldbookCapability"]
