"""A SQLite ledger that needs an upgrade, and has corrupt pages."""

import json
import random
import shutil
from pathlib import Path

import pytest

from foldbook import DamagedSession, Ledger, StorageError
from tests.support.sql import sql
from tests.support.story import all_views
from tests.support.talk import chat, user

FORMAT_1 = Path(__file__).with_name("format-1")
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())
PAGE_BYTES = 4096
LEAF = 0x0A  # the first byte of such a page
NAMES = list("abcdefg")


def corrupt(path, *pages):
    """Pages are numbered from 1."""
    with path.open("r+b") as file:
        for page in pages:
            file.seek((page - 1) * PAGE_BYTES)
            file.write(b"\xff" * PAGE_BYTES)


def first_page_of(path, table):
    return sql(path, "SELECT rootpage FROM sqlite_master WHERE name = ?", table)[0][0]


def pages_with(path, content):
    data = path.read_bytes()
    starts = range(0, len(data), PAGE_BYTES)
    pages = [n for n, at in enumerate(starts, 1) if content in data[at : at + PAGE_BYTES]]
    assert pages
    return pages


def leaf_with_event(path, name, versions):
    """A page that has one of these events, and that leads to no other pages."""
    query = "SELECT state FROM stored_events WHERE originator_id = ? AND originator_version = ?"
    states = [sql(path, query, name, version)[0][0] for version in versions]
    data = path.read_bytes()
    pages = (page for state in states for page in pages_with(path, state))
    return next(page for page in pages if data[(page - 1) * PAGE_BYTES] == LEAF)


def pages_with_text(path, name, table):
    ((pack,),) = sql(path, f"SELECT max(data) FROM {table} WHERE session = ?", name)
    return pages_with(path, pack[len(pack) // 2 :][:16])


def damaged(ledger):
    return sorted(info.id for info in ledger.sessions() if info.damaged)


def heads(report):
    return {head.id: head.head for head in report.sessions}


@pytest.fixture(scope="module")
def outdated(tmp_path_factory):
    """A ledger and its heads. Each session has 61 events, which fill several pages."""
    path = tmp_path_factory.mktemp("outdated") / "ledger.db"
    with Ledger(path) as ledger:
        for name in NAMES:
            session = ledger.session(name)
            for message in chat(60, name):
                session.append([message])
        written = heads(ledger.verify())
    return make_outdated(path), written


def make_outdated(path):
    sql(path, "UPDATE foldbook_meta SET value = 'older' WHERE name = 'projections'")
    sql(path, "VACUUM")  # leaves each row on one page alone
    return path


@pytest.fixture
def path(outdated, tmp_path):
    return Path(shutil.copy(outdated[0], tmp_path))


@pytest.fixture
def rescue(outdated, path):
    """Exports the ledger and imports that. Gives the sessions that were lost on the way."""

    def run():
        before, export = path.read_bytes(), path.with_name("export.jsonl")
        with Ledger(path) as ledger, Ledger(path.with_name("new.db")) as new:
            assert sorted(info.id for info in ledger.sessions()) == NAMES
            lost = damaged(ledger)
            assert [problem.session for problem in ledger.export(export).errors] == lost
            new.import_paths(export)
            assert heads(new.verify()) == {n: h for n, h in outdated[1].items() if n not in lost}
        assert path.read_bytes() == before
        return lost

    return run


# Page 1 lists the tables and page 3 has the format. Without either, it is not known for a ledger.
@pytest.mark.parametrize("page", [2, *range(4, 28)])
def test_each_session_of_release_1_is_as_written_or_reported(tmp_path, page):
    path = Path(shutil.copy(FORMAT_1 / "ledger.db", tmp_path))
    corrupt(path, page)

    with Ledger(path) as ledger:
        report = ledger.export(tmp_path / "export.jsonl")

        assert {info.id for info in ledger.sessions()} == set(EXPECTED["heads"])
        assert {p.session for p in report.errors} == set(EXPECTED["heads"]) - set(heads(report))
        for name, head in heads(report).items():
            assert head == EXPECTED["heads"][name]
            assert all_views(ledger.session(name)) == EXPECTED["views"][name]


@pytest.mark.parametrize("table", ["catalogue", "signposts", "snapshots", "quarantine"])
def test_a_page_of_what_is_derived_costs_no_session(path, rescue, table):
    corrupt(path, first_page_of(path, table))

    assert rescue() == []


def test_bodies_are_found_again_in_their_packs(path, rescue):
    corrupt(path, first_page_of(path, "bodies"))

    assert rescue() == []


@pytest.mark.parametrize("name", ["a", "d", "g"])
def test_a_page_of_events_costs_their_session_alone(path, rescue, name):
    corrupt(path, leaf_with_event(path, name, [30, 31]))

    assert rescue() == [name]


def test_sessions_between_two_corrupt_pages_are_saved(path, rescue):
    corrupt(path, *(leaf_with_event(path, name, [30, 31]) for name in "bf"))

    assert rescue() == ["b", "f"]


@pytest.mark.parametrize("catalogue_too", [False, True])
def test_a_session_that_lost_its_last_events_does_not_pass_for_a_shorter_one(
    path, rescue, catalogue_too
):
    pages = [leaf_with_event(path, "g", [61])]
    if catalogue_too:
        pages.append(first_page_of(path, "catalogue"))
    corrupt(path, *pages)

    assert rescue() == ["g"]
    with Ledger(path) as ledger, pytest.raises(DamagedSession, match="missing"):
        ledger.session("g").view()


def test_sessions_with_no_event_left_are_still_listed(path, rescue):
    corrupt(path, first_page_of(path, "stored_events"))

    assert rescue() == NAMES


def test_sessions_that_lost_only_text_are_listed_as_damaged(text_table, tmp_path):
    path = tmp_path / "ledger.db"
    with Ledger(path) as ledger:
        for name in NAMES:
            ledger.session(name).append([user(random.Random(name).randbytes(20_000).hex())])
    make_outdated(path)
    corrupt(path, *pages_with_text(path, "b", text_table), *pages_with_text(path, "f", text_table))

    with Ledger(path) as ledger:
        assert damaged(ledger) == ["b", "f"]


def test_a_write_is_refused_with_the_way_out(path):
    corrupt(path, first_page_of(path, "catalogue"))

    with Ledger(path) as ledger:
        with pytest.raises(StorageError, match=r"cannot write.*corrupt page.*Export it"):
            ledger.session("a").append(chat(1))
        assert ledger.session("a").view().messages == chat(60, "a")


def test_only_the_rows_on_the_corrupt_page_are_lost(path):
    page = leaf_with_event(path, "d", [30, 31])
    header = path.read_bytes()[(page - 1) * PAGE_BYTES :]
    rows_on_it = int.from_bytes(header[3:5])
    corrupt(path, page)

    with Ledger(path) as ledger, ledger._storage.reading():
        ((saved,),) = ledger._storage.db.rows("SELECT count(*) FROM stored_events")

    assert saved == 61 * len(NAMES) - rows_on_it
