import re
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters

from foldbook import InvalidInput, Refused
from foldbook.servers import mcp
from tests.support.projects import transcript


@pytest.fixture
def project(home):
    (home / "project").mkdir()
    return home / "project"


def talk(server, *calls):
    """The result of each call. A function among them is run in its turn."""

    async def run():
        async with Client(server) as client:
            return [c() if callable(c) else await client.call_tool(*c) for c in calls]

    return anyio.run(run)


def text(result):
    (content,) = result.content
    return content.text


def test_the_command_returns_folded_text_to_the_official_client(home, project, tmp_path):
    transcript(home, project, "s1", "Never touch the vendor folder.")
    transcript(home, home / "other", "s2", "The vendor of another project.")
    command = StdioServerParameters(
        command=sys.executable,
        args=["-m", "foldbook.cli", "mcp", "--ledger", str(tmp_path / "new.db")],
        env={"HOME": str(home), "PYTHONPATH": str(Path(__file__).parents[2])},
        cwd=project,
    )

    async def run():
        async with Client(command) as client:
            while "not imported" in text(found := await client.call_tool("search", query)):
                pass  # on a slow machine
            return client.server_info.name, found

    query = {"query": "VENDOR"}
    name, found = anyio.run(run)

    assert name == "foldbook"
    assert re.findall(r'session="(.*?)" ref="(.*?)".* folded_in="b1">\n(.*)', text(found)) == [
        ("s1", "m00001", "Never touch the vendor folder.")
    ]
    assert "another project" not in text(found)


def test_there_are_three_tools_and_all_are_read_only(ledger):
    async def run():
        async with Client(mcp.server(ledger.recall())) as client:
            return (await client.list_tools()).tools

    tools = anyio.run(run)

    assert [(tool.name, tool.annotations.read_only_hint) for tool in tools] == [
        ("search", True),
        ("read", True),
        ("dropped", True),
    ]


def test_each_answer_takes_in_what_the_agent_has_written_since(ledger, home, project):
    before, _, dropped, read = talk(
        mcp.server(ledger.recall(project)),
        ("dropped", {}),
        lambda: transcript(home, project, "s1", "Use tabs."),
        ("dropped", {}),
        ("read", {"ref": "b1"}),
    )

    assert before.is_error
    assert "no session of this project" in text(before)
    assert '"user">\nUse tabs.\n' in text(dropped)
    assert '"user">\nUse tabs.\n' in text(read)


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("search", {"query": " "}, "nothing to search for"),
        ("search", {"query": "x" * 501}, "at most 500"),
        ("search", {"query": "x", "offset": -1}, "offset"),
        ("read", {"ref": "m99"}, "never issued"),
        ("read", {"ref": "m1", "session": "nobody"}, "has no session 'nobody'"),
        ("dropped", {"block": "b7"}, "b7 is no compaction"),
    ],
)
def test_a_bad_call_is_told_its_cause(ledger, home, project, tool, arguments, cause):
    transcript(home, project, "s1", "Use tabs.")

    (result,) = talk(mcp.server(ledger.recall(project)), (tool, arguments))

    assert result.is_error
    assert cause in text(result)


def test_a_busy_ledger_still_answers_and_says_that_it_is_behind(ledger, home, project, monkeypatch):
    ledger.import_paths(transcript(home, project, "s1", "Use tabs."))
    transcript(home, project, "s2", "Use more tabs.")
    monkeypatch.setattr(mcp, "_SECONDS_TO_CATCH_UP", 0.1)
    recall = ledger.recall(project)

    with closing(sqlite3.connect(ledger.location)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        (result,) = talk(mcp.server(recall), ("search", {"query": "tabs"}))

    assert "Use tabs." in text(result)
    assert text(result).endswith("may be incomplete or out of date.")
    assert recall.catch_up(60)
    assert "Use more tabs." in recall.search("tabs")


def test_only_this_projects_files_are_imported_and_broken_ones_do_no_harm(ledger, home, project):
    path = transcript(home, project, "s1", "Use tabs.")
    transcript(home, home / "other", "s2", "Use spaces.")
    path.with_name("broken.jsonl").write_bytes(bytes(range(256)))
    path.with_name("cut.jsonl").write_text(f'{{"cwd": "{project}"}}\n{{"type": "us')
    (home / ".local/share/opencode").mkdir(parents=True)
    (home / ".local/share/opencode/opencode.db").write_text("no database")

    assert ledger.recall(project).catch_up(60)
    assert [session.id for session in ledger.sessions()] == ["s1"]


def test_a_removed_session_stays_removed(ledger, home, project):
    ledger.import_paths(transcript(home, project, "s1", "Use tabs."))
    ledger.remove("s1", fix=True)

    assert ledger.recall(project).catch_up(60)
    assert ledger.sessions() == []


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, mcp.__name__)
    monkeypatch.setitem(sys.modules, "mcp.server.mcpserver", None)

    with pytest.raises(Refused, match="its `mcp` extra"):
        __import__(mcp.__name__)


def test_a_server_is_not_given_a_whole_ledger(ledger):
    with pytest.raises(InvalidInput, match=r"ledger\.recall"):
        mcp.server(ledger)
