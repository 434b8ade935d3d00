"""What the model APIs hold a request to. docs/model-apis.md has the source of each rule.

It shares no code with the product, so that it can catch the product out.
"""

import hashlib
import json

THINKING = ("thinking", "redacted_thinking")
SERVER_CALLS = ("server_tool_use", "mcp_tool_use")


def fault(dialect, messages):
    """Why the API would refuse these messages, or None."""
    return next((found for rule in RULES[dialect] for found in rule(messages)), None)


def blocks_of(message):
    content = message.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def signed_thinking(sent):
    """A thinking block as Claude gives it at the start of its reply to the messages `sent`."""
    earlier = [b for message in sent for b in blocks_of(message) if b["type"] in THINKING]
    previous = earlier[-1]["signature"].partition(".")[0] if earlier else ""
    signature = f"{_prefix_digest(sent)}.{previous}"
    return {"type": "thinking", "thinking": "Let me see.", "signature": signature}


def _prefix_digest(messages):
    def plain(value):
        if isinstance(value, list):
            return [plain(item) for item in value if item.get("type") not in THINKING]
        if isinstance(value, dict):
            value = value | {"content": blocks_of(value)} if _has_blocks(value) else value
            return {key: plain(item) for key, item in value.items() if key != "cache_control"}
        return value

    return hashlib.sha256(json.dumps(plain(messages), sort_keys=True).encode()).hexdigest()[:16]


def _has_blocks(value):
    return "role" in value or value.get("type") == "tool_result"


def thinking_is_behind_its_prefix(messages):
    previous = None
    for index, message in enumerate(messages):
        for position, block in enumerate(blocks_of(message)):
            if block["type"] not in THINKING:
                continue
            prefix, _, made_after = block["signature"].partition(".")
            if position or prefix != _prefix_digest(messages[:index]):
                yield f"the thinking of message {index} is bound to a different conversation"
            if previous and made_after != previous:
                yield f"thinking is missing ahead of message {index}"
            previous = prefix


def anthropic_tools_are_paired(messages):
    waiting, running = set(), set()
    for index, blocks in enumerate(map(blocks_of, messages)):
        results = [block for block in blocks if block["type"] == "tool_result"]
        if not blocks or blocks[: len(results)] != results:
            yield f"message {index} is empty, or has text ahead of its results"
        for result in results:
            call = result["tool_use_id"].partition("__")[0]
            if call not in waiting | running:
                yield f"message {index} answers a call that is not open"
            waiting.discard(call)
            (running.add if result.get("status") == "running" else running.discard)(call)
        if waiting:
            yield f"message {index} comes between a call and its result"
        waiting = {block["id"] for block in blocks if block["type"] == "tool_use"}
    if waiting:
        yield "the last calls have no result"


def server_tools_are_paired(messages):
    waiting = set()
    for index, message in enumerate(messages):
        for block in blocks_of(message):
            if waiting and message["role"] != "assistant" and block["type"] != "tool_result":
                yield f"message {index} ends a turn that a server tool still has"
            if block["type"] in SERVER_CALLS:
                waiting.add(block["id"])
            elif block["type"].endswith("_tool_result"):
                if block["tool_use_id"] not in waiting:
                    yield f"message {index} has a server's result without its call"
                waiting.discard(block["tool_use_id"])


def results_hold_no_foreign_text(messages):
    blocks = [block for message in messages for block in blocks_of(message)]
    by_programs = {b["id"] for b in blocks if b["type"] == "tool_use" and "caller" in b}
    for result in (block for block in blocks if block["type"] == "tool_result"):
        kinds = {inner["type"] for inner in blocks_of(result)}
        if len(kinds) > 1 and kinds & {"tool_reference", "search_result"}:
            yield f"the result of {result['tool_use_id']} mixes kinds of content"
        if result["tool_use_id"] in by_programs and not _is_json(result["content"]):
            yield f"the program cannot parse the result of {result['tool_use_id']}"


def _is_json(text):
    return isinstance(text, str) and text.startswith("{")


def system_messages_stand_where_allowed(messages):
    roles = [None, *(message["role"] for message in messages), "assistant"]
    for index, (before, role, after) in enumerate(zip(roles, roles[1:], roles[2:], strict=False)):
        if role == "system" and (before not in ("user", "system") or after == "user"):
            yield f"system message {index} is not between a user's turn and the reply"


def compactions_open_their_message(messages):
    for index, message in enumerate(messages):
        if any(block["type"] == "compaction" for block in blocks_of(message)[1:]):
            yield f"message {index} has text ahead of its compaction block"


def markers_are_few_and_in_order(messages):
    blocks = [block for message in messages for block in blocks_of(message)]
    lifetimes = [b["cache_control"].get("ttl", "5m") for b in blocks if "cache_control" in b]
    if len(lifetimes) > 4:
        yield "there are more than four cache markers"
    if lifetimes != sorted(lifetimes):
        yield "a 1h cache marker comes after a 5m one"


def chat_tools_are_paired(messages):
    waiting = set()
    for index, message in enumerate(messages):
        if message["role"] == "tool":
            call = message["tool_call_id"].partition("__")[0]
            if call not in waiting:
                yield f"message {index} answers a call that was not just made"
            waiting.discard(call)
        elif waiting:
            yield f"message {index} comes between a call and its result"
        else:
            waiting = {call["id"] for call in message.get("tool_calls") or ()}
    if waiting:
        yield "the last calls have no result"


def items_are_paired(items):
    made, waiting = set(), set()
    for index, item in enumerate(items):
        kind = item.get("type", "message")
        needs = [item.get("approval_request_id"), item.get("caller", {}).get("caller_id")]
        if kind.endswith("_output"):
            needs.append(item["call_id"])
            waiting.discard(item["call_id"])
            if "caller" in item and not _is_json(item["output"]):
                yield f"the program cannot parse item {index}"
        elif kind == "mcp_approval_response":
            waiting.discard(item["approval_request_id"])
        elif call := item.get("id" if kind == "mcp_approval_request" else "call_id"):
            made.add(call)
            waiting.update([] if item.get("async") else [call])
        if not made.issuperset(filter(None, needs)):
            yield f"item {index} lacks the call that it belongs to"
    if waiting:
        yield "a call has no output"


def reasoning_keeps_its_item(items):
    """In these tests a reasoning item and the call that it led to have matching ids."""
    for index, (item, following) in enumerate(zip(items, [*items[1:], {}], strict=False)):
        if item.get("type") == "reasoning" and item["id"] != f"rs_{following.get('call_id')}":
            yield f"item {index} is reasoning without its following item"


RULES = {
    "anthropic": [
        anthropic_tools_are_paired,
        server_tools_are_paired,
        thinking_is_behind_its_prefix,
        results_hold_no_foreign_text,
        system_messages_stand_where_allowed,
        compactions_open_their_message,
        markers_are_few_and_in_order,
    ],
    "openai-chat": [chat_tools_are_paired],
    "openai-responses": [items_are_paired, reasoning_keeps_its_item],
}
