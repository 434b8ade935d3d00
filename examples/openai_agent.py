"""A chat that folds its own context. Set OPENAI_API_KEY, then type a prompt on each line.

python examples/openai_agent.py MODEL
"""

import json
import sys

from openai import OpenAI

from foldbook import Ledger

MODEL = sys.argv[1]
BUDGET = 8_000  # tokens
client = OpenAI()


def summarize(messages):
    prompt = f"Summarise this, keeping all that is needed later:\n{json.dumps(messages)}"
    response = client.chat.completions.create(
        model=MODEL, messages=[{"role": "user", "content": prompt}]
    )
    return response.choices[0].message.content


with Ledger("agent.db") as ledger:
    session = ledger.session("chat", dialect="openai-chat")
    for line in filter(str.strip, sys.stdin):
        new = [{"role": "user", "content": line.strip()}]
        while new:
            session.append(new)
            # The model folds when it sees fit. This steps in only if it has left that too long.
            view = session.fold_to(BUDGET, summarize, labels=True)
            response = client.chat.completions.create(
                model=MODEL, messages=view.messages, tools=session.tools()
            )
            session.record_request(view, usage=response.usage, model=MODEL, tools=session.tools())
            reply = response.choices[0].message
            session.append([reply])
            new = session.answer_tools(reply)
        print(reply.content)
