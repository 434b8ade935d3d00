"""FoldbookSession under the Agents SDK's own Runner."""

import asyncio
import threading

from agents import Agent, Model, ModelResponse, RunConfig, Runner, Session, Usage, function_tool
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)

from foldbook import Ledger
from foldbook.agents import FoldbookSession
from tests.support.talk import chat, pairing_fault, user


class Scripted(Model):
    """Calls the tool once for each prompt, and then answers."""

    def __init__(self):
        self.inputs = []

    async def get_response(self, system_instructions, input, *arguments, **options):
        self.inputs.append(input)
        number = len(self.inputs)
        if input[-1].get("role") == "user":
            call = {"call_id": f"c{number}", "name": "weather", "arguments": "{}"}
            item = ResponseFunctionToolCall(type="function_call", **call)
        else:
            text = ResponseOutputText(type="output_text", text=f"answer {number}", annotations=[])
            message = {"id": f"msg_{number}", "role": "assistant", "status": "completed"}
            item = ResponseOutputMessage(type="message", content=[text], **message)
        return ModelResponse(output=[item], usage=Usage(), response_id=None)

    def stream_response(self, *arguments, **options):
        raise NotImplementedError


@function_tool
def weather() -> str:
    return "sunny"


def test_the_runner_gets_the_folded_view_and_the_audit_keeps_everything(ledger):
    model, memory = Scripted(), FoldbookSession(ledger, "s")
    agent = Agent(name="forecaster", model=model, tools=[weather])

    def ask(prompt):
        run = Runner.run(agent, prompt, session=memory, run_config=RunConfig(tracing_disabled=True))
        return asyncio.run(run).final_output

    assert isinstance(memory, Session)
    assert [ask("Monday?"), ask("Tuesday?")] == ["answer 2", "answer 4"]
    memory.session.fold("m1", "m4", "Monday is sunny.")
    ask("Wednesday?")

    assert model.inputs[-1][:2] == [
        user("[Summary b1 of earlier messages]\nMonday is sunny."),
        user("Tuesday?"),
    ]
    assert not any(map(pairing_fault, model.inputs))
    assert len(memory.session.refs()) == 12


def test_pop_and_clear_retire(ledger):
    async def use(memory):
        await memory.add_items(chat(3))
        assert (await memory.get_items(limit=2), await memory.get_items(limit=0)) == (
            chat(3)[1:],
            [],
        )
        assert await memory.pop_item() == user("message 3")
        await memory.clear_session()
        assert (await memory.get_items(), await memory.pop_item()) == ([], None)

    asyncio.run(use(FoldbookSession(ledger, "s")))

    assert [hit.status for hit in ledger.search("message")] == ["retired"] * 3


def test_no_work_is_done_on_the_event_loops_thread(tmp_path, clock):
    threads = set()

    def watched_clock():
        threads.add(threading.current_thread())
        return clock()

    with Ledger(tmp_path / "ledger.db", clock=watched_clock) as ledger:
        asyncio.run(FoldbookSession(ledger, "s").add_items(chat(1)))

    assert threads
    assert threading.current_thread() not in threads
