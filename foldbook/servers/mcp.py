"""Lets an agent recall what it has lost, over the Model Context Protocol."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Annotated

from pydantic import Field

from foldbook import InvalidInput, LedgerError, Recall, Refused

try:
    from mcp.server.mcpserver import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.types import ToolAnnotations
except ImportError as error:
    raise Refused("the MCP server needs Foldbook installed with its `mcp` extra.") from error

_SECONDS_TO_CATCH_UP = 2
_BEHIND = "Some transcripts are not imported yet, so this may be incomplete or out of date."
_INSTRUCTIONS = (
    "Foldbook keeps the whole of this project's conversations, including what compaction has "
    "replaced with a summary. When you lack an earlier instruction, decision or detail, look it up "
    "rather than guess: `dropped` lists what was lost, `search` finds it, and `read` gives it all."
)

_Offset = Annotated[int, Field(ge=0, le=2**31, description="Where to go on, as an answer said.")]
_Session = Annotated[str, Field(description="A session's id. Default: this conversation.")]


def server(recall: Recall) -> MCPServer[None]:
    """A server with three read-only tools. Its `run()` serves on stdio until the client leaves."""
    if not isinstance(recall, Recall):
        raise InvalidInput(f"a server needs what `ledger.recall()` gives, not {recall!r:.40}.")

    def answer(ask: Callable[[], str]) -> str:
        note = "" if recall.catch_up(_SECONDS_TO_CATCH_UP) else f"\n{_BEHIND}"
        try:
            return ask() + note
        except LedgerError as error:
            raise ToolError(f"{error}{note}") from None

    def search(
        query: Annotated[str, Field(description="A few words, in any order and any case.")],
        session: Annotated[str, Field(description="A session's id. Default: all.")] = "",
        offset: _Offset = 0,
    ) -> str:
        """Find messages with all these words in this project's conversations, compacted or not."""
        return answer(lambda: recall.search(query, session=session, offset=offset))

    def read(
        ref: Annotated[str, Field(description="A message such as m00007, or a block such as b1.")],
        session: _Session = "",
        offset: _Offset = 0,
    ) -> str:
        """Read one message whole, or the original messages that a compaction's block replaced."""
        return answer(lambda: recall.read(ref, session=session, offset=offset))

    def dropped(
        session: _Session = "",
        block: Annotated[str, Field(description="One compaction, such as b1. Default: all.")] = "",
        offset: _Offset = 0,
    ) -> str:
        """List the user's prompts and the files that compaction took out of the context."""
        return answer(lambda: recall.dropped(block, session=session, offset=offset))

    @asynccontextmanager
    async def head_start(_: MCPServer[None]) -> AsyncIterator[None]:
        recall.catch_up(0)
        yield

    made = MCPServer(
        "foldbook",
        instructions=_INSTRUCTIONS,
        version=version("foldbook"),
        log_level=None,  # the program's logging stays as it is
        lifespan=head_start,
    )
    read_only = ToolAnnotations(
        read_only_hint=True, destructive_hint=False, idempotent_hint=True, open_world_hint=False
    )
    for tool in (search, read, dropped):
        # With structured output, a host may show the model each answer twice, or as JSON.
        made.add_tool(tool, annotations=read_only, structured_output=False)
    return made
