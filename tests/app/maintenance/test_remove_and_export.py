import io
import random
import threading
from datetime import timedelta
from pathlib import Path

import pytest

from foldbook import InvalidInput, Ledger, UnknownSession
from tests.support.sql import alter_event, sql
from tests.support.story import SECRET, all_views, tell_everything
from tests.support.talk import chat, user


def heads(ledger):
    return ledger.verify().sessions


def test_removing_frees_the_space_and_spares_shared_bodies_and_forks(stored, location):
    shared, private = (user(random.Random(seed).randbytes(200_000).hex()) for seed in (1, 2))
    doomed = stored.session("doomed")
    doomed.append([shared, *chat(2)])
    doomed.fork("fork")
    doomed.append([private, user("only here")])
    stored.session("other").append([shared])
    assert (stored.remove("doomed").dry_run, len(stored.sessions())) == (True, 3)

    stored.remove("doomed", fix=True)

    assert stored.session("fork").view().messages == [shared, *chat(2)]
    assert (stored.search("only here"), stored.verify().ok) == ([], True)
    assert sql(location, "SELECT count(*) FROM bodies") == [(3,)]
    assert 200_000 < sum(info.disk_bytes for info in stored.sessions()) < 250_000
    assert location.startswith("postgresql") or Path(location).stat().st_size < 400_000
    with pytest.raises(UnknownSession):
        doomed.append(chat(1))


def test_a_removed_id_can_be_used_again_under_a_process_that_knew_the_old_session(stored, location):
    with Ledger(location) as running:
        running.session("s").sync(chat(2, "old"))
        stored.remove("s", fix=True)
        stored.session("s").sync(chat(2, "new"))

        assert running.session("s").view().messages == chat(2, "new")


def test_sessions_can_be_removed_by_age(stored, clock):
    stored.session("old")
    for _ in range(60):
        clock()
    stored.session("new")

    assert stored.remove(older_than=timedelta(seconds=30), fix=True).sessions == ["old"]
    assert [info.id for info in stored.sessions()] == ["new"]


def test_an_export_comes_back_with_the_same_heads_on_either_database(ledger, postgres, tmp_path):
    story = tell_everything(ledger)
    story.append([user("half an emoji \ud83d, a NUL \0 and a separator \u2028")])
    ledger.export(tmp_path / "first.jsonl")

    with Ledger(postgres.new_database()) as middle, Ledger(tmp_path / "last.db") as last:
        middle.import_paths(tmp_path / "first.jsonl")
        middle.export(tmp_path / "second.jsonl")
        last.import_paths(tmp_path / "second.jsonl")

        assert heads(last) == heads(middle) == heads(ledger)
        assert all_views(last.session("story")) == all_views(story)
        resent = last.session("new").append([user(f"my key is {SECRET}")])
        assert resent.messages == [user("my key is [redacted]")]
    assert (tmp_path / "first.jsonl").read_bytes() == (tmp_path / "second.jsonl").read_bytes()
    assert (tmp_path / "first.jsonl").stat().st_mode & 0o777 == 0o600


def test_a_later_export_adds_the_difference_and_a_diverged_one_is_refused(
    ledger, session, tmp_path
):
    with Ledger(tmp_path / "copy.db") as copy:

        def copied():
            ledger.export(tmp_path / "export.jsonl")
            return copy.import_paths(tmp_path / "export.jsonl")

        copied()
        session.append(chat(2))
        assert [copied().sessions[0].new_events, copied().sessions[0].new_events] == [1, 0]
        copy.session("s").append(chat(1))
        session.append(chat(2))
        assert copied().errors[0].message == "session s differs from this ledger's at version 3"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda lines: lines[:-2], "cut off"),
        (lambda lines: [line.replace("message 1", "message 9") for line in lines], "digest"),
        (lambda lines: [line.replace('\\"api', '\\"eve') for line in lines], "hash chain"),
        (
            lambda lines: [line for line in lines if '"body"' not in line],
            "body is altered or missing",
        ),
    ],
)
def test_a_spoiled_export_is_refused_and_leaves_nothing(ledger, session, tmp_path, spoil, cause):
    session.append(chat(2))
    ledger.export(text := io.StringIO())
    (tmp_path / "export.jsonl").write_text(
        "".join(spoil(text.getvalue().splitlines(keepends=True)))
    )

    with Ledger(tmp_path / "copy.db") as copy:
        assert cause in copy.import_paths(tmp_path / "export.jsonl").errors[0].message
        assert copy.sessions() == []


def test_an_export_is_one_moment_while_writers_run(stored):
    class Busy(io.StringIO):
        def write(self, text):
            writer = threading.Thread(target=write_more)
            writer.start()
            writer.join()
            return super().write(text)

    def write_more():
        for session in sessions:
            session.append(chat(1))

    sessions = [stored.session("a"), stored.session("b")]
    write_more()

    report = stored.export(Busy())

    assert len({head.version for head in report.sessions}) == 1
    assert sessions[0].version > report.sessions[0].version + 3


def test_an_export_names_a_damaged_session_and_holds_the_others(stored, location):
    for name in ("damaged", "sound"):
        stored.session(name).append(chat(1))
    alter_event(location, "damaged", 2, b'"user"', b'"tool"')

    report = stored.export(io.StringIO())

    assert ([h.id for h in report.sessions], [p.session for p in report.errors]) == (
        ["sound"],
        ["damaged"],
    )


def test_an_export_cannot_overwrite_the_ledger(ledger):
    with pytest.raises(InvalidInput, match="the ledger itself"):
        ledger.export(ledger.location)
