import sqlite3
from contextlib import closing

from foldbook import Ledger
from tests.support.talk import chat

_STORED = """SELECT
    (SELECT sum(length(state)) FROM stored_events) + (SELECT sum(length(state)) FROM snapshots)
    + (SELECT coalesce(sum(length(data)), 0) FROM packs)
    + (SELECT sum(length(data)) FROM recent_bodies)"""


def test_the_listed_size_is_that_of_what_is_stored(tmp_path):
    path = tmp_path / "ledger.db"
    for length in 300, 310:  # the second goes on from a snapshot
        with Ledger(path) as ledger:
            ledger.session("s").sync(chat(length))
    with Ledger(path) as ledger, closing(sqlite3.connect(path)) as db:
        ledger.session("s").fork("fork")
        assert (
            sum(info.disk_bytes for info in ledger.sessions()) == db.execute(_STORED).fetchone()[0]
        )
