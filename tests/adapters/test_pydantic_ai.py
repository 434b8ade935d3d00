import asyncio
import io
import logging
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from foldbook import InvalidInput

pytest.importorskip("pydantic_ai")

from pydantic_ai import (
    Agent,
    BinaryContent,
    DeferredToolRequests,
    ModelRetry,
    RunContext,
    Tool,
    ToolReturn,
    UsageLimits,
)
from pydantic_ai.capabilities import AbstractCapability, CompactionResult, ProcessHistory
from pydantic_ai.messages import (
    CompactionPart,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ThinkingPart,
    ToolCallPart,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.usage import RequestUsage

from foldbook.pydantic_ai import FoldbookCapability

TASK, RULES = "Audit every page.", "Never guess."
BUDGET = 1500
PICTURE = BinaryContent(b"\x89PNG\r\n\x1a\n" + bytes(range(256)), media_type="image/png")


class Script:
    """A model that gives these replies in turn, and keeps what it was sent."""

    def __init__(self, *replies):
        self.replies, self.sent, self.infos = list(replies), [], []
        self.model = FunctionModel(self.reply, stream_function=self.stream, model_name="scripted")

    async def reply(self, messages, info):
        self.sent.append(list(messages))
        self.infos.append(info)
        await asyncio.sleep(0)
        reply = self.replies.pop(0)
        if isinstance(reply, Exception):
            raise reply
        parts = [TextPart(reply)] if isinstance(reply, str) else reply
        return ModelResponse(
            parts, usage=RequestUsage(input_tokens=size(messages), output_tokens=5)
        )

    async def stream(self, messages, info):
        for part in (await self.reply(messages, info)).parts:
            if isinstance(part, TextPart):
                yield part.content
            else:
                call = (part.tool_name, part.args_as_json_str())
                yield {0: DeltaToolCall(*call, tool_call_id=part.tool_call_id)}


def call(tool, call_id=None, **arguments):
    return [ToolCallPart(tool, arguments, call_id or f"call-{tool}")]


def reads(count, start=0):
    return [call("read", f"call-{n}", page=n) for n in range(start, start + count)]


async def read(page: int) -> str:
    return f"Page {page} has code K{page}X. " + "Some filler. " * 40


async def summarize(messages):
    return f"Read {len(messages)} messages."


def agent_of(ledger, script, *tools, folds=True, others=(), **options):
    folding = {"budget": BUDGET, "summarize": summarize} if folds else {}
    capabilities = [FoldbookCapability(ledger, **folding), *others]
    return Agent(script.model, tools=[read, *tools], capabilities=capabilities, **options)


def parts(messages):
    return [
        (m.kind, {name: value for name, value in vars(part).items() if name != "timestamp"})
        for m in messages
        for part in m.parts
    ]


def text(messages):
    return " ".join(str(fields.get("content", fields.get("args"))) for _, fields in parts(messages))


def size(messages):
    return 200 + len(text(messages)) // 4


def loaded(messages):
    return ModelMessagesTypeAdapter.validate_python(messages)


def assert_recorded(session, script):
    assert len(session.requests()) == len(script.sent)
    for n, sent in enumerate(script.sent, 1):
        assert parts(loaded(session.request(n).messages)) == parts(sent)


def assert_no_edits(session):
    assert {
        session.message(ref).status for ref in session.refs(released=True) if ref[0] == "m"
    } <= {
        "live",
        "folded",
    }


def test_a_run_of_200_tool_calls(ledger):
    script = Script(*reads(200), "All done.")
    agent = agent_of(ledger, script, system_prompt=RULES, instructions="Be brief.")

    result = agent.run_sync(TASK, conversation_id="c", usage_limits=UsageLimits(request_limit=None))

    session = ledger.session("c")
    assert max(map(size, script.sent)) <= BUDGET
    assert all(text(sent).startswith(f"{RULES} {TASK}") for sent in script.sent)
    assert len(result.all_messages()) == len(result.new_messages()) == 402
    assert_recorded(session, script)
    last = session.request(201)
    assert (last.system, last.model, last.output_tokens) == ("Be brief.", "scripted", 5)
    assert {tool["name"] for tool in last.tools} == {"read", "search_context", "decompress"}
    assert session.view().entries[-1].text == "All done."
    assert all(fold.tokens_after < fold.tokens_before for fold in session.dropped())
    assert [hit.status for hit in session.search("K7X")] == ["folded"]
    assert 0 < session.context().tokens <= BUDGET
    assert TASK in session.report()
    assert_no_edits(session)


async def by_stream(agent):
    async with agent.run_stream(TASK, conversation_id="c") as stream:
        return "".join([piece async for piece in stream.stream_text(delta=True)])


async def by_nodes(agent):
    async with agent.iter(TASK, conversation_id="c") as run:
        async for _ in run:
            pass
    return run.result.output


async def by_events(agent):
    async with agent.run_stream_events(TASK, conversation_id="c") as events:
        return [event async for event in events][-1].result.output


@pytest.mark.parametrize("way", [by_stream, by_nodes, by_events])
def test_every_way_to_run_with_a_model_as_summarizer(ledger, way):
    script, writer = Script(*reads(14), "Done."), Script(*["Pages were read."] * 9)
    foldbook = FoldbookCapability(ledger, budget=BUDGET, summarize=writer.model)

    assert asyncio.run(way(Agent(script.model, tools=[read], capabilities=[foldbook]))) == "Done."

    assert "K0X" in text(writer.sent[0])
    assert "Pages were read." in text(script.sent[-1])
    assert [info.id for info in ledger.sessions()] == ["c"]
    assert_recorded(ledger.session("c"), script)
    assert ledger.session("c").view().entries[-1].text == "Done."


def test_without_a_budget_the_model_gets_what_it_would_have(ledger):
    bare, script = (Script(*reads(3), "Done.", "Yes.") for _ in range(2))
    for agent in (Agent(bare.model, tools=[read]), agent_of(ledger, script, folds=False)):
        history = agent.run_sync(TASK, conversation_id="c").all_messages()
        if not bare.replies:
            ledger.session("c").fold("m00002", "m00005", "Folded by hand.")
        agent.run_sync("Sure?", message_history=history)

    assert list(map(parts, script.sent)) == list(map(parts, bare.sent))
    assert [tool.name for tool in script.infos[0].function_tools] == ["read"]
    assert_recorded(ledger.session("c"), script)


def test_a_history_read_back_from_json_keeps_its_folds_and_loses_nothing(ledger):
    def look():
        return ToolReturn({"ok": False, "at": (1, 2.5)}, content=[PICTURE], metadata={"row": 7})

    thought = ThinkingPart("Hm.", id="rs_1", signature="sealed", provider_name="openai")
    script = Script(*reads(14), [thought, *call("look")], "Seen.", "Yes.")
    stored = agent_of(ledger, script, look).run_sync(TASK, conversation_id="c").all_messages_json()
    history = ModelMessagesTypeAdapter.validate_json(stored)

    agent_of(ledger, script, look).run_sync("Sure?", message_history=history)

    session = ledger.session("c")
    assert_no_edits(session)
    assert "K0X" not in text(script.sent[-1])
    seen = script.sent[-2]
    assert seen[-2].parts[0] is thought
    assert seen[-1].parts[0].metadata == {"row": 7}
    [picture] = loaded(session.request(16).messages)[-1].parts[0].content
    assert picture.data == PICTURE.data
    assert [part.kind for part in session.request(16).entries[-1].parts] == ["media"]


def test_the_task_outlives_retries_and_what_tools_add(ledger):
    def fail():
        raise ModelRetry("Try another way.")

    def look():
        return ToolReturn("See below.", content="A screenshot.")

    answer = call("final_result", "first", response=1)
    detours = [call("fail"), "Not a number.", call("look")]
    script = Script(answer, *detours, *reads(25), call("final_result", "second", response=2))
    agent = agent_of(ledger, script, fail, look, output_type=int, system_prompt=RULES)
    history = agent.run_sync("Count.", conversation_id="c").all_messages()

    assert agent.run_sync(TASK, message_history=history).output == 2

    session = ledger.session("c")
    assert all(TASK in text(sent) and RULES in text(sent) for sent in script.sent[1:])
    assert "Try another way." not in text(script.sent[-1])
    assert not session.message(next(iter(session.search(TASK))).ref).protected
    assert len(session.requests()) == len(script.sent)
    assert_no_edits(session)


def test_stale_thinking_is_not_sent(ledger):
    def thought(n):
        return ThinkingPart(f"T{n}", signature=f"s{n}", provider_name="anthropic")

    script = Script(*([thought(n), *reply] for n, reply in enumerate(reads(14))), "Done.")

    result = agent_of(ledger, script).run_sync(TASK, conversation_id="c")

    first = next(n for n, sent in enumerate(script.sent) if "K0X" not in text(sent) and n)
    thoughts = [
        [m.thinking for m in sent if m.kind == "response" and m.thinking] for sent in script.sent
    ]
    assert len(thoughts[first - 1]) == first - 1
    assert thoughts[first : first + 2] == [[], [f"T{first}"]]
    assert all(m.model_name == "scripted" for m in script.sent[first] if m.kind == "response")
    assert all(m.thinking for m in result.all_messages()[1:-1:2])
    assert_recorded(ledger.session("c"), script)


def test_instructions_that_change_are_no_edit(ledger):
    script, wordings = Script(*reads(3), "Done."), ["First.", "Second.", None, None]
    agent = agent_of(ledger, script, instructions=lambda: wordings[len(script.sent)])

    agent.run_sync(TASK, conversation_id="c")

    session = ledger.session("c")
    received = [info.instructions for info in script.infos]
    assert [session.request(n).system or None for n in (1, 2, 3, 4)] == received
    assert (received[1], received[3]) == ("Second.", None)
    assert_no_edits(session)


def test_an_approval(ledger):
    def delete():
        return "Deleted."

    script = Script(*reads(12), reads(1, 12)[0] + call("delete"), *reads(6, 13), "Done.")
    tool = Tool(delete, requires_approval=True)
    agent = agent_of(ledger, script, tool, output_type=[str, DeferredToolRequests])
    paused = agent.run_sync(TASK, conversation_id="c")
    assert ledger.session("c").search("K12X")

    history = ModelMessagesTypeAdapter.validate_json(paused.all_messages_json())
    results = paused.output.build_results(approve_all=True)
    agent.run_sync(message_history=history, deferred_tool_results=results)

    assert "Deleted." in text(script.sent[13])
    assert all(TASK in text(sent) and size(sent) <= BUDGET for sent in script.sent)
    assert_recorded(ledger.session("c"), script)
    assert_no_edits(ledger.session("c"))


def test_a_delegate_has_its_own_session_and_recalls_only_that(ledger):
    inner = Script(call("search_context", query="K0X"), "Helped.", "Helped again.")
    helper, history = agent_of(ledger, inner), []

    async def delegate(ctx: RunContext) -> str:
        options = {"conversation_id": ctx.conversation_id, "message_history": history}
        result = await helper.run("Help.", **options)
        history[:] = result.all_messages()
        return result.output

    recall = [call("search_context", query="K0X"), call("decompress", ref="m00003")]
    outer = Script(*reads(14), call("delegate", "a"), call("delegate", "b"), *recall, "Done.")

    agent_of(ledger, outer, delegate).run_sync(TASK, conversation_id="c")

    assert "Nothing outside" in text(inner.sent[1])
    assert "m00003" in outer.sent[-2][-1].parts[0].content
    assert "Page 0 has code" in outer.sent[-1][-1].parts[0].content
    assert {info.id for info in ledger.sessions()} == {"c", f"c/{history[0].run_id}"}
    assert_recorded(ledger.session("c"), outer)
    assert_recorded(ledger.session(f"c/{history[0].run_id}"), inner)
    assert_no_edits(ledger.session("c"))


@pytest.mark.parametrize("conversation_id", [None, "c"])
def test_runs_at_once_are_not_mixed(ledger, conversation_id):
    async def all_at_once():
        await asyncio.gather(
            *(agent.run(f"Task {n}", conversation_id=conversation_id) for n in "ABC")
        )

    agent = agent_of(ledger, Script("Done.", "Done.", "Done."))
    asyncio.run(all_at_once())

    views = [ledger.session(info.id).view() for info in ledger.sessions()]
    said = sorted([entry.text for entry in view.entries] for view in views)
    assert said == [[f"Task {n}", "Done."] for n in "ABC"]


def test_going_back_and_editing_in_place(ledger):
    script = Script(*reads(14), "Done.", "Again.", "Edited.")
    agent = agent_of(ledger, script)
    history = agent.run_sync(TASK, conversation_id="c").all_messages()[:3]

    agent.run_sync(message_history=history)
    history[2].parts[0].content = "Cleared."
    agent.run_sync(message_history=history)

    assert parts(script.sent[-2]) == parts(script.sent[1])
    assert text(script.sent[-1]).endswith("Cleared.")
    assert ledger.session("c").request(17).entries[-1].text == "Cleared."


def test_a_failed_summarizer_costs_a_warning_and_a_failed_run_is_recorded(ledger, caplog):
    script = Script(*reads(14), RuntimeError("down"))
    foldbook = FoldbookCapability(ledger, budget=BUDGET, summarize=Script().model)
    agent = Agent(script.model, tools=[read], capabilities=[foldbook])

    with caplog.at_level(logging.WARNING), pytest.raises(RuntimeError, match="down"):
        agent.run_sync(TASK, conversation_id="c")

    assert "The summarizer raised IndexError" in caplog.text
    assert len(ledger.session("c").view().entries) == 29


def test_a_reply_is_recorded_when_its_tool_fails(ledger):
    def crash():
        raise RuntimeError("down")

    with pytest.raises(RuntimeError, match="down"):
        agent_of(ledger, Script(call("crash")), crash).run_sync(TASK, conversation_id="c")

    assert [entry.text for entry in ledger.session("c").view().entries] == [TASK, "crash({})"]


@pytest.mark.parametrize("folds", [True, False])
def test_what_is_redacted_stays_so(ledger, folds):
    script = Script(*reads(2), "Done.", "Yes.")
    agent = agent_of(ledger, script, folds=folds)
    history = agent.run_sync(TASK, conversation_id="c").all_messages()
    ledger.redact("code K0X", fix=True)
    for ref in ("m00001", "m00004", "m00005"):
        ledger.redact_ref("c", ref, fix=True)

    agent.run_sync("Sure?", message_history=history)

    recorded = loaded(ledger.session("c").request(4).messages)
    for gone in ("K0X", "K1X", TASK):
        assert gone not in text(recorded)
        assert (gone in text(script.sent[-1])) != folds
    assert [fields["part_kind"] for _, fields in parts(recorded)][3:6] == [
        "tool-call",
        "tool-return",
        "text",
    ]


def test_other_capabilities_come_first(ledger):
    def shouting(messages):
        first = messages[0]
        return [replace(first, parts=[replace(first.parts[0], content="LOUD")]), *messages[1:]]

    script = Script(*reads(2), "Done.")

    agent_of(ledger, script, others=[ProcessHistory(shouting)]).run_sync(TASK, conversation_id="c")

    assert text(script.sent[0]) == "LOUD"
    assert_recorded(ledger.session("c"), script)


def test_the_frameworks_own_compaction_is_a_block(ledger):
    class Compacting(AbstractCapability):
        async def before_model_request(self, ctx, request_context):
            if ctx.run_step == 4:
                ctx.request_compaction()
            return request_context

        async def compact_history(self, ctx, request):
            part = CompactionPart("Two pages were read.")
            kept = [ModelRequest([part]), *request.messages[-2:]]
            return CompactionResult(messages=kept, part=part, handler="test")

    script = Script(*reads(5), "Done.")
    agent = agent_of(ledger, script, folds=False, others=[Compacting()])

    agent.run_sync(TASK, conversation_id="c")

    session = ledger.session("c")
    [dropped] = session.dropped()
    assert [prompt.text for prompt in dropped.prompts] == [TASK]
    assert [hit.status for hit in session.search("K0X")] == ["folded"]
    assert_recorded(session, script)


def test_values_that_json_has_no_form_for(ledger):
    def odd():
        return ToolReturn({"big": 2**70}, content="half \ud83d", metadata=object())

    script = Script(*reads(10), call("odd"), "Done.")

    agent_of(ledger, script, odd).run_sync(TASK, conversation_id="c")

    added = [m["parts"][0]["content"] for m in ledger.session("c").view().messages[-3:-1]]
    assert added == [{"big": 2**70}, "half \ud83d"]


def test_a_tool_that_was_found_outlives_folds(ledger):
    def weather():
        return "Sunny."

    script = Script(call("search_tools", queries=["weather"]), *reads(12), call("weather"), "Done.")
    agent = agent_of(ledger, script, Tool(weather, defer_loading=True))

    agent.run_sync(TASK, conversation_id="c")

    assert "K0X" not in text(script.sent[-1])
    assert "weather" in [tool.name for tool in script.infos[-1].function_tools]
    offered = [[tool["name"] for tool in ledger.session("c").request(n).tools] for n in (1, 15)]
    assert ["weather" in names for names in offered] == [False, True]


def test_a_secret_in_a_picture_leaves_a_message_that_can_be_sent(ledger):
    script = Script("Seen.", "Yes.")
    agent = agent_of(ledger, script)
    history = agent.run_sync(["Key hunter22.", PICTURE], conversation_id="c").all_messages()

    ledger.redact("hunter22", fix=True)
    agent.run_sync("Sure?", message_history=history)
    words, picture = script.sent[-1][0].parts[0].content
    assert (words, picture.data) == ("Key [redacted].", PICTURE.data)

    ledger.redact(PICTURE.base64[20:60], fix=True)
    [first, *_] = loaded(ledger.session("c").view().messages)
    assert first.parts[0].content == ["Key [redacted].", "[redacted]"]


def test_old_state_is_folded_and_the_current_state_stays(ledger):
    class Progress(AbstractCapability):
        def get_state(self, ctx):
            plan = {"goal": "the whole book", "notes": "Slowly. " * 20, "step": ctx.run_step}
            return {"plan": plan, "mood": "calm" if ctx.run_step < 3 else "hurried"}

    script = Script(*reads(25), "Done.")

    agent_of(ledger, script, others=[Progress()]).run_sync(TASK, conversation_id="c")

    assert max(map(size, script.sent)) <= BUDGET
    assert all("the whole book" in text(sent) for sent in script.sent)
    assert all("hurried" in text(sent) for sent in script.sent[2:])
    assert "hurried" in text(loaded(ledger.session("c").request(26).messages))


def test_bad_arguments(ledger):
    with pytest.raises(InvalidInput, match="go together"):
        FoldbookCapability(ledger, budget=BUDGET)
    with pytest.raises(InvalidInput, match="a model or a function"):
        FoldbookCapability(ledger, budget=BUDGET, summarize=7)


def test_a_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_ai", None)
    for module in ("foldbook.pydantic_ai", "foldbook.pydantic_ai.capability"):
        monkeypatch.delitem(sys.modules, module)
    with pytest.raises(ImportError, match=r"foldbook\[pydantic-ai\]"):
        __import__("foldbook.pydantic_ai")


def test_the_example(tmp_path, monkeypatch, capsys):
    script = Script(call("list_files"), "One ledger.", "Yes.")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example", script.model])
    monkeypatch.setattr(sys, "stdin", io.StringIO("What is here?\n\nSure?\n"))

    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "pydantic_ai_agent.py"))

    assert capsys.readouterr().out == "One ledger.\nYes.\n"
    assert "agent.db" in text(script.sent[-1])


@pytest.mark.parametrize("kept", [0, 2])
def test_a_processors_summary_within_a_run_covers_what_it_replaced(ledger, kept):
    def compact(messages):
        summary = ModelRequest.user_text_prompt("So far: some pages.")
        return messages if len(messages) < 8 else [summary, *messages[len(messages) - kept :]]

    capabilities = [ProcessHistory(compact), FoldbookCapability(ledger)]
    agent = Agent(Script(*reads(5), "Done.").model, tools=[read], capabilities=capabilities)

    asyncio.run(agent.run(TASK, conversation_id="c"))

    assert [hit.block for hit in ledger.session("c").search(TASK)] == ["b1"]


@pytest.mark.parametrize(("summaries", "block"), [(["So far: an audit."], "b1"), ([], None)])
def test_a_summary_between_runs_covers_the_past_and_a_fresh_start_does_not(
    ledger, summaries, block
):
    agent = Agent(Script("Done.", "Again.").model, capabilities=[FoldbookCapability(ledger)])
    asyncio.run(agent.run(TASK, conversation_id="c"))

    history = list(map(ModelRequest.user_text_prompt, summaries))
    asyncio.run(agent.run("Next.", message_history=history, conversation_id="c"))

    assert [hit.block for hit in ledger.session("c").search(TASK)] == [block]
