import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldbook import Ledger
from tests.support.transcripts import at, write

HEADER = {"sessionId": "s", "projectHash": "0a1b", "lastUpdated": at(0), "kind": "main"}
SAVED = {"$set": {}}
CONTEXT = "<session_context>Today.</session_context>"
SUMMARY = "<state_snapshot>So far.</state_snapshot>"
GOT_IT = "Got it. Thanks for the additional context!"


def user(message_id, *parts, **fields):
    content = [{"text": p} if isinstance(p, str) else p for p in parts or [message_id]]
    return {"id": message_id, "type": "user", "content": content, **fields}


def reply(message_id, **fields):
    return {"id": message_id, "type": "gemini", "content": message_id, "model": "pro", **fields}


def copy_of_reply(message_id, *parts):
    return user(message_id, *parts) | {"type": "gemini"}


def call(call_id, **fields):
    return {"id": f"read__{call_id}", "name": "read", "args": {"path": "oven.txt"}, **fields}


def answer(call_id, output="hot"):
    fields = {"id": f"read__{call_id}", "name": "read", "response": {"output": output}}
    return {"functionResponse": fields}


def saved(*messages):
    return [record for message in messages for record in (message, SAVED)]


THOUGHT = [{"subject": "Plan", "description": "Look first."}]
CALL = 'read({"path": "oven.txt"})'
CHAT = [
    HEADER,
    *saved(user("x", CONTEXT), user("u1"), reply("a1"), user("u2"), reply("a2", thoughts=THOUGHT)),
    reply("a2", thoughts=THOUGHT, toolCalls=[call("c1")]),
    reply("a2", thoughts=THOUGHT, toolCalls=[call("c1", result=[answer("c1")])]),
    SAVED,
    user("summary", SUMMARY),
    copy_of_reply("got it", GOT_IT),
    user("u2 again", "u2"),
    copy_of_reply("a2 again", "a2", {"functionCall": call("c1"), "thoughtSignature": "c2ln"}),
    {"$patch": {"removeIds": ["u1", "a1", "u2", "a2"]}},
    SAVED,
    *saved(user("t1", answer("c1")), reply("a3"), user("u3"), reply("a4")),
    {"$rewindTo": "u3"},
    *saved(user("u4"), reply("a5")),
]


@pytest.fixture
def store(tmp_path):
    folder = tmp_path / ".gemini" / "tmp" / "bakery"
    (folder / "chats").mkdir(parents=True)
    return folder


@pytest.fixture
def load(ledger, store):
    def load(records):
        write(store / "chats" / "session-1.jsonl", records)
        report = ledger.import_paths(store.parent.parent)
        assert (report.errors, report.skipped) == ([], [])
        assert {s.new_events for s in ledger.import_paths(store).sessions} == {0}
        return ledger.session("s")

    return load


def texts(view):
    return [entry.text for entry in view.entries]


def test_a_compaction_keeps_the_messages_that_it_copies(load):
    session = load(CHAT)

    assert texts(session.request(2)) == [CONTEXT, "u1", "a1", "u2"]
    assert texts(session.request(3)) == [CONTEXT, SUMMARY, GOT_IT, "u2", f"a2\n{CALL}", "hot"]
    assert texts(session.request(5))[-2:] == ["a3", "u4"]
    assert len(session.blocks()) == 1
    assert [hit.status for text in ("u1", "u2", "u3") for hit in session.search(text)] == [
        "folded",
        "live",
        "retired",
    ]
    assert "(thinking) **Plan** Look first." in texts(session.view())[3]
    assert session.view().entries[3].role == "assistant"


def test_a_chat_that_grows_ends_as_if_imported_once(load, tmp_path):
    once = load(CHAT)

    with Ledger(tmp_path / "growing.db") as growing:
        for length in range(1, len(CHAT) + 1):
            file = write(tmp_path / "growing.jsonl", CHAT[:length])
            assert growing.import_paths(file).sessions[0].note is None
            assert growing.import_paths(file).sessions[0].new_events == 0
        grown = growing.session("s")
        assert grown.view().messages == once.view().messages
        assert len(grown.refs(released=True)) == len(once.refs(released=True))
        assert [texts(grown.request(r.n)) for r in grown.requests()] == [
            texts(once.request(r.n)) for r in once.requests()
        ]


def test_a_second_compaction_may_keep_ids_and_give_the_order(load):
    records = [user("s2", "<state_snapshot>More."), copy_of_reply("g2", GOT_IT)]
    gone = ["summary", "got it", "u2 again", "a2 again", "t1", "a3"]
    patch = {"removeIds": gone, "orderIds": ["x", "s2", "g2", "u4", "a5"]}
    session = load([*CHAT, *records, {"$patch": patch}, SAVED, *saved(user("u5"), reply("a6"))])

    expected = [CONTEXT, "<state_snapshot>More.", GOT_IT, "u4", "a5", "u5"]
    assert texts(session.request(6)) == expected


def test_a_rewind_past_a_summary_does_not_bring_back_what_it_stood_for(load):
    session = load([*CHAT, {"$rewindTo": "summary"}, *saved(user("u5"), reply("a6"))])

    assert texts(session.request(6)) == [CONTEXT, "u5"]


def test_a_whole_list_of_messages_replaces_the_history(load):
    kept = [user("s1", SUMMARY), copy_of_reply("g1", GOT_IT), user("again", "u2")]
    before = saved(user("u1"), reply("a1"), user("u2"))
    session = load([HEADER, *before, {"$set": {"messages": kept}}, reply("a2")])

    assert texts(session.request(2)) == [SUMMARY, GOT_IT, "u2"]
    assert len(session.search("u2")) == 1


def test_a_patch_changes_a_message_only_if_its_substance_differs(load):
    first = saved(user("u1"), reply("a1", toolCalls=[call("c1")]), user("t1", answer("c1")))
    updates = [
        {"id": "a1", "content": [{"text": "a1"}, {"functionCall": call("c1")}]},
        {"id": "t1", "content": [answer("c1", "masked")]},
    ]
    session = load([HEADER, *first, reply("a2"), {"$patch": {"updates": updates}}, reply("a3")])

    assert [texts(session.request(n))[2] for n in (2, 3)] == ["hot", "masked"]
    assert len(session.refs(released=True)) == 6


def test_a_request_has_its_model_and_tokens_even_if_they_come_late(load):
    tokens = {"input": 100, "cached": 60, "output": 5, "thoughts": 7}
    session = load([HEADER, *saved(user("u1"), reply("a1")), reply("a1", tokens=tokens)])

    (request,) = session.requests()
    assert (request.model, request.input_tokens, request.cached_tokens) == ("pro", 100, 60)
    assert request.output_tokens == 12


def test_what_the_host_adds_is_marked_and_is_not_the_title(ledger, load, store):
    (store / ".project_root").write_text("/work/bakery")
    files = ["\n--- Content from referenced files ---", "rye", "\n--- End of content ---"]
    session = load([HEADER, *saved(user("x", CONTEXT), user("u1", "See @a", *files))])

    marks = [[part.injected for part in entry.parts] for entry in session.view().entries]
    assert marks == [[True], [False, True, True, True]]
    (info,) = ledger.sessions()
    assert info.title.startswith("See @a")
    assert info.project == "/work/bakery"


def test_a_typed_command_is_kept_but_not_sent(load):
    local = {"id": "u0", "type": "user", "content": "/stats"}
    notice = {"id": "i", "type": "info", "content": "Signed in."}
    custom = user("u1", "Review all of it.", displayContent=[{"text": "/review ovens"}])
    session = load([HEADER, *saved(local, notice, custom, reply("a1"))])

    assert texts(session.request(1)) == ["Review all of it."]
    assert session.search("/stats")
    assert session.search("/review ovens")


def test_an_older_chat_is_one_document_with_results_beside_the_calls(ledger, store):
    calls = [call("c1", result=[answer("c1")]), call("c2", result="cold")]
    messages = [user("u1"), reply("a1", toolCalls=calls), reply("a2")]
    chat = HEADER | {"lastUpdated": at(9), "summary": "Ovens", "messages": messages}
    (store / "chats" / "session-1.json").write_text(json.dumps(chat, indent=2))
    write(store / "chats" / "session-1.jsonl", [HEADER, *messages, SAVED, *saved(user("u2"))])

    report = ledger.import_paths(store)

    assert (report.errors, report.skipped) == ([], [])
    session = ledger.session("s")
    assert texts(session.view()) == ["u1", f"a1\n{CALL}\n{CALL}", "hot\ncold", "a2", "u2"]
    assert (len(session.requests()), ledger.sessions()[0].title) == (2, "Ovens")
    assert {s.new_events for s in ledger.import_paths(store).sessions} == {0}


def test_saved_output_is_found_but_no_link_is_followed(load, store, tmp_path):
    outputs = store / "tool-outputs" / "session-s"
    outputs.mkdir(parents=True)
    (outputs / "read_1.txt").write_text("the whole loaf")
    (tmp_path / "read_2.txt").write_text("elsewhere")
    (outputs / "read_2.txt").symlink_to(tmp_path / "read_2.txt")
    cut = [f"For full output see: {tmp_path}/read_{n}.txt" for n in (1, 2)]
    results = user("t1", answer("c1", cut[0]), answer("c2", cut[1]))
    calls = reply("a1", toolCalls=[call("c1"), call("c2")])
    records = [HEADER, *saved(user("u1"), calls, results, reply("a2"))]
    session = load(records)

    assert texts(session.request(2))[-1] == "\n".join(cut)
    assert session.search("whole loaf")
    assert not session.search("elsewhere")
    (outputs / "read_1.txt").unlink()
    assert load(records).version == session.version


def test_a_sub_agent_has_its_parent_and_other_files_are_left_alone(ledger, load, store):
    (store / "chats" / "s").mkdir()
    write(store / "chats" / "s" / "kid.jsonl", [HEADER | {"sessionId": "kid"}, user("task")])
    for path in (store / "logs.json", store.parent.parent / "oauth_creds.json"):
        path.write_text("not even JSON")
    load([HEADER, user("u1")])

    assert {info.id: info.parent for info in ledger.sessions()} == {"s": None, "kid": "s"}


def test_redacting_a_message_leaves_its_shape_and_ids(ledger, load):
    picture = {"inlineData": {"mimeType": "image/png", "data": "QUJD"}}
    calls = reply("a1", thoughts=THOUGHT, toolCalls=[call("c1")])
    session = load(
        [HEADER, *saved(user("u1", "Hi", picture), calls, user("t1", answer("c1")), reply("a2"))]
    )

    for ref in ("m1", "m2", "m3"):
        ledger.redact_ref("s", ref, fix=True)

    mark, pairing = {"text": "[redacted]"}, {"id": "c1", "name": "read"}
    assert [message["parts"] for message in session.view().messages[:3]] == [
        [mark, mark],
        [mark | {"thought": True}, mark, {"functionCall": pairing | {"args": {}}}],
        [{"functionResponse": pairing | {"response": {"output": "[redacted]"}}}],
    ]
    assert "oven" not in json.dumps(session.request(2).messages)


def test_a_secret_goes_from_arguments_and_results_whatever_their_fields_are_called(ledger, load):
    secret = "functionResponse"
    calls = reply("a1", toolCalls=[call("c1", args={"id": secret, "name": secret, secret: 1})])
    session = load([HEADER, *saved(user("u1", secret), calls, user("t1", answer("c1", secret)))])

    ledger.redact(secret, fix=True)

    assert not session.search(secret)
    parts = [part for entry in session.view().entries for part in entry.parts]
    assert [(part.kind, part.call_id) for part in parts[2:]] == [("call", "c1"), ("result", "c1")]


def containers_in(value):
    if isinstance(value, dict | list) and value:
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from containers_in(inner)


@given(data=st.data())
def test_a_mangled_chat_raises_nothing(tmp_path_factory, data):
    records = json.loads(json.dumps(CHAT))
    odd = st.sampled_from([None, True, -1, 1e99, "", "u1", "a2", "user", [], [1], [{}], {"id": []}])
    for _ in range(data.draw(st.integers(1, 6))):
        holders = [holder for record in records for holder in containers_in(record)]
        holder = holders[data.draw(st.integers(0, len(holders) - 1))]
        keys = list(holder) if isinstance(holder, dict) else range(len(holder))
        holder[data.draw(st.sampled_from(keys))] = json.loads(json.dumps(data.draw(odd)))
    folder = tmp_path_factory.mktemp("fuzz")

    with Ledger(folder / "ledger.db") as ledger:
        ledger.import_paths(write(folder / "chat.jsonl", records))
        for info in ledger.sessions():
            session = ledger.session(info.id)
            session.view()
            for request in session.requests():
                session.request(request.n)


def test_saved_output_can_come_after_its_chat(ledger, store):
    results = user("t1", answer("c1", "For full output see: /read_1.txt"))
    records = saved(user("u1"), reply("a1", toolCalls=[call("c1")]), results, reply("a2"))
    write(
        store / "chats/session-1-0123abcd.jsonl", [HEADER | {"sessionId": "0123abcd-e"}, *records]
    )
    ledger.import_paths(store)
    outputs = store / "tool-outputs/session-0123abcd-e"
    outputs.mkdir(parents=True)
    (outputs / "read_1.txt").write_text("the whole loaf, " * 9)

    ledger.import_paths(store)

    assert len(ledger.search("whole loaf")) == 1
