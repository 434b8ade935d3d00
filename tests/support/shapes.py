"""The kinds of turn that today's APIs produce. Each takes a fresh id and gives whole exchanges."""

from tests.support.talk import assistant, exchange, user


def text(words):
    return {"type": "text", "text": words}


def use(call, kind="tool_use", **more):
    return {"type": kind, "id": call, "name": "read", "input": {}, **more}


def result(call, content="output", kind="tool_result", **more):
    return {"type": kind, "tool_use_id": call, "content": content, **more}


def searched(call):
    return result(call, [], "web_search_tool_result")


def item(kind, call, **more):
    return {"type": kind, "call_id": call, **more}


def function_call(call, **more):
    return item("function_call", call, name="read", arguments="{}", **more)


def output(call, **more):
    return item("function_call_output", call, output='{"lines": 5}', **more)


def by_program(call):
    return {"caller": {"type": "program", "caller_id": call}}


SOURCE = {"type": "search_result", "source": "wiki", "title": "Page", "content": [text("Fact.")]}
ANTHROPIC = {
    "talk": lambda n: [user(f"ask {n}"), assistant([text(f"answer {n}")])],
    "call": lambda n: [assistant([use(n)]), user([result(n)])],
    "suffixed id": lambda n: [assistant([use(n)]), user([result(f"{n}__thought__x")])],
    "long id": lambda n: [assistant([use(n * 1200)]), user([result(n * 1200)])],
    "server tool": lambda n: [assistant([use(n, "server_tool_use"), searched(n), text(n)])],
    "paused": lambda n: [assistant([use(n, "server_tool_use")]), assistant([searched(n), text(n)])],
    "deferred server tool": lambda n: [
        assistant([use(n, "mcp_tool_use", server_name="docs"), use(f"{n}b")]),
        user([result(f"{n}b")]),
        assistant([result(n, kind="mcp_tool_result"), text(n)]),
    ],
    "program": lambda n: [
        assistant(
            [
                use(n, "server_tool_use"),
                use(f"{n}b", caller={"type": "code_execution_20260120", "tool_id": n}),
            ]
        ),
        user([result(f"{n}b", '{"lines": 5}')]),
        assistant([result(n, {"stdout": "5"}, "code_execution_tool_result"), text(n)]),
    ],
    "running": lambda n: [
        assistant([use(n)]),
        user([result(n, "started", status="running")]),
        assistant([text(f"waiting for {n}")]),
        user([result(n, "done", status="completed")]),
    ],
    "tool search": lambda n: [
        assistant([use(n)]),
        user([result(n, [{"type": "tool_reference", "tool_name": "read"}])]),
    ],
    "sources": lambda n: [assistant([use(n)]), user([result(n, [SOURCE])])],
    "system": lambda n: [
        user(f"ask {n}"),
        {"role": "system", "content": f"rule {n}"},
        assistant([text(f"answer {n}")]),
    ],
    "compaction": lambda n: [assistant([{"type": "compaction", "content": n}, text(n)])],
}
RESPONSES = {
    "talk": lambda n: [user(f"ask {n}"), assistant(f"answer {n}")],
    "call": lambda n: exchange("openai-responses", n, f"{n}b"),
    "async": lambda n: [function_call(n, **{"async": True}), user(f"meanwhile {n}"), output(n)],
    "approval": lambda n: [
        {"type": "mcp_approval_request", "id": n, "name": "read", "arguments": "{}"},
        {"type": "mcp_approval_response", "approval_request_id": n, "approve": True},
        {"type": "mcp_call", "id": f"{n}b", "approval_request_id": n, "output": "output"},
    ],
    "tool search": lambda n: [
        item("tool_search_call", n, arguments={}),
        item("tool_search_output", n, tools=[]),
    ],
    "program": lambda n: [
        item("program", n, code="read()"),
        function_call(f"{n}b", **by_program(n)),
        output(f"{n}b", **by_program(n)),
        item("program_output", n, result="5"),
    ],
    "settings": lambda n: [{"type": "configuration_update", "id": n, "reasoning": {}}],
    "tools": lambda n: [{"type": "additional_tools", "id": n, "role": "developer", "tools": []}],
    "compaction": lambda n: [{"type": "compaction", "encrypted_content": n}],
}
CHAT = {
    "talk": RESPONSES["talk"],
    "call": lambda n: exchange("openai-chat", n, f"{n}b"),
    "suffixed id": lambda n: [
        exchange("openai-chat", n)[0],
        exchange("openai-chat", f"{n}__thought__x")[1],
    ],
    "developer": lambda n: [{"role": "developer", "content": f"rule {n}"}],
}
SHAPES = {"anthropic": ANTHROPIC, "openai-responses": RESPONSES, "openai-chat": CHAT}
STATE = ("system", "compaction", "settings", "tools", "developer")
