"""What the SDK's agents and models are, in the ledger's terms."""

from typing import Any

from agents import Agent, FunctionTool, Handoff, Model, ModelSettings, ModelTracing, Usage
from agents.items import ItemHelpers
from agents.usage import RequestUsage

from foldbook import Excerpt
from foldbook.adapter import Summarize, summary_prompt


def summarizer(model: Model) -> Summarize:
    """It asks the model directly, so no run's stream, hooks, usage or session sees the call."""

    async def summarize(excerpt: Excerpt) -> str:
        response = await model.get_response(
            system_instructions=None,
            input=[{"role": "user", "content": summary_prompt(excerpt)}],
            model_settings=ModelSettings(),
            tools=[],
            output_schema=None,
            handoffs=[],
            tracing=ModelTracing.DISABLED,
            previous_response_id=None,
            conversation_id=None,
            prompt=None,
        )
        return "".join(ItemHelpers.extract_text(item) or "" for item in response.output)

    return summarize


def model_name(agent: Agent[Any]) -> str | None:
    name = getattr(agent.model, "model", agent.model)
    return name if isinstance(name, str) and name else None


def tools_of(agent: Agent[Any]) -> list[dict[str, Any]]:
    """Its own tools and its handoffs. A hosted tool has only its name."""
    tools: list[dict[str, Any]] = []
    for tool in agent.tools:
        if not isinstance(tool, FunctionTool):
            tools.append({"type": tool.name})
        elif tool.is_enabled:
            tools.append(_function(tool.name, tool.description, tool.params_json_schema))
    for way in agent.handoffs:
        if not isinstance(way, Handoff):
            name = Handoff.default_tool_name(way)
            tools.append(_function(name, Handoff.default_tool_description(way), {}))
        elif way.is_enabled:
            tools.append(_function(way.tool_name, way.tool_description, way.input_json_schema))
    return tools


def counts_in(usage: Usage | RequestUsage | None) -> dict[str, Any] | None:
    """The SDK has zeros where the provider counted nothing."""
    if usage is None or not usage.input_tokens:
        return None
    return {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": {"cached_tokens": usage.input_tokens_details.cached_tokens},
        "output_tokens": usage.output_tokens,
    }


def _function(name: str, description: str, parameters: dict[str, Any]) -> dict[str, Any]:
    return {"type": "function", "name": name, "description": description, "parameters": parameters}
