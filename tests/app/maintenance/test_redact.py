import io
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import zstandard

from foldbook import InvalidInput, Ledger, StorageError
from tests.support import bili
from tests.support.sql import sql, stored_text
from tests.support.story import all_views
from tests.support.talk import (
    DIALECTS,
    assistant,
    chat,
    exchange,
    pairing_fault,
    refs,
    states,
    user,
)
from tests.support.transcripts import claude, write

SECRET = 'pä55"w0rd/9f3k'


def leaky():
    call, result = exchange("openai-chat", "c1", output=f"KEY={SECRET}")
    call["tool_calls"][0]["function"]["arguments"] = json.dumps({"key": SECRET})
    return [user(f"use {SECRET}"), call, result, assistant("done"), user(f"again, {SECRET}")]


def is_stored(location):
    return "9f3k" in stored_text(location)


@pytest.fixture
def leaked(stored):
    session = stored.session("s", title=f"About {SECRET}")
    session.sync(leaky(), system=f"The key is {SECRET}")
    session.fold("m1", "m3", f"Used {SECRET}.", topic=SECRET)
    session.fork("fork")
    stored.session("clean").append(chat(2))
    return session


def test_a_dry_run_says_where_it_is_and_changes_nothing(stored, location, leaked):
    version = leaked.version

    report = stored.redact(SECRET)

    places = {"title", "system", "m00001", "m00002", "m00003", "m00005", "b1"}
    assert {(p.session, p.ref) for p in report.found} == {
        (s, ref) for s in ("s", "fork") for ref in places
    }
    assert (leaked.version, is_stored(location)) == (version, True)


def test_it_is_gone_from_every_session_and_version_and_the_chain_holds(stored, location, leaked):
    with Ledger(location) as running:
        running.session("s").view()
        stored.redact(SECRET, fix=True)
        export = io.StringIO()
        running.export(export)

        seen = [all_views(running.session(name)) for name in ("s", "fork")]
        seen += [running.sessions(), list(leaked.replay()), leaked.report(), export.getvalue()]
        seen += [all_views(leaked.fork("early fork", at=3))]
    assert "9f3k" not in str(seen)
    assert (is_stored(location), stored.verify().ok, states(leaked)) == (
        False,
        True,
        {"b1": "active"},
    )
    assert json.loads(leaked.expand("b1")[1]["tool_calls"][0]["function"]["arguments"]) == {
        "key": "[redacted]"
    }
    assert [hit.ref for hit in leaked.search("use [redacted]")] == ["m00001"]


def test_no_copy_is_left_in_free_pages_or_the_write_ahead_log(text_table, ledger, session):
    session.append(leaky())
    packs = [data for (data,) in sql(ledger.location, f"SELECT data FROM {text_table}")]
    assert packs

    ledger.redact(SECRET, fix=True)

    files = b"".join(file.read_bytes() for file in Path(ledger.location).parent.glob("ledger.db*"))
    assert not any(data[20:60] in files for data in packs)


def test_a_host_that_sends_it_again_does_not_bring_it_back(stored, location, leaked):
    old_view = leaked.view().messages
    stored.redact(SECRET, fix=True)
    before = leaked.view()
    repackaged = [user([{"type": "text", "text": f"use {SECRET}"}])]

    for history in (leaky(), old_view, before.messages):
        assert leaked.sync(history, system=f"The key is {SECRET}").version == before.version
    assert stored.session("new").sync(leaky()).messages[0] == user("use [redacted]")
    assert stored.session("newer").sync(repackaged).entries[0].text == "use [redacted]"
    assert (is_stored(location), stored.verify().ok) == (False, True)


def test_a_second_import_does_not_bring_it_back(stored, location, tmp_path):
    messages = [*bili.rows(3), bili.row("leak", SECRET)]
    store = bili.save(
        tmp_path / "store", messages=messages, blocks=[bili.OWN | {"summary": SECRET}]
    )
    stored.import_paths(store)
    stored.redact(SECRET, fix=True)

    assert [imported.new_events for imported in stored.import_paths(store).sessions] == [0]
    assert not is_stored(location)


def test_two_secrets_in_one_message_can_go_one_after_the_other(stored, location):
    history = [user(f"first-secret and {SECRET}")]
    stored.session("s").sync(history)

    stored.redact("first-secret", fix=True)
    stored.redact(SECRET, fix=True)

    for name in ("s", "new"):
        assert stored.session(name).sync(history).messages == [user("[redacted] and [redacted]")]
    assert (is_stored(location), stored.verify().ok) == (False, True)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_ref_loses_its_content_and_keeps_its_shape(ledger, session, dialect):
    view = session.append([user("go"), *exchange(dialect, "c1", output=SECRET)])

    for ref in refs(view)[1:]:
        ledger.redact_ref("s", ref, fix=True)

    messages = session.view().messages
    assert (pairing_fault(messages), is_stored(ledger.location)) == (None, False)
    assert "a.py" not in json.dumps(messages)


def test_text_that_cannot_be_erased_is_reported(ledger, session):
    session.append(chat(1))
    session.pin("m1", reason="it has sk-12345")

    (problem,) = ledger.redact("sk-12345", fix=True).errors

    assert (problem.session, problem.version) == ("s", 3)


@pytest.mark.parametrize("secret", ["", "abc", "    ", "redact"])
def test_a_secret_that_would_match_everything_is_refused(ledger, secret):
    with pytest.raises(InvalidInput, match="at least 4"):
        ledger.redact(secret, fix=True)


def test_a_title_made_from_a_prompt_keeps_no_part_of_its_secret(ledger, tmp_path):
    secret = "correct horse\nbattery staple 9f3k"
    write(tmp_path / "s.jsonl", [claude("u1", None, "user", "x" * 60 + f" {secret}")])
    ledger.import_paths(tmp_path / "s.jsonl")

    ledger.redact(secret.replace("\n", "\r\n"), fix=True)

    assert ledger.sessions()[0].title == "x" * 60 + " [redacted]"


def test_a_reply_that_grows_in_its_transcript_stays_redacted(ledger, tmp_path):
    records = [claude("u1", None, "user"), claude("a1", "u1", "assistant", SECRET, reply="r")]
    ledger.import_paths(write(tmp_path / "s.jsonl", records))
    ledger.redact(SECRET, fix=True)

    write(tmp_path / "s.jsonl", [*records, claude("a2", "a1", "assistant", reply="r")])
    added = [ledger.import_paths(tmp_path / "s.jsonl").sessions[0].new_events for _ in range(2)]

    assert (added, is_stored(ledger.location)) == ([1, 0], False)
    assert ledger.session("s").view().entries[1].text == "[redacted]\na2"


def test_a_later_export_erases_it_in_a_mirror(stored, location, tmp_path):
    with Ledger(tmp_path / "source.db") as source:
        source.session("s").append(leaky())
        stored.session("also here").append(leaky())
        for _ in ("before", "after"):
            source.export(tmp_path / "export.jsonl")
            stored.import_paths(tmp_path / "export.jsonl")
            source.redact(SECRET, fix=True)

        assert (is_stored(location), stored.verify().ok) == (False, True)
        assert stored.verify("s").sessions == source.verify("s").sessions


def test_instructions_do_not_come_back_in_other_packaging(stored, location, leaked):
    stored.redact(SECRET, fix=True)

    view = leaked.sync(leaky(), system=[{"type": "text", "text": f"The key is {SECRET}"}])

    assert (view.system[0]["text"], is_stored(location)) == ("The key is [redacted]", False)


def test_a_damaged_body_stops_no_redaction(text_table, ledger, session):
    session.append([user(SECRET)])
    ((pack, data),) = sql(ledger.location, f"SELECT id, data FROM {text_table}")
    cut = zstandard.compress(zstandard.decompress(data)[:-1])
    sql(ledger.location, f"UPDATE {text_table} SET data = ? WHERE id = ?", cut, pack)

    ledger.redact(SECRET, fix=True)

    assert not is_stored(ledger.location)


def test_a_structured_result_loses_its_keys_and_numbers_too(ledger, session):
    session.append(
        [{"role": "tool", "tool_call_id": "c", "content": {"name": "9f3k", "pin": 1234}}]
    )

    ledger.redact_ref("s", "m1", fix=True)

    assert session.view().messages == [
        {"role": "tool", "tool_call_id": "c", "content": "[redacted]"}
    ]


def call_with(arguments, call_id="c"):
    function = {"name": "sh", "arguments": arguments}
    return {"role": "assistant", "tool_calls": [{"id": call_id, "function": function}]}


def arguments_in(session, ref):
    return session.message(ref).body["tool_calls"][0]["function"]["arguments"]


def all_escaped(text):
    units = text.encode("utf-16-be")
    return "".join(f"\\u{units[i : i + 2].hex().upper()}" for i in range(0, len(units), 2))


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize(
    "spell",
    [
        lambda text: json.dumps(text)[1:-1],
        lambda text: json.dumps(text, ensure_ascii=False)[1:-1].replace("&", "\\u0026"),
        lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
        all_escaped,
    ],
)
def test_search_and_redaction_see_through_any_json_escape(ledger, session, spell, depth):
    secret = 'a&b/"ü🙂\\9f3k'
    arguments = f'{{"cmd": "use {spell(secret)} now"}}'
    for _ in range(depth - 1):
        arguments = json.dumps({"inner": arguments})
    session.append(
        [call_with(arguments), {"role": "tool", "tool_call_id": "c", "content": arguments}]
    )

    assert [hit.ref for hit in ledger.search(secret)] == ["m00002", "m00001"]
    ledger.redact(secret, fix=True)

    for text in (arguments_in(session, "m1"), session.message("m2").text):
        value = json.loads(text)
        while "inner" in value:
            value = json.loads(value["inner"])
        assert value == {"cmd": "use [redacted] now"}


@pytest.mark.parametrize(
    ("arguments", "secret", "expected"),
    [
        ('{"card": 41111111, "n": 2}', "41111111", {"card": "[redacted]", "n": 2}),
        ('{"a": "x\\name1", "n": 2}', "name1", {"redacted": '{"a": "x\\[redacted]", "n": 2}'}),
        ('{"user": "u", "pw": "p"}', '"u", "pw"', {"redacted": '{"user": [redacted]: "p"}'}),
    ],
)
def test_arguments_stay_valid_json(ledger, session, arguments, secret, expected):
    session.append([call_with(arguments)])

    ledger.redact(secret, fix=True)

    assert json.loads(arguments_in(session, "m1")) == expected


def test_ids_and_media_keep_what_only_happens_to_match(ledger, session):
    image = {"type": "image", "source": {"type": "base64", "data": "QUJD4711QUJD"}}
    use = {"type": "tool_use", "id": "toolu_4711", "name": "t", "input": {"id": "4711"}}
    session.append([user([image]), assistant([use])])

    report = ledger.redact("4711", fix=True)

    assert session.view().messages == [
        user([image]),
        assistant([use | {"input": {"id": "[redacted]"}}]),
    ]
    assert "in an id" in report.errors[0].message


def test_a_message_that_comes_again_under_another_id_keeps_that_id(ledger):
    said = {"id": "msg_1", "role": "user", "content": f"use {SECRET}"}
    ledger.session("one").append([said])
    ledger.redact(SECRET, fix=True)

    view = ledger.session("two").append([said | {"id": "msg_2"}])

    assert view.messages == [{"id": "msg_2", "role": "user", "content": "use [redacted]"}]


def test_the_secret_is_not_stored_again_in_new_text(stored, location, leaked, tmp_path):
    stored.redact(SECRET, fix=True)
    stored.export(tmp_path / "export.jsonl")
    with Ledger(tmp_path / "restored.db") as restored, Ledger(location) as other:
        restored.import_paths(tmp_path / "export.jsonl")
        for ledger, where in ((other, location), (restored, restored.location)):
            session = ledger.session("new")
            for minute in range(3):
                prompt = {"role": "system", "content": f"10:0{minute}, key {SECRET}."}
                history = [prompt, user("go"), call_with(json.dumps({"new": SECRET}))]
                view = session.sync(history, system=f"{minute} {SECRET}")
            session.fold("m2", "m2", f"Still {SECRET}")

            assert view.messages[0]["content"] == "10:02, key [redacted]."
            assert session.sync(history).recorded == []
            assert (is_stored(where), ledger.verify().ok) == (False, True)
    assert "9f3k" not in (tmp_path / "export.jsonl").read_text()


def test_text_that_only_begins_like_the_secret_stays(ledger, session):
    session.append([user("sk-live-1234")])
    ledger.redact("sk-live-1234", fix=True)

    assert session.append([user("sk-live-1235")]).entries[-1].text == "sk-live-1235"


def test_a_redaction_is_no_activity(tmp_path):
    with Ledger(tmp_path / "l.db", clock=lambda: datetime(2020, 1, 1, tzinfo=UTC)) as then:
        then.session("s").append([user(SECRET), user("private")])
    with Ledger(tmp_path / "l.db") as now:
        now.redact(SECRET, fix=True)
        now.redact_ref("s", "m2", fix=True)

        assert now.remove(older_than=timedelta(days=90)).sessions == ["s"]


def test_a_failure_to_clear_the_files_is_a_warning_on_a_committed_change(
    ledger, session, monkeypatch
):
    def fail():
        raise StorageError("a reader keeps the old pages.")

    session.append([user(SECRET), user("private")])
    monkeypatch.setattr(ledger._storage.db, "reclaim", fail)

    reports = [
        ledger.redact(SECRET, fix=True),
        ledger.redact_ref("s", "m2", fix=True),
        ledger.remove("s", fix=True),
    ]

    assert [report.warnings for report in reports] == [["a reader keeps the old pages."]] * 3
