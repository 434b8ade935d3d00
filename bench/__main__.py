import argparse
import platform
import sqlite3
import sys
import tempfile
from pathlib import Path

from bench import (
    agents_sdk,
    growth,
    importing,
    langchain_agent,
    pydantic_ai_calls,
    storage,
    syncing,
    turns,
    views,
)
from bench.corpus import samples_folder
from bench.measuring import Skipped, heading
from bench.run import Bench

RATIOS = [m for topic in (turns, views, syncing, storage, importing) for m in topic.MEASURES]
RATIOS += agents_sdk.MEASURES
RATIOS += pydantic_ai_calls.MEASURES
RATIOS += langchain_agent.MEASURES
TABLES = {
    ("Measure", "Foldbook", "Yardstick", "Ratio", "Must", "Aim"): RATIOS,
    ("Work", "Time", "Peak memory"): growth.MEASURES,
}
NAMES = [measure.__name__ for measures in TABLES.values() for measure in measures]

parser = argparse.ArgumentParser(
    prog="python -m bench", description="Exits with 1 if a must is missed."
)
parser.add_argument("measures", nargs="*", help=f"default: all of {', '.join(NAMES)}")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument(
    "--samples", type=Path, default=samples_folder(), help="real sessions, to make the corpus from"
)
parser.add_argument("--megabytes", type=int, default=100, help="of the corpus: 100, or 1000 (slow)")
options = parser.parse_args()
if unknown := set(options.measures) - set(NAMES):
    parser.error(f"there is no measure {unknown.pop()}")
if options.megabytes < 10:
    parser.error("a corpus with every sample in it takes 10 megabytes or more")

print(f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, seed {options.seed}")
skipped = []
# Beside the project, because /tmp may be held in memory, where a commit costs nothing.
with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as folder:
    bench = Bench(Path(folder).resolve(), options.seed, options.samples, options.megabytes)
    for columns, measures in TABLES.items():
        chosen = [m for m in measures if m.__name__ in (options.measures or NAMES)]
        if chosen:
            heading(*columns)
        for measure in chosen:
            try:
                measure(bench)
            except Skipped as reason:
                skipped.append(f"Skipped {measure.__name__}: {reason}.")
if skipped:
    print("", *skipped, sep="\n", file=sys.stderr)
if bench.targets.missed:
    sys.exit(f"\nMissed: {'; '.join(bench.targets.missed)}")
