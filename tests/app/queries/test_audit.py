"""The audit reads a stretch at a time, and agrees with the calls that read all."""

import pytest

from foldbook import InvalidInput
from foldbook.app.queries.audit import chart
from tests.support.story import tell_everything, tell_of_thinking
from tests.support.talk import chat, exchange, m, refs, user
from tests.support.transcripts import codex, item, said, write


@pytest.mark.parametrize("tell", [tell_everything, tell_of_thinking])
def test_pages_changes_and_points_agree_with_the_view_at_every_version(stored, tell):
    session = tell(stored)
    audit, keys = session.audit(), []
    points = audit.timeline().points

    for step, change, point in zip(session.replay(), audit.changes(), points, strict=True):
        keys = [key for key in keys if key not in change.removed]
        for position, key in change.added:
            keys.insert(position, key)
        pages = [audit.view(step.version, start=n, limit=3) for n in range(0, len(keys) + 1, 3)]
        rows = [row for page in pages for row in page.rows]

        assert [row.ref for row in rows] == refs(session.view(step.version))
        assert ([row.key for row in rows], pages[0].total) == (keys, len(keys))
        assert (change.text, point.tokens) == (step.text, step.context_tokens)
        assert audit.changes(step.version, step.version) == [change]


def test_a_message_is_located_in_the_last_view_that_had_it(session):
    session.append(chat(8))
    session.fold("m2", "m3", "First.")
    session.fold("b1", "m5", "Second.")
    session.retire("m7")
    audit = session.audit()

    found = [audit.locate(ref) for ref in ("m3", "b1", "m7", "m8")]

    assert [(one.version, one.position) for one in found] == [(2, 2), (3, 1), (4, 3), (5, 3)]
    assert [audit.detail(one.key).block for one in found] == ["b1", "b2", None, None]
    assert [row.ref for row in audit.members("b2").rows] == ["b1", *m(4, 5)]
    with pytest.raises(InvalidInput, match="m1 is not a block"):
        audit.members("m1")


def test_a_hit_names_its_own_message_after_its_ref_is_issued_again(ledger):
    session = ledger.session("s", ref_capacity=2)
    session.append([user("kept"), user("old")])
    session.retire("m2")
    session.append([user("new")])
    audit, (hit,) = session.audit(), session.search("old")

    assert audit.detail(audit.locate(hit.ref, hit.version).key).text == "old"
    assert audit.detail(hit.ref).text == "new"


def test_a_result_names_its_call(session):
    session.append([user("Read it."), *exchange("anthropic", "c1")])

    detail = session.audit().detail("m3")

    assert (detail.row.tool, detail.callers) == ("read", ["message 2"])


def test_a_very_long_view_is_weighed_from_a_sample_and_says_so(session):
    tokens = session.append(chat(6000)).tokens

    point = session.audit().point()

    assert (point.sampled, point.tokens) == (True, pytest.approx(tokens, rel=0.02))


def test_a_session_of_very_many_folds_is_drawn_from_its_peaks(session, monkeypatch):
    monkeypatch.setattr(chart, "_POINTS", 8)
    for _ in range(9):
        first, last = session.append(chat(2)).recorded
        session.fold(first, last, "Both.")

    timeline = session.audit().timeline()

    peaks = {mark.version - 1 for mark in timeline.marks}
    assert (len(peaks), len(timeline.points)) == (9, 10)
    assert {point.version for point in timeline.points[1:-1]} <= peaks


def test_a_compaction_without_a_summary_has_a_row_and_is_named_as_what_hides(ledger, tmp_path):
    compaction = codex("compacted", message="", replacement_history=[item("user", "u1")])
    records = [codex("session_meta", id="c"), *said("u1", "a1"), compaction, *said("u2")]
    ledger.import_paths(write(tmp_path / "rollout.jsonl", records))
    session = ledger.find("c")

    assert session.view().blank_blocks == ["b1"]
    assert "b1" in [row.ref for row in session.audit().view().rows]
    assert session.audit().detail("m2").block == "b1"
