import gc
import os
import time
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from foldbook import Ledger
from foldbook.store import recent_bodies
from tests.support.postgres import Server, binaries
from tests.support.programs import LONG, missing

settings.register_profile(
    "foldbook",
    deadline=None,
    database=None,
    derandomize=not LONG,
    max_examples=1000 if LONG else 30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("foldbook")

os.environ["TZ"] = "UTC"
time.tzset()


def pytest_collection_finish():
    """The frameworks bring millions of objects, which every full collection would look through."""
    gc.freeze()
    gc.set_threshold(20_000)


HOST_VARIABLES = (
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR"),
    *("GEMINI_CLI_HOME", "OPENCODE_DB", "BILI_SESSIONS_DIR", "XDG_DATA_HOME", "XDG_CONFIG_HOME"),
    *("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR"),
)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test may come upon the real agents' files."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    for variable in HOST_VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    return folder


@pytest.fixture(scope="session")
def postgres():
    if not binaries():
        missing("PostgreSQL")
    with Server.started(is_durable=False) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "ledger.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def clock():
    """Starts at noon on 1 June 2030, and moves a second each time it is read."""
    seconds = count()
    return lambda: datetime(2030, 6, 1, 12, tzinfo=UTC) + timedelta(seconds=next(seconds))


@pytest.fixture
def ledger(tmp_path, clock):
    with Ledger(tmp_path / "ledger.db", clock=clock) as opened:
        yield opened


@pytest.fixture
def stored(location, clock):
    """A ledger on each database."""
    with Ledger(location, clock=clock) as opened:
        yield opened


@pytest.fixture
def session(ledger):
    return ledger.session("s")


@pytest.fixture(scope="session")
def samples():
    """Public files in each imported format, which are kept outside the project."""
    default = Path(__file__).parents[2] / "shared" / "samples"
    folder = Path(os.environ.get("FOLDBOOK_SAMPLES", default))
    if not folder.is_dir():
        outcome = pytest.fail if os.environ.get("FOLDBOOK_REQUIRE_SAMPLES") else pytest.skip
        outcome(f"the samples are not in {folder}. FOLDBOOK_SAMPLES names their folder.")
    return folder


@pytest.fixture(params=["recent_bodies", "packs"])
def text_table(request, monkeypatch):
    """The table that a turn's text is in. List it ahead of any fixture that records some."""
    if request.param == "packs":
        monkeypatch.setattr(recent_bodies, "_ROWS_BETWEEN_PACKINGS", 1)
    return request.param
