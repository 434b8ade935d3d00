"""The recall tools. They belong to no session, so many users can share the agent that has them."""

from typing import Any

from agents import FunctionTool, Tool
from agents.tool_context import ToolContext

from foldbook.adapter import recall_tools
from foldbook.agents.session import FoldbookSession

_NO_SESSION = "Nothing can be recalled here: this run has no record of earlier messages."


async def _recall(context: ToolContext[Any], arguments: str) -> str:
    input_filter = context.run_config and context.run_config.call_model_input_filter
    memory = getattr(input_filter, "__self__", None)
    # An agent that runs as a tool inherits the filter, but has no part in the conversation.
    if not isinstance(memory, FoldbookSession) or not memory._is_speaking(context.agent):
        return _NO_SESSION
    return await memory._run(lambda session: session.call_tool(context.tool_name, arguments))


RECALL_TOOLS: list[Tool] = [
    FunctionTool(tool.name, tool.description, tool.parameters, _recall, strict_json_schema=False)
    for tool in recall_tools()
]
