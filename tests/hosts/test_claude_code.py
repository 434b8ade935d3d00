"""Claude Code's transcripts, made up here, and the requests that are read from them."""

import hashlib
import json
from pathlib import Path

import pytest

from foldbook import Ledger
from foldbook.hosts.claude_code import HOST
from tests.support.transcripts import boundary, claude, result, use, write

CALL = "Read({})"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "s.jsonl"


def imported(ledger, file, records):
    report = ledger.import_paths(write(file, records))
    assert (report.errors, report.skipped) == ([], [])
    assert ledger.import_paths(file).sessions[0].new_events == 0
    return ledger.session("s")


def viewed(session):
    return [entry.text for entry in session.view().entries]


def sent(session, n=None):
    request = session.request(n or len(session.requests()))
    return [CALL if p.kind == "call" else p.text for e in request.entries for p in e.parts]


def reminder(text):
    return f"<system-reminder>\n{text}\n</system-reminder>"


def attachment(uuid, parent, role="user", **fields):
    wording = {"rendered": [{"content": reminder(uuid)}], "renderedRole": role}
    return claude(uuid, parent, "attachment", attachment={"type": "any"} | fields, **wording)


def reply(uuid, parent, content=None, model="big", usage=None, **fields):
    record = claude(uuid, parent, "assistant", content, **fields)
    record["message"] |= {"model": model, "usage": usage}
    return record


def queue(operation, **fields):
    return {"type": "queue-operation", "operation": operation, **fields}


def text(words):
    return [{"type": "text", "text": words}]


def thought(words):
    return [{"type": "thinking", "thinking": words, "signature": "x"}]


def hash_of(role, blocks):
    plain = json.dumps({"content": blocks, "role": role}, separators=(",", ":"), sort_keys=True)
    return hashlib.sha256(plain.encode()).hexdigest()


FIRST = {"role": "user", "content": text("context") + text("u1")}
RECORDED = [
    claude("u1", None, "user"),
    {"type": "api-request-shape", "shapeHash": "h", "shape": {"system": text("Be brief.")}},
    {"type": "api-request-blob", "hash": "first", "message": FIRST},
    {"type": "api-request", "id": "r1", "shapeHash": "h", "keep": 0, "tail": ["first"]},
    reply("a1", "u1", use("c1"), reply="m1", requestRef="r1"),
    reply("a2", "a1", use("c2"), reply="m1", requestRef="r1"),
    claude("t1", "a1", "user", result("c1")),
    claude("t2", "a2", "user", result("c2")),
    {
        "type": "api-request",
        "id": "r2",
        "shapeHash": "h",
        "base": "r1",
        "keep": 1,
        "tail": [
            hash_of("assistant", use("c1") + use("c2")),
            hash_of("user", result("c1") + result("c2")),
        ],
    },
    reply("a3", "t2", requestRef="r2"),
]
ROUND = [
    claude("u1", None, "user"),
    reply("a1", "u1", use("c1"), reply="m1"),
    reply("a2", "a1", use("c2"), reply="m1"),
    attachment("hook", "a1", "system"),
    claude("t1", "a1", "user", result("c1")),
    claude("skill", "t1", "user", isMeta=True, sourceToolUseID="c1"),
    claude("t2", "a2", "user", result("c2")),
    reply("a3", "t2"),
]
COMPACTED = [
    claude("u1", None, "user"),
    reply("a1", "u1"),
    boundary("b", "a1", preservedMessages={"uuids": ["a1"], "anchorUuid": "summary"}),
    attachment("files", "b"),
    claude("summary", "files", "user", isCompactSummary=True),
    claude("u2", "summary", "user"),
    reply("a2", "u2"),
]
QUEUED = [
    queue("enqueue", content="u1"),
    queue("dequeue"),
    claude("u1", None, "user"),
    reply("a1", "u1", use("c1")),
    queue("enqueue", content="and hurry"),
    claude("t1", "a1", "user", result("c1")),
    queue("remove"),
]
WITH_A_ROW = [
    *QUEUED,
    attachment("framed", "t1", "system", type="queued_command", prompt="and hurry"),
    reply("a2", "framed"),
]


def test_a_recorded_request_is_exact(ledger, file):
    session = imported(ledger, file, RECORDED)

    assert [request.exact for request in session.requests()] == [True, True]
    assert session.request(2).system == text("Be brief.")
    assert session.request(2).messages == [
        FIRST,
        {"role": "assistant", "content": use("c1") + use("c2")},
        {"role": "user", "content": result("c1") + result("c2")},
    ]


@pytest.mark.parametrize("lost", [2, 3], ids=["blob", "base"])
def test_a_request_that_cannot_be_put_together_is_rebuilt_from_the_rows(ledger, file, lost):
    session = imported(ledger, file, RECORDED[:lost] + RECORDED[lost + 1 :])

    assert [request.exact for request in session.requests()] == [False, False]
    assert sent(session) == ["u1", CALL, CALL, "output of c1", "output of c2"]


def test_a_reply_is_counted_once_and_one_that_the_host_made_up_is_no_request(ledger, file):
    usage = {"input_tokens": 1, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 300}
    records = [
        claude("u1", None, "user", cwd="/home/user/bakery"),
        reply("a1", "u1", reply="m", usage=usage | {"output_tokens": 2}),
        reply("a2", "a1", reply="m", usage=usage | {"output_tokens": 9}),
        reply("a3", "a2", model="<synthetic>"),
    ]

    (request,) = imported(ledger, file, records).requests()

    assert (request.input_tokens, request.cached_tokens, request.output_tokens) == (321, 300, 9)
    assert (request.model, ledger.sessions()[0].project) == ("big", "/home/user/bakery")


def test_attachments_are_sent_around_the_prompt(ledger, file):
    records = [
        attachment("date", None, "system"),
        claude("u1", "date", "user"),
        attachment("rules", "u1"),
        reply("a1", "rules"),
    ]

    session = imported(ledger, file, records)

    assert sent(session) == [reminder("rules"), "u1", "date"]
    assert [message["role"] for message in session.request(1).messages][-1] == "system"
    assert [e.parts[0].injected for e in session.view().entries] == [True, False, True, False]
    assert ledger.sessions()[0].title == "u1"


def test_a_rewind_takes_a_prompt_out_of_the_turn_that_it_was_sent_in(ledger, file):
    records = [
        attachment("date", None, "system"),
        claude("u1", "date", "user"),
        reply("a1", "u1"),
        claude("u2", "date", "user"),
        reply("a2", "u2"),
        claude("u3", "a1", "user"),
        reply("a3", "u3"),
    ]

    session = imported(ledger, file, records)

    assert sent(session, 2) == ["u2", "date"]
    assert sent(session, 3) == ["u1", "date", "a1", "u3"]


def test_what_a_call_adds_stays_though_the_chain_passes_it_by(ledger, file):
    session = imported(ledger, file, ROUND)

    assert sent(session) == ["u1", CALL, CALL, "output of c1", "output of c2", "skill", "hook"]
    assert list(session.replay(kinds=["retire"])) == []


def test_attachments_ahead_of_a_summary_are_sent_with_it(ledger, file):
    assert sent(imported(ledger, file, COMPACTED)) == [reminder("files"), "summary", "a1", "u2"]


def test_a_compaction_is_of_the_branch_whose_messages_it_keeps(ledger, file):
    other_branch = [claude("x1", None, "user"), reply("x2", "x1")]

    session = imported(ledger, file, [*COMPACTED[:2], *other_branch, *COMPACTED[2:]])

    assert sent(session)[1:] == ["summary", "a1", "u2"]


def test_thinking_is_not_sent_alone_or_to_another_model(ledger, file):
    records = [
        claude("u1", None, "user"),
        reply("a1", "u1", thought("hm") + text("a1")),
        claude("u2", "a1", "user"),
        reply("a2", "u2", thought("alone")),
        claude("note", "a2", "user", isMeta=True, ownNote=True),
        reply("a3", "note"),
        reply("a4", "a3", model="small"),
    ]

    session = imported(ledger, file, records)

    assert sent(session, 3) == ["u1", "hm", "a1", "u2", reminder("note")]
    assert sent(session, 4) == ["u1", "a1", "u2", reminder("note"), "a3"]


def test_what_the_api_has_refused_is_not_sent_again(ledger, file):
    image = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}
    records = [
        claude("u1", None, "user"),
        reply("a1", "u1", thought("hm") + use("c1")),
        claude("t1", "a1", "user", [result("c1")[0] | {"content": [image]}]),
        claude("x", "t1", "attachment", attachment={"type": "thinking_stripped", "scope": "all"}),
        reply("error", "x", isApiErrorMessage=True, refusedToolUseIds=["c1"]),
        reply("a2", "error"),
    ]

    assert sent(imported(ledger, file, records)) == [
        "u1",
        CALL,
        "(media removed — rejected by API)",
    ]


def test_a_local_command_is_kept_and_the_title_is_what_was_typed(ledger, file):
    output = "<local-command-stdout>Two ovens.</local-command-stdout>"
    opened = "<ide_opened_file>oven.py</ide_opened_file>"
    records = [
        claude("l1", None, "system", subtype="local_command") | {"content": output},
        claude("u1", "l1", "user", text(opened) + text("Rename it.")),
    ]

    entries = imported(ledger, file, records).view().entries

    assert [[part.injected for part in e.parts] for e in entries] == [[True], [True, False]]
    assert ledger.sessions()[0].title == "Rename it."


@pytest.mark.parametrize(
    ("records", "wording"),
    [([*QUEUED, reply("a2", "t1")], "and hurry"), (WITH_A_ROW, "framed")],
    ids=["only queued", "with a row"],
)
def test_a_prompt_typed_in_mid_turn_is_kept_once(ledger, file, records, wording):
    session = imported(ledger, file, records)

    assert viewed(session) == ["u1", CALL, "output of c1", "and hurry", "a2"]
    assert sent(session)[-1] == wording


def test_a_prompt_taken_back_from_the_queue_can_be_found(ledger, file):
    records = [*QUEUED[:-1], queue("popAll", content="and hurry"), reply("a2", "t1")]

    session = imported(ledger, file, records)

    assert "and hurry" not in viewed(session)
    assert len(session.search("and hurry")) == 1


def test_a_prompt_that_is_still_queued_gets_a_note(ledger, file):
    assert [note.line for note in ledger.import_paths(write(file, QUEUED[:-1])).skipped] == [5]


def test_a_queued_command_that_ends_the_session_gets_no_note(ledger, file):
    records = [claude("u1", None, "user"), queue("enqueue", content="/clear"), queue("dequeue")]

    assert viewed(imported(ledger, file, records)) == ["u1"]


@pytest.mark.parametrize("is_link", [False, True])
def test_saved_output_is_found_only_in_the_folder_of_its_session(ledger, file, tmp_path, is_link):
    elsewhere, saved = tmp_path / "tool-results" / "c1.txt", tmp_path / "s/tool-results/c1.txt"
    for path in (elsewhere, saved):
        path.parent.mkdir(parents=True)
    elsewhere.write_text("a walnut")
    if is_link:
        saved.symlink_to(elsewhere)
    else:
        saved.write_text("a hazelnut")
    preview = f"<persisted-output>\nSaved to: {elsewhere}\n\na\n</persisted-output>"
    answer = claude("t1", "a1", "user", [result("c1")[0] | {"content": preview}])

    session = imported(ledger, file, [*ROUND[:2], answer, reply("a2", "t1")])

    assert sent(session)[-1] == viewed(session)[-2] == preview
    assert (len(session.search("hazelnut")), session.search("walnut")) == (not is_link, [])


@pytest.mark.parametrize("records", [RECORDED, ROUND, COMPACTED, WITH_A_ROW])
def test_a_file_that_grows_has_the_requests_of_one_import(ledger, file, tmp_path, records):
    def state(session):
        requests = [session.request(request.n).messages for request in session.requests()]
        return session.view().messages, requests

    once = state(imported(ledger, file, records))

    with Ledger(tmp_path / "growing.db") as growing:
        for length in range(1, len(records) + 1):
            growing.import_paths(write(file, records[:length]))
        assert state(growing.session("s")) == once


def test_a_forked_agent_is_not_complete(ledger, tmp_path):
    own = claude("u1", None, "user", isSidechain=True, agentId="x")

    ledger.import_paths(write(tmp_path / "agent-x.jsonl", [{"type": "fork-context-ref"}, own]))

    assert [(info.parent, info.complete) for info in ledger.sessions()] == [("s", False)]


def test_a_record_with_the_same_links_and_another_kind_of_message_is_not_recognised():
    record = claude("u1", None, "user")

    assert HOST.owns_record(record)
    assert not HOST.owns_record(record | {"message": {"role": "user", "parts": [{"text": "Hi"}]}})


def test_settings_and_credentials_are_side_files():
    names = (".credentials.json", "settings.json", "projects/p/s/subagents/agent-x.meta.json")

    assert all(HOST.is_side_file(Path(".claude", name)) for name in names)
    assert not HOST.is_side_file(Path(".claude/projects/p/s.jsonl"))


def test_a_rewind_far_back_finds_the_messages_that_were_packed(ledger, tmp_path, monkeypatch):
    monkeypatch.setattr("foldbook.hosts.claude_code.requests._AT_HAND", 1)
    kinds = ["user", "assistant"] * 3
    rows = [claude(f"r{n}", n and f"r{n - 1}", kind) for n, kind in enumerate(kinds)]
    rows += [claude("again", "r1", "user"), claude("reply", "again", "assistant")]

    ledger.import_paths(write(tmp_path / "s.jsonl", rows))

    assert [entry.text for entry in ledger.find("s").request(4).entries] == ["r0", "r1", "again"]
