import os
import subprocess
import sys

import pytest

# FOLDBOOK_LONG=1 runs many more random cases and kills, from a new seed each time.
LONG = bool(os.environ.get("FOLDBOOK_LONG"))


def missing(program):
    outcome = pytest.fail if os.environ.get("FOLDBOOK_REQUIRE_PROGRAMS") else pytest.skip
    outcome(f"{program} is not installed")


def python(script, *arguments, **options):
    """Starts a real second process, whose standard output can be read."""
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def output_of(process):
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 0
    return output
