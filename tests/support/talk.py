"""Conversations in each wire dialect, and the rules that their APIs hold a request to."""

import json

DIALECTS = ["openai-chat", "anthropic", "openai-responses"]
SYSTEM = {"role": "system", "content": "Be brief."}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def chat(count, word="message"):
    """Messages that say `message 1`, `message 2` and so on, so that each names its own ref."""
    return [(user if n % 2 else assistant)(f"{word} {n}") for n in range(1, count + 1)]


def exchange(dialect, *calls, output="output", tool="read"):
    """A reply that reasons and makes these calls, then their results."""
    arguments = json.dumps({"path": "a.py", "limit": 5})
    if dialect == "openai-chat":
        function = {"name": tool, "arguments": arguments}
        made = [{"id": call, "type": "function", "function": dict(function)} for call in calls]
        results = [{"role": "tool", "tool_call_id": call, "content": output} for call in calls]
        return [{"role": "assistant", "content": None, "tool_calls": made}, *results]
    if dialect == "anthropic":
        thinking = {"type": "thinking", "thinking": "Let me look.", "signature": "c2lnbmVk"}
        made = [
            {"type": "tool_use", "id": c, "name": tool, "input": json.loads(arguments)}
            for c in calls
        ]
        results = [{"type": "tool_result", "tool_use_id": c, "content": output} for c in calls]
        return [assistant([thinking, *made]), user(results)]
    reasoning = {
        "type": "reasoning",
        "id": f"rs_{calls[0]}",
        "summary": [],
        "encrypted_content": "gA",
    }
    made = [
        {"type": "function_call", "call_id": c, "name": tool, "arguments": arguments} for c in calls
    ]
    results = [{"type": "function_call_output", "call_id": c, "output": output} for c in calls]
    return [reasoning, *made, *results]


def refs(view):
    return [entry.ref for entry in view.entries]


def m(*numbers):
    return [f"m{number:05d}" for number in numbers]


def states(session):
    return {block.id: block.cause or block.state for block in session.blocks()}


def pairing_fault(messages):
    """Why an API would refuse these messages, in any dialect, or None."""
    waiting, reasoning = set(), False
    for index, message in enumerate(messages):
        content = message.get("content")
        blocks = content if isinstance(content, list) else []
        kinds = [block.get("type") for block in blocks]
        calls = [call["id"] for call in message.get("tool_calls") or ()]
        calls += [block["id"] for block in blocks if block.get("type") == "tool_use"]
        results = [block["tool_use_id"] for block in blocks if block.get("type") == "tool_result"]
        is_item = "call_id" in message
        if is_item:
            (results if message["type"].endswith("_output") else calls).append(message["call_id"])
        if message.get("role") == "tool":
            results.append(message["tool_call_id"])
        if "tool_result" in kinds and kinds[0] != "tool_result":
            return f"message {index} has text ahead of its results"
        if not waiting.issuperset(results):
            return f"message {index} answers a call that was not just made"
        if waiting and not results and not is_item:
            return f"message {index} comes between a call and its result"
        if reasoning and not (calls or message.get("role") == "assistant"):
            return f"message {index} parts reasoning from its reply"
        waiting = waiting.difference(results).union(calls)
        reasoning = message.get("type") == "reasoning"
    return "the last calls have no result" if waiting else None


def without_thinking(messages):
    def is_kept(block):
        return block["type"] != "thinking"

    return [
        message | {"content": list(filter(is_kept, message["content"]))}
        if isinstance(message.get("content"), list)
        else message
        for message in messages
    ]
