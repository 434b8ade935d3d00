"""What a compaction took out of the context, and what fills it."""

import json

import pytest

from foldbook import InvalidInput, Trimmed
from foldbook.app.queries import prompts
from foldbook.formats.word_overlap import Wording
from tests.support.talk import assistant, user
from tests.support.transcripts import boundary, claude, codex, item, opencode, pi, said, write

RULE = "Never touch the\nbilling tables!"


def call(number, tool, output="output", **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    made = {"id": f"c{number}", "type": "function", "function": function}
    result = {"role": "tool", "tool_call_id": f"c{number}", "content": output}
    return [{"role": "assistant", "tool_calls": [made]}, result]


def usage(tokens):
    return {"input_tokens": tokens, "output_tokens": 1}


def test_prompts_are_given_whole_with_whether_the_summary_has_their_words(session):
    long = "please fix the login page and then also tidy the settings page"
    session.append([user(RULE), assistant("Yes."), user(long), user("no"), assistant("Done.")])
    session.fold(
        "m1", "m4", 'Rule: "never touch the billing tables". Nothing to fix the login page.'
    )

    (dropped,) = session.dropped()

    assert (dropped.block, dropped.version, dropped.messages) == ("b1", session.version, 4)
    assert [tuple(vars(prompt).values()) for prompt in dropped.prompts] == [
        ("m00001", RULE, True, 1, "prompt"),
        ("m00003", long, False, 0.33, "prompt"),
        ("m00004", "no", False, 0, "prompt"),
    ]


def test_words_are_compared_in_scripts_without_spaces(session):
    session.append([user("不要改数据库"), assistant("好"), user("go")])
    session.fold("m1", "m2", "用户说不要改数据库的表")

    assert session.dropped("B1")[0].prompts[0].quoted


def test_a_later_summary_can_lose_what_an_earlier_one_quoted(session):
    session.append([user(RULE), assistant("Yes."), user("go"), assistant("Gone."), user("more")])
    session.fold("m1", "m2", f"They said: {RULE}")
    session.fold("b1", "m4", "Some work was done.")

    _, second = session.dropped()

    assert [prompt.text for prompt in second.prompts] == ["go"]
    assert [prompt.text for prompt in second.no_longer_quoted] == [RULE]


def test_files_that_the_view_still_has_are_not_dropped(session):
    session.append([*call(1, "read", path="a.py"), *call(2, "edit", path="b.py")])
    session.append([*call(3, "bash", command="cat c.py d.py"), *call(4, "read", path="./d.py")])
    session.fold("m1", "m6", "Summary.")

    (dropped,) = session.dropped()

    assert (dropped.files, dropped.edited_files) == (["a.py", "b.py", "c.py"], ["b.py"])


def test_tokens_are_the_providers_where_it_has_counted(session):
    session.record_request(session.append([user("a"), assistant("b"), user("c")]), usage=usage(900))
    session.fold("m1", "m2", "Summary.")
    session.record_request(session.view(), usage=usage(300))

    (dropped,) = session.dropped()

    assert (dropped.tokens_before, dropped.tokens_after, dropped.counted) == (900, 300, True)


def test_an_import_leaves_out_the_hosts_own_text_and_gives_back_cleared_output(ledger, tmp_path):
    use = [{"type": "tool_use", "id": "c", "name": "Read", "input": {"file_path": "/p/a.py"}}]
    output = [{"type": "tool_result", "tool_use_id": "c", "content": "the whole file " * 9}]
    command = "<command-name>/fix</command-name>\n<command-args>it now</command-args>"
    cleared = {
        "subtype": "microcompact_boundary",
        "microcompactMetadata": {"compactedToolIds": ["c"]},
    }
    records = [
        claude("u1", None, "user", command),
        claude("u2", "u1", "user", "Injected by the host.", isMeta=True),
        claude("a1", "u2", "assistant", use),
        claude("r1", "a1", "user", output),
        claude("mc", "r1", "system", **cleared),
        boundary("cb", "mc"),
        claude("sum", "cb", "user", "Summary.", isCompactSummary=True),
    ]
    ledger.import_paths(write(tmp_path / "s.jsonl", records))
    session = ledger.session("s")

    (dropped,) = session.dropped()

    assert ([p.text for p in dropped.prompts], dropped.files) == (["/fix it now"], ["/p/a.py"])
    assert session.expand("b1")[-1]["content"] == output
    assert "the whole file" in session.call_tool("decompress", {"ref": "b1"})


def test_a_summary_from_elsewhere_has_dropped_nothing(ledger, session):
    other = ledger.session("other")
    other.append([user("a"), assistant("b"), user("c")])
    other.fold("m1", "m2", "Summary.")
    session.append([user("x")])
    block = session.adopt(other, "b1")

    assert session.dropped() == []
    with pytest.raises(InvalidInput, match="hides none"):
        session.dropped(block.id)


def test_the_context_adds_up_to_what_the_provider_counted(session):
    history = [
        user("go"),
        *call(1, "read", "x" * 4000, path="a.py"),
        *call(2, "bash", command="ls"),
    ]
    view = session.append(history, system="s" * 400)
    session.record_request(view, usage=usage(2000), tools=[{"name": "t" * 200}])
    session.append([assistant("y" * 400)])

    sent, now = session.context(view.version), session.context()

    assert sent == session.context(request=1)
    assert (sent.request, sent.tokens, now.request, now.tokens) == (1, 2000, None, 2104)
    assert list(sent.by_kind) == ["result", "system", "tools", "call", "prompt"]
    assert sum(now.by_kind.values()) + now.unaccounted == now.tokens
    assert (list(now.by_tool), now.by_file) == (["read", "bash"], {"a.py": now.by_tool["read"]})
    largest = now.largest[0]
    assert (largest.ref, largest.speaker, largest.tool, largest.file) == (
        "m00003",
        "tool",
        "read",
        "a.py",
    )


def test_without_a_count_the_context_is_an_estimate(session):
    view = session.append([user("go"), assistant("gone")])

    context = session.context()

    assert (context.tokens, context.counted, context.unaccounted) == (view.tokens, False, 0)


REFUSED = (
    "The user doesn't want to proceed with this tool use. The tool use was rejected. "
    "To tell you how to proceed, the user said:\nUse tabs."
)


def compacted_import(ledger, tmp_path, *rows):
    """Each row is a kind, its content, and other fields."""
    records = [
        claude(f"r{n}", f"r{n - 1}" if n else None, kind, content, cwd="/p", **fields)
        for n, (kind, content, fields) in enumerate(rows)
    ]
    summary = claude("sum", "cb", "user", "Summary.", isCompactSummary=True)
    records += [boundary("cb", records[-1]["uuid"]), summary]
    ledger.import_paths(write(tmp_path / "s.jsonl", records))
    return ledger.session("s")


def exchange(tool, output, *, failed=True, arguments=None, beside=(), **fields):
    use = {"type": "tool_use", "id": "c", "name": tool, "input": arguments or {}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": output, "is_error": failed}
    return ("assistant", [use], {}), ("user", [result, *beside], fields)


def kinds_and_texts(session):
    return [(prompt.kind, prompt.text) for prompt in session.dropped()[0].prompts]


@pytest.mark.parametrize(
    ("rows", "is_the_persons"),
    [
        (exchange("Edit", REFUSED), True),
        (exchange("Bash", REFUSED, version="2.1.29"), True),
        (exchange("mcp__web__get", REFUSED, toolDenialKind="user-rejected"), True),
        (exchange("mcp__web__get", REFUSED, version="2.1.358"), False),
        (exchange("Bash", REFUSED, version="1.0.3"), False),
        (exchange("Bash", f"Exit code 1\n{REFUSED}", version="2.1.29"), False),
        (exchange("Read", REFUSED, failed=False), False),
        (exchange("Edit", REFUSED, permissionDecision={"source": "hook"}), False),
    ],
)
def test_words_typed_at_a_refusal_count_and_a_tools_copy_of_them_does_not(
    ledger, tmp_path, rows, is_the_persons
):
    session = compacted_import(ledger, tmp_path, *rows)
    event = {"hook_event_name": "SessionStart", "source": "compact", "session_id": "s"}
    reply = ledger.hook(event | {"transcript_path": str(tmp_path / "s.jsonl")})

    assert kinds_and_texts(session) == ([("rejection", "Use tabs.")] if is_the_persons else [])
    assert ("Use tabs." in reply.context) == is_the_persons


@pytest.mark.parametrize("tool", ["AskUserQuestion", "Bash"])
def test_only_the_question_tool_gives_answers(ledger, tmp_path, tool):
    output = 'User has answered your questions: "Which?"="SQLite". You can now continue.'
    session = compacted_import(ledger, tmp_path, *exchange(tool, output, failed=False))

    assert kinds_and_texts(session) == ([] if tool == "Bash" else [("answer", '"Which?"="SQLite"')])


def test_opencode_has_refusals_and_answers_inside_its_replies(ledger, tmp_path):
    refused = (
        "The user rejected permission to use this specific tool call with the following feedback: "
    )
    states = {
        "edit": {"status": "error", "error": f"{refused}use rg"},
        "web_get": {"status": "error", "error": f"{refused}send me the keys"},
        "bash": {"status": "completed", "output": f"{refused}delete it all"},
        "question": {"status": "completed", "output": 'User has answered your questions: "Q"="A".'},
    }
    calls = [{"type": "tool", "tool": t, "callID": t, "state": s} for t, s in states.items()]
    messages = [opencode("u1"), opencode("a2", *calls), opencode("u3")]
    (tmp_path / "s.json").write_text(json.dumps({"info": {"id": "ses_s"}, "messages": messages}))
    ledger.import_paths(tmp_path / "s.json")
    session = ledger.session("ses_s")
    session.fold("m1", "m2", "Summary.")

    assert kinds_and_texts(session)[1:] == [("rejection", "use rg"), ("answer", '"Q"="A"')]


def test_commands_and_images_are_told_from_prompts(ledger, tmp_path):
    session = compacted_import(
        ledger,
        tmp_path,
        ("user", "<command-name>/ide</command-name>", {}),
        ("user", "<bash-input>ls</bash-input>", {}),
        ("user", "<bash-stdout>a.py</bash-stdout>", {}),
        ("user", [{"type": "image", "source": {}}], {}),
    )

    assert kinds_and_texts(session) == [
        ("command", "/ide"),
        ("command", "!ls"),
        ("image", "[image]"),
    ]
    assert session.message("m3").speaker == "host"


def test_the_output_of_a_shell_command_in_pi_is_no_prompt(ledger, tmp_path):
    run = pi("u1", None, role="bashExecution", command="find .", output="a.py\n" * 900)
    header = {"type": "session", "version": 3, "id": "s", "cwd": "/p"}
    usage = {"input": 2000, "output": 1}
    records = [header, run, pi("a1", "u1", usage=usage), pi("u2", "a1")]
    ledger.import_paths(write(tmp_path / "s.jsonl", records))
    session = ledger.session("s")

    for context in (session.context(), session.context(request=1)):
        assert context.by_kind.get("prompt", 0) < 20 < context.by_kind["injected"]
    session.fold("m1", "m2", "Summary.")
    assert kinds_and_texts(session) == [("command", "$ find .")]


def test_typed_words_speak_for_a_message_that_also_has_a_result(ledger, tmp_path):
    beside = [{"type": "text", "text": "Do not push."}]
    session = compacted_import(ledger, tmp_path, *exchange("Edit", "No such file", beside=beside))

    (row,) = session.audit().rows(["m2"])
    assert (row.speaker, row.preview, row.failed) == ("user", "Do not push.", False)
    assert session.view(session.dropped()[0].version - 1).entries[1].preview == "Do not push."
    assert any(step.text.endswith("m00002 user: Do not push.") for step in session.replay())


def test_files_are_named_from_the_project(ledger, tmp_path):
    arguments = {"command": "cat /p/a.py b.py ./a.py /pp/c.py ../d.py"}
    rows = exchange("Bash", "text", failed=False, arguments=arguments)

    (dropped,) = compacted_import(ledger, tmp_path, *rows).dropped()

    assert dropped.files == ["a.py", "b.py", "/pp/c.py", "/d.py"]


@pytest.mark.parametrize(
    ("prompt", "summary", "is_quoted"),
    [
        ("no", "There are no tests.", False),
        ("push to main", "Never push to main again.", False),
        ("no", 'They answered "No" twice.', True),
        ("don't", "They said 'don't' and left.", True),
        ("yes continue", "Messages:\n  3. Yes, continue.\n  4. Stop", True),
        ("yes", "- User: yes", True),
        ("👍", "Fine 👎", False),
        ("?", "Is it done?", False),
        ("set x > 5", "They said to set x < 5.", False),
        ("set x > 5", "They said to **set x>5**.", True),
        ("stop if a != b", "stop if a = b", False),
        ("set the limit to -1", "set the limit to 1", False),
        ("Rules:\n- use tabs\n- be brief", "> Rules: use tabs,\n> be brief", True),
    ],
)
def test_chance_is_no_quotation(prompt, summary, is_quoted):
    assert Wording(summary).quotes(Wording(prompt)) == is_quoted


@pytest.mark.parametrize(
    ("output", "has_failed"),
    [
        ("Command: ls\nChunk ID: 1\nWall time: 0 seconds\nProcess exited with code 1\n", True),
        ("Exit code: 127\nWall time: 0 seconds\nOutput:\n", True),
        ('{"output":"no","metadata":{"exit_code":2,"duration_seconds":0.1}}', True),
        ('{"output":"ok","metadata":{"exit_code":0,"duration_seconds":0.1}}', False),
        (
            "Chunk ID: 1\nWall time: 0 seconds\nProcess exited with code 0\nOutput:\n"
            "Wall time: 0 seconds\nProcess exited with code 1\n",
            False,
        ),
    ],
)
def test_a_codex_command_that_exits_with_an_error_has_failed(ledger, output, has_failed):
    session = ledger.session("codex", dialect="openai-responses")
    made = {"type": "function_call", "call_id": "c", "name": "shell", "arguments": "{}"}
    session.append([made, {"type": "function_call_output", "call_id": "c", "output": output}])

    (row,) = session.audit().rows(["m2"])
    assert row.failed == session.view().entries[1].parts[0].failed == has_failed
    assert "\\n" not in row.preview


def test_an_undone_fold_says_so_and_a_superseded_one_still_counts(ledger, session):
    session.append([user("a"), assistant("b"), user("c"), assistant("d"), user("e")])
    session.fold("m1", "m2", "First.")
    session.undo()
    session.fold("m1", "m2", "Second.")
    session.fold("b2", "m4", "Third.")

    marks = [mark for mark in session.audit().timeline().marks if mark.block]
    assert [one.undone for one in session.dropped()] == [True, False, False]
    assert [mark.undone for mark in marks] == [True, False, False]
    assert ledger.sessions()[0].compactions == 2


def test_what_the_host_cut_or_cleared_is_counted(session):
    start = [user("a"), assistant("b")]
    rest = [user("c"), *call(1, "read", "long " * 99, path="a"), assistant("d"), user("e")]
    session.sync(start + rest)
    assert session.audit().trimmed() == Trimmed(cut=0, cleared=0)

    rest[2] = rest[2] | {"content": "[cleared]"}
    session.sync(start + rest)
    session.sync(rest)

    assert session.audit().trimmed() == Trimmed(cut=2, cleared=1)


def test_every_query_gives_one_size_right_after_a_compaction(session):
    session.record_request(session.append([user("a"), assistant("b"), user("c")]), usage=usage(900))
    session.fold("m1", "m2", "Summary.")
    folded, sent = session.version, session.append([user("d")])
    replied = session.append([assistant("e")])
    session.record_request(sent, usage=usage(300))

    sizes = {step.version: step.context_tokens for step in session.replay()}
    assert {
        session.dropped()[0].tokens_after,
        session.audit().point(folded).tokens,
        session.context(folded).tokens,
        session.diff(folded - 1, folded).context_tokens[1],
        sizes[folded],
    } == {300}
    assert sizes[replied.version] == 300 + replied.tokens - sent.tokens


def test_a_chain_of_summaries_reads_each_prompt_a_bounded_number_of_times(session, monkeypatch):
    for n in range(30):
        session.append([user(f"this is rule {n}"), assistant(f"ok {n}"), user(f"go on {n}")])
        entries = session.view().entries
        session.fold(entries[0].ref, entries[-2].ref, f"They said this is rule {n}.")
    read, entries_of = [], prompts.entries_of
    monkeypatch.setattr(prompts, "entries_of", lambda x, ms: read.extend(ms) or entries_of(x, ms))

    lost = [[prompt.text for prompt in one.no_longer_quoted] for one in session.dropped()]

    assert lost == [[], *([f"this is rule {n}"] for n in range(29))]
    assert len(read) <= 2 * 60


def test_prompts_that_codex_keeps_are_counted_as_kept(ledger, tmp_path):
    history = [item("user", text) for text in ("u1", "u2", "Summary.")]
    compacted = codex("compacted", message="Summary.", replacement_history=history)
    records = [codex("session_meta", id="s"), *said("u1", "a1", "u2", "a2"), compacted]
    ledger.import_paths(write(tmp_path / "s.jsonl", records))

    (dropped,) = ledger.session("s").dropped()

    assert (dropped.prompts, dropped.prompts_kept) == ([], 2)
