"""Each test writes a session, imports it again, and looks at what the agent would be sent."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest

from foldbook import InvalidInput, Ledger, Refused, UnknownBlock
from foldbook.hosts.claude_code.resume import folder_name
from tests.support import transcripts as t
from tests.support.api_rules import anthropic_tools_are_paired
from tests.support.transcripts import boundary, claude, codex, item, opencode, pi, said

HOSTS = ("claude-code", "codex", "pi", "opencode")
NO_TRANSCRIPT = (
    "Its transcript is not in the agent's folder,"
    " so a rewind or a turn since the last import is missing."
)
LEAD = "Another language model started to solve this problem.\n"


def twice_compacted(host, project):
    """u1 a1, b1, u2 a2, b2, u3 a3"""
    if host == "claude-code":
        rows = [claude("u1", None, "user", cwd=project), claude("a1", "u1", "assistant")]
        for n in (1, 2):
            rows += [
                boundary(f"b{n}", f"a{n}"),
                claude(f"s{n}", f"b{n}", "user", isCompactSummary=True),
                claude(f"u{n + 1}", f"s{n}", "user"),
                claude(f"a{n + 1}", f"u{n + 1}", "assistant"),
            ]
    elif host == "codex":
        rows = [codex("session_meta", id="s", cwd=project, model_provider="p"), *said("u1", "a1")]
        for n in (1, 2):
            summary = codex("compacted", message=f"{LEAD}s{n}", replacement_history=[])
            rows += [codex("response_item", **item("assistant", f"s{n}")), summary]
            rows += said(f"u{n + 1}", f"a{n + 1}")
    elif host == "pi":
        rows = [t.PI[0] | {"cwd": project}, pi("u1", None), pi("a1", "u1")]
        for n in (1, 2):
            rows += [pi(f"c{n}", f"a{n}", "compaction", summary=f"s{n}")]
            rows += [pi(f"u{n + 1}", f"c{n}"), pi(f"a{n + 1}", f"u{n + 1}")]
    else:
        rows = []
        for n in (1, 2, 3):
            model = {"providerID": "p", "modelID": "m"}
            rows += [opencode(f"u{n}1", text(f"u{n}"))]
            rows += [opencode(f"a{n}2", {"type": "step-start"}, text(f"a{n}"), **model)]
            rows += [opencode(f"u{n}3", {"type": "compaction"})]
            rows += [opencode(f"a{n}4", text(f"s{n}"), summary=True, finish="stop")]
        return {"info": {"id": "s", "directory": project}, "messages": rows[:-2]}
    return rows


def text(words):
    return {"type": "text", "text": words}


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "it's a $(project)"
    folder.mkdir()
    return folder


@pytest.fixture
def load(ledger, tmp_path):
    def load(records):
        path = tmp_path / "s.jsonl"
        if isinstance(records, dict):
            path.write_text(json.dumps(records))
        else:
            t.write(path, records)
        assert not ledger.import_paths(path).errors
        path.unlink()
        return ledger.find("s")

    return load


@pytest.fixture(params=HOSTS)
def origin(request, load, project):
    return load(twice_compacted(request.param, str(project)))


@pytest.fixture
def again(ledger, home):
    def again(session, **options):
        new = session.resume(home=home, **options)
        report = ledger.import_paths(new.path)
        assert (report.errors, report.skipped) == ([], [])
        return ledger.find(new.id)

    return again


def words(session):
    """Each message in short, without the words that a host puts around a summary."""
    texts = (entry.text.removesuffix("\n</summary>") for entry in session.view().entries)
    return " ".join(x.split()[-1] for x in texts if x != "What did we do so far?")


def ref_of(session, said):
    return next(ref for ref in session.refs(released=True) if session.message(ref).text == said)


def records_in(new):
    return [json.loads(line) for line in Path(new.path).read_text().splitlines()]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "s2 u3 a3"),
        ({"before": "b2"}, "s1 u2 a2 u3 a3"),
        ({"before": "b1"}, "u1 a1 u2 a2 u3 a3"),
        ({"keep_prompts": True}, "u1 u2 s2 u3 a3"),
        ({"keep_prompts": True, "before": "b2"}, "u2 s2 u3 a3"),
    ],
)
def test_what_comes_back(origin, again, options, expected):
    version = origin.version

    assert words(again(origin, **options)) == expected
    assert origin.version == version


def test_a_past_moment_has_nothing_later(origin, again):
    assert words(again(origin, at=origin.dropped("b1")[0].version)) == "s1"


def test_a_past_moment_lacks_what_has_since_been_retired_or_redacted(ledger, origin, again):
    then = origin.version
    origin.retire(ref_of(origin, "u2"))
    ledger.redact_ref("s", ref_of(origin, "a3"), fix=True)

    # b2 would still tell of u2.
    assert words(again(origin, at=then)) == "s1 a2 u3 [redacted]"


def test_a_swept_summary_stays_out_of_a_past_moment(ledger, origin, again):
    other = ledger.session("other")
    other.append([{"role": "user", "content": "x"}, {"role": "assistant", "content": "y"}])
    other.fold("m1", "m2", "foreign")
    origin.adopt(other, "b1")
    then = origin.version
    assert "foreign" in words(again(origin))

    ledger.sweep("s", fix=True)

    assert words(again(origin, at=then)) == "s2 u3 a3"


def test_changes_made_here_reach_the_agent(origin, again):
    origin.deactivate("b2")
    origin.deactivate("b1")
    origin.fold(ref_of(origin, "u1"), ref_of(origin, "a1"), "mine")

    assert words(again(origin)) == "mine u2 a2 u3 a3"


def test_the_new_session_is_a_branch_of_its_origin(ledger, origin, again, project):
    new = again(origin, before="b1")

    assert {info.id: info.parent for info in ledger.sessions()} == {"s": None, new.id: "s"}
    assert ledger.latest(project).id == "s"  # until something is said in the new one


def test_a_summary_is_not_taken_for_a_prompt(origin, again):
    entries = again(origin).view().entries

    assert [entry.text for entry in entries if entry.speaker == "user"] == ["u3"]


def test_each_file_is_new_and_private(origin, home):
    paths = {Path(origin.resume(home=home / "new").path) for _ in range(2)}

    found = {path: path.stat().st_mode & 0o777 for path in home.rglob("*")}
    assert len(paths) == 2
    assert found == {path: 0o600 if path in paths else 0o700 for path in found}


def test_the_command_can_be_pasted(origin, home, project):
    new = origin.resume(home=home / "a b")
    stand_ins = "".join(
        f'{name}() {{ pwd; env; echo "$@"; }}; ' for name in ("claude", "codex", "pi", "opencode")
    )

    printed = subprocess.check_output(["bash", "-c", stand_ins + new.command], text=True)

    assert printed.startswith(f"{project}\n")
    assert f"={home}/a b/." in printed
    assert new.id in printed.splitlines()[-1]


def test_a_hosts_variable_counts_unless_a_home_is_named(ledger, origin, home, monkeypatch):
    assert "=" not in origin.resume().command
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "PI_CODING_AGENT_DIR", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(home / "moved"))

    moved, named = origin.resume(), origin.resume(home=home / "named")

    assert Path(moved.path).is_relative_to(home / "moved")
    assert f"={shlex.quote(str(home / 'moved'))} " in moved.command
    assert Path(named.path).is_relative_to(home / "named")
    found = [session.id for session in ledger.import_paths().sessions]
    assert found == ([] if origin.source == "opencode" else [moved.id])


def test_a_project_that_is_gone_gives_way_to_the_current_folder(origin, home, project, monkeypatch):
    project.rmdir()
    monkeypatch.chdir(home)

    new = origin.resume(home=home)

    assert new.command.startswith(f"cd {home} && ")
    assert f"is not here, so the new session works in {home}." in new.warnings[-1]


def test_refusals_write_nothing(ledger, load, home):
    session, own = load(t.PI), ledger.session("own")
    own.append([{"role": "user", "content": "x"}])
    (home / "file").touch()

    with pytest.raises(Refused, match="was not imported from an agent"):
        own.resume(home=home)
    with pytest.raises(Refused, match="no conversation to resume"):
        session.resume(at=1, home=home)
    with pytest.raises(UnknownBlock):
        session.resume(before="b9", home=home)
    with pytest.raises(InvalidInput, match="not both"):
        session.resume(at=2, before="b1", home=home)
    with pytest.raises(InvalidInput, match="cannot make"):
        session.resume(home=home / "file")
    assert list(home.iterdir()) == [home / "file"]


def test_it_warns_only_near_the_size_that_was_compacted(load, home, project):
    rows = twice_compacted("claude-code", str(project))[:6]
    rows[1]["message"] |= {"content": "word " * 8000, "usage": {"input_tokens": 5000}}
    session = load(rows)

    whole = session.resume(before="b1", home=home)
    lean = session.resume(keep_prompts=True, home=home)

    assert (round(whole.tokens, -2), round(lean.tokens, -2), whole.counted) == (15000, 5000, True)
    assert whole.warnings[0].startswith("The agent compacted this session at 15,004 tokens (b1).")
    assert lean.warnings == [NO_TRANSCRIPT]


# Valid requests


@pytest.mark.parametrize(
    "records",
    [t.CLAUDE, t.CODEX, t.PI, {"info": {"id": "s"}, "messages": t.OPENCODE}],
    ids=HOSTS,
)
def test_every_moment_has_whole_exchanges(load, again, records):
    session = load(records)

    for version in range(2, session.version + 1):
        assert_valid(again(session, at=version))


def assert_valid(session):
    entries = session.view().entries
    parts = [part for entry in entries for part in entry.parts]
    calls, results = ({p.call_id for p in parts if p.kind == kind} for kind in ("call", "result"))
    assert calls == results
    assert next(e.role for e in entries if e.role not in ("system", "developer")) == "user"
    if session.source == "claude-code":
        assert list(anthropic_tools_are_paired(merged(session.view().messages))) == []


def merged(messages):
    """Claude Code joins neighbours of one role."""
    joined = []
    for message in messages:
        blocks = message["content"]
        blocks = [text(blocks)] if isinstance(blocks, str) else blocks
        if joined and joined[-1]["role"] == message["role"]:
            joined[-1]["content"] += blocks
        else:
            joined.append({"role": message["role"], "content": blocks})
    return joined


def test_claude_code_is_not_given_stale_thinking_or_what_it_adds_again(load, again):
    thinking = {"type": "thinking", "thinking": "hm", "signature": "x"}

    def reminder(uuid, parent, words):
        rendered = [{"content": f"<system-reminder>\n{words}\n</system-reminder>"}]
        return claude(uuid, parent, "attachment", attachment={"type": "any"}, rendered=rendered)

    session = load(
        [
            claude("u1", None, "user", "half \ud83d"),
            reminder("date", "u1", "Today's date is 2026-03-14."),
            reminder("hook", "date", "From a hook"),
            claude("a1", "hook", "assistant", [thinking, text("a1")]),
            claude("c", "a1", "user", "<command-name>/compact</command-name>"),
            claude("o", "c", "user", "<local-command-stdout>Compacted</local-command-stdout>"),
        ]
    )

    assert [(e.speaker, e.text) for e in again(session).view().entries] == [
        ("user", "half \ufffd"),
        ("host", "<system-reminder>\nFrom a hook\n</system-reminder>"),
        ("assistant", "a1"),
    ]


def test_output_that_was_saved_aside_stays_a_preview_at_every_moment(load, home, tmp_path):
    (tmp_path / "s/tool-results").mkdir(parents=True)
    (tmp_path / "s/tool-results/big.txt").write_text("all of it")
    preview = "<persisted-output>\nSaved to: /x/tool-results/big.txt\n"
    result = [t.result("c1")[0] | {"content": preview}]
    session = load([*t.CLAUDE[:2], claude("t1", "a1", "user", result), t.CLAUDE[6]])
    assert session.search("all of it")

    for version in range(2, session.version + 1):
        assert "all of it" not in Path(session.resume(at=version, home=home).path).read_text()


@pytest.mark.parametrize(
    ("api", "thoughts"), [("anthropic-messages", ["a1"]), ("openai-responses", ["a1", "a2"])]
)
def test_pi_keeps_thinking_that_is_still_valid(load, again, api, thoughts):
    def reply(name, parent):
        thinking = {"type": "thinking", "thinking": name, "thinkingSignature": "x"}
        return pi(name, parent, content=[thinking, text(name)], api=api, usage={"input": 9})

    compaction = pi("c", "a1", "compaction", summary="s")
    session = load([*t.PI[:2], reply("a1", "u1"), compaction, pi("u2", "c"), reply("a2", "u2")])

    new = again(session, before="b1")

    assert [p.text for e in new.view().entries for p in e.parts if p.kind == "thinking"] == thoughts
    assert [request.input_tokens for request in new.requests()] == [None, None]


def test_codex_gets_its_provider_and_no_leftovers(ledger, load, home):
    def reasoning(name):
        return codex("response_item", type="reasoning", id=name, summary=[], encrypted_content="x")

    cut = item("user", "a lo…2 tokens truncated…mpt")
    session = load(
        [
            codex("session_meta", id="s", model_provider="mine"),
            codex("response_item", type="additional_tools", role="developer", tools=[]),
            codex("response_item", **item("user", "<environment_context>x</environment_context>")),
            codex("response_item", **item("user", "a long prompt")),
            reasoning("erased"),
            codex("response_item", id="tied", **item("assistant", "a1")),
            reasoning("dangling"),
            codex("compacted", message="s", replacement_history=[cut]),
        ]
    )
    ledger.redact_ref("s", "m4", fix=True)

    header, *records = records_in(session.resume(before="b1", home=home))

    assert header["payload"]["model_provider"] == "mine"
    assert [r["payload"] for r in records if r["type"] == "response_item"] == [
        item("user", "a long prompt"),
        item("assistant", "a1"),
    ]


def test_opencode_gets_its_model_and_new_ids_in_order(load, home, project):
    session = load(twice_compacted("opencode", str(project)))

    first, second = (records_in(session.resume(before="b1", home=home))[0] for _ in range(2))

    def ids(document):
        return [x["id"] for m in document["messages"] for x in (m["info"], *m["parts"])]

    assert first["messages"][-2]["info"]["model"] == {"providerID": "p", "modelID": "m"}
    assert "parentID" not in first["info"]
    assert set(ids(first)).isdisjoint(ids(second))
    assert ids(first)[::2] == sorted(ids(first)[::2])


def test_a_folder_is_named_as_claude_code_names_it():
    long = "/home/user/it's é😀 " + "x" * 120 + "/" + "y_" * 60

    assert folder_name("/no/such/my_app.v2") == "-no-such-my-app-v2"
    assert folder_name(long) == ("-home-user-it-s-----" + "x" * 120 + "-y" * 30) + "-bp1ds3"


@pytest.mark.parametrize("tool", HOSTS)
def test_samples_keep_every_prompt(samples, tool, tmp_path):
    def prompts(session):
        infos = map(session.message, session.refs())
        typed = (p.text for m in infos if m.speaker == "user" for p in m.parts if not p.injected)
        return {words for words in typed if "/compact<" not in words}

    files = [samples / tool / name for name in expected_files(samples, tool)]
    for number, file in enumerate(sorted(files, key=lambda path: path.stat().st_size)[:3]):
        with Ledger(tmp_path / f"{number}.db") as ledger:
            session = ledger.find(ledger.import_paths(file).sessions[0].id)
            new = session.resume(before="b1" if session.blocks() else None, home=tmp_path)
            assert not ledger.import_paths(new.path).errors
            assert_valid(ledger.find(new.id))
            assert prompts(ledger.find(new.id)) == prompts(session)


def expected_files(samples, tool):
    return json.loads((samples / tool / "expected.json").read_text())["files"]
