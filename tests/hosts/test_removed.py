"""A session that a person has removed stays out of imports, until its path is given."""

import pytest

from foldbook import Ledger
from foldbook.hosts import recognition, watching
from foldbook.store import draft
from tests.hosts.test_importer import news, talk


def ids(ledger):
    return sorted(info.id for info in ledger.sessions())


@pytest.fixture
def file(stored, home):
    file = talk(home / ".claude/projects/p/gone.jsonl", "hi", session="gone")
    stored.import_paths()
    return file


def test_it_stays_out_until_its_path_is_given(stored, file):
    stored.remove("gone", fix=True)
    stored.rebuild()
    talk(file, "hi", "hello", session="gone")

    for report in stored.import_paths(), stored.import_paths(file, restore=False):
        assert (news(report), ids(stored)) == ({}, [])
        assert [problem.message for problem in report.skipped] == [
            "1 session that you removed. Give `import` the path to bring it back"
        ]

    assert news(stored.import_paths(file.parent)) == {"gone": True}
    report = stored.import_paths()
    assert (news(report), report.skipped) == ({"gone": False}, [])


def test_its_file_is_not_read_again_and_its_id_is_not_kept(stored, file, monkeypatch):
    stored.remove("gone", fix=True)
    first = stored.import_paths()
    monkeypatch.delattr(recognition, "sources_in")

    assert stored.import_paths() == first
    with stored._storage.reading():
        assert "gone" not in str(stored._storage.db.rows("SELECT * FROM imported_files"))


def test_watching_does_not_bring_it_back(stored, file, monkeypatch):
    monkeypatch.setattr(watching, "_changes", lambda *_: range(2))
    reports = stored.watch(file)
    next(reports)
    stored.remove("gone", fix=True)

    assert (list(reports), ids(stored)) == ([], [])


def test_a_removal_during_an_import_holds(stored, location, file, monkeypatch):
    talk(file, "hi", "hello", session="gone")
    commit = draft.commit
    with Ledger(location) as other:
        monkeypatch.setattr(
            draft, "commit", lambda *a: other.remove("gone", fix=True) and commit(*a)
        )

        assert (news(stored.import_paths()), ids(stored)) == ({}, [])


def test_a_damaged_session_is_imported_again(stored, file):
    with stored._storage.writing():
        stored._storage.db.rows("DELETE FROM stored_events WHERE originator_version = 1")
    stored.remove("gone", fix=True)

    assert news(stored.import_paths()) == {"gone": True}
