"""A LangChain agent's step, with FoldbookMiddleware and with SummarizationMiddleware.

The model answers at once. Checkpoints go to SQLite, and are committed with synchronous=FULL before
the next step, as the ledger's events are.
"""

import os
import sqlite3
import time
from contextlib import ExitStack, closing
from importlib.util import find_spec
from itertools import count, pairwise
from statistics import median

from bench.measuring import Skipped
from foldbook import Ledger

SIZES = (200, 2_000)
BUDGET = 20_000  # tokens
UNREACHED = 10**9
CALLS = 12  # to the model, in one run
ROUNDS = 5


def langchain_calls(bench):
    if not find_spec("langchain") or not find_spec("langgraph.checkpoint.sqlite"):
        raise Skipped("LangChain is not installed. The `bench` extra has it")
    os.environ["LANGSMITH_TRACING_V2"] = "false"  # the first of the names that it looks at
    for size in SIZES:
        bare, theirs, ours = _race(
            bench,
            size,
            {},
            {"trigger": UNREACHED},
            {"budget": UNREACHED},
        )
        label = f"LangChain at {size:,}"
        bench.targets.check(
            f"{label}, nothing folded: what each adds", ours - bare, theirs - bare, 1, 0.5
        )
        theirs, alone, ours = _race(
            bench,
            size,
            {"trigger": BUDGET},
            {"budget": BUDGET, "checkpoints": False},
            {"budget": BUDGET},
        )
        bench.targets.check(
            f"{label}, folded, the ledger against checkpoints", alone, theirs, 1, 0.5
        )
        bench.targets.check(f"{label}, folded, both checkpointed", ours, theirs)


def _race(bench, size, *contenders):
    """The median time from one call to the model until the next, for each contender."""
    history = [*bench.messages(10_000)[:size]]
    while history[-1]["role"] != "user":
        history.pop()
    times = [[] for _ in contenders]
    with ExitStack() as stack:
        runs = [_runner(bench, stack, history, **options) for options in contenders]
        for round_ in range(ROUNDS):
            for run, taken in zip(runs, times, strict=True):
                taken += run(f"thread-{round_}")
    return list(map(median, times))


def _runner(bench, stack, history, *, trigger=None, budget=None, checkpoints=True):
    from langchain.agents import create_agent
    from langchain.agents.middleware import SummarizationMiddleware
    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.sqlite import SqliteSaver

    from foldbook.langchain import FoldbookMiddleware

    moments, ids = [], count()

    def reply():
        moments.append(time.perf_counter())
        call = {"name": "run", "args": {"code": "ls"}, "id": f"call-{next(ids)}"}
        return AIMessage("Done.") if len(moments) == CALLS else AIMessage("", tool_calls=[call])

    def run(code: str) -> str:
        """Run some code."""
        return bench.talk.text(1500)

    summarizer = _model(lambda: AIMessage(bench.talk.text(600)))
    middleware, saver = [], None
    if trigger:
        middleware = [SummarizationMiddleware(summarizer, trigger=("tokens", trigger))]
    if budget:
        ledger = stack.enter_context(Ledger(bench.path()))
        middleware = [FoldbookMiddleware(ledger, budget=budget, summarize=summarizer)]
    if checkpoints:
        db = stack.enter_context(closing(sqlite3.connect(bench.path(), check_same_thread=False)))
        db.execute("PRAGMA synchronous = FULL")
        saver = SqliteSaver(db)
    agent = create_agent(_model(reply), [run], middleware=middleware, checkpointer=saver)

    def one_run(thread):
        moments.clear()
        config = {"configurable": {"thread_id": thread}}
        agent.invoke({"messages": history}, config, durability="sync" if saver else None)
        return [later - earlier for earlier, later in pairwise(moments)]

    return one_run


def _model(reply):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.outputs import ChatGeneration, ChatResult

    class Scripted(BaseChatModel):
        @property
        def _llm_type(self):
            return "scripted"

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, *arguments, **options):
            return ChatResult(generations=[ChatGeneration(message=reply())])

    return Scripted()


MEASURES = [langchain_calls]
