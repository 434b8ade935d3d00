"""A pydantic-ai agent that stays within a budget. Set the model's API key, then type prompts.

python examples/pydantic_ai_agent.py PROVIDER:MODEL
"""

import sys
from pathlib import Path

from pydantic_ai import Agent

from foldbook import Ledger
from foldbook.pydantic_ai import FoldbookCapability

MODEL = sys.argv[1]
BUDGET = 8_000  # tokens


def list_files() -> list[str]:
    """The names of the files in the current folder."""
    return sorted(path.name for path in Path().iterdir())


with Ledger("agent.db") as ledger:
    foldbook = FoldbookCapability(ledger, budget=BUDGET, summarize=MODEL)
    agent = Agent(MODEL, tools=[list_files], capabilities=[foldbook])
    history = []
    for line in filter(str.strip, sys.stdin):
        result = agent.run_sync(line.strip(), message_history=history, conversation_id="chat")
        history = result.all_messages()
        print(result.output)
