"""SQLite ledgers that can be read but not written. The reader is a process with fewer rights."""

import json
import os
import resource
import subprocess
import sys

import pytest

from foldbook import Ledger
from tests.support.programs import output_of, python
from tests.support.sql import sql
from tests.support.talk import chat, user

WRITER = """
import json, os, sys, foldbook
ledger = foldbook.Ledger(sys.argv[1])
ledger.session("s").append(json.loads(sys.argv[2]))
os._exit(0) if sys.argv[3] == "killed" else ledger.close()
"""
# Answers each line, an expression, with its value or its StorageError.
READER = """
import io, json, sys, foldbook
from foldbook.projections import catalogue
catalogue.PROJECTION.version += sys.argv[2] == "old projections"
ledger = foldbook.Ledger(sys.argv[1])

class SlowFile(io.StringIO):
    def write(self, text):
        if not self.tell():
            print('"paused"', flush=True)
            sys.stdin.readline()
        return super().write(text)

for line in sys.stdin:
    try:
        print(json.dumps(eval(line)), flush=True)
    except foldbook.StorageError as error:
        print(json.dumps(f"StorageError: {error}"), flush=True)
"""
VIEW = "ledger.session('s').view().messages"
APPEND = "ledger.session('s').append([{'role': 'user', 'content': 'more'}]).recorded"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "media").mkdir()
    yield tmp_path / "media" / "ledger.db"
    set_modes(tmp_path / "media", 0o700, 0o600)


@pytest.fixture
def start_reader(path):
    readers = []

    def start(age="current", *, full_disk=False):
        def fill_the_disk():
            if full_disk:
                resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

        def ask(expression):
            print(expression, file=reader.stdin, flush=True)
            return json.loads(reader.stdout.readline())

        as_a_user = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
        command = [*(as_a_user if os.geteuid() == 0 else []), sys.executable, "-c", READER]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        reader = subprocess.Popen([*command, path, age], preexec_fn=fill_the_disk, **pipes)
        readers.append(reader)
        return ask

    def stop():
        while readers:
            output_of(readers.pop())

    start.stop = stop
    yield start
    stop()


def write(path, messages, ending="closed"):
    output_of(python(WRITER, path, json.dumps(messages), ending))


def set_modes(folder, folder_mode, file_mode):
    for file in folder.iterdir():
        file.chmod(file_mode)
    folder.chmod(folder_mode)


def contents(folder):
    """The -shm file is only an index, and an empty -wal file holds nothing."""
    files = {file.name: file.read_bytes() for file in folder.iterdir()}
    return {name: data for name, data in files.items() if data and not name.endswith("-shm")}


MEDIA = {"folder": (0o500, 0o600), "file": (0o700, 0o400), "both": (0o500, 0o400)}


@pytest.mark.parametrize("age", ["current", "old projections"])
@pytest.mark.parametrize(
    ("medium", "left_over"),
    [
        ("folder", "nothing"),
        ("folder", "wal"),
        ("file", "nothing"),
        ("file", "wal and shm"),
        ("both", "wal"),
        ("both", "wal and shm"),
        ("full disk", "nothing"),
        ("full disk", "wal"),
    ],
)
def test_every_committed_turn_is_read_and_none_written(path, start_reader, medium, left_over, age):
    write(path, chat(3), "closed" if left_over == "nothing" else "killed")
    if left_over == "wal":
        path.with_name("ledger.db-shm").unlink()
    before = contents(path.parent)
    set_modes(path.parent, *MEDIA.get(medium, (0o700, 0o600)))

    ask = start_reader(age, full_disk=medium == "full disk")

    assert ask(VIEW) == chat(3)
    assert ask("[ledger.verify().ok, ledger.export(io.StringIO()).ok]") == [True, True]
    assert ask(APPEND).startswith(f"StorageError: cannot write to {path}")
    assert ask(VIEW) == chat(3)
    start_reader.stop()
    assert contents(path.parent) == before


def test_a_read_only_ledger_of_an_older_format_is_read_and_stays_as_it_was(path, start_reader):
    write(path, chat(3))
    sql(path, "UPDATE foldbook_meta SET value = '1' WHERE name = 'format'")
    before = path.read_bytes()
    set_modes(path.parent, *MEDIA["file"])

    assert start_reader()(VIEW) == chat(3)
    assert {file.name: file.read_bytes() for file in path.parent.iterdir()} == {path.name: before}


@pytest.mark.parametrize("age", ["current", "old projections"])
@pytest.mark.parametrize("ending", ["closed", "killed"])
def test_a_reader_sees_what_somebody_with_more_rights_writes_later(path, start_reader, age, ending):
    write(path, chat(1))
    set_modes(path.parent, *MEDIA["both"])
    ask = start_reader(age)
    assert ask(VIEW) == chat(1)

    set_modes(path.parent, 0o700, 0o600)
    write(path, [user("later")], ending)
    set_modes(path.parent, *MEDIA["both"])

    assert ask(VIEW) == [*chat(1), user("later")]


def test_a_read_that_a_writer_may_have_torn_is_an_error(path, start_reader):
    write(path, chat(1))
    set_modes(path.parent, *MEDIA["both"])
    ask = start_reader()
    assert ask("ledger.export(SlowFile()).ok") == "paused"

    set_modes(path.parent, 0o700, 0o600)
    write(path, [user("later")])

    assert "changed while it was being read" in ask("go on")


def test_writing_works_as_soon_as_the_ledger_is_writable_again(path, start_reader):
    write(path, chat(1), "killed")
    set_modes(path.parent, *MEDIA["both"])
    ask = start_reader()
    assert ask(APPEND).startswith("StorageError")

    set_modes(path.parent, 0o700, 0o600)

    assert ask(APPEND) == ["m00002"]
    with Ledger(path) as ledger:
        assert len(ledger.session("s").view().messages) == 2
