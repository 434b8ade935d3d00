import os

import pytest

from foldbook import IncompatibleLedger, Ledger
from foldbook.store import schema
from tests.support.programs import output_of, python
from tests.support.sql import sql
from tests.support.talk import chat

# A later release with two more migrations, neither of which can run twice or out of order.
NEXT_RELEASE = """
import os, sys, time, foldbook
from foldbook.store import schema

def add_table(db):
    db.rows("CREATE TABLE added (number INTEGER)")
    time.sleep(0.2)

def fill_table(db):
    db.rows("INSERT INTO added VALUES (1)")
    if sys.argv[2] == "dies":
        os.kill(os.getpid(), 9)

schema.MIGRATIONS += [add_table, fill_table]
schema.FORMAT += 2
print(flush=True)
sys.stdin.read()
foldbook.Ledger(sys.argv[1]).close()
"""


def stored_format(location):
    return int(sql(location, schema.STORED_FORMAT)[0][0])


def set_format(location, value):
    sql(location, "UPDATE foldbook_meta SET value = ? WHERE name = 'format'", str(value))


def open_at_once(location, fates):
    reader, writer = os.pipe()
    processes = [python(NEXT_RELEASE, location, fate, stdin=reader) for fate in fates]
    for process in processes:
        process.stdout.readline()
    os.close(writer)
    os.close(reader)
    return processes


@pytest.mark.parametrize("older", range(1, schema.FORMAT))
def test_an_older_format_becomes_the_current_one(stored, location, older):
    stored.session("s").append(chat(2))
    set_format(location, older)

    with Ledger(location) as ledger:
        assert ledger.session("s").view().messages == chat(2)
    assert stored_format(location) == schema.FORMAT


@pytest.mark.parametrize("value", [schema.FORMAT + 1, 0, "two"])
def test_a_format_that_this_release_does_not_know_is_refused(stored, location, value):
    set_format(location, value)

    with pytest.raises(IncompatibleLedger, match=f"has format {value}, and this release reads"):
        Ledger(location)


def test_migrations_run_once_despite_a_kill_and_a_race(stored, location):
    session = stored.session("s")

    (killed,) = open_at_once(location, ["dies"])
    assert killed.wait() == -9
    assert stored_format(location) == schema.FORMAT
    assert session.append(chat(1)).recorded == ["m00001"]

    assert list(map(output_of, open_at_once(location, ["lives"] * 3))) == [""] * 3
    assert stored_format(location) == schema.FORMAT + 2
    assert sql(location, "SELECT number FROM added") == [(1,)]
    with pytest.raises(IncompatibleLedger, match="another release"):
        session.append(chat(1))
