"""Which session a run belongs to. Agents that share a thread each have their own.

| The agent                  | Its session                       |
|----------------------------|-----------------------------------|
| is the graph               | THREAD                            |
| is a node of a graph       | THREAD/NODE/tag of its first message |
| is called by a tool        | THREAD/tools/tag of that call     |
| has no thread              | run-tag of its first step         |
"""

from collections.abc import Mapping
from functools import lru_cache
from hashlib import sha256
from typing import Any

from langgraph.config import get_config
from langgraph.runtime import ExecutionInfo

STATE_KEY = "foldbook_session"  # keeps a name that was made up, across steps and interrupts

_TOOL_NODE = "tools"
_REMEMBERED_STEPS = 4096


class Namer:
    def __init__(self) -> None:
        self._users = lru_cache(_REMEMBERED_STEPS)(_nobody)

    def session_id(self, run: ExecutionInfo, state: Mapping[str, Any]) -> str:
        thread, callers = thread_of(run), _callers(run)
        if thread and not callers:
            return thread
        nodes = [caller.partition(":")[0] for caller in callers]
        prefix = "/".join([thread, *nodes, ""]) if thread else "run-"
        # A graph that shares its state with this agent may pass on another agent's name.
        if str(kept := state.get(STATE_KEY)).startswith(prefix):
            return str(kept)
        if not thread:
            return prefix + _tag(run.checkpoint_id)
        invocation = "|".join(callers)
        if _TOOL_NODE not in nodes and state["messages"] and state["messages"][0].id:
            # A node is invoked anew on each turn, but goes on with the same conversation.
            name = prefix + _tag(state["messages"][0].id)
            if self._is_first_in_this_step(name, invocation):
                return name
        return prefix + _tag(invocation)

    def _is_first_in_this_step(self, name: str, invocation: str) -> bool:
        """`Send` can run one node several times at once, on branches of one conversation."""
        step = get_config()["configurable"].get("checkpoint_map", {}).get("")
        return self._users(name, step).setdefault("first", invocation) == invocation


def thread_of(run: ExecutionInfo) -> str:
    return "" if run.thread_id is None else str(run.thread_id)


def settings_for(run: ExecutionInfo) -> dict[str, Any]:
    """What ties a session to its thread, as arguments of `Ledger.session`."""
    if not (thread := thread_of(run)):
        return {}
    is_sub_agent = any(caller.partition(":")[0] == _TOOL_NODE for caller in _callers(run))
    return {"metadata": {"thread_id": thread}, "parent": thread if is_sub_agent else None}


def _callers(run: ExecutionInfo) -> list[str]:
    """A namespace such as `tools:ID|model:ID` has each task that leads here, and then this one."""
    return run.checkpoint_ns.split("|")[:-1]


def _nobody(name: str, step: str | None) -> dict[str, str]:
    return {}


def _tag(text: str) -> str:
    return sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:16]
