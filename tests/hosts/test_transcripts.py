import json
from datetime import datetime

import pytest
import zstandard

from foldbook import Ledger
from tests.support.talk import pairing_fault
from tests.support.transcripts import (
    CLAUDE,
    CODEX,
    OPENCODE,
    PI,
    at,
    boundary,
    claude,
    codex,
    item,
    opencode,
    pi,
    result,
    rollback,
    said,
    use,
    write,
)

CALLS = "Read({})\nRead({})"
CLEARED = "[tool result cleared]"
QUESTION = "[a request for a summary]"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "transcript.jsonl"


def save(file, records, **info):
    if records and "parts" in records[0]:
        file.write_text(json.dumps({"info": {"id": "s", **info}, "messages": records}, indent=1))
        return file
    return write(file, records)


def seen(ledger, second=None, session_id="s"):
    moment = None if second is None else datetime.fromisoformat(at(second))
    return [entry.text for entry in ledger.session(session_id).view(at=moment).entries]


def imported(ledger, file, records, **info):
    report = ledger.import_paths(save(file, records, **info))
    assert (report.errors, report.skipped) == ([], [])
    return seen(ledger)


def test_claude_code_is_right_at_every_turn(stored, file):
    imported(stored, file, CLAUDE)

    before = ["u1", CALLS, CLEARED, "output of c2", "a3"]
    assert seen(stored, 6) == ["u1", CALLS, "output of c1", "output of c2", "a3"]
    assert seen(stored, 8) == [*before, "u2"]
    assert seen(stored, 11) == ["summary", "u3"]
    assert seen(stored, 12) == ["u1", CALLS, "output of c1", "output of c2", "a3", "u4"]
    assert seen(stored, 13) == ["summary", "u3", "u5"]
    retirements = stored.session("s").replay(end=datetime.fromisoformat(at(11)), kinds=["retire"])
    assert [step.text for step in retirements] == [f"Replaced m00003 with m00006: {CLEARED}"]


@pytest.mark.parametrize(
    ("metadata", "parent", "expected"),
    [
        (
            {"preservedSegment": {"headUuid": "u2", "tailUuid": "a2", "anchorUuid": "summary"}},
            "a2",
            ["summary", "u2", "a2", "u3"],
        ),
        (
            {"preservedSegment": {"headUuid": "u1", "tailUuid": "a1", "anchorUuid": "b"}},
            "summary",
            ["u1", "a1", "summary", "u3"],
        ),
        (
            {
                "preservedSegment": {"headUuid": "u1", "tailUuid": "a2"},
                "preservedMessages": {"uuids": ["a2"]},
            },
            "summary",
            ["summary", "a2", "u3"],
        ),
    ],
)
def test_claude_code_keeps_a_preserved_segment(ledger, file, metadata, parent, expected):
    records = [
        claude("u1", None, "user"),
        claude("a1", "u1", "assistant"),
        claude("u2", "a1", "user"),
        claude("a2", "u2", "assistant"),
        boundary("b", "a1", **metadata),
        claude("summary", "b", "user", isCompactSummary=True),
        claude("u3", parent, "user"),
    ]

    assert imported(ledger, file, records) == expected


def test_claude_code_bridges_missing_parents_and_ignores_repeats_and_errors(ledger, file):
    records = [
        claude("u1", None, "user"),
        claude("a1", "never written", "assistant"),
        claude("u1", None, "user"),
        claude("e1", "a1", "assistant", isApiErrorMessage=True),
        claude("q1", "e1", "attachment", attachment={"type": "queued_command", "prompt": "typed"}),
    ]

    assert imported(ledger, file, records) == ["u1", "a1", "typed"]
    assert imported(ledger, file, [*records, claude("new root", None, "user")]) == ["new root"]


def test_claude_code_merges_a_reply_across_a_message_between_its_pieces(ledger, file):
    records = [
        claude("u1", None, "user"),
        claude("a1", "u1", "assistant", use("c1"), reply="r"),
        claude("t1", "a1", "user", result("c1")),
        claude("skill", "t1", "user", isMeta=True),
        claude("a2", "skill", "assistant", use("c2"), reply="r"),
        claude("t2", "a2", "user", result("c2")),
        claude("a3", "t2", "assistant"),
    ]

    assert imported(ledger, file, records) == [
        "u1",
        CALLS,
        "output of c1",
        "output of c2",
        "skill",
        "a3",
    ]
    assert pairing_fault(ledger.session("s").view().messages) is None
    assert ledger.import_paths(file).sessions[0].new_events == 0


def test_claude_code_sub_agents_are_sessions_linked_to_their_parent(ledger, tmp_path):
    side = {"isSidechain": True}
    inline = [claude("inline", None, "user", **side), claude("a1", "inline", "assistant", **side)]
    write(tmp_path / "s.jsonl", [claude("u1", None, "user"), *inline, claude("u2", "u1", "user")])
    write(tmp_path / "agent-x.jsonl", [claude("own file", None, "user", agentId="x", **side)])

    ledger.import_paths(tmp_path)

    assert {info.id: (info.parent, seen(ledger, None, info.id)) for info in ledger.sessions()} == {
        "s": (None, ["u1", "u2"]),
        "agent-inline@s": ("s", ["inline", "a1"]),
        "agent-x@s": ("s", ["own file"]),
    }


def test_a_resumed_claude_code_session_is_not_taken_for_its_predecessor(ledger, file):
    records = [claude("u1", None, "user", sessionId="earlier"), claude("u2", "u1", "user")]

    assert imported(ledger, file, [*records, {"type": "custom-title", "customTitle": "Mine"}]) == [
        "u1",
        "u2",
    ]
    assert [(info.id, info.title) for info in ledger.sessions()] == [("s", "Mine")]


def test_codex_is_right_at_every_turn(ledger, file):
    imported(ledger, file, CODEX)

    assert seen(ledger, 4) == ["u1", "a1", "u2", "a2"]
    assert seen(ledger, 8) == ["rules", "u2", "summary", "u3", "<turn_aborted>", "a3"]
    assert seen(ledger, 9) == ["rules", "u2", "summary"]
    assert seen(ledger, 11) == ["u1", "a1", "u4"]
    assert ([hit.ref for hit in ledger.search("u2")], ledger.session("s").view().system) == (
        ["m00003"],
        "Be Codex.",
    )


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        (codex("compacted", message="summary"), ["u1", "u2", "summary"]),
        (codex("compacted", message="", replacement_history=[item("user", "u1")]), ["u1"]),
        (
            codex(
                "compacted",
                replacement_history=[
                    item("user", "u1"),
                    {"type": "compaction", "encrypted_content": "gA"},
                ],
            ),
            ["u1", "[encrypted]"],
        ),
        (rollback(99), ["<environment_context>"]),
    ],
)
def test_codex_compactions_of_every_kind_and_a_rollback_past_the_start(
    ledger, file, last, expected
):
    records = [CODEX[0], *said("<environment_context>", "u1", "a1", "u2"), last]

    assert imported(ledger, file, records) == expected
    assert len(ledger.session("s").blocks()) == (last["type"] == "compacted")


def test_a_paginated_codex_edit_continues_another_file(ledger, tmp_path):
    def numbered(records):
        return [record | {"ordinal": n} for n, record in enumerate(records)]

    base = {"thread_id": "s", "end_ordinal_exclusive": 3}
    write(tmp_path / "rollout-1-s.jsonl", numbered([CODEX[0], *said("u1", "a1", "u2")]))
    write(
        tmp_path / "rollout-2-s_e.jsonl",
        [codex("session_meta", id="s", history_base=base), *said("u3")],
    )

    ledger.import_paths(tmp_path)

    assert seen(ledger) == ["u1", "a1", "u3"]
    assert [session.new_events for session in ledger.import_paths(tmp_path).sessions] == [0, 0]


def test_the_old_codex_layout_and_zstd_are_read(ledger, file):
    write(file, [{"id": "s", "instructions": None}, {"record_type": "state"}, item("user", "u1")])
    packed = file.with_suffix(".jsonl.zst")
    packed.write_bytes(zstandard.compress(file.read_bytes()))

    ledger.import_paths(packed)

    assert seen(ledger) == ["u1"]


def test_pi_is_right_at_every_turn(ledger, file):
    imported(ledger, file, PI)

    summary = "<summary>\nsummary\n</summary>"
    assert seen(ledger, 4) == ["u1", "a1", "u2"]
    assert [seen(ledger, second) for second in (5, 6, 7)] == [
        [summary, "u2"],
        [summary, "u2 edited"],
        [summary],
    ]
    assert seen(ledger) == ["u1", "a1", "u2", "what was tried", "u3"]
    assert [hit.status for hit in ledger.search("a2")] == ["retired"]


def test_a_pi_file_that_was_given_new_ids_adds_nothing(ledger, file):
    entries = [pi("u1", None), pi("a1", "u1"), pi("c1", "a1", "compaction", summary="summary")]
    old = [{key: e[key] for key in e if key not in ("id", "parentId")} for e in entries]
    old[-1]["firstKeptEntryIndex"], entries[-1]["firstKeptEntryId"] = 2, "a1"

    assert imported(ledger, file, [PI[0], *old])[1:] == ["a1"]
    assert ledger.import_paths(write(file, [PI[0], *entries])).sessions[0].new_events == 0


def test_opencode_is_right_at_every_turn(ledger, file):
    imported(ledger, file, OPENCODE)

    assert seen(ledger, 3) == ["u1", "read({})\noutput", "u3"]
    assert seen(ledger, 5) == ["u1", f"read({{}})\n{CLEARED}", "u3"]
    assert seen(ledger) == [QUESTION, "a6", "u3", "u7"]


def test_an_opencode_undo_shows_while_pending_and_once_finished(ledger, file):
    messages = [opencode("u1"), opencode("a2"), opencode("u3")]
    imported(ledger, file, messages)

    assert imported(ledger, file, messages, revert={"messageID": "a2"}) == ["u1"]
    assert imported(ledger, file, messages) == ["u1", "a2", "u3"]
    assert imported(ledger, file, [*messages[:2], opencode("u4")]) == ["u1", "a2", "u4"]


@pytest.mark.parametrize(
    "records", [CLAUDE, CODEX, PI, OPENCODE], ids=["claude", "codex", "pi", "opencode"]
)
def test_a_file_that_grows_ends_as_if_imported_once(ledger, file, tmp_path, records):
    imported(ledger, file, records)
    once = ledger.session("s").view()

    with Ledger(tmp_path / "growing.db") as growing:
        for length in range(1, len(records) + 1):
            growing.import_paths(save(file, records[:length]))
            assert growing.import_paths(file).sessions[0].new_events == 0
        assert growing.session("s").view().messages == once.messages
    for length in range(1, len(records)):
        copy = save(file.with_name("copy.jsonl"), records[:length])
        assert ledger.import_paths(copy).sessions[0].new_events == 0


def test_a_later_import_undoes_nothing_that_was_done_here(ledger, file):
    imported(ledger, file, CLAUDE[:12])
    ledger.session("s").deactivate("b1")
    ledger.session("s").retire("m1")

    assert imported(ledger, file, [*CLAUDE[:12], CLAUDE[13]])[0] == CALLS


@pytest.mark.parametrize("first", [0, 1, 3, 7, 9, 10])
def test_a_claude_code_record_may_come_before_its_parent(ledger, file, first):
    records = CLAUDE[:12]
    records[first : first + 2] = records[first + 1], records[first]

    assert imported(ledger, file, records) == ["summary", "u3"]
    assert [m["content"] for m in ledger.session("s").expand("b1")][::4] == [
        "u1",
        [{"type": "text", "text": "a3"}],
    ]
    assert len(ledger.session("s").expand("b1")) == 6


def test_another_file_of_a_codex_thread_has_its_own_order_and_summary(ledger, file):
    def compacted(text):
        return codex("compacted", message=text, replacement_history=[])

    imported(ledger, file, [CODEX[0], *said("u1", "a1", "yes"), compacted("old")])
    edited = [CODEX[0], *said("u1", "a2", "yes", "a3")]

    assert imported(ledger, file, edited) == ["u1", "a2", "yes", "a3"]
    assert imported(ledger, file, [*edited, compacted("new")]) == ["new"]
    assert ledger.import_paths(file).sessions[0].new_events == 0


def test_codex_rolls_back_prompts_with_tags_and_those_only_a_compaction_has(ledger, file):
    history = [item("user", "u1"), item("user", "u2")]
    records = [
        CODEX[0],
        codex("compacted", replacement_history=history),
        *said("<bug_report>", "a3"),
    ]

    assert imported(ledger, file, [*records, rollback(2)]) == ["u1"]


def test_opencode_undo_can_cut_a_message_and_can_leave_nothing_new(ledger, file):
    parts = [{"id": f"p{n}", "type": "text", "text": f"part {n}"} for n in (1, 2)]
    messages, revert = [opencode("u1"), opencode("a2", *parts)], {"messageID": "a2", "partID": "p2"}

    assert imported(ledger, file, messages, revert=revert, time={"updated": 2e12}) == [
        "u1",
        "part 1",
    ]
    assert imported(ledger, file, messages[:1], time={"updated": 3e12}) == ["u1"]


def test_a_rewind_and_a_return_undo_nothing_that_was_done_here(ledger, file):
    imported(ledger, file, CLAUDE[:12])
    ledger.session("s").deactivate("b1")
    ledger.session("s").retire("m7")

    assert imported(ledger, file, CLAUDE) == [
        "u1",
        CALLS,
        CLEARED,
        "output of c2",
        "a3",
        "u3",
        "u5",
    ]
    assert ledger.import_paths(file).sessions[0].new_events == 0


@pytest.mark.parametrize(("older", "newer"), [(7, 8), (3, 4)], ids=["cleared", "grown"])
def test_an_older_copy_beside_a_newer_one_adds_nothing(ledger, tmp_path, older, newer):
    write(tmp_path / "a.jsonl", CLAUDE[:newer])
    write(tmp_path / "b.jsonl", CLAUDE[:older])

    assert ledger.import_paths(tmp_path).sessions[1].new_events == 0
