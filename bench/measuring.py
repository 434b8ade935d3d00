"""Timing, and the tables that the results are printed in."""

import gc
import resource
import subprocess
import sys
import time
from statistics import median, quantiles
from typing import NamedTuple


class Skipped(Exception):
    """A measure needs something that this machine lacks."""


class Costs(NamedTuple):
    """What a reader spends on a corpus, in seconds and bytes."""

    first_import: float
    cpu: float  # of the first import
    unchanged_import: float
    search: float
    disk: int

    @classmethod
    def median(cls, rounds):
        return cls(*map(median, zip(*rounds, strict=True)))


def seconds(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def children_cpu():
    """The CPU seconds of the processes that this one has waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def size_of(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def race(*actions, rounds):
    """The times of each action. They take turns, so that a slow spell hits them all."""
    times = [[] for _ in actions]
    gc.collect()
    for _ in range(rounds):
        for action, taken in zip(actions, times, strict=True):
            taken.append(seconds(action))
    return times


def medians(*actions, rounds):
    return list(map(median, race(*actions, rounds=rounds)))


def p99(times):
    return quantiles(times, n=100, method="inclusive")[-1]


def in_own_process(script, *arguments, stdin=""):
    """The seconds and the peak megabytes of a script."""
    # Unlike ru_maxrss, this does not start from the size of the parent.
    peak = "\nprint(next(l for l in open('/proc/self/status') if 'VmHWM' in l).split()[1])"
    start = time.perf_counter()
    command = [sys.executable, "-c", script + peak, *map(str, arguments)]
    output = subprocess.run(command, input=stdin, check=True, capture_output=True, text=True).stdout
    return time.perf_counter() - start, int(output.split()[-1]) / 1024


def duration(value):
    return f"{value:.2f} s" if value >= 1 else f"{value * 1000:.3g} ms"


def space(value):
    return f"{value / 1e6:.1f} MB"


def heading(*columns):
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


class Targets:
    """Each target is the most that our cost may be, as a multiple of a yardstick's."""

    def __init__(self):
        self.missed = []

    def check(self, measure, ours, theirs, must=None, aim=None, unit=duration):
        ratio = ours / theirs
        if must and ratio > must:
            self.missed.append(measure)
        limits = (
            f"{limit} {'met' if ratio <= limit else 'MISSED'}" if limit else ""
            for limit in (must, aim)
        )
        shown = f"{ratio:.2f}" if ratio >= 0.1 else f"{ratio:.3f}"
        row(measure, unit(ours), unit(theirs), shown, *limits)

    def check_flat(self, measure, long, short):
        """The times in a session of 100,000 messages, against those in one of 1,000."""
        for name, statistic in (("p50", median), ("p99", p99)):
            label = f"{measure}: {name} at 100,000 against 1,000"
            self.check(label, statistic(long), statistic(short), 1.5, 1.1)
