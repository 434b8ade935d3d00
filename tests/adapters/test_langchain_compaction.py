"""A graph's own compaction that leaves no mark on its summary."""

import pytest

pytest.importorskip("langchain")

from langchain.agents import create_agent
from langchain.agents.middleware import before_model
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from foldbook.langchain import FoldbookMiddleware

THREAD = {"configurable": {"thread_id": "t"}}


class Scripted(FakeMessagesListChatModel):
    def bind_tools(self, tools, **options):
        return self


def reading(*pages):
    calls = [
        AIMessage("", tool_calls=[{"name": "read", "args": {"page": n}, "id": f"c{n}"}])
        for n in pages
    ]
    return Scripted(responses=[*calls, AIMessage("Done.")])


def read(page: int) -> str:
    """Reads a page."""
    if page < 0:
        raise KeyError(page)
    return "Hay."


@before_model
def compact(state, runtime):
    if len(state["messages"]) > 4:
        return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), HumanMessage("So far: hay.")]}
    return None


def test_a_summary_that_keeps_nothing_covers_the_run_so_far(ledger):
    agent = create_agent(reading(1, 2), [read], middleware=[compact, FoldbookMiddleware(ledger)])

    agent.invoke({"messages": ["Find the needle."]}, THREAD)

    assert [hit.block for hit in ledger.session("t").search("needle")] == ["b1"]


def test_a_new_run_after_one_that_failed_starts_afresh(ledger):
    agent = create_agent(reading(1, -1), [read], middleware=[FoldbookMiddleware(ledger)])
    with pytest.raises(KeyError):
        agent.invoke({"messages": ["Find the needle."]}, THREAD)

    agent.invoke({"messages": ["Something else."]}, THREAD)

    assert [hit.block for hit in ledger.session("t").search("needle")] == [None]
