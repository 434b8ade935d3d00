"""What a compaction took out of the context, and what fills it."""

import json

import pytest

from foldbook import InvalidInput
from tests.support.talk import assistant, user
from tests.support.transcripts import boundary, claude, write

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
        ("m00001", RULE, True, 1),
        ("m00003", long, False, 0.33),
        ("m00004", "no", False, 0),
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
