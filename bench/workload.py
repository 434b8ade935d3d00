"""A seeded coding-agent conversation, cut from the standard library's source."""

import json
import random
import sysconfig
from functools import cache
from pathlib import Path

FOLD_EVERY = 100
SPARED = 20
BLOCKS_PER_TIER = 10


@cache
def source_text():
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "".join(file.read_text(encoding="utf-8", errors="replace") for file in files)


class Conversation:
    """Turns of 2, 3 or 4 messages: prompts of 300 B, replies of 600 B, results of about 1.5 KB."""

    def __init__(self, seed):
        self._chance = random.Random(seed)

    def text(self, size):
        start = self._chance.randrange(len(source_text()) - size)
        return source_text()[start : start + size]

    def turn(self):
        prompt = {"role": "user", "content": self.text(300)}
        reply = {"role": "assistant", "content": self.text(600)}
        size = self._chance.choice((2, 3, 4))
        if size == 2:
            return [prompt, reply]
        call_id = f"call_{self._chance.getrandbits(96):024x}"
        function = {"name": "run", "arguments": json.dumps({"code": self.text(200)})}
        calls = [{"id": call_id, "type": "function", "function": function}]
        output = self.text(min(30_000, int(self._chance.lognormvariate(7.31, 1.22)) + 1))
        exchange = [
            {"role": "assistant", "content": None, "tool_calls": calls},
            {"role": "tool", "tool_call_id": call_id, "content": output},
        ]
        return [prompt] * (size == 4) + exchange + [reply]

    def messages(self, count):
        messages = []
        while len(messages) < count:
            messages += self.turn()
        return messages

    def batches(self, count):
        """About `count` messages, as they come between one fold and the next."""
        batches, total = [], 0
        while total < count:
            batches.append(self.messages(FOLD_EVERY))
            total += len(batches[-1])
        return batches


def raw_size(messages):
    return sum(len(json.dumps(message)) + 1 for message in messages)


def as_claude_code(messages):
    """The lines of a transcript with the same conversation."""
    parent = None
    for number, message in enumerate(messages):
        role, content = message["role"], message["content"]
        if role == "tool":
            result = {"type": "tool_result", "tool_use_id": message["tool_call_id"]}
            role, content = "user", [result | {"content": content}]
        elif content is None:
            (call,) = message["tool_calls"]
            use = {"type": "tool_use", "id": call["id"], "name": "run"}
            content = [use | {"input": json.loads(call["function"]["arguments"])}]
        uuid = f"{number:08x}-0000-4000-8000-000000000000"
        record = {"parentUuid": parent, "isSidechain": False, "userType": "external", "cwd": "/src"}
        record |= {"sessionId": "generated", "version": "2.1.0", "gitBranch": "main", "type": role}
        record |= {"message": {"id": f"msg_{number:024}", "role": role, "content": content}}
        yield json.dumps(record | {"uuid": uuid, "timestamp": "2026-03-14T09:00:00.000Z"}) + "\n"
        parent = uuid
