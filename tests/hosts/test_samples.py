"""Public files in each format, against the figures that come with them."""

import json
import shutil

import pytest

from foldbook import Ledger


def expected(samples, tool):
    return json.loads((samples / tool / "expected.json").read_text())


def calls_in(view):
    return [call for entry in view.entries for call in entry.tool_calls]


def assert_claude_code_count(session, figures):
    """The records of one reply are joined, and every reply is kept, abandoned or not."""
    roles = [info.role for info in session.refs(released=True).values()]
    assert roles.count("assistant") == figures["assistant_api_messages"]


def assert_codex_count(session, figures):
    assert len(session.view().entries) == figures["items_visible_at_end"]


def assert_pi_count(session, figures):
    """The figure includes failed replies, which pi keeps in its context but never sends."""
    messages = [session.message(ref) for ref in session.refs(released=True)]
    assert len(messages) == figures["message_entries"]
    first_live = [message.status for message in messages].index("live")
    in_context = [
        message
        for message in messages[first_live:]
        if message.status == "live" or message.body.get("stopReason") in ("error", "aborted")
    ]
    assert len(in_context) == figures["message_entries_in_context_at_end"]


def assert_opencode_count(session, figures):
    """A compaction's summary is a message in the file, and a block here. Pruning adds a copy."""
    messages = [session.message(ref) for ref in session.refs(released=True)]
    originals = [message for message in messages if not message.replaces]
    assert len(originals) + len(session.blocks()) == figures["messages"]


ASSERT_COUNT = {
    "claude-code": assert_claude_code_count,
    "codex": assert_codex_count,
    "pi": assert_pi_count,
    "opencode": assert_opencode_count,
}


@pytest.mark.parametrize("tool", ASSERT_COUNT)
def test_transcripts(samples, tool, tmp_path):
    for number, (name, figures) in enumerate(expected(samples, tool)["files"].items()):
        file = samples / tool / name
        with Ledger(tmp_path / f"{number}.db") as ledger:
            report = ledger.import_paths(file)
            assert (report.errors, report.skipped) == ([], [])
            session = ledger.session(report.sessions[0].id)
            view = session.view()
            assert calls_in(view) == figures["tool_call_ids_visible_at_end"]
            ASSERT_COUNT[tool](session, figures)
            assert len(session.blocks()) == figures["compactions"]
            rewinds = [s for s in session.replay(kinds=["retire"]) if s.text.startswith("Rewound")]
            assert bool(rewinds) == bool(figures["abandoned_user_prompts"])
            for prompt in (figures["first_live_prompt"], figures["last_live_prompt"]):
                assert {hit.status for hit in session.search(prompt)} & {"live", "folded"}
            assert ledger.import_paths(file).sessions[0].new_events == 0

        for share in (0.3, 0.5, 0.8):
            with Ledger(tmp_path / f"{number}-{share}.db") as ledger:
                part = tmp_path / file.name
                part.write_bytes(first_part(file, share))
                ledger.import_paths(part)
                ledger.import_paths(file)
                assert ledger.session(session.id).view().entries == view.entries


def first_part(file, share):
    data = file.read_bytes()
    if file.suffix == ".jsonl":
        return data[: int(len(data) * share)]
    export = json.loads(data)
    del export["messages"][int(len(export["messages"]) * share) :]
    return json.dumps(export).encode()


def assert_agrees(ledger, session_id, figures):
    session = ledger.session(session_id)
    blocks = {block.id: block for block in session.blocks()}
    findings = {f.block: f for f in ledger.sweep(session_id).findings}
    infos = session.refs(released=True).values()
    assert (len(infos), sum(info.protected for info in infos)) == (
        figures["refs"],
        figures["blocked_refs"],
    )
    assert {name: (b.tier, b.cause is None) for name, b in blocks.items()} == {
        name: (b["tier"], b["active"]) for name, b in figures["blocks"].items()
    }
    assert [name for name, b in blocks.items() if b.state == "excluded"] == figures[
        "excluded_blocks"
    ]
    assert {name for name, finding in findings.items() if finding.verdict == "foreign"} == (
        set(figures["plain_rule_flags"]) & set(figures["truly_foreign"])
    )
    for name, finding in findings.items():
        assert (finding.covered, finding.overlap) == tuple(
            figures["blocks"][name][k] for k in ("covered", "overlap")
        )
    return [info.status for info in infos]


def test_billion_context_database(samples, ledger, tmp_path):
    store = shutil.copytree(samples / "billion-context" / "unified", tmp_path / "unified")

    report = ledger.import_paths(store)

    assert (report.errors, [problem.session for problem in report.skipped]) == ([], ["archived"])
    for session_id, figures in expected(samples, "billion-context")["unified/index.db"][
        "sessions"
    ].items():
        if figures["status"] == "active":
            statuses = assert_agrees(ledger, session_id, figures)
            assert statuses.count("retired") == figures["retired_rows"]
            assert (
                statuses.count("live") + statuses.count("folded")
                == figures["live_rows"] - figures["summary_rows"]
            )
    assert [
        f.verdict for f in ledger.sweep("one-id-overlap", blocks=["b1"], fix=True).findings
    ] == ["doubtful"]
    assert {session.new_events for session in ledger.import_paths(store).sessions} == {0}


def test_billion_context_files(samples, tmp_path):
    for number, (name, figures) in enumerate(
        expected(samples, "billion-context")["json_files"].items()
    ):
        folder = (samples / "billion-context" / name).parents[1]
        with Ledger(tmp_path / f"{number}.db") as ledger:
            if figures["encoding"] == "encrypted":
                assert "encrypted" in ledger.import_paths(folder).errors[0].message
            elif not figures["loses_to_newer_twin"]:
                assert ledger.import_paths(folder).errors == []
                statuses = assert_agrees(ledger, figures["session_id"], figures)
                stored = (
                    figures["messages"]
                    - figures["summary_messages"]
                    + figures["plugin_snapshot_messages"]
                )
                assert len(statuses) - statuses.count("absent") == stored
