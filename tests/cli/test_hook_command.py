"""The hook as an agent runs it: by the command line that `setup` wrote, in a process of its own."""

import json
import os
import shlex
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

import foldbook
from foldbook import Ledger
from foldbook.cli import deadline
from tests.support.transcripts import claude, write

ROOT = Path(__file__).parents[2]


@pytest.fixture
def payload(tmp_path):
    path = write(tmp_path / "s.jsonl", [claude("u1", None, "user", "Use tabs. \x1b[2J\ud83d")])
    return {"hook_event_name": "SessionStart", "source": "compact", "transcript_path": str(path)}


def as_an_agent(command, payload, folder):
    done = subprocess.run(
        command,
        shell=True,
        input=json.dumps(payload).encode(),
        capture_output=True,
        cwd=folder,
        env={"HOME": os.environ["HOME"], "PYTHONPATH": str(ROOT), "PATH": "/nowhere"},
        timeout=60,
    )
    assert (done.returncode, done.stderr) == (0, b"")
    return json.loads(done.stdout)


@pytest.mark.parametrize("has_script", [True, False])
def test_what_setup_wrote_works_in_any_folder(home, tmp_path, payload, monkeypatch, has_script):
    if not has_script:
        monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    monkeypatch.chdir(home)
    foldbook.setup("claude-code", ledger="ann's ledger.db", fix=True)
    hooks = json.loads((home / ".claude/settings.json").read_text())["hooks"]
    (tmp_path / "typer.py").write_text("raise SystemExit(2)")

    answer = as_an_agent(hooks["SessionStart"][0]["hooks"][0]["command"], payload, tmp_path)

    assert "Use tabs. \x1b[2J?" in answer["hookSpecificOutput"]["additionalContext"]
    assert (home / "ann's ledger.db").exists()


def test_a_locked_ledger_holds_up_the_import_but_not_the_agent(tmp_path, payload):
    location = tmp_path / "ledger.db"
    words = [
        sys.executable,
        "-m",
        "foldbook.cli",
        "hook",
        "--wait",
        ".3",
        "--ledger",
        str(location),
    ]
    with Ledger(location) as ledger:
        with closing(sqlite3.connect(location)) as other:
            other.execute("BEGIN IMMEDIATE")
            answer = as_an_agent(shlex.join(words), payload, tmp_path)
        for _ in range(600):
            if ledger.sessions():
                break
            time.sleep(0.05)

        assert "goes on in the background" in answer["systemMessage"]
        assert [session.id for session in ledger.sessions()] == ["s"]


@pytest.mark.parametrize(
    ("line", "stdin", "cause"),
    [
        ("hook", "", "is not JSON"),
        ("hook", '{"hook_event', "is not JSON"),
        ("hook", "[" * 100_000, "is not JSON"),
        ("hook", b"\xff", "is not UTF-8"),
        ("hook", "[]", "is a JSON object"),
        ("hook --new", None, "No such option"),
        ("--new hook", None, "No such option"),
        ("--ledger x hook surplus", None, "unexpected extra argument"),
        ("hook --wait soon", None, "--wait"),
        ("hook --wait nan", None, "--wait"),
        ("hook postgresql://ann:hunter2@db/x", None, "belongs after --ledger"),
        ("hook --ledger .", None, "is a folder"),
        ("hook --ledger s.jsonl", None, "s.jsonl"),
        ("hook --ledger postgresql://ann:hunter2@/x?host=/no/server", None, "cannot connect"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_failure_is_a_warning_and_the_turn_goes_on(run, payload, line, stdin, cause):
    ran = run(line, payload if stdin is None else stdin)

    assert (ran.status, ran.err, list(ran.json)) == (0, "", ["systemMessage"])
    assert cause in ran.json["systemMessage"]
    assert "hunter2" not in ran.out


def test_wrong_usage_of_another_command_still_fails(run):
    assert run("search hook --new").status == 2


def test_work_that_is_killed_is_no_answer():
    with pytest.raises(ChildProcessError):
        deadline.within(30, lambda: os._exit(9))


def test_without_fork_a_thread_keeps_the_deadline(monkeypatch):
    monkeypatch.delattr(os, "fork")

    assert deadline.within(30, lambda: "done") == "done"
    assert deadline.within(0, lambda: time.sleep(0.5) or "late") is None
