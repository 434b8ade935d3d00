import random
import threading

import pytest

from foldbook import Ledger
from foldbook.app.queries.search import candidates, run
from foldbook.store import recent_bodies
from foldbook.store.bodies import BodyStore
from foldbook.store.errors import Unwritable
from tests.support.sql import pack_recent, sql, stored_text
from tests.support.talk import chat, user


@pytest.fixture(autouse=True)
def _packed_often(monkeypatch):
    monkeypatch.setattr(recent_bodies, "_ROWS_BETWEEN_PACKINGS", 4)


def views(location, *names):
    with Ledger(location) as ledger:
        return [ledger.session(name).view().messages for name in names]


def test_turns_are_packed_together_by_session_and_each_body_once(stored, location):
    for name, text in ("ax", "bx", "ay", "bz", "aw"):
        stored.session(name).append([user(text)])

    assert sql(location, "SELECT session FROM packs ORDER BY id") == [("a",), ("b",)]
    assert sql(location, "SELECT session FROM recent_bodies") == [("a",)]
    assert stored_text(location).count('"x"') == 1
    assert views(location, "a", "b") == [list(map(user, "xyw")), list(map(user, "xz"))]


def test_a_turn_holds_even_if_the_packing_after_it_fails(stored, location, monkeypatch, caplog):
    def fail(*_):
        raise Unwritable("the disk is full")

    monkeypatch.setattr(BodyStore, "put_packs", fail)
    for message in chat(5):
        stored.session("s").append([message])

    assert views(location, "s") == [chat(5)]
    assert "could not be packed" in caplog.text


def test_the_same_tools_are_not_stored_with_every_request(stored, location):
    session = stored.session("s")
    view = session.append(chat(1))
    for _ in range(3):
        session.record_request(view, tools=[{"name": "hammer"}])

    assert stored_text(location).count("hammer") == 1
    assert session.request(3).tools == [{"name": "hammer"}]


def test_a_search_misses_nothing_that_is_packed_meanwhile(stored, monkeypatch):
    stored.session("s").append([*chat(20), user("needle")])
    scan = candidates.scan
    scans = []
    monkeypatch.setattr(run, "_FEW_BODIES", 0)
    monkeypatch.setattr(
        candidates, "scan", lambda *a: scans.append(pack_recent(stored)) or scan(*a)
    )

    assert ([hit.ref for hit in stored.search("needle")], len(scans)) == (["m00021"], 1)


def test_a_damaged_row_is_still_reported_once_it_is_packed(stored, location):
    stored.session("s").append(chat(100))
    sql(location, "UPDATE recent_bodies SET data = ?", b"garbage")
    stored.session("sound").append([user("needle")])
    pack_recent(stored)

    with Ledger(location) as ledger:
        hits = ledger.search("needle")
    assert ([hit.session for hit in hits], [p.session for p in hits.errors]) == (["sound"], ["s"])


def test_writers_read_their_bodies_while_others_pack_them(stored, location):
    def talk(name):
        for count, message in enumerate(chat(12, name), 1):
            with Ledger(location) as ledger:  # which has none of them at hand
                seen.append(ledger.session(name).append([message]).messages == chat(count, name))

    seen = []
    threads = [threading.Thread(target=talk, args=[name]) for name in "abc"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    assert (seen, stored.verify().ok) == ([True] * 36, True)


@pytest.mark.parametrize("lost", [0, 1, 2])
def test_a_search_says_what_a_corrupt_page_has_cost_it(tmp_path, monkeypatch, lost):
    path = tmp_path / "ledger.db"
    with Ledger(path) as ledger:
        for name in "abc":
            ledger.session(name).append(
                [user(random.Random(name).randbytes(2500).hex() + " needle")]
            )
    data = bytearray(path.read_bytes())
    (row,) = sql(path, "SELECT data FROM recent_bodies ORDER BY id")[lost]
    start = data.index(row[:64]) // 4096 * 4096
    data[start : start + 4096] = b"\xff" * 4096
    path.write_bytes(data)
    monkeypatch.setattr(run, "_FEW_BODIES", 0)
    monkeypatch.setattr(run, "_BODIES_PER_PACK", 0)

    with Ledger(path) as ledger:
        hits = ledger.search("needle")

    assert "abc"[lost] in [problem.session for problem in hits.errors]
    assert sorted(found.session for found in [*hits, *hits.errors]) == ["a", "b", "c"]
