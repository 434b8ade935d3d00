"""A LangChain agent that reads the files of this folder. Type a prompt on each line.

python examples/langchain_agent.py PROVIDER:MODEL
"""

import sys
from pathlib import Path

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langgraph.checkpoint.memory import InMemorySaver

from foldbook import Ledger
from foldbook.langchain import FoldbookMiddleware


def read_file(path: str) -> str:
    """Read a file of the current folder."""
    files = {file.name: file for file in Path().iterdir() if file.is_file()}
    if path not in files:
        return f"There are only: {', '.join(files)}"
    return files[path].read_text(errors="replace")


model = init_chat_model(sys.argv[1])

with Ledger("agent.db") as ledger:
    agent = create_agent(
        model,
        tools=[read_file],
        middleware=[FoldbookMiddleware(ledger, budget=8_000, summarize=model)],
        checkpointer=InMemorySaver(),
    )
    for line in filter(str.strip, sys.stdin):
        state = agent.invoke({"messages": [line.strip()]}, {"configurable": {"thread_id": "chat"}})
        print(state["messages"][-1].text)
