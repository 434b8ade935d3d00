"""An agent of the OpenAI Agents SDK that stays within a budget, and can recall what was folded.

Set OPENAI_API_KEY, then type a prompt on each line.

python examples/agents_sdk.py MODEL
"""

import sys

from agents import Agent, OpenAIProvider, RunConfig, Runner

from foldbook import Ledger
from foldbook.agents import RECALL_TOOLS, FoldbookSession


def chat(model, prompts):
    agent = Agent(name="assistant", model=model, tools=RECALL_TOOLS)
    with Ledger("agent.db") as ledger:
        memory = FoldbookSession(ledger, "chat", budget=8_000, summarize=model)
        config = RunConfig(call_model_input_filter=memory.input_filter, tracing_disabled=True)
        for prompt in filter(str.strip, prompts):
            result = Runner.run_sync(agent, prompt.strip(), session=memory, run_config=config)
            print(result.final_output)


if __name__ == "__main__":
    chat(OpenAIProvider().get_model(sys.argv[1]), sys.stdin)
