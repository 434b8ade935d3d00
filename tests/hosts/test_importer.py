"""Which files an import reads, where it finds them, and what it does while others write."""

import json
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from foldbook import Ledger, StorageError
from foldbook.hosts import stamps, workers
from foldbook.hosts.processes import Workers
from foldbook.store import draft
from tests.support import transcripts
from tests.support.talk import user
from tests.support.transcripts import claude, write

SECRET = "sk-0123456789abcdef"


def talk(path, *texts, session="s"):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = [
        claude(f"u{n}", n and f"u{n - 1}", ("user", "assistant")[n % 2], text, sessionId=session)
        for n, text in enumerate(texts)
    ]
    return write(path, rows)


def texts(ledger, name="s"):
    return [entry.text for entry in ledger.session(name).view().entries]


def news(report):
    assert report.errors == []
    return {session.id: session.new_events > 0 for session in report.sessions}


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that have been opened."""
    names, real = set(), Path.open
    monkeypatch.setattr(Path, "open", lambda p, *a, **k: names.add(p.name) or real(p, *a, **k))
    return names


def test_an_unchanged_file_is_not_opened(stored, home, opened):
    talk(home / "a.jsonl", "hi", session="a")
    (home / "other.json").write_text("{}")
    stored.import_paths(home)
    talk(home / "b.jsonl", "hi", session="b")
    opened.clear()

    report = stored.import_paths(home)

    assert (news(report), report.skipped, opened) == ({"a": False, "b": True}, [], {"b.jsonl"})


@pytest.mark.parametrize("cause", ["parser", "rebuild", "rm", "touch"])
def test_a_file_is_read_again(stored, home, opened, monkeypatch, cause):
    file = talk(home / "s.jsonl", "hi")
    stored.import_paths(file)
    match cause:
        case "parser":
            monkeypatch.setattr(stamps, "PARSER_VERSION", stamps.PARSER_VERSION + 1)
        case "rebuild":
            stored.rebuild()
        case "rm":
            stored.remove("s", fix=True)
        case "touch":
            os.utime(file, (1, 1))
    opened.clear()

    assert news(stored.import_paths(file)) == {"s": cause == "rm"}
    assert (opened, texts(stored)) == ({"s.jsonl"}, ["hi"])


def test_a_file_that_failed_is_reported_each_time(ledger, home):
    (home / "s.jsonl").write_text("[" * 100_000)

    assert ledger.import_paths(home).errors == ledger.import_paths(home).errors != []


@pytest.mark.parametrize(
    ("variable", "folder", "records"),
    [
        (None, ".claude/projects/p", "CLAUDE"),
        (None, ".codex/sessions/2026/03/14", "CODEX"),
        (None, ".codex/archived_sessions", "CODEX"),
        (None, ".pi/agent/sessions/p", "PI"),
        ("CLAUDE_CONFIG_DIR", "moved/projects/p", "CLAUDE"),
        ("CODEX_HOME", "moved/sessions", "CODEX"),
        ("PI_CODING_AGENT_DIR", "moved/sessions/p", "PI"),
        ("PI_CODING_AGENT_SESSION_DIR", "moved", "PI"),
        ("GEMINI_CLI_HOME", "moved/.gemini/tmp/p/chats", "PI"),
        ("XDG_DATA_HOME", "moved/billion-context/sessions", "PI"),
        ("BILI_SESSIONS_DIR", "moved", "PI"),
    ],
)
def test_with_no_path_each_hosts_folder_is_read(
    ledger, home, monkeypatch, variable, folder, records
):
    (home / folder).mkdir(parents=True)
    file = write(home / folder / "rollout-1.jsonl", getattr(transcripts, records))
    talk(home / "elsewhere" / "x.jsonl", "not a host's folder", session="x")
    if variable:
        monkeypatch.setenv(variable, "~/moved")

    assert [session.path for session in ledger.import_paths().sessions] == [str(file)]


def test_with_no_agent_it_says_where_it_looked(ledger, home):
    (error,) = ledger.import_paths().errors

    assert str(home / ".claude" / "projects") in error.message


@pytest.fixture
def meanwhile(monkeypatch):
    """Runs a function between the reading of a file and its commit."""

    def arrange(act):
        commit, acts = draft.commit, [act]
        monkeypatch.setattr(draft, "commit", lambda *a: (acts and acts.pop()(), commit(*a))[1])

    return arrange


def test_a_secret_that_is_redacted_during_an_import_is_not_stored(stored, home, meanwhile):
    stored.session("other").append([user(f"key {SECRET}")])
    meanwhile(lambda: stored.redact(SECRET, fix=True))

    stored.import_paths(talk(home / "s.jsonl", f"my {SECRET}"))

    assert texts(stored) == ["my [redacted]"]


def test_text_that_is_removed_during_an_import_is_stored_again(stored, home, meanwhile):
    stored.import_paths(talk(home / "other.jsonl", "the same", session="other"))
    meanwhile(lambda: stored.remove("other", fix=True))

    stored.import_paths(talk(home / "s.jsonl", "the same"))

    assert (texts(stored), stored.verify().errors) == (["the same"], [])


def test_two_imports_of_one_file_record_it_once(stored, location, home, meanwhile):
    file = talk(home / "s.jsonl", "hi", "hello")
    with Ledger(location) as other:
        meanwhile(lambda: other.import_paths(file))

        assert news(stored.import_paths(file)) == {"s": False}
    assert (texts(stored), stored.verify().errors) == (["hi", "hello"], [])


def test_others_can_write_while_a_file_is_read(location, home):
    with Ledger(location) as other:

        def count(message):
            return len(other.session("other").append([user("now")]).messages)

        with Ledger(location, count_tokens=count) as ledger:
            ledger.import_paths(talk(home / "s.jsonl", "hi", "hello"))

            assert (texts(ledger), len(texts(other, "other"))) == (["hi", "hello"], 2)


def many_files(folder):
    """Two of them are the same session, one is broken, and two have the same unknown record."""
    write(folder / "a.jsonl", [*transcripts.CLAUDE, {"type": "hologram"}])
    for name, records in [("b", transcripts.CODEX), ("c", transcripts.PI)]:
        file = write(folder / f"{name}.jsonl", records)
        file.write_text(file.read_text().replace('"id": "s"', f'"id": "{name}"'))
    talk(folder / "d.jsonl", "hi", session="twice")
    with talk(folder / "e.jsonl", "hi", "hello", session="twice").open("a") as file:
        file.write(json.dumps({"type": "hologram"}) + "\n{cut")
    (folder / "f.jsonl").write_text("[" * 100_000)


def test_workers_give_what_one_process_gives(location, home, tmp_path, monkeypatch):
    many_files(home)
    with Ledger(tmp_path / "alone.db") as ledger:
        alone = ledger.import_paths(home), ledger.verify()
    monkeypatch.setattr(workers, "_BYTES_WORTH_A_WORKER", 1)
    monkeypatch.setattr(workers, "usable_cores", lambda: 2)
    here, real = [], workers.draft_file
    monkeypatch.setattr(workers, "draft_file", lambda *a: here.append(a[1]) or real(*a))

    with Ledger(location) as ledger:
        assert (ledger.import_paths(home), ledger.verify()) == alone
    assert len(here) < len(list(home.glob("*.jsonl")))  # the first always goes to a worker


def test_files_whose_shared_commit_fails_are_read_again_next_time(stored, home, monkeypatch):
    for name in "abc":
        talk(home / f"{name}.jsonl", "hi", session=name)
    monkeypatch.setattr(workers, "_BYTES_WORTH_A_WORKER", 1)
    monkeypatch.setattr(workers, "usable_cores", lambda: 2)

    def fail_on_the_last(storage, prepared, commit=draft.commit):
        if prepared.session_id == "c":
            raise StorageError("the disk is full")
        return commit(storage, prepared)

    with monkeypatch.context() as patch:
        patch.setattr(draft, "commit", fail_on_the_last)
        with pytest.raises(StorageError, match="full"):
            stored.import_paths(home)

    assert stored.sessions() == []
    assert [bool(session.new_events) for session in stored.import_paths(home).sessions] == [
        True
    ] * 3


@pytest.mark.parametrize("sizes", [[1] * 9, [1, 1, 1, 1, 90], [90, 1, 80, 0, 0], [0, 0, 0]])
@pytest.mark.parametrize("room", [0, 1000])
def test_each_file_is_drafted_once_and_given_in_order(ledger, monkeypatch, sizes, room):
    files, begun = {Path(str(n)): size for n, size in enumerate(sizes)}, []
    monkeypatch.setattr(workers, "_BYTES_AHEAD", room)
    monkeypatch.setattr(workers, "_storage_at", str)
    monkeypatch.setattr(workers, "draft_file", lambda _, path, *__: begun.append(path) or path)

    class OneThread(ThreadPoolExecutor):
        def __len__(self):
            return 1

    with OneThread(1) as pool:
        schedule = workers._Schedule(pool, ledger._storage, files, int, "me")
        assert list(map(schedule.result_of, files)) == list(files)
    assert sorted(begun) == list(files)


def test_an_import_loads_only_what_its_news_needs(home, tmp_path):
    script = (
        "import sys, foldbook\n"
        "foldbook.Ledger(sys.argv[1]).import_paths(sys.argv[2])\n"
        "print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, tmp_path / "ledger.db", talk(home / "s.jsonl", "hi")]

    def heavy_modules():
        ran = subprocess.run(command, capture_output=True, text=True, check=True)
        return set(re.findall(r"foldbook\.hosts\.(\w+\.parser|\w+\.store|writer)\b", ran.stdout))

    assert (heavy_modules(), heavy_modules()) == ({"claude_code.parser", "writer"}, set())


SCRIPT = """
import os, sys, threading, foldbook, foldbook.hosts.workers as workers
print("started", flush=True)
workers._BYTES_WORTH_A_WORKER, workers.usable_cores = 1, lambda: 2
os.chdir(sys.argv[2])

def work():
    threading.main_thread().join()
    print(len(foldbook.Ledger(sys.argv[1]).import_paths(".").sessions))

threading.Thread(target=work).start()
"""


def test_workers_run_neither_the_script_nor_anything_in_the_current_folder(home, tmp_path):
    many_files(home)
    for module in ("signal", "pickle", "foldbook"):
        (home / f"{module}.py").write_text("open('ran', 'w')")
    (tmp_path / "script.py").write_text(SCRIPT)

    command = [sys.executable, tmp_path / "script.py", tmp_path / "ledger.db", home]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)

    assert (ran.stdout, ran.stderr, (home / "ran").exists()) == ("started\n5\n", "", False)


def test_a_worker_that_dies_leaves_its_jobs_to_the_caller():
    with closing(Workers(1)) as pool:
        assert pool.submit(abs, -1).result() == 1
        jobs = [pool.submit(os._exit, 1), pool.submit(abs, -2)]

        assert [job.result() for job in jobs] == [None, None]
        assert pool.submit(abs, -3).result() is None


def test_watching_reports_only_news(ledger, home):
    talk(home / ".claude/projects/p/quiet.jsonl", "hi", session="quiet")
    file = talk(home / ".claude/projects/p/s.jsonl", "hi")
    stop = threading.Event()
    reports = ledger.watch(stop=stop)
    assert news(next(reports)) == {"quiet": True, "s": True}

    threading.Timer(0.3, lambda: talk(file, "hi", "hello")).start()

    assert (news(next(reports)), texts(ledger)) == ({"s": True}, ["hi", "hello"])
    stop.set()
    assert list(reports) == []
