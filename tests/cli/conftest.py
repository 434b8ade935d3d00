import json
import shlex
from dataclasses import dataclass
from functools import partial

import pytest
from typer.testing import CliRunner

from foldbook import Ledger
from foldbook.cli import invocation
from foldbook.cli.app import build
from foldbook.cli.program import COMMANDS


@dataclass
class Ran:
    out: str
    err: str = ""
    status: int = 0

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def run(tmp_path, monkeypatch, clock):
    """Runs a command line in an empty folder, as the user `operator`, with a fixed clock."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FOLDBOOK_LEDGER", "ledger.db")
    monkeypatch.setenv("USER", "operator")
    monkeypatch.setattr(invocation, "Ledger", partial(Ledger, clock=clock))
    app = build(COMMANDS)

    def run(line, stdin=None):
        text = stdin if isinstance(stdin, str | bytes | None) else json.dumps(stdin)
        result = CliRunner().invoke(app, shlex.split(line), input=text, catch_exceptions=False)
        return Ran(result.stdout, result.stderr, result.exit_code)

    return run
