"""FoldbookSession under the Agents SDK's own Runner."""

import asyncio
import json
import runpy
import sys
import threading
from functools import cached_property
from importlib import import_module
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from agents import (
    Agent,
    ModelRetrySettings,
    ModelSettings,
    OpenAIResponsesCompactionSession,
    RunConfig,
    Runner,
    RunState,
    Session,
    SessionSettings,
    SQLiteSession,
    Usage,
    function_tool,
    handoff,
    set_tracing_disabled,
)
from agents.extensions.handoff_filters import remove_all_tools
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseReasoningItem

from foldbook import AsyncLedger, InvalidInput, Ledger
from foldbook.agents import RECALL_TOOLS, FoldbookSession
from tests.support.talk import chat, pairing_fault, user

set_tracing_disabled(True)

BUDGET = 900
TASK = "Find the needle."
IDS = count()
both_ways = pytest.mark.parametrize("streamed", [False, True], ids=["awaited", "streamed"])


@function_tool
async def read(page: int) -> str:
    return f"Page {page}. " + "Only hay here. " * 40


@function_tool(needs_approval=True)
async def burn() -> str:
    return "Burnt."


def call(name, **arguments):
    return [function_call(name, arguments, call_id=f"c{next(IDS)}")]


def say(text):
    return [assistant_message(text, item_id=f"msg_{next(IDS)}")]


def reading(pages):
    return [call("read", page=page) for page in range(pages)]


def size(request):
    said = (
        item.get("output") or item.get("arguments") or item.get("content") for item in request.input
    )
    texts = (part[0]["text"] if isinstance(part, list) else part or "" for part in said)
    return sum(4 + len(text) // 4 for text in texts) + 20 * len(request.tools)


class Quick(ScriptedModel):
    """The SDK's own makes a deep copy of every call on each look."""

    @cached_property
    def calls(self):
        return super().calls


def scripted(*replies):
    """A model that counts its input, as a provider does."""

    def step(reply):
        def respond(request):
            usage = Usage(requests=1, input_tokens=size(request), output_tokens=7)
            return ModelStep(output=reply, usage=usage)

        return reply if isinstance(reply, Exception) else ModelStep.respond(respond)

    return Quick(map(step, replies))


def reader(model, *tools, name="reader", **options):
    return Agent(name=name, instructions="Read.", model=model, tools=[read, *tools], **options)


def budgeted(ledger, name="s", settings=None, summarize=lambda excerpt: "Hay so far."):
    return FoldbookSession(ledger, name, settings, budget=BUDGET, summarize=summarize)


async def arun(agent, prompt, memory, streamed=False, *, session=None, hooks=None, **config):
    config = RunConfig(call_model_input_filter=getattr(memory, "input_filter", None), **config)
    options = {"session": session or memory, "run_config": config, "hooks": hooks, "max_turns": 999}
    if not streamed:
        return await Runner.run(agent, prompt, **options)
    result = Runner.run_streamed(agent, prompt, **options)
    async for _ in result.stream_events():
        pass
    return result


def run(*arguments, **options):
    return asyncio.run(arun(*arguments, **options))


def check(memory, model, *, within=BUDGET):
    """The ledger has each request as it was sent, and each message once."""
    session, calls = memory.session, model.calls
    requests = [session.request(info.n) for info in session.requests()]
    assert [request.messages for request in requests] == [c.input for c in calls]
    assert [r.system or None for r in requests] == [c.system_instructions for c in calls]
    assert [request.input_tokens for request in requests] == list(map(size, calls))
    assert max(map(size, calls)) <= within
    assert not any(pairing_fault(c.input) for c in calls)
    assert "retired" not in {info.status for info in session.refs(released=True).values()}


def test_a_run_of_200_tool_calls_keeps_its_task_and_its_budget(ledger):
    model, memory = scripted(*reading(200), say("Found.")), budgeted(ledger)

    result = run(reader(model), TASK, memory)

    check(memory, model)
    session = memory.session
    assert all(user(TASK) in request.input for request in model.calls)
    assert len(result.to_input_list()) == len(session.refs()) == 402
    assert session.view().entries[-1].text == "Found."
    assert all(fold.tokens_after < fold.tokens_before for fold in session.dropped())
    assert [hit.status for hit in session.search("Page 3.")] == ["folded"]
    assert "read" in repr(session.context(request=201))
    assert session.report().lower().startswith("<!doctype html>")
    assert session.request(1).tools[0]["name"] == "read"


@both_ways
def test_runs_follow_each_other_with_the_same_prompt(ledger, streamed):
    model = scripted(*(reply for _ in range(3) for reply in (*reading(6), say("No."))))

    for _ in range(3):
        run(reader(model), "Go on.", memory := budgeted(ledger), streamed)

    check(memory, model)
    assert len(memory.session.refs()) == 42
    assert [model.calls[n].input[-1] for n in (0, 7, 14)] == [user("Go on.")] * 3
    assert all(entry.ref for entry in memory.session.request(15).entries)


def noted(history, new):
    return [*history[-1:], user("A note."), *new]


@both_ways
@pytest.mark.parametrize(
    "config",
    [{}, {"session_settings": {"limit": 2}}, {"session_input_callback": noted}],
    ids=["plain", "limit", "callback"],
)
def test_with_no_budget_the_model_gets_what_it_would_have_got(ledger, streamed, config):
    replies = [*reading(2), say("One."), say("Two."), *reading(1), say("Three.")]
    ours, theirs = scripted(*replies), scripted(*replies)
    memory, peer = FoldbookSession(ledger, "s"), SQLiteSession("s")

    for prompt in ("First?", "Second?", "Third?"):
        run(reader(ours), prompt, memory, streamed, **config)
        run(reader(theirs), prompt, peer, streamed, **config)

    assert [c.input for c in ours.calls] == [c.input for c in theirs.calls]
    assert asyncio.run(memory.get_items()) == asyncio.run(peer.get_items())
    check(memory, ours)
    peer.close()


@both_ways
@pytest.mark.parametrize(
    ("settings", "config"),
    [({"limit": 4}, {}), (None, {"session_input_callback": noted})],
    ids=["limit", "callback"],
)
def test_a_run_that_holds_part_of_the_session_is_folded(ledger, streamed, settings, config):
    model = scripted(*reading(4), say("No."), *reading(8), say("Yes."))
    memory = budgeted(ledger, settings=settings)

    for prompt in ("First?", TASK):
        run(reader(model), prompt, memory, streamed, **config)

    check(memory, model)
    assert user("First?") not in model.calls[5].input
    assert all(user(TASK) in request.input for request in model.calls[5:])


@both_ways
@pytest.mark.parametrize("nested", [False, True], ids=["filtered", "nested"])
def test_a_handoff_changes_what_is_sent_and_not_the_session(ledger, streamed, nested):
    model = scripted(*reading(2), call("transfer_to_second"), *reading(8), say("Found."))
    second = Agent(name="second", model=model, tools=[read])
    way = handoff(second, input_filter=None if nested else remove_all_tools)
    memory = budgeted(ledger)

    run(reader(model, handoffs=[way]), TASK, memory, streamed, nest_handoff_history=nested)

    check(memory, model)
    assert len(model.calls[3].input) == 1
    assert len(memory.session.refs()) == (24 if nested else 22)  # the SDK saves no filtered handoff


@both_ways
def test_a_run_is_resumed_elsewhere_after_an_approval_and_a_fold(ledger, streamed):
    model = scripted(*reading(6), say("No."), *reading(6), call("burn"), *reading(6), say("Yes."))
    agent = reader(model, burn)
    run(agent, "First?", budgeted(ledger), streamed)
    saved = run(agent, TASK, budgeted(ledger), streamed).to_state().to_string()
    ledger.session("s").fold_to(300, lambda excerpt: "Folded while waiting.", spare=1)

    state = asyncio.run(RunState.from_string(agent, saved))
    state.approve(state.get_interruptions()[0])
    run(agent, state, memory := budgeted(ledger), streamed)

    check(memory, model)
    assert "Folded while waiting." in json.dumps(model.calls[14].input)
    assert len(memory.session.refs()) == 42


@both_ways
@pytest.mark.parametrize("needs_approval", [False, True], ids=["at once", "approved"])
def test_an_agent_that_runs_as_a_tool_stays_apart(ledger, streamed, needs_approval):
    inner = scripted(call("search_context", query="needle"), say("Inner."))
    tool = reader(inner, *RECALL_TOOLS).as_tool("ask", "Asks.", needs_approval=needs_approval)
    outer, memory = scripted(call("ask", input=TASK), say("Outer.")), budgeted(ledger)

    result = run(agent := reader(outer, tool), TASK, memory, streamed)
    if needs_approval:
        assert asyncio.run(memory.get_items())[-1]["name"] == "ask"
        state = result.to_state()
        state.approve(result.interruptions[0])
        run(agent, state, memory, streamed)

    check(memory, outer)
    assert inner.calls[0].input == [user(TASK)]
    assert inner.calls[1].input[-1]["output"].startswith("Nothing can be recalled")


def test_parallel_runs_of_one_agent_each_recall_their_own(ledger):
    def search_and_quote(request):
        last = request.input[-1]
        return say(last["output"]) if "output" in last else call("search_context", query="code")

    agent = reader(ScriptedModel([ModelStep.respond(search_and_quote)] * 4), *RECALL_TOOLS)
    for name in ("ann", "bob"):
        session = ledger.session(name, dialect="openai-responses")
        session.append([user(f"The code is {name}-1. " * 20)])
        session.fold("m1", "m1", "A secret.")

    async def both():
        memories = (budgeted(AsyncLedger(ledger), name) for name in ("ann", "bob"))
        return await asyncio.gather(*(arun(agent, "Which?", memory) for memory in memories))

    answers = [result.final_output for result in asyncio.run(both())]

    assert [("ann-1" in a, "bob-1" in a) for a in answers] == [(True, False), (False, True)]


@both_ways
def test_a_retried_request_is_recorded_once(ledger, streamed):
    model, memory = scripted(OSError(), say("Found.")), budgeted(ledger)
    retry = ModelRetrySettings(max_retries=1, backoff={"initial_delay": 0}, policy=lambda _: True)

    run(reader(model, model_settings=ModelSettings(retry=retry)), TASK, memory, streamed)

    assert [r.input_tokens for r in memory.session.requests()] == [size(model.calls[1])]
    assert len(memory.session.refs()) == 2


def test_the_hooks_record_a_request_whose_run_then_fails(ledger):
    @function_tool(failure_error_function=None)
    async def crash() -> str:
        raise OSError

    model, memory = scripted(*reading(1), call("crash")), budgeted(ledger)

    with pytest.raises(Exception, match="crash"):
        run(reader(model, crash), TASK, memory, hooks=memory.hooks)

    check(memory, model)


def test_a_model_that_summarises_stays_out_of_the_run(ledger):
    writer, model = scripted(*[say("Just hay.")] * 9), scripted(*reading(8), say("Found."))
    memory = budgeted(ledger, summarize=writer)

    result = run(reader(model), TASK, memory, streamed=True)

    check(memory, model)
    assert "Page 0." in writer.calls[0].input[0]["content"]
    assert {block.summary for block in memory.session.blocks()} == {"Just hay."}
    assert result.context_wrapper.usage.requests == 9


def test_a_summarizer_that_fails_costs_a_warning(ledger, caplog):
    model = scripted(*reading(6), say("Found."))
    memory = budgeted(ledger, summarize=lambda excerpt: 1 / 0)

    assert run(reader(model), TASK, memory).final_output == "Found."
    assert "The summarizer raised ZeroDivisionError" in caplog.text
    check(memory, model, within=2 * BUDGET)


def test_claudes_thinking_is_sent_only_behind_what_it_was_signed_over(ledger):
    signed_over = {}

    def think_and(reply):
        def respond(request):
            for position, item in enumerate(request.input):
                if item.get("type") == "reasoning":
                    assert request.input[:position] == signed_over[item["encrypted_content"]]
            signed_over[signature := f"sig{next(IDS)}"] = request.input
            origin = {
                "provider_data": {"model": "anthropic/claude"},
                "encrypted_content": signature,
            }
            return [
                ResponseReasoningItem(id=signature, type="reasoning", summary=[], **origin),
                *reply,
            ]

        return ModelStep.respond(respond)

    model = ScriptedModel(map(think_and, [*reading(8), say("No."), *reading(1), say("Yes.")]))

    for prompt in (TASK, "Again."):
        run(reader(model), prompt, memory := budgeted(ledger))

    assert memory.session.blocks()
    assert model.calls[-1].input[-3]["type"] == "reasoning"
    assert memory.session.request(11).messages == model.calls[-1].input


@pytest.mark.parametrize("kept", [[], [user(TASK)]], ids=["nothing kept", "the prompt kept"])
@pytest.mark.parametrize("is_atomic", [True, False], ids=["at once", "cleared and added"])
def test_the_sdks_compaction_is_a_block(ledger, monkeypatch, kept, is_atomic):
    output = [*kept, {"type": "compaction", "id": "cmp_1", "encrypted_content": "opaque"}]

    async def compact(**request):
        return SimpleNamespace(output=output, usage=None)

    if not is_atomic:
        monkeypatch.delattr(FoldbookSession, "_atomic_replace_items")
    model, memory = scripted(*reading(2), say("No."), say("Yes.")), FoldbookSession(ledger, "s")
    wrapper = OpenAIResponsesCompactionSession(
        "s",
        memory,
        client=SimpleNamespace(responses=SimpleNamespace(compact=compact)),
        should_trigger_compaction=lambda state: len(state["session_items"]) > 5,
    )

    for prompt in (TASK, "Again."):
        run(reader(model), prompt, memory, session=wrapper, hooks=memory.hooks)

    assert model.calls[-1].input == [*output, user("Again.")]
    assert [r.input_tokens for r in memory.session.requests()] == list(map(size, model.calls))
    [dropped] = memory.session.dropped()
    assert [hit.block for hit in memory.session.search("Page 1.")] == [dropped.block]


def test_images_and_changing_instructions_are_kept(ledger):
    image = {"type": "input_image", "image_url": "data:image/png;base64," + "A" * 90_000}
    prompt, turns = [{"role": "user", "content": [image]}], count()
    model = ScriptedModel([*reading(2), say("A cat.")])
    memory = FoldbookSession(ledger, "s", budget=3_000, summarize=lambda excerpt: "Hay.")
    agent = reader(model).clone(instructions=lambda context, agent: f"Turn {next(turns)}.")

    run(agent, prompt, memory, streamed=True)

    requests = [memory.session.request(n) for n in (1, 2, 3)]
    assert [(r.system, r.messages[:1]) for r in requests] == [
        (f"Turn {n}.", prompt) for n in range(3)
    ]
    assert not memory.session.blocks()


@both_ways
def test_a_fold_by_hand_shows_in_the_middle_of_a_run(ledger, streamed):
    @function_tool
    def tidy() -> str:
        return ledger.session("s").fold("m2", "m3", "Hay.").id

    model = scripted(*reading(1), call("tidy"), *reading(1), say("No."))

    run(reader(model, tidy), TASK, memory := FoldbookSession(ledger, "s"), streamed)

    check(memory, model)
    assert [len(request.input) for request in model.calls] == [1, 3, 4, 6]


def test_without_the_filter_a_run_gets_the_view(ledger):
    model, memory = scripted(say("Sunny."), say("Rainy.")), FoldbookSession(ledger, "s")

    asyncio.run(Runner.run(reader(model), "Monday?", session=memory))
    memory.session.fold("m1", "m2", "Monday is sunny.")
    asyncio.run(Runner.run(reader(model), "Tuesday?", session=memory))

    assert isinstance(memory, Session)
    assert model.calls[1].input == [
        user("[Summary b1 of earlier messages]\nMonday is sunny."),
        user("Tuesday?"),
    ]


def test_without_the_session_the_filter_warns_and_changes_nothing(ledger, caplog):
    model, memory = scripted(say("Found.")), budgeted(ledger)

    run(reader(model), TASK, memory, session=(other := SQLiteSession("other")))

    assert (model.calls[0].input, memory.session.requests()) == ([user(TASK)], [])
    assert "`session=`" in caplog.text
    other.close()


def test_pop_and_clear_retire(ledger):
    async def use(memory):
        await memory.add_items(chat(3))
        assert await memory.get_items() == await memory.get_items(limit=2) == chat(3)[1:]
        assert await memory.get_items(limit=0) == []
        assert await memory.pop_item() == user("message 3")
        await memory.clear_session()
        assert (await memory.get_items(), await memory.pop_item()) == ([], None)
        assert memory.session_settings == SessionSettings(limit=2)

    asyncio.run(use(FoldbookSession(ledger, "s", {"limit": 2})))

    assert [hit.status for hit in ledger.search("message")] == ["retired"] * 3


def test_bad_settings_are_refused_at_once(ledger):
    with pytest.raises(InvalidInput, match="go together"):
        FoldbookSession(ledger, "s", budget=100)
    with pytest.raises(InvalidInput, match="a function or a Model"):
        budgeted(ledger, summarize="a-model")
    with pytest.raises(TypeError, match="limt"):
        FoldbookSession(ledger, "s", {"limt": 2})


def test_a_missing_sdk_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "agents", None)
    monkeypatch.delitem(sys.modules, "foldbook.agents")

    with pytest.raises(ImportError, match="its `agents` extra"):
        import_module("foldbook.agents")


def test_no_work_is_done_on_the_event_loops_thread(tmp_path, clock):
    threads = set()

    def watched_clock():
        threads.add(threading.current_thread())
        return clock()

    with Ledger(tmp_path / "ledger.db", clock=watched_clock) as ledger:
        run(reader(scripted(*reading(6), say("Found."))), TASK, budgeted(ledger))

    assert threads
    assert threading.current_thread() not in threads


def test_the_example_holds_a_long_conversation(tmp_path, monkeypatch, capsys):
    def answer(request):
        return say("An answer. " * 400 if request.tools else "A summary.")

    monkeypatch.chdir(tmp_path)
    model = ScriptedModel([ModelStep.respond(answer)] * 20)
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "agents_sdk.py"))

    example["chat"](model, [f"prompt {n}\n" for n in range(10)])

    assert len(capsys.readouterr().out.splitlines()) == 10
    assert max(size(request) for request in model.calls if request.tools) < 8_000
    with Ledger("agent.db") as ledger:
        assert {block.summary for block in ledger.session("chat").blocks()} == {"A summary."}


def test_a_request_and_its_reply_share_a_commit(ledger, caplog):
    def commits(pages):
        caplog.clear()
        with caplog.at_level("DEBUG", "foldbook"):
            memory = FoldbookSession(ledger, f"s{pages}")
            run(reader(scripted(*reading(pages), say("Done."))), TASK, memory)
        return caplog.text.count("is at version")

    assert commits(3) - commits(1) == 2


@both_ways
@pytest.mark.parametrize("other", ["bob", None])
@pytest.mark.parametrize("at_once", [False, True], ids=["afterwards", "meanwhile"])
def test_a_filter_does_not_serve_another_sessions_run(ledger, streamed, other, at_once):
    alice, bobs = budgeted(ledger, "alice"), []
    config = RunConfig(call_model_input_filter=alice.input_filter)

    async def bob_asks():
        session = other and budgeted(ledger, other)
        result = await Runner.run(agent, "Bob here.", session=session, run_config=config)
        bobs.append(result.to_input_list())

    @function_tool
    async def wait() -> str:
        if at_once:
            await asyncio.create_task(bob_asks())
        return "Waited."

    async def both():
        await arun(agent, TASK, alice, streamed)
        if not at_once:
            await bob_asks()

    bob, end = [call("search_context", query="hay"), say("Bye.")], [say("Found.")]
    model = scripted(*reading(8), call("wait"), *(bob + end if at_once else end + bob))
    agent = reader(model, wait, *RECALL_TOOLS)

    asyncio.run(both())

    assert "Nothing can be recalled" in str(bobs)
    assert len(alice.session.requests()) == 10
    assert not any("Bob" in str(alice.session.request(n).messages) for n in range(1, 11))


def test_a_budget_without_its_filter_is_warned_of_once(ledger, caplog):
    agent = reader(scripted(*reading(2), say("Found.")))

    asyncio.run(Runner.run(agent, TASK, session=budgeted(ledger)))

    assert caplog.text.count("the run lacks its filter") == 1
