"""Each scenario runs in a process of its own, so that pytest itself is never forked."""

import pytest

from foldbook import Ledger
from tests.support.programs import output_of, python

TOOLS = """
import os, signal, sys, threading, time
from foldbook import Ledger, StorageError

location = sys.argv[1]

def say(session, text):
    session.append([{"role": "user", "content": text}])
    os.write(1, f"{text}\\n".encode())  # acknowledged

def fork(work):
    if pid := os.fork():
        return pid
    signal.alarm(30)
    work()
    sys.exit()  # unlike os._exit, this runs every finaliser

def join(pid):
    assert os.waitpid(pid, 0)[1] == 0

class Signal:
    def __init__(self):
        self.reader, self.writer = os.pipe()
    def send(self):
        os.write(self.writer, b".")
    def wait(self):
        os.read(self.reader, 1)
"""


def run(scenario, location, *arguments):
    """Checks that the ledger has exactly the acknowledged turns, and gives them."""
    acknowledged = output_of(python(TOOLS + scenario, location, *arguments)).splitlines()
    with Ledger(location) as ledger:
        views = [ledger.session(info.id).view() for info in ledger.sessions()]
        kept = [message["content"] for view in views for message in view.messages]
        assert sorted(kept) == sorted(acknowledged)
        assert ledger.verify().ok
    return acknowledged


PARENT_CLOSES_FIRST = """
ledger = Ledger(location)
inherited = ledger.session("s")
say(inherited, "parent")
started, closed = Signal(), Signal()

def child():
    session = inherited if sys.argv[2] == "inherited" else Ledger(location).session("s")
    say(session, "first")
    started.send()
    closed.wait()
    for turn in range(20):
        say(session, f"turn {turn}")
    os._exit(0)  # as multiprocessing does

pid = fork(child)
started.wait()
ledger.close()
closed.send()
join(pid)
"""


@pytest.mark.parametrize("handle", ["inherited", "reopened"])
def test_a_child_goes_on_after_its_parent_has_closed(location, handle):
    assert len(run(PARENT_CLOSES_FIRST, location, handle)) == 22


OTHER_THREADS_ARE_INSIDE_CALLS = """
inside, go_on = threading.Semaphore(0), threading.Event()

def stay(*arguments):
    if threading.current_thread() is not threading.main_thread():
        inside.release()
        go_on.wait()
    return 1

class SlowFile:
    write = stay

ledger = Ledger(location, count_tokens=stay)
session = ledger.session("s")
say(session, "before")
threads = [
    threading.Thread(target=say, args=[session, "writer"]),
    threading.Thread(target=ledger.export, args=[SlowFile()]),
]
for thread in threads:
    thread.start()
    inside.acquire()
closed = Signal()

def child():
    say(session, "child")
    closed.wait()
    say(session, "child, alone")

pid = fork(child)
go_on.set()
for thread in threads:
    thread.join()
ledger.close()
closed.send()
join(pid)
"""


def test_a_fork_does_not_wait_for_a_writer_and_a_reader_in_their_callbacks(location):
    assert len(run(OTHER_THREADS_ARE_INSIDE_CALLS, location)) == 4


BUSY_PARENT = """
ledger = Ledger(location)
session, stop = ledger.session("s"), threading.Event()

def write(name):
    for turn in range(10**6):
        say(session, f"{name} {turn}")
        if stop.wait(0.001):
            return

def read():
    while not stop.is_set():
        ledger.sessions()

threads = [threading.Thread(target=write, args=[name]) for name in "ab"]
threads.append(threading.Thread(target=read))
for thread in threads:
    thread.start()

def child():
    if number % 3:
        say(session, f"child {number}")
    if number % 2:
        ledger.close()

try:
    for number in range(12):
        join(fork(child))
finally:
    stop.set()
"""


def test_children_of_a_busy_parent_write_close_and_exit(location):
    assert sum(turn.startswith("child") for turn in run(BUSY_PARENT, location)) == 8


CALLBACK_FORKS = """
def count(message):
    if message["content"] == "parent":
        join(fork(ledger.sessions))
    return 1

ledger = Ledger(location, count_tokens=count)
say(ledger.session("s"), "parent")
"""


def test_a_child_that_exits_through_its_parents_call_leaves_that_call_alone(location):
    assert run(CALLBACK_FORKS, location) == ["parent"]


FORK_INSIDE_A_LARGE_WRITE = """
from foldbook.store.sqlite import fork_safety

ledger = Ledger(location)
session, db = ledger.session("s"), ledger._storage.db
written = threading.Event()

def child():
    try:
        say(session, "child")
    except StorageError as error:
        assert "forked in the middle of a write" in str(error)

def write(meanwhile):
    with db.writing():
        db.rows("CREATE TABLE large AS SELECT randomblob(8000000) AS data")  # spills to the log
        written.set()
        meanwhile()

if sys.argv[2] == "itself":
    write(lambda: join(fork(child)))
else:
    if sys.argv[2] == "too slow":
        fork_safety._PATIENCE_SECONDS = 0.01
    threading.Thread(target=write, args=[lambda: time.sleep(1)]).start()
    written.wait()
    join(fork(child))
say(session, "parent")
with db.reading():
    assert db.rows("PRAGMA integrity_check") == [("ok",)]
    assert db.rows("SELECT length(data) FROM large") == [(8000000,)]
"""


@pytest.mark.parametrize(
    ("writer", "turns"),
    [("in time", ["child", "parent"]), ("too slow", ["parent"]), ("itself", ["parent"])],
)
def test_a_fork_waits_for_changes_to_sqlite_or_else_the_child_keeps_off(tmp_path, writer, turns):
    assert run(FORK_INSIDE_A_LARGE_WRITE, tmp_path / "ledger.db", writer) == turns


PARENT_DIES_HOLDING_A_LOCK = """
ledger = Ledger(location)
session, inside = ledger.session("s"), threading.Event()

def hold():
    with ledger._storage.db.writing("s"):
        inside.set()
        time.sleep(60)

threading.Thread(target=hold).start()
inside.wait()
fork(lambda: say(session, "orphan"))
os._exit(0)
"""


def test_a_child_does_not_keep_its_dead_parents_lock_alive(location):
    assert run(PARENT_DIES_HOLDING_A_LOCK, location) == ["orphan"]
