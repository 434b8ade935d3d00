"""Work that could grow badly: many sessions, wide views, long histories and many writers."""

import json
import subprocess
import sys
from contextlib import closing
from itertools import cycle, islice
from statistics import median

from bench.contenders import Foldbook
from bench.corpus import CLAUDE_CODE
from bench.measuring import duration, in_own_process, row, seconds
from bench.workload import Conversation, as_claude_code
from foldbook import Ledger
from tests.support import bili
from tests.support.postgres import Server, binaries

COMMAND = (
    "import sys, foldbook.cli\ntry: foldbook.cli.main()\nexcept SystemExit as e: assert not e.code"
)
WRITER = """
import sys, time
from bench.contenders import Foldbook
from bench.workload import Conversation

talk, ours = Conversation(sys.argv[2]), Foldbook(sys.argv[1], sys.argv[2])
script = [talk.turn() for _ in range(400)]
print(flush=True), sys.stdin.readline()
for number, messages in enumerate(script, 1):
    ours.turn(messages)
    if number % 33 == 0:
        ours.fold(talk.text(1000))
print(flush=True)
"""
SERVER = """
import sys, foldbook
ledger = foldbook.Ledger(sys.argv[1])
for info in ledger.sessions():
    ledger.session(info.id).view().messages
"""


def command(label, path, *words):
    taken, megabytes = in_own_process(COMMAND, *words, "--ledger", path)
    row(label, duration(taken), f"{megabytes:.0f} MB")


def many_sessions(bench):
    path, store, talk = bench.path(), bench.path(""), Conversation(1)
    for number in range(100):
        bili.save(store, f"haunted {number}")
    with Ledger(path) as ledger:
        ledger.import_paths(store)
        for number in range(9_900):
            ledger.record(f"session {number}", talk.messages(10))
    command("`sessions` over 10,000 sessions", path, "sessions")
    command("`sweep` over 10,000 sessions, 100 of them haunted", path, "sweep")
    taken, megabytes = in_own_process(SERVER, path)
    row("One process views all 10,000 sessions", duration(taken), f"{megabytes:.0f} MB")


def wide_view(bench):
    talk = Conversation(1)
    with closing(Foldbook(bench.path())) as ours:
        ours.turn(bench.messages(20_000))
        taken = median(seconds(ours.turn, talk.turn()) for _ in range(20))
    row("A turn with 20,000 unfolded messages in view", duration(taken), "")


def long_history(bench):
    history = bench.messages(100_000)
    with closing(Foldbook(bench.copy(Foldbook, 100_000))) as ours:
        row(
            "The first `sync` of 100,000 in a process",
            duration(seconds(ours.session.sync, history)),
            "",
        )
        history[3] = history[3] | {"content": "Edited."}
        taken = seconds(ours.session.sync, json.loads(json.dumps(history)))
        row("`sync` of 100,000 with an edit near the start", duration(taken), "")
    history = [{"role": "user", "content": "continue"}] * 100_000
    with closing(Foldbook(bench.path())) as ours:
        ours.session.sync(history)
        history[::100] = [{"role": "user", "content": f"edit {n}"} for n in range(1000)]
        row(
            "`sync` of 100,000 identical messages, 1,000 edited",
            duration(seconds(ours.session.sync, history)),
            "",
        )


def whole_session(bench):
    """Recorded turn by turn, which makes the most events."""
    path, talk = bench.path(), Conversation(1)
    with closing(Foldbook(path)) as ours:
        bench.play(ours, [talk.turn() for _ in range(33_400)], [], [])
    output = ["-o", bench.path()]
    for words in (
        ["diff", "3f2b", 100],
        ["show", "3f2b", "m50000"],
        ["replay", "3f2b"],
        ["rebuild"],
        ["verify"],
    ):
        command(f"`{words[0]}` at 100,000", path, *words)
    command("`search` at 100,000", path, "search", "Permission denied")
    command("`export` at 100,000", path, "export", *output)
    command("`import` of that export", bench.path(), "import", output[1])
    command("`report` at 100,000", path, "report", "3f2b", *output)


def large_transcript(bench):
    file = bench.path(".jsonl")
    repeated = islice(cycle(bench.messages(100_000)), 340_000)
    distinct = (
        m | {"content": m["content"] and f"{n} {m['content']}"} for n, m in enumerate(repeated)
    )
    with file.open("w") as stream:
        stream.writelines(as_claude_code(distinct))
    command(
        f"`import` of a {file.stat().st_size / 1e6:.0f} MB transcript", bench.path(), "import", file
    )


def hook(bench):
    """Whole processes, for a Claude Code transcript that has been imported before."""
    path = bench.path()
    file, turns = bench.corpus.write_long_session(bench.path(""), CLAUDE_CODE, 100e6, 6)
    bench.run("import", file, "--ledger", path)

    def after_a_turn(event):
        with file.open("ab") as stream:
            stream.write(turns.pop(0))
        payload = json.dumps(event | {"transcript_path": str(file)})
        return in_own_process(COMMAND, "hook", "--ledger", path, stdin=payload)[0]

    for label, event in (
        ("at the end of a turn", {"hook_event_name": "Stop"}),
        ("after a compaction", {"hook_event_name": "SessionStart", "source": "compact"}),
    ):
        taken = median(after_a_turn(event) for _ in range(3))
        row(f"`hook` {label}, in 100 MB", duration(taken), "")
    with Ledger(path) as ledger:
        assert not any(session.new_events for session in ledger.import_paths(file).sessions)


def postgres(bench):
    if not binaries():
        return
    with Server.started() as server:
        for count in (1, 8):
            url, pipes = (
                server.new_database(),
                {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE},
            )
            writers = [
                subprocess.Popen([sys.executable, "-c", WRITER, url, str(n)], **pipes)
                for n in range(count)
            ]
            for writer in writers:
                writer.stdout.readline()
            rate = 400 * count / seconds(_run_together, writers)
            assert not any(writer.wait() for writer in writers)
            row(f"PostgreSQL on loopback, {count} writing", f"{rate:,.0f} turns/s", "")


def _run_together(writers):
    for writer in writers:
        writer.stdin.close()
    for writer in writers:
        writer.stdout.readline()


MEASURES = [many_sessions, wide_view, long_history, whole_session, large_transcript, hook, postgres]
