"""Real processes on real databases."""

import random
import resource
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from foldbook import Ledger
from foldbook.projections import catalogue
from tests.support.programs import LONG, output_of, python
from tests.support.talk import chat

WRITER = """
import itertools, sys, foldbook

def write(ledger, name, turns, acknowledge):
    session = ledger.session("s")
    for turn in itertools.islice(itertools.count(), turns):
        view = session.append([{"role": "user", "content": f"{name} {turn} {p}"} for p in "ab"])
        acknowledge(f"{name} {turn}")
        if turn % 5 == 4:
            try:
                session.fold(*view.recorded, "Summary.")
            except foldbook.StaleRef:
                pass
"""
AS_PROCESS = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
with foldbook.Ledger(sys.argv[1]) as ledger:
    write(ledger, sys.argv[2], int(sys.argv[3]), lambda line: print(line, flush=True))
"""


def turns_in(ledger):
    """The turns in the session, each of which must be whole and there only once."""
    session = ledger.session("s")
    texts = [session.message(ref).text for ref in session.refs()]
    turns = [text.removesuffix(" a") for text in texts[::2]]
    assert texts == [f"{turn} {part}" for turn in turns for part in "ab"]
    assert len(set(turns)) == len(turns)
    assert ledger.verify().ok
    return turns


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_a_writer_that_is_stopped_at_random_loses_nothing_acknowledged(location, signal_number):
    chance, acknowledged = random.Random(None if LONG else 1), []
    stops = 3 if not LONG else 200 if signal_number == signal.SIGKILL else 40
    for number in range(stops):
        writer = python(WRITER + AS_PROCESS, location, f"w{number}", 10**9, stderr=-3)
        acknowledged.append(writer.stdout.readline().strip())
        time.sleep(chance.uniform(0, 0.03))
        writer.send_signal(signal_number)
        acknowledged += writer.stdout.read().split("\n")[:-1]
        writer.wait()

    with Ledger(location) as ledger:
        turns = turns_in(ledger)
    assert set(acknowledged) <= set(turns)
    assert len(turns) <= len(acknowledged) + stops


@pytest.mark.parametrize("kind", ["processes", "threads"])
def test_eight_writers_share_a_session_while_another_sweeps_and_rebuilds(stored, location, kind):
    helper = stored.session("helper")
    helper.append(chat(2))
    helper.fold("m1", "m2", "Somebody else's summary.")
    session, namespace, acknowledged, swept = stored.session("s"), {}, [], 0
    exec(WRITER, namespace)

    def write(name):
        if kind == "threads":
            return namespace["write"](stored, name, 25, acknowledged.append)
        return acknowledged.extend(
            output_of(python(WRITER + AS_PROCESS, location, name, 25)).splitlines()
        )

    with ThreadPoolExecutor(8) as pool:
        writers = [pool.submit(write, f"w{number}") for number in range(8)]
        while not swept or not all(writer.done() for writer in writers):
            session.adopt(helper, "b1")
            swept += stored.sweep(fix=True).swept
            assert stored.rebuild().drift == []
            time.sleep(0.05)
        for writer in writers:
            writer.result()

    blocks = session.blocks()
    assert sorted(turns_in(stored)) == sorted(acknowledged)
    assert len(acknowledged) == 200
    assert [block.id for block in blocks] == [f"b{n}" for n in range(1, 41 + swept)]
    assert sum(block.state == "excluded" for block in blocks) == swept


def test_a_busy_writer_does_not_starve_another(stored, location):
    busy = python(WRITER + AS_PROCESS, location, "busy", 10**9)
    try:
        busy.stdout.readline()
        threading.Thread(target=busy.stdout.read, daemon=True).start()
        versions = [stored.session("s").append(chat(1)).version for _ in range(30)]
    finally:
        busy.kill()
        busy.wait()

    assert versions[-1] - versions[0] < 30 * 200


FILLS_THE_DISK = """
import os, sys, foldbook
with foldbook.Ledger(sys.argv[1]) as ledger:
    session = ledger.session("s")
    try:
        for turn in range(10**6):
            session.append([{"role": "user", "content": os.urandom(20_000).hex()}])
    except foldbook.StorageError:
        print(turn, len(session.view().messages))
"""


def test_a_full_disk_is_an_error_that_loses_nothing(tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    printed = output_of(python(FILLS_THE_DISK, tmp_path / "ledger.db", preexec_fn=limit_file_size))

    acknowledged, seen = map(int, printed.split())
    with Ledger(tmp_path / "ledger.db") as ledger:
        assert len(ledger.session("s").append(chat(1)).messages) - 1 == acknowledged == seen > 0
        assert ledger.verify().ok


@pytest.mark.parametrize("failure", [RuntimeError, KeyboardInterrupt])
def test_a_failure_before_the_commit_rolls_everything_back(stored, monkeypatch, failure):
    def fail(*arguments):
        raise failure

    session = stored.session("s")
    session.sync(chat(2))
    with monkeypatch.context() as patch:
        patch.setattr(catalogue, "summarise", fail)
        with pytest.raises(failure):
            session.sync(chat(400))

    assert session.sync(chat(3)).recorded == ["m00003"]
    assert (stored.search("message 4"), stored.verify().ok) == ([], True)
