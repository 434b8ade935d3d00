"""Files that are rewritten, or that arrive in the wrong order, end as a fresh import would."""

import json
from datetime import UTC, datetime

import pytest

from foldbook import ImportedSession, ImportReport, Ledger
from foldbook.cli.output import imports
from foldbook.hosts import telling, watching
from tests.hosts.test_codex import HEADER, numbered, save
from tests.hosts.test_importer import news, talk, texts
from tests.support.transcripts import at, claude, codex, pi, result, said, use, write

TURNS = ["u1", "a1", "u2", "a2", "u3", "a3"]


def as_codex(path, words):
    """Its messages have no ids. Each keeps its time, whatever is done to the others."""
    rows = [{"timestamp": at(1 + TURNS.index(w[:2]))} | said(w)[0] for w in words]
    return write(path, [HEADER, *rows])


def as_pi(path, words):
    ids = [w.replace(" edited", "") for w in words]
    rows = [
        {"timestamp": at(1 + TURNS.index(w[:2]))} | pi(name, parent, content=w)
        for w, name, parent in zip(words, ids, [None, *ids], strict=False)
    ]
    return write(path, [{"type": "session", "version": 3, "id": "s", "cwd": "/"}, *rows])


def sent(session):
    return [session.request(request.n).messages for request in session.requests()]


def read_again(ledger, path):
    ledger.rebuild()
    return news(ledger.import_paths(path))


REWRITES = {
    "edited prompt": ["u1 edited", *TURNS[1:]],
    "edited replies": ["u1", "a1 edited", "u2", "a2 edited", "u3", "a3"],
    "deleted line": ["u1", "a1", "a2", "u3", "a3"],
    "added line": ["u1", "a1", "a1 more", *TURNS[2:]],
    "cut short": TURNS[:3],
}


@pytest.mark.parametrize("form", [as_codex, as_pi])
@pytest.mark.parametrize("words", REWRITES.values(), ids=REWRITES)
def test_a_rewritten_file_is_the_later_state_and_its_copy_is_not(ledger, home, form, words):
    file, copy = form(home / "a.jsonl", TURNS), form(home / "copy.jsonl", TURNS)
    ledger.import_paths(file, copy)
    before = sent(ledger.session("s"))
    ledger.rebuild()

    ledger.import_paths(form(file, words))

    assert (texts(ledger), ledger.sessions()[0].title) == (words, words[0])
    assert sent(ledger.session("s"))[: len(before)] == before
    assert read_again(ledger, copy) == read_again(ledger, file) == {"s": False}
    ledger.import_paths(form(file, TURNS))
    assert (texts(ledger), ledger.verify().errors) == (TURNS, [])


def test_a_file_that_another_has_overtaken_is_only_a_copy(stored, home):
    first = as_pi(home / "a.jsonl", TURNS[:4])
    stored.import_paths(first, as_pi(home / "b.jsonl", TURNS))

    assert news(stored.import_paths(as_pi(first, TURNS[:2]))) == {"s": False}
    assert texts(stored) == TURNS


@pytest.mark.parametrize("thread", ["s", "fork"])
@pytest.mark.parametrize("lines_at_first", [None, 0, 2])
def test_a_rollout_can_come_before_the_one_it_continues(ledger, home, thread, lines_at_first):
    base = {"thread_id": "s", "end_ordinal_exclusive": 3}
    header = codex("session_meta", id=thread, history_base=base)
    later = numbered([header, *said("u3", "a3")], start=10)
    earlier = numbered([HEADER, *said("u1", "a1", "u2", "a2")])
    folder = home / "sessions"
    save(folder / "rollout-2-r.jsonl", [r | {"timestamp": at(r["ordinal"])} for r in later])
    if lines_at_first is not None:
        save(folder / "rollout-1-s.jsonl", earlier[:lines_at_first])
    ledger.import_paths(folder)
    save(folder / "rollout-1-s.jsonl", earlier)

    ledger.import_paths(folder)

    with Ledger(home / "fresh.db") as fresh:
        fresh.import_paths(folder)
        assert sent(ledger.session(thread)) == sent(fresh.session(thread))
    assert texts(ledger, thread) == ["u1", "a1", "u3", "a3"]
    assert {(info.title, info.complete) for info in ledger.sessions()} == {("u1", True)}
    assert not any(read_again(ledger, folder).values())


def test_a_fork_keeps_its_start_when_that_rollout_is_deleted(ledger, home):
    header = codex(
        "session_meta", id="f", history_base={"thread_id": "s", "end_ordinal_exclusive": 3}
    )
    base = save(home / "rollout-s.jsonl", numbered([HEADER, *said("u1", "a1")]))
    fork = save(home / "rollout-f.jsonl", numbered([header, *said("u2")], start=10))
    ledger.import_paths(fork)
    base.unlink()

    assert (read_again(ledger, fork), texts(ledger, "f")) == ({"f": False}, ["u1", "a1", "u2"])


@pytest.mark.parametrize("has_grown", [False, True])
def test_saved_output_can_come_after_its_transcript(stored, home, monkeypatch, has_grown):
    monkeypatch.setattr(telling, "SMALLEST_BOOKMARKED", 0)
    monkeypatch.setattr(telling, "TOLD_AGAIN", 0)
    saved = home / "s/tool-results/c1.txt"
    preview = "<persisted-output>\nSaved to: /tool-results/c1.txt\n\na\n</persisted-output>"
    rows = [
        claude("u1", None, "user"),
        claude("a1", "u1", "assistant", use("c1")),
        claude("t1", "a1", "user", [result("c1")[0] | {"content": preview}]),
        claude("a2", "t1", "assistant"),
        claude("u2", "a2", "user"),
        claude("a3", "u2", "assistant"),
    ]
    file = write(home / "s.jsonl", rows)
    stored.import_paths(file)
    stored.session("other").append([{"role": "user", "content": "sk-0123456789"}])
    stored.redact("sk-0123456789", fix=True)
    view = texts(stored)
    saved.parent.mkdir(parents=True)
    saved.write_text("a" * 200 + " hazelnut sk-0123456789")
    if has_grown:
        write(file, [*rows, claude("u3", "a3", "user")])

    stored.import_paths(file)

    assert (len(stored.search("hazelnut")), stored.search("sk-0123456789")) == (1, [])
    assert texts(stored)[: len(view)] == view
    assert (read_again(stored, file), stored.verify().errors) == ({"s": False}, [])


def test_watching_reports_a_bad_line_once_it_is_complete(ledger, home, monkeypatch):
    file = talk(home / "s.jsonl", "hi")

    def changes(*_):
        for more in ('{"half', "\n", "\n"):
            file.write_text(file.read_text() + more)
            yield

    monkeypatch.setattr(watching, "_changes", changes)

    _, report = ledger.watch(home)

    assert imports.news(report).warnings == [f"Skipped: {file}:2: it is not valid JSON."]


def test_watching_goes_on_after_an_error_and_reports_it_once(ledger, home, monkeypatch):
    (home / "s.jsonl").write_text("[" * 100_000)
    monkeypatch.setattr(watching, "_changes", lambda *_: range(2))

    assert [len(report.errors) for report in ledger.watch(home)] == [1]


@pytest.mark.parametrize(
    "records",
    [
        [{"id": "s", "timestamp": at(0), "instructions": None}, said("u1")[0]["payload"]],
        [
            {"sessionId": "s", "projectHash": "p", "startTime": at(0)},
            {"id": "u1", "type": "user", "content": "u1"},
        ],
    ],
    ids=["codex", "gemini-cli"],
)
def test_a_record_with_no_time_has_the_headers(ledger, home, records):
    (home / "s.jsonl").write_text("\n".join(map(json.dumps, records)))

    ledger.import_paths(home)

    assert [hit.at for hit in ledger.search("u1")] == [datetime(2026, 3, 14, 9, tzinfo=UTC)]


def test_a_session_with_two_files_has_one_line():
    files = [ImportedSession("s", 2, "codex", "a"), ImportedSession("s", 3, "codex", "b")]

    (line,) = imports.news(ImportReport(files)).lines

    assert line[-1] == "  codex  5 new events"
