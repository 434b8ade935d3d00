"""Timing, and the tables that the results are printed in."""

import gc
import subprocess
import sys
import time
from statistics import median, quantiles


def seconds(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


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


def in_own_process(script, *arguments):
    """The seconds and the peak megabytes of a script."""
    # Unlike ru_maxrss, this does not start from the size of the parent.
    peak = "\nprint(next(l for l in open('/proc/self/status') if 'VmHWM' in l).split()[1])"
    start = time.perf_counter()
    command = [sys.executable, "-c", script + peak, *map(str, arguments)]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return time.perf_counter() - start, int(output.split()[-1]) / 1024


def duration(value):
    return f"{value:.2f} s" if value >= 1 else f"{value * 1000:.3g} ms"


def heading(*columns):
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


class Targets:
    """Each target is the most that our cost may be, as a multiple of a yardstick's."""

    def __init__(self):
        self.missed = []
        heading("Measure", "Foldbook", "Yardstick", "Ratio", "Must", "Aim")

    def check(self, measure, ours, theirs, must=None, aim=None, unit=duration):
        ratio = ours / theirs
        if must and ratio > must:
            self.missed.append(measure)
        limits = (
            f"{limit} {'met' if ratio <= limit else 'MISSED'}" if limit else ""
            for limit in (must, aim)
        )
        row(measure, unit(ours), unit(theirs), f"{ratio:.2f}", *limits)
