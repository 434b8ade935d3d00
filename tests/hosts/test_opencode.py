"""opencode's exports and database, made up after the shapes that it writes."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from foldbook import InvalidInput
from foldbook.hosts.opencode import HOST, database
from foldbook.hosts.readonly import ReadOnlyDatabase
from tests.support.programs import output_of, python

START = 1_773_478_800_000
QUESTION = "What did we do so far?"
TOKENS = {"input": 10, "output": 5, "reasoning": 2, "cache": {"read": 100, "write": 20}}
SCHEMA = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE session (id, parent_id, title, directory, revert, time_created, time_updated);
    CREATE TABLE message (id PRIMARY KEY, session_id, time_created, data);
    CREATE TABLE part (id PRIMARY KEY, message_id, session_id, data);
    CREATE TABLE event (aggregate_id, seq INTEGER PRIMARY KEY, type, data);
    CREATE TABLE credential (value);
    INSERT INTO credential VALUES ('a made-up key');
"""


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def tool(call_id, **state):
    state = {"status": "completed", "input": {}} | state
    return {"type": "tool", "callID": call_id, "tool": "bash", "state": state}


def message(key, *parts, **info):
    """`u1` is a prompt and `a2` a reply. The number is its second."""
    time = {"created": START + 1000 * int(key[1:])}
    reply = {"role": "assistant", "modelID": "one", "tokens": TOKENS, "finish": "stop"}
    info = {"id": key, "time": time} | (reply if key[0] == "a" else {"role": "user"}) | info
    numbered = enumerate(parts or [text(key)])
    return {"info": info, "parts": [part | {"id": f"{key}-{n}"} for n, part in numbered]}


def talk(*keys):
    return [message(key) for key in keys]


def compaction(second, **part):
    question = message(f"u{second}", {"type": "compaction", **part})
    return [question, message(f"a{second + 1}", summary=True, parentID=f"u{second}")]


class Store:
    """Writes rows and events together, as opencode does."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.path = folder, folder / "opencode.db"
        self.db = sqlite3.connect(self.path, isolation_level=None)
        self.db.executescript(SCHEMA)
        row = ["ses_1", None, "A title", "/work", None, START, START]
        self.db.execute("INSERT INTO session VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def add(self, *messages):
        for one in messages:
            key, created = one["info"]["id"], one["info"]["time"]["created"]
            row = [key, created, json.dumps(one["info"])]
            self.db.execute("INSERT INTO message VALUES (?, 'ses_1', ?, ?)", row)
            self.db.execute("UPDATE session SET time_updated = ?", [created])
            self.log("message.updated.1", info=one["info"])
            for part in one["parts"]:
                row = [part["id"], key, json.dumps(part)]
                self.db.execute("INSERT INTO part VALUES (?, ?, 'ses_1', ?)", row)
                self.log("message.part.updated.1", part=part | {"messageID": key}, time=created)

    def remove(self, *keys):
        for key in keys:
            self.db.execute("DELETE FROM message WHERE id = ?", [key])
            self.db.execute("DELETE FROM part WHERE message_id = ?", [key])
            self.log("message.removed.1", messageID=key)

    def log(self, kind, **data):
        self.db.execute("INSERT INTO event VALUES ('ses_1', NULL, ?, ?)", [kind, json.dumps(data)])


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "opencode")
    with closing(store.db):
        yield store


@pytest.fixture
def export(tmp_path):
    def write(*messages, **info):
        path = tmp_path / "export.json"
        path.write_text(json.dumps({"info": {"id": "ses_1", **info}, "messages": messages}))
        return path

    return write


def imported(ledger, path):
    report = ledger.import_paths(path)
    assert (report.errors, report.skipped) == ([], [])
    assert ledger.import_paths(path).sessions[0].new_events == 0
    return ledger.session("ses_1")


def seen(session):
    return [entry.text for entry in session.view().entries]


def parts_sent(session, n=None):
    request = session.request(n or len(session.requests()))
    return [part for entry in request.entries for part in entry.parts]


def sent(session, n=None):
    return [part.text for part in parts_sent(session, n)]


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


@pytest.mark.parametrize(("total", "output"), [(137, 7), (135, 5)], ids=["apart", "within"])
def test_a_request_has_its_model_and_all_its_tokens(ledger, export, total, output):
    reply = message("a2", tokens=TOKENS | {"total": total}, cost=0.25)

    (request,) = imported(ledger, export(message("u1"), reply)).requests()

    assert (request.model, request.cost, request.exact) == ("one", 0.25, False)
    assert (request.input_tokens, request.cached_tokens, request.output_tokens) == (
        130,
        100,
        output,
    )


def test_results_follow_all_calls_and_every_call_gets_one(ledger, export):
    calls = [
        tool("c1", output="done"),
        tool("c2", status="running"),
        tool(
            "c3", status="error", error="Aborted", metadata={"interrupted": True, "output": "hal"}
        ),
        tool("c4", output="old", time={"compacted": START + 2500}),
    ]

    session = imported(ledger, export(message("u1"), message("a2", *calls), message("a3")))

    assert sent(session) == [
        *("u1", "{}", "{}", "{}", "{}", "done"),
        *("[Tool execution was interrupted]", "hal", "[Old tool result content cleared]"),
    ]


def test_thinking_goes_to_another_model_as_text(ledger, export):
    thought = message("a2", {"type": "reasoning", "text": "hm"})

    session = imported(
        ledger, export(message("u1"), thought, message("a3", modelID="two"), message("a4"))
    )

    assert [parts_sent(session, n)[1].kind for n in (2, 3)] == ["text", "thinking"]


def test_a_tail_that_reaches_over_a_compaction_is_sent_with_it(ledger, export):
    first, second = compaction(5, tail_start_id="u3"), compaction(8, tail_start_id="u3")

    session = imported(
        ledger,
        export(*talk("u1", "a2", "u3", "a4"), *first, message("u7"), *second, message("a10")),
    )

    assert sent(session) == [QUESTION, "a9", "u3", "a4", QUESTION, "a6", "u7"]


def test_a_summary_after_a_failed_compaction_hides_nothing(ledger, export):
    question, _ = compaction(2)
    failed = message("a3", summary=True, parentID="u2", error={"name": "APIError"})
    late = message("a5", summary=True, parentID="u4")

    session = imported(
        ledger, export(message("u1"), question, failed, message("u4"), late, *talk("u6", "a7"))
    )

    assert sent(session) == ["u1", QUESTION, "u4", "a5", "u6"]
    assert session.blocks() == []


def test_a_command_keeps_its_prompt_and_is_no_request(ledger, export):
    command = message("u1", {"type": "subtask", "prompt": "count the keys"})
    run = message("a2", tool("c1", output="three"), tokens={"input": 0, "output": 0})

    session = imported(ledger, export(command, run, message("a3")))

    assert seen(session)[0] == "count the keys"
    assert sent(session, 1) == ["The following tool was executed by the user", "{}", "three"]


def test_what_opencode_wrote_is_marked_and_is_not_the_title(ledger, export):
    note = text("a note", synthetic=True)
    messages = message("u1", note), message("u2", text("typed"), note), message("a3")

    session = imported(ledger, export(*messages, title="New session - 2026-03-14T09:00:00.000Z"))

    assert [part.injected for part in parts_sent(session)] == [True, False, True]
    assert ledger.sessions()[0].title.startswith("typed")


def test_a_reply_keeps_its_place_ahead_of_a_prompt_typed_before_it_began(ledger, store):
    store.add(message("u1"), message("a2", finish=None, tokens=None) | {"parts": []}, message("u3"))
    imported(ledger, store.folder)
    store.db.execute("DELETE FROM message WHERE id = 'a2'")
    store.add(*talk("a2", "a4"))

    session = imported(ledger, store.folder)

    assert seen(session) == ["u1", "a2", "u3", "a4"]
    assert sent(session) == ["u1", "a2", "u3"]


def test_a_reply_that_never_began_is_not_sent(ledger, export):
    silent = message("a2", finish=None, tokens=None) | {"parts": []}

    session = imported(ledger, export(message("u1"), silent, *talk("u3", "a4")))

    assert (seen(session), sent(session, 1)) == (["u1", "u3", "a4"], ["u1", "u3"])


def test_messages_with_one_id_are_all_kept(ledger, export):
    messages = [message(key, id="REDACTED") for key in ("u1", "a2", "a3")]

    session = imported(ledger, export(*messages))

    assert (seen(session), len(session.requests())) == (["u1", "a2", "a3"], 2)


def test_another_document_with_info_and_messages_is_not_an_export():
    assert not HOST.owns_document({"info": {"id": 7}, "messages": [{"role": "user"}]})


def test_the_database_and_an_export_are_one_session(ledger, store, export):
    messages = [*talk("u1", "a2"), *compaction(3), *talk("u5", "a6")]
    store.add(*messages)
    imported(ledger, store.folder)

    assert ledger.import_paths(export(*messages, title="A title")).sessions[0].new_events == 0
    assert ledger.sessions()[0].project == "/work"


@pytest.mark.parametrize("as_it_grows", [False, True])
def test_undone_turns_come_from_the_event_table(ledger, store, as_it_grows):
    store.add(*talk("u1", "a2", "u3", "a4"), *compaction(5), *talk("u7", "a8"))
    if as_it_grows:
        imported(ledger, store.folder)
    store.remove("u3", "a4", "u5", "a6", "u7", "a8")
    store.add(*talk("u9", "a10"))

    session = imported(ledger, store.folder)

    assert seen(session) == ["u1", "a2", "u9", "a10"]
    assert [sent(session, n) for n in (2, 3, 4)] == [
        ["u1", "a2", "u3"],
        [QUESTION, "a6", "u7"],
        ["u1", "a2", "u9"],
    ]


def test_an_undone_part_was_in_the_requests_before_the_undo(ledger, store):
    store.add(message("u1"), message("a2", text("kept"), text("cut")), *talk("u3", "a4"))
    store.remove("u3", "a4")
    store.db.execute("DELETE FROM part WHERE id = 'a2-1'")
    store.log("message.part.removed.1", messageID="a2", partID="a2-1")
    store.add(*talk("u5", "a6"))

    session = imported(ledger, store.folder)

    assert sent(session, 2) == ["u1", "kept", "cut", "u3"]
    assert sent(session, 3) == ["u1", "kept", "u5"]


def test_output_that_was_saved_aside_is_found_but_only_in_the_store(ledger, store, tmp_path):
    saved, outside = store.folder / "tool-output", tmp_path / "outside"
    saved.mkdir()
    outside.write_text("elsewhere")
    (saved / "tool_1").write_text("beginning and end")
    (saved / "tool_2").symlink_to(outside)
    paths = ["/old/home/tool-output/tool_1", "tool_2", str(outside), "../../outside"]
    calls = [tool(path, output="end", metadata={"outputPath": path}) for path in paths]
    store.add(message("u1"), message("a2", *calls), message("a3"))

    session = imported(ledger, store.folder)

    assert sent(session)[-4:] == ["end"] * 4
    assert (len(session.search("beginning")), len(session.search("elsewhere"))) == (1, 0)


def test_a_row_that_cannot_be_read_costs_only_itself(ledger, store):
    store.add(*talk("u1", "a2", "u3"))
    store.db.execute("UPDATE part SET data = '{' WHERE id = 'a2-0'")

    report = ledger.import_paths(store.folder)

    assert [note.message for note in report.skipped] == [
        "the data of part a2-0 is not a JSON object"
    ]
    assert seen(ledger.session("ses_1")) == ["u1", "u3"]


def test_a_session_is_passed_over_until_a_row_of_it_changes(ledger, store, monkeypatch):
    store.add(*talk("u1", "a2"))
    session, told, history = imported(ledger, store.path), [], database.history
    monkeypatch.setattr(database, "history", lambda *a: told.append(a[0].info.id) or history(*a))

    store.db.execute("INSERT INTO session (id) VALUES ('ses_2')")
    ledger.import_paths(store.path)
    store.db.execute("UPDATE part SET data = ? WHERE id = 'a2-0'", [json.dumps(text("a2, longer"))])
    ledger.import_paths(store.path)

    assert (told, seen(session)) == (["ses_2", "ses_1"], ["u1", "a2, longer"])


def test_the_other_files_of_a_store_need_no_note(ledger, store):
    store.add(message("u1"))
    for name in ("auth.json", "mcp-auth.json", "storage/session_diff/ses_1.json"):
        (store.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (store.folder / name).write_text("[")

    imported(ledger, store.folder)


def test_a_table_of_credentials_is_refused_even_through_a_view(store):
    store.db.execute("CREATE VIEW shown AS SELECT value FROM credential")

    with closing(ReadOnlyDatabase(store.path, ["shown"])) as database:
        for name in ("credential", "shown"):
            with pytest.raises(InvalidInput, match="prohibited"):
                database.read(lambda db, name=name: db.execute(f"SELECT * FROM {name}").fetchall())


@pytest.mark.parametrize("left", [(), ("-wal",), ("-wal", "-shm")], ids=["closed", "wal", "killed"])
def test_a_store_at_rest_is_read_whole_and_left_as_it_is(ledger, store, tmp_path, left):
    store.add(*talk("u1", "a2"))
    if not left:
        store.db.close()
    copy = tmp_path / "copy"
    copy.mkdir()
    for suffix in ("", *left):
        shutil.copy(f"{store.path}{suffix}", copy)
    before = contents(copy)

    assert seen(imported(ledger, copy)) == ["u1", "a2"]
    assert contents(copy) == before


@pytest.mark.parametrize("length", [0, 32, 3000])
def test_a_log_without_a_commit_is_left_as_it_is(ledger, store, tmp_path, length):
    store.add(message("u1"))
    store.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    store.add(message("a2"))
    copy = shutil.copytree(store.folder, tmp_path / "copy", ignore=shutil.ignore_patterns("*-shm"))
    log = copy / "opencode.db-wal"
    log.write_bytes(log.read_bytes()[:length])
    before = contents(copy)

    assert seen(imported(ledger, copy)) == ["u1"]
    assert contents(copy) == before


def test_a_store_in_use_is_read_and_left_as_it_is(store, tmp_path):
    store.add(*talk("u1", "a2", "u3"))
    store.db.execute("BEGIN")
    store.add(message("a4"))
    program = f"""
from pathlib import Path
from foldbook import Ledger
folder = Path({str(store.folder)!r})
before = {{path: path.read_bytes() for path in folder.iterdir()}}
with Ledger({str(tmp_path / "other.db")!r}) as ledger:
    ledger.import_paths(folder)
    print(*(entry.text for entry in ledger.session("ses_1").view().entries))
print(before == {{path: path.read_bytes() for path in folder.iterdir()}})
"""

    assert output_of(python(program)).split() == ["u1", "a2", "u3", "True"]


def test_a_read_without_locks_is_repeated_if_the_database_changes(store):
    store.db.close()
    titles = []

    def read_then_change(db):
        titles.append(db.execute("SELECT title FROM session").fetchone()[0])
        if len(titles) == 1:
            with closing(sqlite3.connect(store.path, isolation_level=None)) as writer:
                writer.execute("UPDATE session SET title = ?", ["long " * 5000])
        return titles[-1]

    with closing(ReadOnlyDatabase(store.path, ["session"])) as database:
        assert database.read(read_then_change).startswith("long")


def test_saved_output_can_come_after_its_session(ledger, store):
    call = tool("c1", output="end", metadata={"outputPath": "/tool-output/tool_1"})
    store.add(message("u1"), message("a2", call), message("a3"))
    imported(ledger, store.folder)
    (store.folder / "tool-output").mkdir()
    (store.folder / "tool-output/tool_1").write_text("beginning and end")

    assert len(imported(ledger, store.folder).search("beginning")) == 1
