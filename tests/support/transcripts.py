"""Builds records in the formats of the agents that Foldbook imports from."""

import json


def at(second):
    return f"2026-03-14T09:{second // 60:02}:{second % 60:02}Z"


def write(path, records):
    """Each record is a second later than the one before."""
    lines = [json.dumps({"timestamp": at(n)} | record) + "\n" for n, record in enumerate(records)]
    path.write_text("".join(lines))
    return path


def claude(uuid, parent, kind, content=None, reply=None, **fields):
    record = {"uuid": uuid, "parentUuid": parent, "sessionId": "s", "type": kind, **fields}
    if kind in ("user", "assistant"):
        record["message"] = {"role": kind, "id": reply or uuid, "content": content or uuid}
    return record


def use(call):
    return [{"type": "tool_use", "id": call, "name": "Read", "input": {}}]


def result(call):
    return [{"type": "tool_result", "tool_use_id": call, "content": f"output of {call}"}]


def boundary(uuid, logical_parent, **metadata):
    fields = {"logicalParentUuid": logical_parent, "compactMetadata": metadata}
    return claude(uuid, None, "system", subtype="compact_boundary", **fields)


def item(role, text):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


def codex(kind, **payload):
    return {"type": kind, "payload": payload}


def said(*texts):
    """Codex items. Those that begin with `a` are the assistant's."""
    return [
        codex("response_item", **item("assistant" if t[0] == "a" else "user", t)) for t in texts
    ]


def rollback(turns):
    return codex("event_msg", type="thread_rolled_back", num_turns=turns)


def pi(entry_id, parent, kind="message", **fields):
    role = "assistant" if entry_id[0] == "a" else "user"
    message = (
        {"message": {"role": role, "content": entry_id} | fields} if kind == "message" else fields
    )
    return {"type": kind, "id": entry_id, "parentId": parent, **message}


def opencode(message_id, *parts, **info):
    role = "assistant" if message_id[0] == "a" else "user"
    time = {"created": 1_773_478_800_000 + 1000 * int(message_id[1:])}
    parts = list(parts) or [{"type": "text", "text": message_id}]
    return {"info": {"id": message_id, "role": role, "time": time, **info}, "parts": parts}


CLAUDE = [
    claude("u1", None, "user"),
    claude("a1", "u1", "assistant", use("c1"), reply="r1"),
    claude("t1", "a1", "user", result("c1")),
    claude("a2", "a1", "assistant", use("c2"), reply="r1"),
    claude("p1", "a2", "progress"),
    claude("t2", "p1", "user", result("c2")),
    claude("a3", "t1", "assistant"),
    claude(
        "m1",
        "a3",
        "system",
        subtype="microcompact_boundary",
        microcompactMetadata={"compactedToolIds": ["c1"]},
    ),
    claude("u2", "m1", "user"),
    boundary("b1", "u2"),
    claude("summary", "b1", "user", isCompactSummary=True),
    claude("u3", "summary", "user"),
    claude("u4", "a3", "user"),
    claude("u5", "u3", "user"),
]
CODEX = [
    codex("session_meta", id="s", base_instructions={"text": "Be Codex."}),
    *said("u1", "a1", "u2", "a2"),
    codex(
        "compacted",
        message="summary",
        replacement_history=[
            item("developer", "rules"),
            item("user", "u2"),
            item("user", "summary"),
        ],
    ),
    *said("u3", "<turn_aborted>", "a3"),
    rollback(1),
    rollback(1),
    *said("u4"),
]
PI = [
    {"type": "session", "version": 3, "id": "s"},
    pi("u1", None),
    pi("a1", "u1"),
    pi("u2", "a1"),
    pi("a2", "u2", stopReason="aborted"),
    pi("c1", "a2", "compaction", summary="summary", firstKeptEntryId="u2"),
    pi("e1", "c1", "context_edit", targetId="u2", replacement={"content": "u2 edited"}),
    pi("e2", "e1", "context_edit", targetId="u2", replacement=None),
    pi("b1", "u2", "branch_summary", summary="what was tried"),
    pi("u3", "b1"),
]
PRUNED = {
    "status": "completed",
    "input": {},
    "output": "output",
    "time": {"compacted": 1_773_478_803_500},
}
OPENCODE = [
    opencode("u1"),
    opencode(
        "a2",
        {"type": "step-start"},
        {"type": "tool", "callID": "c1", "tool": "read", "state": PRUNED},
    ),
    opencode("u3"),
    opencode("a4", error={"name": "APIError"}),
    opencode("u5", {"type": "compaction", "tail_start_id": "u3"}),
    opencode("a6", summary=True, finish="stop"),
    opencode("u7"),
]
