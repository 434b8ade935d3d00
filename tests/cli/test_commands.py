"""Each transcript in `transcripts/` is a series of commands with their whole output.

Standard error is marked `! `, and an exit status other than 0 as `[1]`. `< name` feeds a command
one of INPUTS. FOLDBOOK_RECORD=1 writes the files again, for you to read the difference.
"""

import json
import os
import re
from pathlib import Path

import pytest

from foldbook.cli import invocation
from foldbook.cli.demo.transcript import make_transcript
from foldbook.cli.output import terminal
from foldbook.cli.program import COMMANDS
from tests.support import bili
from tests.support.sql import alter_event, sql
from tests.support.talk import SYSTEM, assistant, chat, exchange, user
from tests.support.transcripts import CLAUDE, CODEX, codex, item, said, write

TRANSCRIPTS = sorted(Path(__file__).with_name("transcripts").glob("*.txt"))
HISTORY = [
    SYSTEM,
    *chat(3),
    *exchange("openai-chat", "c1"),
    assistant("It is in a.py."),
    user("Thanks."),
]
INPUTS = {
    "history": {"model": "m", "messages": HISTORY},
    "edited": [*HISTORY[:2], assistant("edited"), *HISTORY[3:]],
    "stranger": [user("Write a title.")],
    "anthropic": exchange("anthropic", "c2"),
    "hostile": [
        user("\x1b[2J\x1b]0;title\x07[red]x[/INST] items[0]\r\x9b\u202e\nm00009 system \ud83d")
    ],
    "secret": "message 3\r\n",
    "broken": '[{"role": "user",',
}


def make_requests():
    with invocation.Ledger("ledger.db", actor="agent") as ledger:
        session = ledger.session("asked")
        for number, message in enumerate(chat(3)[::2], 1):
            view = session.append([message], system="Be brief.")
            usage = {"prompt_tokens": 9000 * number, "completion_tokens": 12}
            session.record_request(view, usage=usage, model="big-1", tools=[{"name": "read"}])


def make_demo_session():
    make_transcript(Path())
    file = Path("faster-checkout.jsonl")
    file.write_text(file.read_text().replace("/srv/shop", "/srv/\\u001b[2Jshop"))


ACTIONS = {
    "write a transcript with a compaction": make_demo_session,
    "make two requests": make_requests,
    "alter an event": lambda: alter_event("ledger.db", "s", 2, b'"system"', b'"user"'),
    "lose the blocks": lambda: sql("ledger.db", "DELETE FROM blocks"),
}
# Hashes and sizes follow the libraries' exact bytes.
UNSTABLE = re.compile(r"\b[0-9a-f]{64}\b|\b\d+ k?B\b")


@pytest.mark.parametrize("transcript", TRANSCRIPTS, ids=lambda path: path.stem)
def test_transcript(run, transcript):
    bili.save(bili.save(Path("store")), "unsure", blocks=[bili.block("b1", ["own1", "x", "y"])])
    write(Path("claude.jsonl"), [*CLAUDE[:12], {"type": "hologram"}])
    printed = ""

    for line in re.findall(r"^[$#] .*", transcript.read_text(), re.MULTILINE):
        printed += f"{line}\n"
        if line.startswith("#"):
            ACTIONS[line[2:]]()
            continue
        command, _, fed = line.removeprefix("$ foldbook ").partition(" < ")
        ran = run(command, INPUTS.get(fed))
        printed += ran.out + "".join(f"! {text}\n" for text in ran.err.splitlines())
        printed += f"[{ran.status}]\n" if ran.status else ""

    printed = UNSTABLE.sub(lambda match: "?" * len(match[0]), printed)
    if os.environ.get("FOLDBOOK_RECORD"):
        transcript.write_text(printed)
    assert printed == transcript.read_text()


JSON_FIELDS = {
    "import store": "sessions errors",
    "record r request.json": "version recorded retired",
    "append r request.json": "version recorded",
    "sessions": "id version messages tokens",
    "view s": "version tokens messages entries",
    "requests asked": "n version at model input_tokens cached_tokens output_tokens cost exact",
    "request asked 1": "n system tools messages entries",
    "replay s": "version at actor event tokens",
    "dropped s": "block version tokens_before tokens_after prompts files",
    "context asked": "tokens by_kind by_tool by_file largest unaccounted",
    "diff s 1": "added removed",
    "show s b1": "ref originals events state",
    "expand s b1": "role",
    "blocks s": "id tier state",
    "refs s": "ref status",
    "search own2": "session ref status block at project spans",
    "report s": "path",
    "foldable r --spare 0": "start end tokens",
    "fold s m4 m5 --summary S": "id tier covered widened left_out",
    "deactivate s b3": "id state",
    "reactivate s b3": "id state",
    "adopt r s b1": "id origin",
    "pin s m1": "pinned",
    "unpin s m1": "unpinned",
    "retire s m1": "retired",
    "undo s": "version events",
    "fork s f": "id parent",
    "sweep --fix": "dry_run scanned swept findings errors",
    "write-back store": "dry_run changes",
    "unsweep s": "restored",
    "rebuild": "sessions events drift",
    "verify": "ok sessions errors",
    "export -o out.jsonl": "sessions errors",
    "redact --text 'text of'": "dry_run found",
    "rm f": "dry_run sessions",
    "setup codex --home home": "host dry_run files notes",
    "hook": "systemMessage",
    "demo": "steps",
}


def test_every_command_prints_one_json_document(run):
    bili.save(Path("store"))
    Path("request.json").write_text(json.dumps(chat(2)))
    make_requests()

    for line, fields in JSON_FIELDS.items():
        ran = run(f"{line} --json")
        document = ran.json[0] if isinstance(ran.json, list) else ran.json
        assert (line, ran.status, ran.err, set(fields.split()) - set(document)) == (
            line,
            0,
            "",
            set(),
        )

    covered = {line.split()[0] for line in JSON_FIELDS} | {"serve", "mcp"}  # see tests/servers
    covered.add("resume")  # see test_resume.py
    assert covered == {command.name for command in COMMANDS}


@pytest.mark.parametrize(
    "line",
    [
        "show",
        "request s three",
        "search output --since tomorrow",
        "sessions --metadata user",
        "view s --at soon",
        "sweep --block b1",
        "rm",
        "rm --older-than 3",
        "redact s",
    ],
)
def test_wrong_usage_exits_with_2(run, line):
    ran = run(line)

    assert (ran.status, ran.out, Path("ledger.db").exists()) == (2, "", False)


def test_a_view_names_a_compaction_that_left_no_summary(run):
    compacted = codex("compacted", message="", replacement_history=[item("user", "u2")])
    write(Path("rollout.jsonl"), [CODEX[0], *said("u1", "a1", "u2"), compacted])
    run("import rollout.jsonl")

    assert run("view s").out.splitlines() == [
        "s at version 6: 1 entry, 5 tokens",
        "b1 hides messages, but its source kept no summary to show in their place.",
        "",
        "m00003 user, 5 tokens",
        "  u2",
    ]
    assert [run(f"view s --at {v} --json").json["blank_blocks"] for v in (4, 6)] == [[], ["b1"]]


@pytest.mark.parametrize("line", ["show", "view s --at soon", "nonsense", "--nonsense", "export"])
def test_wrong_usage_honours_json(run, line):
    ran = run(f"{line} --json")

    assert (ran.status, ran.json["error"]["type"]) == (2, "UsageError")


@pytest.mark.parametrize(
    "line", ["rm user-1 --fix", "redact user-1 m1 --fix", "rebuild user-1 --accept-loss"]
)
def test_what_cannot_be_taken_back_needs_a_whole_id(run, line):
    run("record user-12", chat(1))

    ran = run(line)

    assert (ran.status, ran.err.splitlines()[0]) == (1, "Error: there is no session user-1.")
    assert run("view user-12 --json").json["messages"] == chat(1)


def test_a_url_may_be_searched_for_and_is_otherwise_never_quoted(run):
    run("record s", [user("It is at postgres://db.")])

    assert run("search --session s postgres://db --json").json[0]["ref"] == "m00001"
    for line in ("view {}", "record {}", "search text {}"):
        ran = run(line.format("postgres://me:swordfish@db"))
        assert (ran.status, ran.err) == (2, "Error: a PostgreSQL URL belongs after --ledger.\n")


def test_a_command_that_committed_does_not_fail_with_its_output(run, monkeypatch):
    def fail(*arguments, **options):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(terminal, "show", fail)
        appended, viewed = run("append s", chat(1)), run("view s")

    assert (appended.status, viewed.status) == (0, 1)
    assert appended.err.startswith("Warning: the change is recorded")


@pytest.mark.parametrize(
    "line",
    ["dropped", "dropped b1", "context", "view", "show m1", "expand b1", "request 1", "diff 1 2"],
)
def test_with_no_session_named_the_folders_latest_is_read(run, tmp_path, line):
    records = [record | {"cwd": str(tmp_path)} for record in CLAUDE]
    run(f"import {write(Path('s.jsonl'), records)}")
    run("record newer-but-elsewhere", chat(1))
    command, _, rest = line.partition(" ")

    ran = run(line)

    assert (ran.status, ran.out) == (0, run(f"{command} s {rest}").out)
    assert ran.err.startswith("Reading s, the latest session of this folder's project.\n")


def test_a_number_that_may_also_be_a_session_is_not_guessed_at(run):
    run("record 12abc", chat(1))

    assert run("diff 12 13 --json").json["error"]["message"] == (
        "Invalid value: 12 may be a version or session 12abc. Name the session."
    )


def test_a_folder_with_no_session_gets_a_hint(run):
    run("record elsewhere", chat(1))

    ran = run("dropped")

    assert (ran.status, ran.err.splitlines()[1]) == (
        1,
        "Hint: name one from `foldbook sessions`, or run `foldbook import` first.",
    )
