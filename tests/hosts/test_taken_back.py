"""What was taken back reaches no agent again, by `resume`, by recall or by the hook."""

import json
from pathlib import Path

import pytest

from foldbook import Refused
from foldbook.app.queries.lost_prompts import Prompt
from foldbook.hosts import reminder
from tests.api.test_recall import everything, texts
from tests.hosts.test_hook import COMPACTED, claude_compaction, codex_compaction
from tests.hosts.test_resume import HOSTS, LEAD, assert_valid, ref_of, twice_compacted, words
from tests.support import transcripts as t
from tests.support.projects import transcript
from tests.support.transcripts import claude, codex, item, opencode, pi, said


@pytest.fixture
def load(ledger, tmp_path):
    def load(records):
        lines = [records] if isinstance(records, dict) else records
        assert not ledger.import_paths(t.write(tmp_path / "s.jsonl", lines)).errors
        return ledger.find("s")

    return load


@pytest.fixture
def recall(ledger):
    return ledger.recall(all_projects=True)


@pytest.fixture
def again(ledger, home):
    def again(session, **options):
        new = session.resume(home=home, **options)
        assert not ledger.import_paths(new.path).errors
        return ledger.find(new.id)

    return again


def said_in(session):
    return [entry.text for entry in session.view().entries]


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("retired_first", [True, False])
def test_a_summary_of_a_retired_message_is_withdrawn_in_either_order(
    load, recall, again, home, host, retired_first
):
    text = json.dumps(twice_compacted(host, str(home)))
    for old, new in (('"u1"', '"blunder"'), ('s1"', 'told-blunder"'), ('s2"', 'retold-blunder"')):
        text = text.replace(old, new)
    records = json.loads(text)
    if not retired_first:
        start = records
    elif host == "opencode":
        start = records | {"messages": records["messages"][:2]}
    else:
        start = records[: 2 if host == "claude-code" else 3]
    session = load(start)
    session.retire(ref_of(session, "blunder"))
    load(records)

    assert "blunder" not in everything(recall, "s", "blunder")
    assert "b1" in recall.dropped()
    assert "undone" not in recall.dropped()
    assert texts(recall.read("b1")) == ["a1"]
    *withdrawals, _ = session.resume(before="b1", home=home).warnings
    assert [warning[:27] for warning in withdrawals[:2]] == [
        "The summary of b1 may quote",
        "The summary of b2 may quote",
    ]
    assert not any("none have come back" in warning for warning in withdrawals)
    assert words(again(session)) == "out.] a1 u2 a2 u3 a3"


@pytest.mark.parametrize("retired_first", [True, False])
@pytest.mark.parametrize("prompt", ["u1", "u2"])
def test_a_prompt_that_codex_left_in_place_was_read_by_its_summary(
    load, recall, again, prompt, retired_first
):
    start = [codex("session_meta", id="s"), *said("u1", "a1", "u2", "a2")]
    history = [item("user", text) for text in ("u1", "u2", f"{LEAD}blunder")]
    records = [*start, codex("compacted", message=f"{LEAD}blunder", replacement_history=history)]
    session = load(start if retired_first else records)
    session.retire(ref_of(session, prompt))
    load(records)

    assert "blunder" not in everything(recall, "s", "blunder")
    assert {prompt, "blunder"}.isdisjoint(words(again(session)).split())


def test_an_undone_retirement_gives_the_summary_back(ledger, home, recall, again):
    ledger.import_paths(transcript(home, home, "s", "Use tabs."))
    session = ledger.find("s")
    session.retire("m1")
    with pytest.raises(Refused):
        recall.read("m1")

    session.undo()

    assert texts(recall.read("b1")) == ["Work was done.", "Use tabs.", "Understood."]
    assert said_in(again(session)) == ["Work was done."]


# The hook's reminder


@pytest.fixture(params=["claude-code", "codex"])
def reminded(request, ledger, load, tmp_path):
    """Two prompts, a compaction, and what the hook said after it."""
    if request.param == "codex":
        records = [codex("session_meta", id="s"), *said("rule", "a1", "blunder", "a2")]
        records.append(codex_compaction())
    else:
        records = [claude("u1", None, "user", "rule"), claude("a1", "u1", "assistant")]
        records += [claude("u2", "a1", "user", "blunder"), claude("a2", "u2", "assistant")]
    path = t.write(tmp_path / "s.jsonl", records)
    context = ledger.hook({"transcript_path": str(path), **COMPACTED}).context
    assert "blunder" in context
    if request.param == "codex":
        return load([*records, codex("response_item", **item("developer", context))])
    return load([*records, *claude_compaction(1, "a2", context)])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "rule blunder done."),
        ({"keep_prompts": True}, "rule blunder done."),
        ({"before": "b1"}, "rule a1 blunder a2"),
    ],
)
def test_a_reminder_gives_way_to_its_prompts_each_once(reminded, again, options, expected):
    assert words(again(reminded, **options)) == expected


def test_a_reminder_does_not_bring_back_a_retired_prompt(reminded, again):
    reminded.retire("m3")

    assert words(again(reminded)) == "rule a1 a2"


def test_a_reminder_does_not_bring_back_a_redacted_prompt(ledger, reminded, again):
    ledger.redact_ref("s", "m3", fix=True)

    assert words(again(reminded)) == "rule done."


def test_a_prompt_that_the_hook_cut_stays_short(load, again):
    paste = "start " + "x" * 30_000 + " end"
    context = reminder.write([Prompt("m00001", paste)], "s", "l.db").context
    records = [claude("u1", None, "user", paste), claude("a1", "u1", "assistant")]

    prompt, _ = said_in(again(load([*records, *claude_compaction(1, "a1", context)])))

    assert prompt.replace("x", "") == "start \n[... the middle is left out ...]\n end"
    assert len(prompt) < 8000


def test_a_fork_keeps_a_prompt_that_only_its_reminder_has(load, again):
    context = reminder.write([Prompt("m00001", "rule")], "parent", "l.db").context

    assert words(again(load(claude_compaction(1, None, context)))) == "done. rule"


def test_a_reminder_that_a_person_pasted_stays(load, again):
    context = reminder.write([Prompt("m00009", "rule")], "other", "l.db").context

    assert said_in(again(load([claude("u1", None, "user", context)]))) == [context]


# The recall tools

ANSWER = "Foldbook recall 0123456789ab. A blunder."
QUERY = {"query": "blunder"}


def with_a_recall(host):
    if host == "claude-code":
        call = t.use("c")[0] | {"name": "mcp__foldbook__search", "input": QUERY}
        answer = t.result("c")[0] | {"content": [{"type": "text", "text": ANSWER}]}
        calling = claude("a1", "u1", "assistant", [call])
        return [claude("u1", None, "user"), calling, claude("t1", "a1", "user", [answer])]
    if host == "pi":
        call = {"type": "toolCall", "id": "c", "name": "mcp__foldbook__search", "arguments": QUERY}
        answer = {"role": "toolResult", "toolCallId": "c", "content": ANSWER}
        return [*t.PI[:2], pi("a1", "u1", content=[call]), pi("t1", "a1", **answer)]
    if host == "opencode":
        state = {"status": "completed", "input": QUERY, "output": ANSWER}
        part = {"type": "tool", "tool": "foldbook_search", "callID": "c", "state": state}
        return {"info": {"id": "s"}, "messages": [opencode("u1"), opencode("a2", part)]}
    if host == "codex":
        kind, call = "function_call", {"namespace": "mcp__foldbook", "name": "search"}
        call["arguments"] = json.dumps(QUERY)
    else:
        kind, call = "custom_tool_call", {"name": "exec"}
        call["input"] = f"tools.mcp__foldbook__search({json.dumps(QUERY)})"
    return [
        codex("session_meta", id="s"),
        *said("u1"),
        codex("response_item", type=kind, call_id="c", **call),
        codex("response_item", type=f"{kind}_output", call_id="c", output=ANSWER),
    ]


@pytest.mark.parametrize("host", [*HOSTS, "codex's exec"])
def test_an_earlier_recall_stays_as_an_exchange_without_its_words(ledger, load, home, host):
    new = load(with_a_recall(host)).resume(home=home)

    written = Path(new.path).read_text()
    assert "blunder" not in written
    assert "Ask again" in written
    ledger.import_paths(new.path)
    assert_valid(ledger.find(new.id))


# Codex's cut copies

PASTE, CUT = f"A blunder, {'a middle, ' * 9}an end.", "A blunder…3 tokens truncated…an end."


@pytest.mark.parametrize("way", ["retire", "redact"])
def test_a_cut_copy_goes_with_its_original(ledger, load, recall, again, tmp_path, way):
    session = load([codex("session_meta", id="s"), *said(PASTE, "a1"), codex_compaction(CUT)])
    assert said_in(again(session)) == [CUT, "Work was done."]
    assert said_in(again(session, keep_prompts=True)) == [PASTE, "Work was done."]

    if way == "retire":
        session.retire("m1")
    else:
        ledger.redact_ref("s", "m1", fix=True)

    assert "blunder" not in recall.search("blunder", session="s")
    assert "blunder" not in str(said_in(again(session)))
    reply = ledger.hook({"transcript_path": str(tmp_path / "s.jsonl"), **COMPACTED})
    assert "blunder" not in reply.context


def test_a_cut_copy_is_no_dropped_prompt_but_a_paste_with_that_mark_is(load):
    pasted = "It printed 1…5 tokens truncated…9"
    records = [codex("session_meta", id="s"), *said(PASTE, "a1"), codex_compaction(CUT)]

    first, second = load([*records, *said(pasted, "a2"), codex_compaction()]).dropped()

    assert [prompt.text for prompt in first.prompts + second.prompts] == [PASTE, pasted]


# A ledger that is behind


@pytest.mark.parametrize("is_home_named", [True, False])
def test_resume_sees_a_rewind_since_the_last_import(ledger, home, is_home_named):
    ledger.import_paths(transcript(home, home, "s", "Hi.", claude("blunder", "summary", "user")))
    later = [claude("blunder", "summary", "user"), claude("better", "summary", "user")]
    transcript(home, home, "s", "Hi.", *later, claude("a2", "better", "assistant"))
    transcript(home, home, "unrelated", "Hi.")

    new = ledger.find("s").resume(home=home if is_home_named else None)

    written = Path(new.path).read_text()
    assert ("blunder" in written, "better" in written) == (False, True)
    assert not any("transcript" in warning for warning in new.warnings)
    assert [info.id for info in ledger.sessions()] == ["s"]


# A copy in which nothing has been said


def test_a_copy_is_the_current_session_only_once_it_is_used(ledger, home, recall):
    ledger.import_paths(transcript(home, home, "s", "Use tabs."))
    new = ledger.find("s").resume(keep_prompts=True, home=home)
    ledger.import_paths(new.path)
    assert 'Session "s"' in recall.dropped()

    last = json.loads(Path(new.path).read_text().splitlines()[-1])
    later = {"sessionId": new.id, "timestamp": "2099-01-01T00:00:00Z"}
    with Path(new.path).open("a") as file:
        file.write(json.dumps(claude("u9", last["uuid"], "user") | later) + "\n")
    ledger.import_paths(new.path)

    assert new.id in recall.dropped()
    assert ledger.latest(home).id == new.id
