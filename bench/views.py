"""Reading a session: its first view, past views, and a whole command."""

import subprocess
import sys
from contextlib import closing
from functools import partial
from itertools import count
from statistics import median

from bench.contenders import Eventsourcing, Foldbook
from bench.measuring import medians, race, seconds
from bench.run import SIZES
from bench.turns import TURNS_PER_ROUND


def opening(bench):
    def first_view(kind, size):
        with closing(kind(bench.built(kind, size))) as contender:
            contender.context()

    cases = [(Foldbook, SIZES[-1]), (Foldbook, SIZES[0]), (Eventsourcing, SIZES[-1])]
    for case in cases:
        first_view(*case)
    long, short, peer = race(*(partial(first_view, *case) for case in cases), rounds=300)
    bench.targets.check_flat("Open to first view", long, short)
    label = "Open to first view at 100,000, against tuned eventsourcing"
    bench.targets.check(label, median(long), median(peer), 1, 0.5)


def past_views(bench):
    def past_view(size):
        """A different version each time, in a ledger that has not shown it yet."""
        with closing(Foldbook(bench.built(Foldbook, size))) as ours:
            version = 2 + next(versions) * 7919 % (ours.session.version - 1)
            return seconds(lambda: ours.session.view(at=version).messages)

    versions = count()
    short, long = zip(
        *((past_view(SIZES[0]), past_view(SIZES[-1])) for _ in range(300)), strict=True
    )
    bench.targets.check_flat("`view(at=...)` of any version, just after opening", long, short)

    def recent_views(size):
        """Versions of turns that this process has taken."""
        with closing(Foldbook(bench.copy(Foldbook, size))) as ours:
            first = ours.session.version
            bench.play(ours, script, [], [])
            versions = range(first, ours.session.version)
            return [seconds(lambda v: ours.session.view(at=v).messages, v) for v in versions]

    script = [bench.talk.turn() for _ in range(TURNS_PER_ROUND)]
    bench.targets.check_flat(
        "`view(at=...)` of a measured turn", recent_views(SIZES[-1]), recent_views(SIZES[0])
    )


def process(bench):
    view = partial(bench.run, "view", "3f2b", "--ledger", bench.built(Foldbook, SIZES[-1]))
    imports = "import typer, eventsourcing.sqlite; from pydantic import BaseModel\n"
    script = f"{imports}class One(BaseModel): field: int"
    floor = partial(subprocess.run, [sys.executable, "-c", script], check=True)
    label = "`foldbook view`, against importing typer, pydantic and eventsourcing"
    bench.targets.check(label, *medians(view, floor, rounds=15), 1.5, 1.2)


MEASURES = [opening, past_views, process]
