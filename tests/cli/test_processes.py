"""The installed command, as a process: pipes, terminals, and installs elsewhere."""

import os
import pty
import shutil
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import pytest

from foldbook import Ledger
from tests.support.talk import chat

ROOT = Path(__file__).parents[2]
FOLDBOOK = Path(sys.executable).with_name("foldbook")
SLOW_REBUILD = "from foldbook.cli import invocation, main; invocation._QUIET_SECONDS = 0; main()"


@pytest.fixture
def environment(ledger):
    ledger.session("s").append(chat(5000))
    return {"PATH": os.environ["PATH"], "TERM": "xterm", "FOLDBOOK_LEDGER": ledger.location}


def on_a_terminal(command, environment):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # how Linux says that the other end has closed
        while chunk := os.read(ours, 65536):
            shown += chunk
    os.close(ours)
    assert process.wait() == 0
    return shown.decode()


def test_a_reader_that_stops_early_causes_no_complaint(environment):
    command = f"set -o pipefail; {FOLDBOOK} view s | head -1"

    ran = subprocess.run(["bash", "-c", command], env=environment, capture_output=True, text=True)

    assert ran.stdout == "s at version 21: 5,000 entries, 35,000 tokens\n"
    assert (ran.stderr, ran.returncode) == ("", 0)


def test_long_output_goes_to_the_pager_and_short_output_does_not(environment):
    environment["PAGER"] = "wc -l"

    assert on_a_terminal([FOLDBOOK, "view", "s"], environment).strip() == "15001"
    assert (
        on_a_terminal([FOLDBOOK, "blocks", "s"], environment).strip()
        == "The session has no blocks."
    )


def test_long_work_shows_progress_on_a_terminal_only(environment):
    command = [sys.executable, "-c", SLOW_REBUILD, "rebuild"]

    assert "Rebuilding projections" in on_a_terminal(command, environment)
    assert subprocess.run(command, env=environment, capture_output=True).stderr == b""


def test_the_default_ledger_is_in_the_data_directory_and_reading_does_not_create_it(tmp_path):
    def run(*arguments):
        command, environment = [FOLDBOOK, *arguments], {"XDG_DATA_HOME": str(tmp_path)}
        return subprocess.run(command, env=environment, input=b"[]", capture_output=True).returncode

    assert (run("sessions"), list(tmp_path.iterdir())) == (1, [])
    assert run("record", "s") == 0
    with Ledger(tmp_path / "foldbook" / "ledger.db", create=False) as ledger:
        assert ledger.resolve("s") == "s"


def test_version_and_completion():
    asking = {
        "_FOLDBOOK_COMPLETE": "complete_bash",
        "COMP_WORDS": "foldbook uns",
        "COMP_CWORD": "1",
    }

    assert (
        subprocess.check_output([FOLDBOOK, "--version"], text=True)
        == f"foldbook {version('foldbook')}\n"
    )
    assert (
        subprocess.run([FOLDBOOK], env=asking, capture_output=True, text=True).stdout == "unsweep\n"
    )


def test_a_wheel_holds_all_that_the_demo_and_the_report_need(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "tests")
    )
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, source]
    subprocess.run(pip, check=True, capture_output=True)

    def run(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env={"PYTHONPATH": site}, text=True)

    assert run("-c", "import foldbook; print(foldbook.__file__)").startswith(str(site))
    assert "Swept 1 block." in run("-m", "foldbook.cli", "demo", "--keep", "kept")
    assert "Wrote" in run("-m", "foldbook.cli", "report", "fix", "--ledger", "kept/ledger.db")
    assert sorted(path.name for path in site.iterdir()) == [
        "bin",
        "foldbook",
        f"foldbook-{version('foldbook')}.dist-info",
    ]
    assert (site / "foldbook" / "py.typed").exists()


def test_a_url_in_the_wrong_place_is_not_echoed():
    command = [FOLDBOOK, "sessions", "postgresql://tester:swordfish@127.0.0.1/none"]

    ran = subprocess.run(command, capture_output=True, text=True)

    assert (ran.stderr, ran.returncode) == ("Error: a PostgreSQL URL belongs after --ledger.\n", 2)


def test_rows_are_cut_to_a_terminals_width(environment):
    shown = on_a_terminal(
        [FOLDBOOK, "replay", "s", "--to", "2"], environment | {"COLUMNS": "50", "NO_COLOR": "1"}
    )

    assert shown.splitlines()[-1] == "     v2  12:00:01  ~1,792   +1,792  m00001..m0025…"
