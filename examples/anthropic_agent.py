"""A chat that folds its own context. Set ANTHROPIC_API_KEY, then type a prompt on each line.

python examples/anthropic_agent.py MODEL
"""

import json
import sys

from anthropic import Anthropic

from foldbook import Ledger

MODEL = sys.argv[1]
BUDGET = 8_000  # tokens
client = Anthropic()


def ask(messages, **options):
    return client.messages.create(model=MODEL, max_tokens=2048, messages=messages, **options)


def words(blocks):
    return "".join(block.text for block in blocks if block.type == "text")


def summarize(messages):
    prompt = f"Summarise this, keeping all that is needed later:\n{json.dumps(messages)}"
    return words(ask([{"role": "user", "content": prompt}]).content)


with Ledger("agent.db") as ledger:
    session = ledger.session("chat", dialect="anthropic")
    for line in filter(str.strip, sys.stdin):
        new = [{"role": "user", "content": line.strip()}]
        while new:
            session.append(new)
            # The model folds when it sees fit. This steps in only if it has left that too long.
            view = session.fold_to(BUDGET, summarize, labels=True)
            response = ask(view.messages, tools=session.tools())
            session.record_request(view, usage=response.usage, model=MODEL, tools=session.tools())
            reply = {"role": "assistant", "content": response.content}
            session.append([reply])
            new = session.answer_tools(reply)
        print(words(reply["content"]))
