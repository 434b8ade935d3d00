"""The recall tools, for each adapter to put in its framework's form."""

from typing import Any, NamedTuple

from foldbook import (
    tool_definitions,
)

RECALL_TOOLS = ("search_context", "decompress")  # those of `Session.tools` that only read


class RecallTool(NamedTuple):
    """To run one, give its name and the model's arguments to `Session.call_tool`."""

    name: str
    description: str
    parameters: dict[str, Any]  # a JSON schema


def recall_tools() -> list[RecallTool]:
    """They are the same for every session, and a framework wants them before there is one."""
    defined = {tool["name"]: tool for tool in tool_definitions("anthropic")}
    return [
        RecallTool(name, defined[name]["description"], defined[name]["input_schema"])
        for name in RECALL_TOOLS
    ]
