"""Who may ask the server what, and how it starts and ends."""

import json
import signal
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from foldbook import InvalidInput, Refused
from foldbook.servers.browser import Server
from tests.support.talk import user


@pytest.fixture
def server(ledger, session):
    session.append([user("private words")])
    with Server(ledger) as started:
        yield started


def fetch(url, path="", method="GET", **headers):
    address = urlsplit(url)
    with closing(HTTPConnection(address.hostname, address.port)) as connection:
        connection.request(method, path if path[:1] == "/" else address.path + path, None, headers)
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers


def test_the_page_is_on_loopback_and_keeps_its_address_to_itself(server):
    status, page, headers = fetch(server.url)

    assert (status, urlsplit(server.url).hostname) == (200, "127.0.0.1")
    assert (headers["referrer-policy"], headers["cache-control"]) == ("no-referrer", "no-store")
    assert headers["content-security-policy"].startswith("default-src 'none'; script-src 'sha256-")
    assert "private words" not in page


def test_a_request_needs_the_token_and_our_own_host_and_origin(server):
    token, port = urlsplit(server.url).path.strip("/"), server.port
    statuses = [
        fetch(server.url, path, **headers)[0]
        for path, headers in [
            ("/", {}),
            ("/sessions?limit=1", {}),
            (f"/{token[:-1]}/", {}),
            ("/%C3%A9/", {}),
            ("", {"Host": f"other.test:{port}"}),
            ("", {"Host": "127.0.0.1"}),
            ("", {"Origin": "http://other.test"}),
            ("", {"Origin": "null"}),
        ]
    ]

    assert set(statuses) == {403}
    local = {"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}
    assert "private words" in fetch(server.url, "detail?session=s&key=m1", **local)[1]
    assert fetch(server.url, f"/{token}")[2]["location"] == f"/{token}/"


def test_it_changes_nothing(server, ledger):
    before = ledger.sessions()

    statuses = {fetch(server.url, "overview?session=s", how)[0] for how in ("POST", "DELETE")}
    fetch(server.url, "overview?session=new")

    assert (statuses, ledger.sessions()) == ({405}, before)


@pytest.mark.parametrize(
    ("path", "status", "error"),
    [
        ("nothing", 404, "there is no such page."),
        ("overview", 400, "the request lacks `session`."),
        ("overview?session=x", 400, "there is no session x."),
        ("point?session=s&at=soon", 400, "`at` must be a whole number, not 'soon'."),
        ("point?session=s&at=9", 400, "session s has versions 1 to 2, not 9."),
        ("sessions?limit=5000", 400, "one request gives at most 1,000 rows."),
        ("detail?session=s&key=message+7", 400, "session s has no message 7."),
    ],
)
def test_a_bad_question_gets_a_clear_error(server, path, status, error):
    answer = fetch(server.url, path)

    assert (answer[0], json.loads(answer[1])) == (status, {"error": error})


def test_a_busy_or_impossible_port_is_a_clear_error(server, ledger):
    with pytest.raises(Refused, match=f"port {server.port}: another program has it"):
        Server(ledger, port=server.port)
    with pytest.raises(InvalidInput, match="from 0 to 65535"):
        Server(ledger, port=70_000)


def test_a_missing_extra_is_a_clear_error(ledger, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)

    with pytest.raises(Refused, match="`serve` extra"):
        Server(ledger)


def test_the_command_prints_its_address_and_ends_quietly_on_ctrl_c(ledger):
    with subprocess.Popen(
        [sys.executable, "-m", "foldbook.cli", "serve", "--json", "--ledger", ledger.location],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as in a terminal
    ) as process:
        try:
            url = json.loads("".join(process.stdout.readline() for _ in range(3)))["url"]
            status = fetch(url)[0]
        finally:
            process.send_signal(signal.SIGINT)
        rest = process.communicate(timeout=30)

    assert (status, process.returncode) == (200, 0)
    assert rest == ("", f"Serving {ledger.location}, read-only. Ctrl-C ends it.\n")
