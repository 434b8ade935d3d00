import re
from pathlib import Path

import pytest

from tests.support import bili
from tests.support.transcripts import CLAUDE, write


@pytest.fixture(autouse=True)
def imported(run, tmp_path):
    write(Path("s.jsonl"), [CLAUDE[0] | {"cwd": str(tmp_path)}, *CLAUDE[1:12]])
    run("import s.jsonl")


def test_it_resumes_the_folders_latest_session(run, tmp_path):
    ran = run("resume --before b1 --home there")

    (path,) = tmp_path.glob("there/.claude/projects/*/*.jsonl")
    assert ran.out.splitlines() == [
        f"Wrote {path}",
        "It has 7 messages, with the originals in place of b1.",
        "Its first request will have about 44 tokens, plus the agent's instructions and tools."
        " To continue:",
        "",
        f"  cd {tmp_path} && CLAUDE_CONFIG_DIR={tmp_path}/there/.claude"
        f" claude --resume {path.stem}",
    ]
    assert ran.err.splitlines() == [
        "Reading s, the latest session of this folder's project.",
        "The agent compacted this session at 39 tokens (b1). If that was for lack of room,"
        " it will soon do so again. Keeping only the prompts takes less.",
        "Its transcript is not in the agent's folder,"
        " so a rewind or a turn since the last import is missing.",
    ]


def test_json(run):
    document = run("resume s --keep-prompts --home there --json").json

    assert Path(document["path"]).stem == document["id"] == document["command"].split()[-1]
    assert (document["origin"], document["host"], document["prompts"]) == ("s", "claude-code", 2)


def test_refusals(run):
    bili.save(Path("store"), "proxied")
    run("import store")

    other = run("resume proxied --home there")

    assert (other.status, other.err) == (
        1,
        "Error: session proxied came from billion-context."
        " Only those of Claude Code, Codex, pi and opencode can be resumed.\n",
    )
    assert run("resume s --at 3 --before b1 --home there").status == 2
    assert not Path("there").exists()


def test_changes_say_what_reaches_the_agent(run):
    lines = ("deactivate s b1", "pin s m1", "unpin s m1", "fold s m2 m4 --summary S", "undo s")

    assert {run(line).err for line in (*lines, "retire s m1")} == {
        "Hint: this changes the ledger, and not claude-code's own session."
        " Only `foldbook resume s` reaches the agent.\n"
    }


def test_dropped_leads_to_a_command_that_works(run):
    suggested = re.search("`foldbook (resume [^`]*)`", run("dropped s").err)[1]

    assert run(f"{suggested} --home there --json").json["undone"] == ["b1"]


def test_retiring_a_folded_message_says_that_its_summary_goes(run):
    assert run("retire s m1").out.splitlines() == [
        "Retired m00001.",
        "The summary of b1 may quote what you retired, so it is withdrawn,"
        " and its other originals are back in the view.",
        "`resume` and recall give no summary that may quote it, even a later one.",
    ]


def test_the_server_refuses_a_project_that_is_not_there(run):
    ran = run("mcp --project nowhere")

    assert ran.status == 2
    assert "there is no folder nowhere." in ran.err
