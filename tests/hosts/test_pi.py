import pytest

from foldbook import Ledger
from tests.support.transcripts import pi, write

HEADER = {"type": "session", "version": 3, "id": "s", "cwd": "/work/bakery"}
ONE = {"provider": "local", "api": "anthropic-messages", "model": "one"}
TWO = ONE | {"model": "two"}
SONNET = {"provider": "anthropic", "api": "anthropic-messages", "model": "claude-sonnet-5-6"}
LEAD = "The conversation history before this point was compacted into the following summary:\n\n"


def line(*entries):
    """Links entries into one branch. Each is an id and its fields."""
    parents = [None, *(entry_id for entry_id, _ in entries)]
    return [pi(i, parent, **fields) for (i, fields), parent in zip(entries, parents, strict=False)]


def system(sections, **fields):
    return {"role": "system", "content": "", "sections": sections, **fields}


def thinking(text, model):
    return {
        "content": [{"type": "thinking", "thinking": text}, {"type": "text", "text": "ok"}]
    } | model


def calling(*ids):
    return {
        "content": [{"type": "toolCall", "id": i, "name": "read", "arguments": {}} for i in ids]
    }


def answer(call_id):
    return {"role": "toolResult", "toolCallId": call_id, "content": f"output of {call_id}"}


@pytest.fixture
def load(ledger, tmp_path):
    def load(entries):
        file = write(tmp_path / "s.jsonl", [HEADER, *entries])
        report = ledger.import_paths(file)
        assert (report.errors, report.skipped) == ([], [])
        assert ledger.import_paths(file).sessions[0].new_events == 0
        return ledger.session("s")

    return load


def sent(session, n):
    return [entry.text for entry in session.request(n).entries]


def test_a_request_has_its_model_and_what_was_counted(ledger, load):
    usage = {"input": 5, "cacheRead": 70, "cacheWrite": 25, "output": 9, "cost": {"total": 0.5}}
    failed = {"usage": {"input": 0, "output": 0}, "stopReason": "error"}
    session = load(line(("u1", {}), ("a1", ONE | failed), ("a2", ONE | {"usage": usage})))

    assert [
        (r.model, r.input_tokens, r.cached_tokens, r.output_tokens, r.cost)
        for r in session.requests()
    ] == [("one", None, None, None, None), ("one", 100, 70, 9, 0.5)]
    assert sent(session, 2) == ["u1"]
    assert [(info.project, info.title) for info in ledger.sessions()] == [("/work/bakery", "u1")]


def test_system_messages_are_merged_into_one_prompt(load):
    tools = [{"name": "read"}, {"name": "edit"}]
    first = system({"intro": "Bake.", "rules": "Use rye.", "tips": "Wait."}, toolsAdded=tools)
    patch = system({"rules": "Use spelt.", "tips": None}, toolsRemoved=tools[1:])
    session = load(
        line(("s1", first), ("u1", {}), ("a1", ONE), ("s2", patch), ("u2", {}), ("a2", ONE))
    )

    assert [(r.system, r.tools) for r in map(session.request, (1, 2))] == [
        ("Bake.\n\nUse rye.\n\nWait.", tools),
        ("Bake.\n\nUse spelt.", tools[:1]),
    ]
    assert sent(session, 2) == ["u1", "a1", "u2"]
    assert session.search("spelt")


def test_some_models_get_a_change_to_the_prompt_after_the_next_prompt(load):
    entries = [("s1", system({"rules": "Rye."})), ("u1", {}), ("a1", SONNET)]
    entries += [("s2", system({"rules": "Spelt."})), ("u2", {}), ("a2", SONNET)]
    session = load(line(*entries, ("u3", {}), ("a3", SONNET), ("u4", {}), ("a4", ONE)))

    update = 'Updated system prompt section "rules":\n\nSpelt.'
    assert sent(session, 2) == ["u1", "a1", "u2", update]
    assert sent(session, 3) == ["u1", "a1", "u2", update, "a2", "u3"]
    assert update not in sent(session, 4)
    assert [session.request(n).system for n in (3, 4)] == ["Rye.", "Spelt."]


def test_a_compaction_has_a_lead_in_and_its_own_prompt_until_the_branch_is_left(load):
    compaction = {"kind": "compaction", "summary": "So far.", "firstKeptEntryId": "a1"}
    compaction["systemMessage"] = system({"rules": "Spelt."})
    entries = line(
        ("s1", system({"rules": "Rye."})), ("u1", {}), ("a1", {}), ("c1", compaction), ("a2", {})
    )
    session = load([*entries, pi("b1", "a1", "branch_summary", summary="Tried."), pi("a3", "b1")])

    assert sent(session, 2) == [f"{LEAD}<summary>\nSo far.\n</summary>", "a1"]
    assert sent(session, 3)[:2] == ["u1", "a1"]
    assert sent(session, 3)[2].endswith("came back from:\n\n<summary>\nTried.</summary>")
    assert [session.request(n).system for n in (2, 3)] == ["Spelt.", "Rye."]
    assert session.view().entries[-2].parts[0].injected


def test_thinking_is_sent_only_to_the_model_that_did_it(load):
    replies = [("a1", thinking("first", ONE)), ("a2", thinking("second", TWO)), ("a3", ONE)]
    session = load(line(("s1", system({"intro": "Bake."})), ("u1", {}), *replies))

    assert sent(session, 2) == ["u1", "ok"]
    assert sent(session, 3) == ["u1", "(thinking) first\nok", "ok"]


def test_builds_that_record_no_prompt_sent_other_models_thinking_as_text(load):
    session = load(line(("u1", {}), ("a1", thinking("first", ONE)), ("a2", TWO)))

    assert sent(session, 2) == ["u1", "first\nok"]


@pytest.mark.parametrize(
    ("fields", "ending"),
    [
        ({"output": "rye", "exitCode": 0}, "```\nrye\n```"),
        ({"exitCode": 2}, "(no output)\n\nCommand exited with code 2"),
        ({"exitCode": 2, "cancelled": True}, "(no output)\n\n(command cancelled)"),
        (
            {"truncated": True, "fullOutputPath": "f"},
            "(no output)\n\n[Output truncated. Full output: f]",
        ),
    ],
)
def test_a_shell_command_is_worded_as_pi_sends_it(load, fields, ending):
    run = {"role": "bashExecution", "command": "ls"} | fields
    session = load(line(("x1", run), ("x2", run | {"excludeFromContext": True}), ("a1", {})))

    assert sent(session, 1) == [f"Ran `ls`\n{ending}"]


def test_an_unanswered_call_gets_a_made_up_result_only_on_that_branch(load):
    entries = line(
        ("u1", {}), ("a1", calling("c1", "c2")), ("t1", answer("c1")), ("t2", answer("c2"))
    )
    session = load([*entries, pi("u2", "t1"), pi("a2", "u2"), pi("a3", "t2"), pi("a4", "t1")])

    assert sent(session, 2)[2:] == ["output of c1", "No result provided", "u2"]
    assert sent(session, 3)[2:] == ["output of c1", "output of c2"]
    assert sent(session, 4)[2:] == ["output of c1", "No result provided"]


def test_the_last_edit_on_the_branch_wins(load):
    def edit(replacement):
        return {"kind": "context_edit", "targetId": "u1", "replacement": replacement}

    entries = [("u1", {}), ("u2", {}), ("e1", edit(None)), ("a1", {})]
    entries += [("e2", edit({"content": "shorter"})), ("a2", {})]
    session = load([*line(*entries), pi("a3", "a1"), pi("a4", "u2")])

    assert [sent(session, n)[0] for n in (1, 2, 3, 4)] == ["u2", "shorter", "u2", "u1"]


def test_what_an_extension_adds_is_not_the_title(ledger, load):
    load(line(("x1", {"kind": "custom_message", "content": "Added."}), ("u1", {})))

    assert ledger.sessions()[0].title == "u1"


def test_an_unknown_entry_type_is_noted_once_and_breaks_no_branch(ledger, tmp_path):
    entries = line(("u1", {}), ("x1", {"kind": "new"}), ("x2", {"kind": "new"}), ("a1", {}))

    report = ledger.import_paths(write(tmp_path / "s.jsonl", [HEADER, *entries]))

    assert len(report.skipped) == 1
    assert sent(ledger.session("s"), 1) == ["u1"]


def test_settings_are_not_read_and_look_alikes_are_not_taken(tmp_path):
    folder = tmp_path / ".pi" / "agent"
    folder.mkdir(parents=True)
    (folder / "auth.json").write_text("not even JSON")
    other = write(folder / "other.jsonl", [{"type": "session", "id": "s"}])

    with Ledger(tmp_path / "ledger.db") as ledger:
        report = ledger.import_paths(tmp_path / ".pi")

    assert report.sessions == []
    assert [problem.path for problem in report.skipped] == [str(other)]
