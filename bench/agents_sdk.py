"""A call to the model under the Agents SDK's Runner, against SQLiteSession and the SDK's trimming.

The times are the whole run's, the SDK's own work included, with a model that answers at once.
"""

import asyncio
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from itertools import count

from bench.measuring import Skipped, medians
from foldbook import Ledger

SIZES = (200, 2_000)
CALLS = 10  # in one run
ROUNDS = 9
BUDGET = 16_000  # tokens
RESULT = "A line of a file, as a tool gives it. " * 16


def agents_sdk(bench):
    if not find_spec("agents"):
        raise Skipped("openai-agents is not installed. The `bench` extra has it")
    from agents.extensions import ToolOutputTrimmer

    for size in SIZES:
        compare = partial(_compare, bench, size)
        compare("and ToolOutputTrimmer", BUDGET, trimmer=ToolOutputTrimmer())
        compare("limited to as many items", BUDGET, is_limited=True)
        compare("with no trimming on either side", None)


def _compare(bench, size, peers_means, budget, trimmer=None, is_limited=False):
    from agents import RunConfig, Runner, SQLiteSession

    from foldbook.agents import FoldbookSession

    with (
        Ledger(bench.path()) as ledger,
        closing(SQLiteSession("s", bench.path())) as peer,
        asyncio.Runner() as loop,
    ):
        summarize = (lambda excerpt: "Files were read. " * 20) if budget else None
        memory = FoldbookSession(ledger, "s", budget=budget, summarize=summarize)
        agent = _agent()

        def run(session, **config):
            config = RunConfig(tracing_disabled=True, **config)
            loop.run(Runner.run(agent, "Go on.", session=session, run_config=config))

        def ours():
            run(memory, call_model_input_filter=memory.input_filter)

        def theirs():
            # A limit holds only at the start of a run, which then grows by two items a call.
            limit = (
                max(1, sum(agent.model.lengths[-CALLS:]) // CALLS - CALLS) if is_limited else None
            )
            run(peer, call_model_input_filter=trimmer, session_settings={"limit": limit})

        for session in (memory, peer):
            loop.run(session.add_items(_history(size - CALLS * ROUNDS)))
        ours()  # which folds the old history, as earlier runs would have
        theirs()
        times = [time / CALLS for time in medians(ours, theirs, rounds=ROUNDS)]
    label = f"Agents SDK, a model call at {size:,}, against SQLiteSession {peers_means}"
    bench.targets.check(label, *times, must=1, aim=0.5)


def _history(size):
    items = []
    for n in range(size // 2):
        call = {"call_id": f"old{n}", "name": "read", "arguments": "{}"}
        if n % CALLS == 0:
            items += [
                {"role": "assistant", "content": "Done."},
                {"role": "user", "content": "Next."},
            ]
        else:
            items.append({"type": "function_call", **call})
            items.append({"type": "function_call_output", "call_id": f"old{n}", "output": RESULT})
    return items[1:]


def _agent():
    from agents import Agent, Model, ModelResponse, Usage, function_tool
    from agents.testing import assistant_message, function_call

    class Instant(Model):
        def __init__(self):
            self.numbers, self.lengths = count(1), []

        async def get_response(self, system_instructions, input, *arguments, **options):
            self.lengths.append(len(input))
            n = next(self.numbers)
            if n % CALLS:
                item = function_call("read", "{}", call_id=f"c{n}")
            else:
                item = assistant_message("Done.", item_id=f"msg_{n}")
            usage = Usage(requests=1, input_tokens=80 * len(input), output_tokens=10)
            return ModelResponse(output=[item], usage=usage, response_id=None)

        def stream_response(self, *arguments, **options):
            raise NotImplementedError

    @function_tool
    async def read() -> str:
        return RESULT

    return Agent(name="reader", instructions="Read.", model=Instant(), tools=[read])


MEASURES = [agents_sdk]
