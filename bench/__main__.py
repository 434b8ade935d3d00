import argparse
import platform
import sqlite3
import sys
import tempfile
from pathlib import Path

from bench import growth, targets
from bench.measuring import heading

NAMES = [measure.__name__ for measure in targets.MEASURES + growth.MEASURES]

parser = argparse.ArgumentParser(
    prog="python -m bench", description="Exits with 1 if a must is missed."
)
parser.add_argument("measures", nargs="*", help=f"default: all of {', '.join(NAMES)}")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument(
    "--transcript", type=Path, action="append", default=[], help="time its import too"
)
options = parser.parse_args()
if unknown := set(options.measures) - set(NAMES):
    parser.error(f"there is no measure {unknown.pop()}")

print(f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, seed {options.seed}")
# Beside the project, because /tmp may be held in memory, where a commit costs nothing.
with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as folder:
    bench = targets.Bench(Path(folder).resolve(), options.seed, options.transcript)
    for measure in targets.MEASURES + growth.MEASURES:
        if measure is growth.MEASURES[0]:
            heading("Work", "Time", "Peak memory")
        if measure.__name__ in (options.measures or NAMES):
            measure(bench)
if bench.targets.missed:
    sys.exit(f"\nMissed: {'; '.join(bench.targets.missed)}")
