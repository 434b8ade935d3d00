import asyncio
import io
import operator
import runpy
import sys
import threading
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    HumanInTheLoopMiddleware,
    ModelRetryMiddleware,
    SummarizationMiddleware,
    before_model,
)
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import (
    AIMessage,
    ChatMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
)
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages
from langgraph.types import Command, Send

from foldbook import AsyncLedger, InvalidInput
from foldbook.langchain import FoldbookMiddleware, to_messages

TASK = "Read every file, and never touch the database."
THREAD = {"configurable": {"thread_id": "t"}}


@pytest.fixture(autouse=True)
def _no_tracing(monkeypatch):
    for name in ("LANGSMITH", "LANGCHAIN"):
        monkeypatch.setenv(f"{name}_TRACING", "false")
        monkeypatch.setenv(f"{name}_TRACING_V2", "false")


class Scripted(BaseChatModel):
    script: Callable
    model_name: str = "scripted"
    received: list = []
    offered: list = []

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        self.offered = [each.name for each in tools]
        return self

    def _generate(self, messages, *arguments, **options):
        self.received.append(messages)
        reply = self.script(messages)
        reply = AIMessage(reply) if isinstance(reply, str) else reply
        tokens = count_tokens_approximately(messages)
        reply.usage_metadata = {
            "input_tokens": tokens,
            "output_tokens": 5,
            "total_tokens": tokens + 5,
            "input_token_details": {"cache_read": 3},
        }
        return ChatResult(generations=[ChatGeneration(message=reply)])


def saying(*replies):
    """A model that gives these replies, and then says that it is done."""
    remaining = iter(replies)
    return Scripted(script=lambda _: next(remaining, "Done."))


def call(tool_name, call_id, content="", **arguments):
    return AIMessage(content, tool_calls=[{"name": tool_name, "args": arguments, "id": call_id}])


def reads(count):
    return [call("read_file", f"c{n}", path=f"f{n}.py") for n in range(count)]


@tool
def read_file(path: str) -> str:
    """Read a file."""
    return f"contents of {path}: " + "some code " * 40


def agent_with(ledger, model, *, before=(), tools=(read_file,), budget=None, **options):
    summarize = options.pop("summarize", (lambda _: "A summary.") if budget else None)
    ours = FoldbookMiddleware(ledger, budget=budget, summarize=summarize)
    options.setdefault("checkpointer", InMemorySaver())
    return create_agent(model, list(tools), middleware=[*before, ours], **options)


def ask(agent, prompt=TASK, config=THREAD):
    return agent.invoke({"messages": [prompt]}, config)


def sendable(messages):
    unsent = {"id", "usage_metadata", "response_metadata", "artifact"}
    return [message.model_dump(exclude=unsent) for message in messages]


def assert_requests_are(session, received):
    assert len(session.requests()) == len(received)
    for n, messages in enumerate(received, 1):
        request = session.request(n)
        system = [SystemMessage(request.system)] if request.system else []
        assert sendable(system + to_messages(request.messages)) == sendable(messages)


def texts(session):
    return [entry.text for entry in session.view().entries]


def test_two_hundred_tool_calls_stay_within_the_budget_and_keep_the_task(ledger):
    model, summarizer = saying(*reads(200)), Scripted(script=lambda _: "Files were read.")
    agent = agent_with(
        ledger, model, budget=2000, summarize=summarizer, system_prompt="Hi.", checkpointer=None
    )

    state = ask(agent)

    session = ledger.find("t")
    assert len(state["messages"]) == 402
    assert max(map(count_tokens_approximately, model.received)) <= 2000
    assert all(TASK in [message.content for message in sent] for sent in model.received)
    assert_requests_are(session, model.received)
    last = session.requests()[-1]
    assert (last.model, last.cached_tokens, last.output_tokens) == ("scripted", 3, 5)
    assert last.input_tokens == count_tokens_approximately(model.received[-1])
    assert [each["function"]["name"] for each in session.request(1).tools] == model.offered
    assert texts(session)[-1] == "Done."
    assert "contents of f0.py" in summarizer.received[0][0].content
    assert "f0.py" in session.dropped()[0].files
    assert "read_file" in session.context().by_tool
    assert [hit.ref for hit in session.search("contents of f7.py")] == ["m00017"]
    assert "Files were read." in session.markdown()
    assert "<html" in session.report()
    assert ledger.verify().ok


async def by_ainvoke(agent, prompt):
    return (await agent.ainvoke(prompt, THREAD))["messages"]


async def by_stream(agent, prompt):
    return [message for message, _ in agent.stream(prompt, THREAD, stream_mode="messages")]


async def by_astream(agent, prompt):
    return [m async for m, _ in agent.astream(prompt, THREAD, stream_mode="messages")]


async def by_events(agent, prompt):
    events = agent.astream_events(prompt, THREAD, version="v2")
    return [e["data"]["output"] async for e in events if e["event"] == "on_chat_model_end"]


@pytest.mark.parametrize("run", [by_ainvoke, by_stream, by_astream, by_events])
@pytest.mark.parametrize("kind", ["model", "function", "coroutine"])
def test_the_summarizer_stays_out_of_the_stream(ledger, run, kind):
    model, summarizer = saying(*reads(5)), Scripted(script=lambda _: "SUMMARY")

    async def awaited(excerpt):
        return (await summarizer.ainvoke("Summarise")).content

    ways = {"model": summarizer, "function": lambda _: summarizer.invoke("Summarise").content}
    agent = agent_with(AsyncLedger(ledger), model, budget=600, summarize=ways.get(kind, awaited))

    seen = asyncio.run(run(agent, {"messages": [TASK]}))

    assert seen[-1].content == "Done."
    assert "SUMMARY" not in str(seen)
    assert "SUMMARY" in str(model.received[-1])
    assert_requests_are(ledger.find("t"), model.received)


def test_a_summarizer_that_fails_costs_a_warning(ledger, caplog):
    agent = agent_with(ledger, saying(*reads(5)), budget=600, summarize=lambda _: 1 / 0)

    assert ask(agent)["messages"][-1].content == "Done."
    assert "ZeroDivisionError" in caplog.text


class Incomparable:
    def __eq__(self, other):
        raise ValueError("as an array does")


def varied_messages():
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    use = {"type": "tool_use", "id": "c", "name": "read_file", "input": {"path": "é", "n": 0.5}}
    broken = {"name": "read_file", "args": "{oops", "id": "bad"}
    picture = {"type": "image", "base64": "AAAA", "mime_type": "image/png", "id": "lc_1"}
    return [
        SystemMessage("Rules."),
        HumanMessage(["Look.", picture, {"type": "media", "data": b"\xff\0"}], name="ann"),
        call("read_file", "c", [thinking, use], path="é", n=0.5),
        ToolMessage("No.", tool_call_id="c", status="error", artifact=Incomparable()),
        AIMessage("", invalid_tool_calls=[broken], additional_kwargs={"reasoning_content": "So."}),
        ToolMessage("Not JSON.", tool_call_id="bad"),
        ChatMessage("Fine.", role="critic"),
        HumanMessage("Go on."),
    ]


@pytest.mark.parametrize("budget", [None, 10_000])
def test_the_model_gets_the_graphs_own_objects(stored, budget):
    model, messages = saying(), varied_messages()
    agent = agent_with(stored, model, budget=budget, checkpointer=None)

    agent.invoke({"messages": messages}, THREAD)

    session = stored.find("t")
    assert list(map(id, model.received[0])) == list(map(id, messages))
    assert ("decompress" in model.offered) == bool(budget)
    assert_requests_are(session, model.received)
    kinds = [" ".join(part.kind for part in entry.parts) for entry in session.view().entries[1:5]]
    assert kinds == ["text media media", "thinking call", "result", "thinking call"]


@pytest.mark.parametrize("budget", [None, 10_000])
def test_erased_messages_stay_erased_though_the_state_has_them(ledger, budget):
    model, messages = saying(), varied_messages()
    agent = agent_with(ledger, model, budget=budget, checkpointer=None)
    messages = agent.invoke({"messages": messages}, THREAD)["messages"]
    for n in range(1, 8):
        ledger.redact_ref("t", f"m{n}", fix=True)

    agent.invoke({"messages": [*messages, "More."]}, THREAD)

    for word in ("Look.", "AAAA", "Hm.", "oops", "Not JSON"):
        assert word not in str(ledger.find("t").request(2).messages)
        assert (word in str(model.received[1])) == (budget is None)
    assert model.received[1][3].artifact is messages[3].artifact


@pytest.mark.parametrize(
    ("block", "provider", "goes"),
    [
        ({"type": "thinking", "thinking": "Hm.", "signature": "s"}, "anthropic", True),
        ({"type": "reasoning", "extras": {"signature": "c2lnbg=="}}, "anthropic", True),
        ({"type": "non_standard", "value": {"type": "redacted_thinking"}}, "anthropic", True),
        (
            {"type": "reasoning_content", "reasoning_content": {"signature": "c2ln"}},
            "bedrock",
            True,
        ),
        ({"type": "thinking", "thinking": "Hm.", "signature": "s"}, "google_genai", False),
        ({"type": "reasoning", "summary": [], "encrypted_content": "s"}, "openai", False),
    ],
)
def test_signed_thinking_that_a_fold_made_stale_is_not_sent(ledger, block, provider, goes):
    replies = reads(3)
    for reply in replies:
        reply.content, reply.response_metadata = [block], {"model_provider": provider, "x": 1}
    model = saying(*replies, "Done.", call("read_file", "new", [block], path="x"))
    agent = agent_with(ledger, model, budget=10_000)
    ask(agent)
    ledger.find("t").fold("m2", "m3", "A summary.")

    state = ask(agent, "More.")

    old, _, _, new = (m for m in model.received[-1] if isinstance(m, AIMessage))
    assert (old.content, new.content) == ([] if goes else [block], [block])
    assert (old.id, old.response_metadata["x"]) == (state["messages"][3].id, 1)
    assert state["messages"][3].content == [block]
    assert_requests_are(ledger.find("t"), model.received)


def test_without_a_budget_a_fold_changes_nothing_that_is_sent(ledger):
    model = saying(*reads(2))
    agent = agent_with(ledger, model)
    ask(agent)
    ledger.find("t").fold("m2", "m3", "A summary.")

    state = ask(agent, "More.")

    assert model.received[-1] == state["messages"][:-1]
    assert_requests_are(ledger.find("t"), model.received)


def test_new_ids_are_no_edit(ledger):
    model = saying("Hello.")
    agent = agent_with(ledger, model, budget=1000, checkpointer=None)
    ask(agent, "Hi.")

    state = agent.invoke({"messages": ["Hi.", ("ai", "Hello."), "More."]}, THREAD)

    assert list(map(id, model.received[1])) == list(map(id, state["messages"][:3]))
    assert len(ledger.find("t").refs(released=True)) == 4


def test_a_message_that_is_changed_in_place_is_an_edit(ledger):
    @before_model
    def edit(state, runtime):
        state["messages"][0].content[0]["text"] += "!"

    model = saying(*reads(1))
    prompt = HumanMessage([{"type": "text", "text": "Go"}])

    ask(agent_with(ledger, model, before=[edit], budget=1000), prompt)

    assert [ledger.find("t").request(n).entries[0].text for n in (1, 2)] == ["Go!", "Go!!"]


def test_instructions_that_are_gone_are_not_recorded_as_sent(ledger):
    model = saying()
    ask(agent_with(ledger, model, system_prompt="Be brief."))
    ask(agent_with(ledger, model), "Another.")

    assert_requests_are(ledger.find("t"), model.received)


def test_summarization_middlewares_compaction_is_a_block(ledger):
    theirs = SummarizationMiddleware(
        Scripted(script=lambda _: "Theirs."), trigger=("messages", 6), keep=("messages", 2)
    )
    model = saying(*reads(6))

    ask(agent_with(ledger, model, before=[theirs]))

    session = ledger.find("t")
    first, *later = session.dropped()
    assert [prompt.text for prompt in first.prompts] == [TASK]
    assert later
    assert {session.message(f"m{n}").status for n in (1, 2, 3)} == {"folded"}
    assert_requests_are(session, model.received)


def test_a_compaction_that_keeps_nothing_is_a_block_too(ledger):
    @before_model
    def compact(state, runtime):
        if len(state["messages"]) < 5:
            return None
        summary = HumanMessage("Theirs.", additional_kwargs={"lc_source": "summarization"})
        return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), summary]}

    model = saying(*reads(2))

    ask(agent_with(ledger, model, before=[compact]))

    session = ledger.find("t")
    assert [prompt.text for loss in session.dropped() for prompt in loss.prompts] == [TASK]
    assert texts(session) == ["Theirs.", "Done."]
    assert_requests_are(session, model.received)


def test_what_other_middleware_changes_while_sending_is_recorded(ledger):
    clearing = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=10, keep=1)])
    model = saying(*reads(3))

    ask(agent_with(ledger, model, before=[clearing]))

    assert texts(ledger.find("t")).count("[cleared]") == 2
    assert_requests_are(ledger.find("t"), model.received)


def test_a_retry_is_another_request_and_adds_no_message(ledger):
    outcomes = iter([0, 1])
    model = Scripted(script=lambda _: str(1 // next(outcomes)))

    ask(agent_with(ledger, model, before=[ModelRetryMiddleware(initial_delay=0, jitter=False)]))

    session = ledger.find("t")
    assert texts(session) == [TASK, "1"]
    assert [request.output_tokens for request in session.requests()] == [None, 5]


@pytest.mark.parametrize("config", [THREAD, None])
def test_a_run_that_ends_with_a_tools_result_has_it_recorded(ledger, config):
    direct = read_file.model_copy(update={"return_direct": True})
    agent = agent_with(ledger, saying(*reads(1)), tools=[direct], checkpointer=None)

    asyncio.run(agent.ainvoke({"messages": [TASK]}, config))

    (only,) = ledger.sessions()
    assert texts(ledger.find(only.id))[-1].startswith("contents of f0.py")


def test_a_call_that_is_edited_on_approval_is_resumed_by_a_new_agent(ledger):
    model, saver = saying(*reads(1)), InMemorySaver()

    def started():
        approval = HumanInTheLoopMiddleware({"read_file": True})
        return agent_with(ledger, model, before=[approval], budget=2000, checkpointer=saver)

    ask(started())
    assert texts(ledger.find("t")) == [TASK, 'read_file({"path": "f0.py"})']
    edit = {"type": "edit", "edited_action": {"name": "read_file", "args": {"path": "other.py"}}}
    started().invoke(Command(resume={"decisions": [edit]}), THREAD)

    assert "contents of other.py" in texts(ledger.find("t"))[2]
    assert_requests_are(ledger.find("t"), model.received)


def test_a_fork_from_a_checkpoint_sees_no_summary_of_the_other_branch(ledger):
    model = saying("Hello.", *reads(6))
    agent = agent_with(ledger, model, budget=700)
    ask(agent, "Hi.")
    early = agent.get_state(THREAD).config
    ask(agent)
    late = agent.get_state(THREAD).config
    ask(agent, "Other.", early)
    assert [message.content for message in model.received[-1]] == ["Hi.", "Hello.", "Other."]

    ask(agent, "Back.", late)

    assert "[Summary b" in str(model.received[-1])
    assert "Other." not in str(model.received[-1])
    assert len(ledger.find("t").refs(released=True)) == 20  # nothing was recorded twice
    assert_requests_are(ledger.find("t"), model.received)


def test_a_branch_that_is_synced_while_another_is_summarised_does_not_reach_it(ledger):
    def summarize(excerpt):
        ledger.find("t").sync([{"role": "user", "content": "Another branch."}], replace=True)
        return "A summary."

    model = saying()
    agent = agent_with(ledger, model, budget=400, summarize=summarize, checkpointer=None)

    agent.invoke({"messages": ["old " * 400, ("ai", "Yes."), TASK]}, THREAD)

    assert model.received[-1][-1].content == TASK
    assert "Another" not in str(model.received[-1])


def test_a_state_that_is_checkpointed_as_deltas(ledger):
    deltas = DeltaChannel(lambda old, writes: reduce(add_messages, writes, old))

    class State(AgentState):
        messages: Annotated[list, deltas]

    model = saying(*reads(5))
    agent = agent_with(ledger, model, budget=700, state_schema=State)
    ask(agent)

    state = ask(agent, "More.")

    assert len(state["messages"]) == len(ledger.find("t").refs(released=True)) == 14
    assert_requests_are(ledger.find("t"), model.received)


def recalling(messages):
    """Reads a file named after its prompt six times, and searches for what it has lost."""
    name = next(m.content for m in reversed(messages) if m.content in ("ann", "bob"))
    if messages[-1].name == "search_context":
        return messages[-1].content
    n = int(messages[-1].tool_call_id) + 1 if messages[-1].type == "tool" else 0
    if n == 6:
        return call("search_context", "s", query="contents of")
    return call("read_file", str(n), path=f"{name}.py")


def assert_each_recalled_only_its_own(answers):
    found = [[name for name in ("ann", "bob") if f"{name}.py" in text] for text in answers]
    assert found == [["ann"], ["bob"]]


@pytest.mark.parametrize("has_threads", [True, False])
def test_parallel_runs_recall_only_their_own(ledger, has_threads):
    agent = agent_with(ledger, Scripted(script=recalling), budget=700, checkpointer=None)
    configs = [{"configurable": {"thread_id": n}} for n in (0, 1)] if has_threads else None

    states = asyncio.run(agent.abatch([{"messages": ["ann"]}, {"messages": ["bob"]}], configs))

    assert_each_recalled_only_its_own(state["messages"][-1].content for state in states)
    assert [list(state) for state in states] == [["messages"]] * 2
    assert len(ledger.sessions()) == 2


def test_sub_agents_that_share_a_thread_have_sessions_of_their_own(ledger):
    inner = agent_with(ledger, Scripted(script=recalling), budget=700, checkpointer=None)

    @tool
    def delegate(name: str) -> str:
        """Ask another agent."""
        return inner.invoke({"messages": [name]})["messages"][-1].content

    calls = [{"name": "delegate", "args": {"name": n}, "id": n} for n in ("ann", "bob")]
    model = saying(AIMessage("", tool_calls=calls))

    state = ask(agent_with(ledger, model, tools=[delegate]))

    assert_each_recalled_only_its_own(message.content for message in state["messages"][2:4])
    of_the_thread = ledger.sessions(metadata={"thread_id": "t"})
    assert sorted(str(session.parent) for session in of_the_thread) == ["None", "t", "t"]
    assert_requests_are(ledger.find("t"), model.received)


def test_a_sub_agent_keeps_its_session_across_an_interrupt(ledger):
    model, approval = saying(*reads(1)), HumanInTheLoopMiddleware({"read_file": True})
    inner = agent_with(ledger, model, before=[approval], checkpointer=None)

    @tool
    def delegate() -> str:
        """Ask another agent."""
        return inner.invoke({"messages": ["Read it."]})["messages"][-1].content

    outer = agent_with(ledger, saying(call("delegate", "d")), tools=[delegate])
    ask(outer)
    outer.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)

    (sub_agent,) = (session.id for session in ledger.sessions() if session.parent)
    assert len(model.received) == 2
    assert_requests_are(ledger.find(sub_agent), model.received)


def test_agents_that_hand_off_each_keep_one_session_across_turns(ledger):
    models = {"sales": saying(), "support": saying()}
    graph = StateGraph(MessagesState)
    for name, model in models.items():
        graph.add_node(name, agent_with(ledger, model, system_prompt=name, checkpointer=None))
    graph = graph.add_edge(START, "sales").add_edge("sales", "support").compile(InMemorySaver())

    ask(graph, "One.")
    ask(graph, "Two.")

    ids = sorted(session.id for session in ledger.sessions())
    assert [each.rpartition("/")[0] for each in ids] == ["t/sales", "t/support"]
    for session_id, model in zip(ids, models.values(), strict=True):
        assert_requests_are(ledger.find(session_id), model.received)


def test_branches_that_one_node_runs_at_once_are_kept_apart(ledger):
    class State(TypedDict):
        answers: Annotated[list, operator.add]

    together, shared = threading.Barrier(2, timeout=60), HumanMessage("Shared.", id="same")

    def script(messages):
        together.wait()
        return recalling(messages)

    agent = agent_with(ledger, Scripted(script=script), budget=700, checkpointer=None)

    def work(name):
        return {"answers": [agent.invoke({"messages": [shared, name]})["messages"][-1].content]}

    graph = StateGraph(State).add_node("work", work)
    graph.add_conditional_edges(START, lambda _: [Send("work", "ann"), Send("work", "bob")])

    state = graph.compile(InMemorySaver()).invoke({"answers": []}, THREAD)

    assert_each_recalled_only_its_own(state["answers"])
    assert len(ledger.sessions()) == 2


def test_the_model_can_read_an_original_and_is_told_of_a_bad_call(ledger):
    asks = [call("decompress", "a", blockId="b1"), call("decompress", "b", session="other")]
    agent = agent_with(ledger, saying(*reads(6), *asks), budget=700)

    *_, original, _, refusal, _ = ask(agent)["messages"]

    assert "contents of f0.py" in original.content
    assert refusal.content.startswith("Nothing was changed")


@pytest.mark.parametrize("options", [{"budget": 100}, {"budget": 100, "summarize": "a-model"}])
def test_bad_arguments_are_refused_at_once(ledger, options):
    with pytest.raises(InvalidInput, match="summarize"):
        FoldbookMiddleware(ledger, **options)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain.agents.middleware", None)
    monkeypatch.delitem(sys.modules, "foldbook.langchain")

    with pytest.raises(ImportError, match="`langchain` extra"):
        import foldbook.langchain  # noqa: F401


def test_the_example(tmp_path, monkeypatch, capsys):
    (tmp_path / "f0.py").write_text("print(42)")
    model = saying(*reads(1))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("langchain.chat_models.init_chat_model", lambda name: model)
    monkeypatch.setattr(sys, "argv", ["langchain_agent.py", "any:model"])
    monkeypatch.setattr(sys, "stdin", io.StringIO("Read it.\n\nThanks.\n"))

    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "langchain_agent.py"))

    assert capsys.readouterr().out == "Done.\nDone.\n"
    assert model.received[1][-1].content == "print(42)"


def test_a_call_takes_one_commit_before_the_model_and_one_after(ledger, caplog):
    def commits(files):
        caplog.clear()
        with caplog.at_level("DEBUG", "foldbook"):
            thread = {"configurable": {"thread_id": f"t{files}"}}
            ask(agent_with(ledger, saying(*reads(files))), config=thread)
        return caplog.text.count("is at version")

    assert commits(3) - commits(1) == 4
