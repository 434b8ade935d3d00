"""Tells the calls of a session's own run from those of any other that has its filter.

The SDK does not tell a filter which session its run has. A `RunConfig` may be used again for
another user, and an agent that runs as a tool inherits the filter.
"""

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from agents import Agent, Handoff, RunContextWrapper
from agents.run_config import CallModelData

from foldbook.agents.folds import Item

_last_used: ContextVar[object] = ContextVar("foldbook_run", default=None)


class OwnRun:
    """The run that last read or wrote one session."""

    def __init__(self) -> None:
        self._wrapper: RunContextWrapper[Any] | None = None
        self._turn: object = None  # the `turn_input` of its last call, which each turn makes anew
        self._is_wrapped = True  # a session around this one may not pass the wrapper on
        self._newest: list[Item] = []  # what it read or wrote last
        self._agent: Agent[Any] | None = None

    def uses_the_session(self, wrapper: RunContextWrapper[Any] | None) -> None:
        """To be called in the run's own task."""
        _last_used.set(self)
        self._is_wrapped = wrapper is None
        if wrapper and wrapper is not self._wrapper:
            self._wrapper, self._turn = wrapper, wrapper.turn_input

    def has(self, items: list[Item]) -> None:
        self._newest = items[-1:]

    def makes(self, call: CallModelData[Any]) -> bool:
        if _last_used.get() is not self:
            return False
        if not (self._has_begun(call) or (self._is_wrapped and self._goes_on_in(call))):
            return False
        self._agent, self._turn = call.agent, self._wrapper and self._wrapper.turn_input
        return True

    def _has_begun(self, call: CallModelData[Any]) -> bool:
        run = self._wrapper
        if run is None or run.turn_input is self._turn or run.context is not call.context:
            return False
        prompt = next(_prompts_in(run.turn_input), None)
        return prompt is None or prompt in _prompts_in(call.model_data.input)

    def _goes_on_in(self, call: CallModelData[Any]) -> bool:
        if all(item in reversed(call.model_data.input) for item in self._newest):
            return True
        # A handoff's filter may have left nothing to know the run by.
        ways = self._agent.handoffs if self._agent else []
        names = [way.agent_name if isinstance(way, Handoff) else way.name for way in ways]
        return self._newest[0].get("role") != "assistant" and call.agent.name in names


def _prompts_in(items: list[Item]) -> Iterator[object]:
    """Newest first."""
    return (item.get("content") for item in reversed(items) if item.get("role") == "user")
