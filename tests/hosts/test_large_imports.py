"""A large import writes as it goes. With the limit lowered, a small one does too."""

from datetime import UTC, datetime

import pytest

from foldbook import Ledger
from foldbook.store import unit_of_work
from foldbook.store.bodies import BodyStore
from tests.support import transcripts
from tests.support.sql import sql, stored_text
from tests.support.story import SECRET, all_views, tell_everything
from tests.support.talk import chat, user

NOON = datetime(2030, 6, 1, 12, tzinfo=UTC)
LEAKED = "sk-test-81d0be"
LIMITS = [0, 1500]  # in bytes: a spill at every chance, and one every few messages


def transcript(folder):
    """Its compaction, rewinds and cleared result all read back what came before them."""
    records = [
        transcripts.claude(r["uuid"], r["parentUuid"], "user", f"my key is {LEAKED}")
        if r["uuid"] in ("u1", "u2", "u5")
        else r
        for r in transcripts.CLAUDE
    ]
    return transcripts.write(folder / "transcript.jsonl", records)


def export(folder):
    """It has every kind of event, and a redaction of its own."""
    with Ledger(folder / "exported.db") as source:
        tell_everything(source)
        leaky = source.session("leaky")
        for message in [*chat(3), user(f"my key is {LEAKED}"), *chat(40), user(f"or {LEAKED}")]:
            leaky.append([message])
        source.export(folder / "export.jsonl")
    return folder / "export.jsonl"


@pytest.fixture
def imported(monkeypatch):
    """Imports a file. Gives each session's head and views, and how often text was written."""

    def run(location, file, *, redacted):
        # The time reaches the heads, and so does the random salt of a redaction, which is shared.
        with Ledger(location, clock=lambda: NOON) as ledger, monkeypatch.context() as patch:
            if redacted:
                ledger.import_paths(redacted)
            writes, missing = [], BodyStore.missing
            patch.setattr(BodyStore, "missing", lambda *given: writes.append(1) or missing(*given))
            assert ledger.import_paths(file).errors == []
            report = ledger.verify()
            assert report.errors == []
            views = {head.id: all_views(ledger.session(head.id)) for head in report.sessions}
            return report.sessions, views, len(writes)

    return run


def export_of_a_redaction(folder):
    with Ledger(folder / "redacted.db") as source:
        source.session("earlier").append([user(f"here is {LEAKED}")])
        source.redact(LEAKED, fix=True)
        source.export(folder / "redacted.jsonl")
    return folder / "redacted.jsonl"


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("is_redacted", [False, True], ids=["plain", "redacted"])
@pytest.mark.parametrize("make_file", [transcript, export])
def test_spilling_changes_no_view_and_no_head(
    location, tmp_path, monkeypatch, imported, make_file, is_redacted, limit
):
    file = make_file(tmp_path)
    redacted = export_of_a_redaction(tmp_path) if is_redacted else None
    heads, views, writes = imported(tmp_path / "at-once.db", file, redacted=redacted)

    monkeypatch.setattr(unit_of_work, "_SPILL_BYTES", limit)
    spilled_heads, spilled_views, spilled_writes = imported(location, file, redacted=redacted)

    assert spilled_writes > writes
    assert spilled_views == views
    assert spilled_heads == heads
    assert (LEAKED in stored_text(location)) == (not is_redacted)
    assert SECRET not in stored_text(location)


def test_an_import_that_fails_after_spilling_leaves_nothing(
    stored, location, tmp_path, monkeypatch
):
    file = tmp_path / "export.jsonl"
    with Ledger(tmp_path / "exported.db") as source:
        for message in chat(5):
            source.session("s").append([message])
        source.export(file)
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:-2]))
    monkeypatch.setattr(unit_of_work, "_SPILL_BYTES", 0)

    assert "cut off after version" in stored.import_paths(file).errors[0].message
    assert (stored.sessions(), sql(location, "SELECT id FROM packs")) == ([], [])
