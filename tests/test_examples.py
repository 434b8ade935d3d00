"""The examples, with the official clients, against a strict mock of a model on loopback."""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from foldbook import Ledger
from tests.support import api_rules
from tests.support.talk import assistant, exchange, user

EXAMPLES = Path(__file__).parents[1] / "examples"


def decide(request, diligent):
    """The words of a reply, and the range that it compresses, if any."""
    if "tools" not in request:
        return "A summary on request.", None
    context, last = json.dumps(request["messages"]), json.dumps(request["messages"][-1])
    blocks, refs = re.findall(r"\[Summary (b\d+)", context), re.findall(r"\[ref:(m\d+)\]", context)
    if diligent and "prompt" in last and len(blocks) >= 3:
        return "Tidying up.", (blocks[0], blocks[-1])
    if diligent and "prompt" in last and len(refs) >= 9:
        return "Tidying up.", (refs[0], refs[-4])
    return "An answer. " * 300, None


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        dialect = "anthropic" if self.path.endswith("/messages") else "openai-chat"
        if fault := api_rules.fault(dialect, request["messages"]):
            return self.respond(400, {"error": {"type": "invalid_request_error", "message": fault}})
        text, ends = decide(request, self.server.diligent)
        arguments = (
            {"content": [{"startId": ends[0], "endId": ends[1], "summary": "Mine."}]}
            if ends
            else None
        )
        call_id = f"call_{len(self.server.sizes)}"
        self.server.sizes.append(len(json.dumps(request["messages"])) if "tools" in request else 0)
        tokens = len(json.dumps(request)) // 4
        if dialect == "anthropic":
            thinking = api_rules.signed_thinking(request["messages"])
            calls = [{"type": "tool_use", "id": call_id, "name": "compress", "input": arguments}]
            content = [thinking, {"type": "text", "text": text}, *calls * bool(ends)]
            usage = {"input_tokens": tokens, "output_tokens": 1}
            return self.respond(200, {"type": "message", "content": content, "usage": usage})
        function = {"name": "compress", "arguments": json.dumps(arguments)}
        calls = (
            {"tool_calls": [{"id": call_id, "type": "function", "function": function}]}
            if ends
            else {}
        )
        choices = [{"message": {"role": "assistant", "content": text, **calls}}]
        return self.respond(200, {"choices": choices, "usage": {"prompt_tokens": tokens}})

    def respond(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as running:
        running.sizes, running.url = [], f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()


@pytest.mark.parametrize(
    ("path", "messages"),
    [
        ("/chat/completions", exchange("openai-chat", "c1")[1:]),
        ("/messages", [user("new"), assistant([api_rules.signed_thinking([user("old")])])]),
    ],
    ids=["a result without its call", "thinking behind another prefix"],
)
def test_the_model_rejects(server, path, messages):
    body = json.dumps({"messages": messages}).encode()

    with pytest.raises(HTTPError, match="400"):
        build_opener(ProxyHandler({})).open(Request(server.url + path, body))


@pytest.mark.parametrize("diligent", [True, False], ids=["the model folds", "fold_to folds"])
@pytest.mark.parametrize("vendor", ["openai", "anthropic"])
def test_an_example_holds_a_long_conversation(server, tmp_path, vendor, diligent):
    server.diligent = diligent
    settings = {f"{vendor.upper()}_BASE_URL": server.url, f"{vendor.upper()}_API_KEY": "none"}

    finished = subprocess.run(
        [sys.executable, EXAMPLES / f"{vendor}_agent.py", "model"],
        input="".join(f"prompt {n}\n" for n in range(24)),
        env={"PATH": os.environ["PATH"], **settings},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )

    assert (finished.stderr, len(finished.stdout.splitlines())) == ("", 24)
    assert max(server.sizes) < 8_000 * 4 * 1.1
    with Ledger(tmp_path / "agent.db") as ledger:
        blocks, requests = ledger.session("chat").blocks(), ledger.session("chat").requests()
    assert len(requests) == sum(map(bool, server.sizes))
    assert {block.summary for block in blocks} == {"Mine." if diligent else "A summary on request."}
    assert max(block.tier for block in blocks) >= 1 + diligent
