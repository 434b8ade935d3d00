"""A model call in a pydantic-ai run, against the framework's own trimming and a table of messages.

A step is all that happens from one call to the next: the framework's work, a tool and the storage.
"""

import asyncio
import sqlite3
import time
from contextlib import AsyncExitStack, closing
from importlib.util import find_spec
from statistics import mean

from bench.measuring import Skipped
from foldbook import Ledger

SIZES = (200, 2_000)
STEPS = 100
BUDGET = 20_000
RESULT = 1_500  # characters
KEPT = 80  # messages, which is about what the budget leaves on average


def pydantic_ai_calls(bench):
    if not find_spec("pydantic_ai"):
        raise Skipped("pydantic-ai is not installed. The `bench` extra has it")
    from foldbook.pydantic_ai import FoldbookCapability

    async def summarize(messages):
        return bench.talk.text(1000)

    for size in SIZES:
        with (
            Ledger(bench.path()) as ledger,
            closing(_table(bench.path())) as one,
            closing(_table(bench.path())) as other,
        ):
            contenders = [
                [FoldbookCapability(ledger, budget=BUDGET, summarize=summarize)],
                _own_means(one, keeps_history=False),
                _own_means(other, keeps_history=True),
            ]
            ours, trimmed, whole = asyncio.run(_race(bench.talk, size, contenders))
        label = f"pydantic-ai step at {size:,}, against"
        bench.targets.check(f"{label} `ProcessHistory` and a table", ours, trimmed, 1, 0.5)
        bench.targets.check(f"{label} trimming the request alone and a table", ours, whole)


def _table(path):
    connection = sqlite3.connect(path, check_same_thread=False)
    connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE messages (list BLOB)"
    )
    return connection


def _own_means(connection, *, keeps_history):
    """Each call stores the new messages as JSON, and sends the task and the newest ones."""
    from pydantic_ai.capabilities import AbstractCapability, ProcessHistory
    from pydantic_ai.messages import ModelMessagesTypeAdapter

    def store(messages):
        with connection:
            stored = ModelMessagesTypeAdapter.dump_json(messages)
            connection.execute("INSERT INTO messages VALUES (?)", (stored,))

    async def newest(messages):
        return messages[:1] + messages[1:][-KEPT:]

    class Storing(AbstractCapability):
        async def before_model_request(self, ctx, request_context):
            await asyncio.to_thread(store, ctx.messages[-2:])
            if keeps_history:
                request_context.messages = await newest(request_context.messages)
            return request_context

    return [Storing()] if keeps_history else [ProcessHistory(newest), Storing()]


async def _race(talk, size, contenders):
    """The mean time of a step, so that folds count. The runs take turns."""
    from pydantic_ai import Agent, UsageLimits, messages
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.usage import RequestUsage

    def call():
        return messages.ToolCallPart("run", {"code": talk.text(200)})

    async def run(code: str) -> str:
        return talk.text(RESULT)

    async def reply(sent, info):
        usage = RequestUsage(input_tokens=len(sent) * (RESULT + 200) // 8, output_tokens=50)
        return messages.ModelResponse([call()], usage=usage)

    def history():
        yield messages.ModelRequest.user_text_prompt(talk.text(300))
        for _ in range(size // 2):
            yield messages.ModelResponse([made := call()])
            result = messages.ToolReturnPart("run", talk.text(RESULT), made.tool_call_id)
            yield messages.ModelRequest([result])

    async with AsyncExitStack() as stack:
        runs = []
        for capabilities in contenders:
            agent = Agent(FunctionModel(reply), tools=[run], capabilities=capabilities)
            limits = UsageLimits(request_limit=None)
            started = agent.iter(message_history=list(history()), usage_limits=limits)
            runs.append(await stack.enter_async_context(started))
        times = [[] for _ in runs]
        for _ in range(STEPS + 2):
            for going, taken in zip(runs, times, strict=True):
                start = time.perf_counter()
                for _ in ("the request", "the tool"):
                    await going.next(going.next_node)
                taken.append(time.perf_counter() - start)
    return [mean(taken[2:]) for taken in times]  # the first take in the whole history


MEASURES = [pydantic_ai_calls]
