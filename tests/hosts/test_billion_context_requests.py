"""The last request of a billion-context session, worked out from what bili saved."""

import json

import pytest

from tests.support import bili

LATER_BUILD = {"metadata": {"biliVersion": "0.2.0"}}


def call(call_id, tool="compress"):
    fields = {"toolCallId": call_id, "toolName": tool}
    return [
        bili.row(call_id, role="assistant", contentType="tool-call", **fields),
        bili.row(f"{call_id}-result", role="tool", contentType="tool-result", **fields),
    ]


@pytest.fixture
def imported(ledger, tmp_path):
    def run(messages, blocks=(), **fields):
        path = tmp_path / "session.json"
        fields = {"stats": {"requests": 4, "lastInputTokens": 900}} | fields
        path.write_text(json.dumps(bili.record("s", messages, blocks, **fields)))
        assert ledger.import_paths(path).errors == []
        assert ledger.import_paths(path).sessions[0].new_events == 0
        return ledger.session("s")

    return run


def sent(session, n=1):
    """The id of each message, or of the block whose summary it is."""
    request = session.request(n)
    pairs = zip(request.messages, request.entries, strict=True)
    return [message.get("id", entry.ref) for message, entry in pairs]


def test_the_first_prompt_is_sent_although_a_block_covers_it(imported):
    session = imported(bili.rows(3), [bili.block("b1", ["own1", "own2"])])

    assert sent(session) == ["b1", "own1", "own3"]
    assert session.requests()[0].input_tokens == session.view().context_tokens == 900


@pytest.mark.parametrize(
    ("build", "history", "expected"),
    [
        ({}, [], ["own1"]),
        (LATER_BUILD, [], ["own1", "b1"]),
        (LATER_BUILD, call("c1"), ["own1", "c1", "c1-result"]),
    ],
    ids=["lost", "as a message", "in its call"],
)
def test_the_model_reads_a_summary_once_at_most(imported, build, history, expected):
    block = bili.block("b1", ["own2"], compressCallId="c1")

    assert sent(imported([*bili.rows(2), *history], [block], **build)) == expected


def test_spent_compress_calls_are_taken_out(imported):
    calls = [row for call_id in ("c1", "c2", "c3", "c4") for row in call(call_id)]
    merged = bili.block("b1", ["own1"], compressCallId="c4", active=False)

    session = imported([*bili.rows(1), *calls], [merged])

    assert sent(session) == ["own1", "c2", "c2-result", "c3", "c3-result"]


def test_a_call_is_not_sent_without_its_result(imported):
    session = imported([*bili.rows(1), *call("c1", "read")], [bili.block("b1", ["c1-result"])])

    assert sent(session) == ["own1", "b1"]


def test_each_later_request_that_an_import_finds_is_added(imported):
    imported(bili.rows(2))

    session = imported(bili.rows(3), stats={"requests": 6}, saved=bili.T0 + 10_000)

    assert [sent(session, n) for n in (1, 2)] == [["own1", "own2"], ["own1", "own2", "own3"]]


def test_an_estimate_is_not_taken_for_the_providers_count(imported):
    stats = {"requests": 1, "lastInputTokens": 900, "lastInputTokensSource": "estimate"}

    assert imported(bili.rows(1), stats=stats).requests()[0].input_tokens is None


def test_a_history_that_was_cut_tells_no_request(imported):
    assert imported(bili.rows(2), messagesFolded=True).requests() == []
