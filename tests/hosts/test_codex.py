"""Codex rollouts, made up here: their requests, and what the host changes while sending."""

import json

import pytest

from foldbook import Ledger
from foldbook.hosts.codex import HOST
from foldbook.hosts.codex.repairs import truncated
from tests.support.transcripts import codex, item, rollback, said, write

HEADER = codex("session_meta", id="s", cwd="/work/mill", base_instructions={"text": "Be brief."})
LABELS = "internal_chat_message_metadata_passthrough"


def turn(model="small"):
    return codex("turn_context", model=model)


def call(call_id, kind="function_call"):
    return codex("response_item", type=kind, call_id=call_id, name="run", arguments="{}")


def output(call_id, text, **metadata):
    record = codex("response_item", type="function_call_output", call_id=call_id, output=text)
    return record | {"metadata": metadata}


def tokens(count):
    return {"input_tokens": count, "cached_input_tokens": count // 2, "output_tokens": 3}


def usage(count):
    return codex("token_usage_record", response_id=f"r{count}", model="small", usage=tokens(count))


def token_count(last, total):
    info = {"last_token_usage": tokens(last), "total_token_usage": tokens(total)}
    return codex("event_msg", type="token_count", info=info)


def labelled(role, *pairs):
    content = [{"type": "input_text", "text": text} for _, text in pairs]
    labels = {LABELS: {"content_item_kinds": [label for label, _ in pairs]}}
    return codex("response_item", type="message", role=role, content=content, **labels)


def noted(records, **metadata):
    return [record | {"metadata": metadata} for record in records]


def from_agent(text):
    content = [{"type": "input_text", "text": text}]
    return codex("response_item", type="agent_message", author="/root/a", content=content)


def numbered(records, start=0):
    return [
        record | {"ordinal": n, "timestamp": f"2026-03-14T09:00:{n:02}Z"}
        for n, record in enumerate(records, start)
    ]


def save(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def texts(entries):
    return [entry.text for entry in entries]


def sent(session):
    return [texts(session.request(request.n).entries) for request in session.requests()]


def inputs(session):
    return [request.input_tokens for request in session.requests()]


@pytest.fixture
def load(ledger, tmp_path):
    def load(*records, header=HEADER):
        report = ledger.import_paths(write(tmp_path / "rollout.jsonl", [header, *records]))
        assert (report.errors, report.skipped) == ([], [])
        return ledger.session("s")

    return load


def test_a_request_has_the_history_before_its_reply_and_the_counts_after_it(ledger, load):
    session = load(
        *(turn(), *said("u1", "a1"), call("c1"), usage(100), output("c1", "done")),
        *(token_count(100, 100), *said("a2"), usage(120), token_count(120, 220)),
        *(turn("large"), *said("u2", "a3")),
    )

    assert [
        (r.model, r.input_tokens, r.cached_tokens, r.output_tokens) for r in session.requests()
    ] == [("small", 100, 50, 3), ("small", 120, 60, 3), ("large", None, None, None)]
    assert [len(entries) for entries in sent(session)] == [1, 4, 6]
    assert (session.request(1).system, ledger.sessions()[0].project) == ("Be brief.", "/work/mill")


@pytest.mark.parametrize(
    "records",
    [
        [call("c1"), token_count(10, 10), output("c1", "x"), *said("a1"), token_count(20, 30)],
        [call("c1"), output("c1", "x"), token_count(10, 10), *said("a1"), token_count(20, 30)],
        [
            *(token_count(10, 10), call("c1"), output("c1", "x")),
            *(turn(), token_count(10, 10), token_count(20, 30), *said("a1")),
        ],
    ],
    ids=["before the output", "after the output", "before the reply"],
)
def test_a_token_count_event_finds_its_request_wherever_it_is_written(load, records):
    assert inputs(load(*said("u1"), turn(), *records)) == [10, 20]


def test_a_count_that_is_only_repeated_is_not_given_to_an_interrupted_request(load):
    first = [*said("u1", "a1"), token_count(10, 10)]

    assert inputs(load(*first, *said("u2", "a2"), token_count(10, 10))) == [10, None]


def test_a_retry_after_a_broken_stream_is_a_request_of_its_own(load):
    session = load(
        *said("u1"),
        *noted(said("a1"), sampled_through_sequence=1),
        *noted(said("a2", "a3"), sampled_through_sequence=2),
        usage(10),
    )

    assert (sent(session), inputs(session)) == ([["u1"], ["u1", "a1"]], [None, 10])


def test_a_reviewers_findings_and_a_parents_replies_are_no_requests_of_this_thread(load):
    inherited = noted(said("u1", "a1"), inherited_user_message=True)

    assert load(*inherited, *said("<user_action>review</user_action>", "a2")).requests() == []


def test_a_compaction_by_the_server_is_a_request_that_ends_in_a_trigger(load):
    history = [item("user", "u1"), {"type": "compaction", "encrypted_content": "gA"}]
    session = load(
        *(*said("u1", "a1"), usage(10), usage(20)),
        *(codex("compacted", replacement_history=history), *said("u2", "a2"), usage(5)),
    )

    assert inputs(session) == [10, 20, 5]
    assert session.request(2).messages[-1] == {"type": "compaction_trigger"}
    assert sent(session)[2] == ["u1", "[encrypted]", "u2"]


def test_instructions_among_the_items_are_not_sent_a_second_time(load):
    instructions = labelled("developer", ("model.base_instructions", "Be brief."))
    compacted = codex("compacted", message="summary", replacement_history=[])
    session = load(instructions, *said("u1", "a1"), compacted, *said("u2", "a2"))

    assert [session.request(n).system or None for n in (1, 2)] == [None, "Be brief."]


def test_a_long_output_is_whole_in_the_view_and_cut_in_requests(load):
    long = output("c1", "abcd" + "-" * 40 + "wxyz", fallback_token_limit_override=2)
    session = load(*said("u1"), call("c1"), long, *said("a1"))

    assert sent(session)[1][-1] == "abcd…10 tokens truncated…wxyz"
    assert session.view().entries[2].text == long["payload"]["output"]


def test_text_blocks_share_the_limit_and_a_character_is_never_split():
    def text(words):
        return {"type": "input_text", "text": words}

    image = {"type": "input_image", "image_url": "data:,"}

    assert truncated([text("abc"), text("aééééb"), image, text("late")], 2) == [
        text("abc"),
        text("a…2 tokens truncated…b"),
        image,
        text("[omitted 1 text items ...]"),
    ]


def test_a_call_is_sent_as_aborted_until_it_has_an_output(load):
    session = load(*said("u1"), call("c1"), *said("u2", "a1"), output("c1", "late"), *said("a2"))

    assert sent(session)[1:] == [
        ["u1", "run({})", "aborted", "u2"],
        ["u1", "run({})", "u2", "a1", "late"],
    ]
    assert "aborted" not in texts(session.view().entries)


@pytest.mark.parametrize(
    ("first", "injected"),
    [
        (labelled("user", ("plugins.list", "A list.")), [True]),
        (labelled("user", ("unknown", "<app_context>"), ("unknown", "<new>x</new>")), [True, True]),
        (said("<recommended_plugins>")[0], [True]),
        (from_agent("Done."), [True]),
    ],
)
def test_what_codex_wrote_is_marked_and_is_not_the_title(ledger, load, first, injected):
    entries = load(first, *said("u1")).view().entries

    assert [[part.injected for part in entry.parts] for entry in entries] == [injected, [False]]
    assert ledger.sessions()[0].title == "u1"


def test_a_label_outweighs_how_the_text_begins(load):
    typed = labelled("user", ("user.text", "<my_context> is broken"), ("user.text", "</image>"))

    assert [part.injected for part in load(typed).view().entries[0].parts] == [False, True]


def test_an_agents_message_begins_a_turn(load):
    session = load(*said("u1", "a1"), from_agent("Done."), *said("a2"), rollback(1))

    assert texts(session.view().entries) == ["u1", "a1"]


def test_a_sub_agent_has_its_parent_and_goes_by_its_name(ledger, load):
    header = codex("session_meta", id="s", parent_thread_id="p", agent_path="/root/tester")
    load(from_agent("A task."), header=header)

    assert [(info.parent, info.title) for info in ledger.sessions()] == [("p", "/root/tester")]


def test_the_last_name_in_the_index_is_the_title(ledger, tmp_path):
    home = tmp_path / "home"
    renamed = codex("event_msg", type="thread_name_updated", thread_id="s", thread_name="First")
    save(home / "sessions/2026/03/14/rollout-s.jsonl", [HEADER, *said("u1"), renamed])
    titles = []
    for names in ([], ["First", "Second"]):
        save(home / "session_index.jsonl", [{"id": "s", "thread_name": name} for name in names])
        assert ledger.import_paths(home).skipped == []
        titles.append(ledger.sessions()[0].title)

    assert titles == ["First", "Second"]


@pytest.mark.parametrize(("end", "left"), [(3, ["u1", "a1"]), (None, [])])
def test_a_revert_shows_before_anything_more_is_said(ledger, tmp_path, end, left):
    folder = tmp_path / "home/sessions"
    save(folder / "rollout-1-s.jsonl", numbered([HEADER, *said("u1", "a1", "u2", "a2")]))
    base = end and {"thread_id": "s", "end_ordinal_exclusive": end}
    header = codex("session_meta", id="s", history_base=base)
    save(folder / "rollout-2-s_r.jsonl", numbered([header], start=10))

    for _ in range(2):
        report = ledger.import_paths(folder)
        assert (report.skipped, texts(ledger.session("s").view().entries)) == ([], left)
    assert {session.new_events for session in report.sessions} == {0}


def test_requests_after_a_revert_are_added_to_those_before_it(ledger, tmp_path):
    folder = tmp_path / "home/sessions"
    save(folder / "rollout-1-s.jsonl", numbered([HEADER, *said("u1", "a1", "u2", "a2")]))
    base = {"thread_id": "s", "end_ordinal_exclusive": 3}
    header = codex("session_meta", id="s", history_base=base)
    save(folder / "rollout-2-s_r.jsonl", numbered([header, *said("u3", "a3")], start=10))

    ledger.import_paths(folder)

    assert sent(ledger.session("s")) == [["u1"], ["u1", "a1", "u2"], ["u1", "a1", "u3"]]


def test_a_base_is_not_read_through_a_link_out_of_the_store(ledger, tmp_path):
    outside = save(tmp_path / "outside.jsonl", numbered([HEADER, *said("u1")]))
    header = codex(
        "session_meta", id="f", history_base={"thread_id": "s", "end_ordinal_exclusive": 2}
    )
    fork = save(tmp_path / "home/sessions/rollout-f.jsonl", [header, *said("u2")])
    fork.with_name("rollout-s.jsonl").symlink_to(outside)

    (note,) = ledger.import_paths(fork).skipped

    assert "rollout s, which was not found" in note.message
    assert texts(ledger.session("f").view().entries) == ["u2"]


def test_a_growing_file_ends_with_the_requests_of_one_import(load, tmp_path):
    compacted = codex("compacted", message="summary", replacement_history=[item("user", "u1")])
    records = [
        *(turn(), *said("u1"), call("c1"), call("c2"), usage(10), output("c1", "x")),
        *(token_count(10, 10), *said("a1"), usage(20), usage(30), compacted, *said("a2"), usage(5)),
    ]
    once = load(*records)

    with Ledger(tmp_path / "growing.db") as growing:
        for length in range(len(records) + 1):
            growing.import_paths(write(tmp_path / "part.jsonl", [HEADER, *records[:length]]))
        grown = growing.session("s")
        assert (sent(grown), inputs(grown)) == (sent(once), [10, 20, 30, 5])


def test_a_bad_record_costs_only_itself(ledger, tmp_path):
    odd = codex("response_item", **item("user", "u1 \ud800"), id=7, **{LABELS: 1}) | {"metadata": 1}
    records = [{"type": "response_item", "payload": 1}, rollback("one"), odd]

    report = ledger.import_paths(write(tmp_path / "rollout.jsonl", [HEADER, *records]))

    assert [note.line for note in report.skipped] == [2, 3]
    assert len(ledger.session("s").view().entries) == 1


@pytest.mark.parametrize(
    ("record", "is_owned"),
    [
        (HEADER, True),
        ({"id": "s", "timestamp": "2025-05-01", "instructions": None, "git": {}}, True),
        ({"id": "s", "timestamp": "2025-05-01", "instructions": "Stir.", "serves": 4}, False),
        ({"type": "session_meta", "payload": "text"}, False),
    ],
)
def test_only_a_header_marks_a_file_as_a_rollout(record, is_owned):
    assert HOST.owns_record(record) is is_owned


def test_an_item_that_is_nested_too_deeply_is_refused(ledger, tmp_path):
    deep = codex("response_item", role="user", content=json.loads("[" * 800 + "]" * 800))

    (error,) = ledger.import_paths(write(tmp_path / "rollout.jsonl", [HEADER, deep])).errors

    assert "nested" in error.message


def test_settings_and_credentials_are_passed_over(ledger, tmp_path):
    home = tmp_path / ".codex"
    save(home / "sessions/rollout-s.jsonl", [HEADER, *said("u1")])
    for name in ("auth.json", "history.jsonl", "plugins/cache/plugin.json"):
        save(home / name, [codex("session_meta", id="never read")])

    report = ledger.import_paths(home)

    assert ([session.id for session in report.sessions], report.skipped) == (["s"], [])
