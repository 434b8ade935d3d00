from datetime import UTC, datetime, timedelta

import pytest

from foldbook import Ledger
from tests.support.talk import chat
from tests.support.transcripts import claude, write


def day(number):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=number)


@pytest.mark.parametrize("wrong", [day(30_000), day(-20_000)], ids=["ahead", "behind"])
def test_one_wrong_clock_is_one_wrong_event(tmp_path, wrong):
    times = [day(0), day(1), day(2), wrong, day(4), day(5), day(6)]
    with Ledger(tmp_path / "l.db", clock=iter(times).__next__) as ledger:
        session = ledger.session("s")
        for message in chat(6):
            session.append([message])

        assert [step.at for step in session.replay()] == times
        assert ledger.sessions()[0].updated == day(6)
        for number in (0, 4, 5, 6):
            assert session.view(at=day(number)).messages == chat(number)
        assert [step.version for step in session.replay(day(5), day(6))] == [6, 7]


def test_a_pin_made_today_does_not_restamp_what_is_imported_after_it(ledger, tmp_path):
    records = [
        claude(f"u{n}", f"u{n - 1}" if n else None, "user") | {"timestamp": day(n).isoformat()}
        for n in range(4)
    ]
    ledger.import_paths(write(tmp_path / "s.jsonl", records[:2]))
    session = ledger.session("s")
    session.pin("m1")

    ledger.import_paths(write(tmp_path / "s.jsonl", records))

    assert [step.at for step in session.replay(kinds="record")] == list(map(day, range(4)))
    assert len(session.view(at=day(2)).messages) == 3
    assert ledger.sessions()[0].updated.year == 2030  # the pin counts as activity


def test_a_last_event_from_a_wrong_clock_does_not_make_a_session_idle(tmp_path):
    times = [day(0), day(0), day(-20_000), day(1), day(200)]
    with Ledger(tmp_path / "l.db", clock=iter(times).__next__) as ledger:
        session = ledger.session("s")
        for message in chat(2):
            session.append([message])

        assert ledger.remove(older_than=timedelta(days=90)).sessions == []
        assert ledger.remove(older_than=timedelta(days=90)).sessions == ["s"]
