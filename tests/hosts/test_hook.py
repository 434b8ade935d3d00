"""The hook, with payloads and transcripts of the shapes that Claude Code and Codex write."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldbook import InvalidInput, Ledger
from foldbook.app.queries.lost_prompts import Prompt
from foldbook.hosts import reminder
from tests.support.transcripts import boundary, claude, codex, item, rollback, said, write

RULE = "Never touch the legacy_billing table."
COMPACTED = {"hook_event_name": "SessionStart", "source": "compact"}
STOPPED = {"hook_event_name": "Stop", "stop_hook_active": False}
TWO_TURNS = [
    claude("u1", None, "user", RULE),
    claude("a1", "u1", "assistant"),
    claude("u2", "a1", "user", "Add a test."),
    claude("a2", "u2", "assistant"),
]


@pytest.fixture
def fire(ledger, tmp_path):
    def fire(event, records):
        path = write(tmp_path / "s.jsonl", records)
        return ledger.hook({"session_id": "s", "transcript_path": str(path), "cwd": "/p", **event})

    return fire


def quoted(reply):
    found = re.findall(r"^m\d+:\n(`{3,})\n(.*?)\n\1$", reply.context, re.DOTALL | re.MULTILINE)
    return [text for _, text in found]


def claude_compaction(n, parent, handed_back):
    """What Claude Code writes once the hook has answered. The last record is `h{n}`."""
    attachment = {"type": "hook_additional_context", "content": [handed_back]}
    return [
        boundary(f"b{n}", parent),
        claude(f"s{n}", f"b{n}", "user", "Work was done.", isCompactSummary=True),
        claude(
            *(f"h{n}", f"s{n}", "attachment"),
            attachment=attachment,
            rendered=[{"content": handed_back}],
            renderedRole="system",
        ),
    ]


def codex_compaction(*kept):
    history = [item("user", text) for text in (*kept, "Work was done.")]
    return codex("compacted", message="Work was done.", replacement_history=history)


def test_the_end_of_a_turn_imports_it_and_says_nothing(fire, ledger):
    assert fire(STOPPED, TWO_TURNS[:2]).output == {}
    assert fire(STOPPED, TWO_TURNS).output == {}

    assert [e.text for e in ledger.find("s").view().entries] == [RULE, "a1", "Add a test.", "a2"]


def test_claude_code_gets_the_prompts_before_its_file_shows_the_compaction(fire):
    reply = fire(COMPACTED, TWO_TURNS)

    assert (quoted(reply), reply.refs) == ([RULE, "Add a test."], ["m00001", "m00003"])
    assert reply.output == {
        "hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": reply.context}
    }
    assert "`search`, `read` and `dropped` of the MCP server `foldbook`" in reply.context
    assert "`foldbook dropped s --ledger " in reply.context


def test_each_compaction_gets_the_originals_again_and_never_the_hooks_own_text(fire, ledger):
    records, last, prompts = list(TWO_TURNS), "a2", [RULE, "Add a test."]
    for n in range(3, 6):
        reply = fire(COMPACTED, records)
        assert quoted(reply) == prompts
        assert reply.context.count("Foldbook:") == 1
        prompts.append(f"Step {n}.")
        records += claude_compaction(n, last, reply.context)
        records.append(claude(f"u{n}", f"h{n}", "user", prompts[-1]))
        records.append(claude(last := f"a{n}", f"u{n}", "assistant"))

    assert len(ledger.search("was just compacted")) == 2  # the ledger does hold that text


@pytest.mark.parametrize("gap", ["…3 tokens truncated…", "\n…3 tokens truncated…\n"])
def test_codex_gets_only_what_it_has_not_kept(fire, ledger, gap):
    paste = "Start of a paste, middle, end of a paste."
    cut = f"Start of a{gap}a paste."
    records = [codex("session_meta", id="s"), *said(RULE, "a1", paste, "a2", "Go on.", "a3")]
    records.append(codex_compaction(cut, "Go on."))
    first = fire(COMPACTED, records)
    records += [codex("response_item", **item("developer", first.context)), *said("Next.", "a4")]
    records.append(codex_compaction("Next."))

    assert quoted(first) == [RULE, paste]
    assert quoted(fire(COMPACTED, records)) == [RULE, paste, "Go on."]
    ledger.find("s").deactivate("b2")  # which Codex knows nothing of
    assert quoted(fire(COMPACTED, records)) == [RULE, paste, "Go on."]


def test_with_no_prompt_lost_it_only_says_how_to_recall(fire):
    reply = fire(
        COMPACTED, [codex("session_meta", id="s"), *said(RULE, "a1"), codex_compaction(RULE)]
    )

    assert reply.refs == []
    assert "To recall" in reply.context


def test_what_was_rewound_is_not_handed_back(fire):
    fire(STOPPED, TWO_TURNS)

    reply = fire(COMPACTED, [*TWO_TURNS, claude("u3", "a1", "user", "Add no test.")])

    assert quoted(reply) == [RULE, "Add no test."]


def test_nor_what_codex_rolled_back(fire):
    turns = [*said(RULE, "a1", "A mistake.", "a2"), rollback(1), *said("Go on.", "a3")]

    reply = fire(COMPACTED, [codex("session_meta", id="s"), *turns, codex_compaction()])

    assert quoted(reply) == [RULE, "Go on."]


def test_nor_what_was_redacted_or_retired(fire, ledger):
    records = [*TWO_TURNS, claude("u3", "a2", "user", "The key is hunter2-hunter2.")]
    fire(STOPPED, records)
    ledger.redact("hunter2-hunter2", fix=True)
    ledger.redact_ref("s", "m00001", fix=True)
    ledger.find("s").retire("m00003")

    reply = fire(COMPACTED, [*records, claude("a3", "u3", "assistant")])

    assert reply.refs == ["m00005"]
    assert "hunter2" not in reply.context


def test_nor_the_hosts_text_its_commands_and_repeats(fire):
    def command(name, arguments=""):
        return f"<command-name>{name}</command-name>\n<command-args>{arguments}</command-args>"

    texts = [
        *("Go on.", command("/review", "the parser"), command("/context")),
        *("<bash-input>ls</bash-input>", "<system-reminder>Hurry.</system-reminder>"),
        *("Go on.", command("/compact", "briefly")),
    ]
    records = [claude(f"u{n}", (n and f"u{n - 1}") or None, "user", t) for n, t in enumerate(texts)]

    assert quoted(fire(COMPACTED, records)) == ["/review the parser", "Go on."]


@pytest.mark.parametrize("event", [STOPPED, COMPACTED], ids=["stop", "compaction"])
def test_a_removed_session_stays_removed(fire, ledger, event):
    fire(STOPPED, TWO_TURNS[:2])
    ledger.remove("s", fix=True)

    assert fire(event, TWO_TURNS).output == {}
    assert ledger.sessions() == []


@pytest.mark.parametrize(
    "event",
    [
        COMPACTED | {"source": "startup"},
        COMPACTED | {"agent_id": "a1"},  # it names its parent's transcript
        COMPACTED | {"transcript_path": None},
        COMPACTED | {"transcript_path": "missing.jsonl"},
        STOPPED | {"transcript_path": ""},
        {"hook_event_name": "PreToolUse"},
        {"hook_event_name": ["Stop"]},
    ],
    ids=json.dumps,
)
def test_other_events_do_nothing(fire, ledger, event):
    assert fire(event, TWO_TURNS).output == {}
    assert ledger.sessions() == []


def test_nothing_is_handed_back_from_a_transcript_that_cannot_be_imported(fire, ledger):
    ledger.session("s").append([{"role": "user", "content": "Another conversation."}])

    reply = fire(COMPACTED, TWO_TURNS)

    assert reply.context is None
    assert reply.warning.startswith("could not import ")


@pytest.mark.parametrize("payload", [None, [], "Stop", {}])
def test_what_is_no_payload_is_refused(tmp_path, payload):
    with Ledger(tmp_path / "ledger.db") as ledger, pytest.raises(InvalidInput, match="payload"):
        ledger.hook(payload)


def reminder_of(*texts):
    return reminder.write([Prompt(f"m{n:05}", t) for n, t in enumerate(texts, 1)], "s", "ledger.db")


def test_the_newest_prompts_are_chosen_and_the_others_counted():
    texts = [f"Prompt {n}: {'x' * 100}" for n in range(200)]

    reply = reminder_of(*texts)

    assert 50 < len(reply.refs) < 200
    assert quoted(reply) == texts[-len(reply.refs) :]
    assert f"did not fit here: {200 - len(reply.refs)}." in reply.context


def test_pastes_are_cut_rather_than_crowd_out_a_rule():
    rule, *pastes = quoted(reminder_of(RULE, *(f"See {n} {'x' * 90_000} why?" for n in range(5))))

    assert rule == RULE
    assert [(p[:5], p[-4:], "cut here" in p) for p in pastes] == [
        (f"See {n}", "why?", True) for n in range(5)
    ]


def test_a_long_prompt_is_whole_where_there_is_room():
    texts = ["a" * 3000, "b" * 3000]

    assert quoted(reminder_of(*texts)) == texts


PIECES = st.sampled_from(["a", "`", "\n```\n", "語", "\ud83d", "\nm00001:\n"])


@given(st.lists(st.tuples(PIECES, st.sampled_from([1, 90, 700, 9000])), max_size=30))
def test_any_prompts_stay_within_the_budget_and_their_fences(shapes):
    reply = reminder_of(*(piece * times for piece, times in shapes))

    assert len(reply.context.encode()) <= 8000
    assert len(quoted(reply)) == len(reply.refs)
