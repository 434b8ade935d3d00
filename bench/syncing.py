"""`sync`: of a long history, in a new process, and for hosts that rewrite what they sent."""

import json
import subprocess
import sys
from contextlib import closing
from statistics import median

from bench.contenders import Foldbook
from bench.measuring import seconds
from bench.run import SIZES
from bench.workload import FOLD_EVERY, SPARED

WORKER = """
import json, sys
from bench.contenders import Foldbook
from bench.measuring import seconds

history, ours = json.load(sys.stdin), Foldbook(sys.argv[1])
print(seconds(lambda: ours.session.sync(history).messages), seconds(json.dumps, history))
ours.close()
"""
RESULTS_KEPT = 3


def syncing(bench):
    for size in SIZES[1:]:
        history, ours, floor = bench.messages(size), [], []
        with closing(Foldbook(bench.copy(Foldbook, size))) as ledger:
            ledger.session.sync(history)
            for _ in range(15 if size < SIZES[-1] else 5):
                history += bench.talk.turn()
                text = json.dumps(history)
                floor.append(seconds(list.__eq__, json.loads(text), json.loads(text)))
                ours.append(seconds(ledger.session.sync, json.loads(text)))
        label = f"`sync` of {size:,} freshly parsed messages, against `==`"
        bench.targets.check(label, median(ours), median(floor), 2.5, 1.5)


def first_sync(bench):
    """A stateless worker: each turn is taken by a new process."""
    size = SIZES[1]
    history, command = bench.messages(size), [sys.executable, "-c", WORKER]
    command.append(bench.copy(Foldbook, size))
    times = []
    for _ in range(8):
        history += bench.talk.turn()
        output = subprocess.check_output(command, input=json.dumps(history), text=True)
        times.append(map(float, output.split()))
    # The session was built by `append`, so the very first has no earlier `sync` to go on from.
    ours, floor = map(median, zip(*times[1:], strict=True))
    label = f"First `sync` in a process, of {size:,}, against `json.dumps`"
    bench.targets.check(label, ours, floor, 1, 0.5)


def rewriting(bench):
    for name, host in (("a rolling summary", _summarizing), ("cleared tool results", _clearing)):
        with closing(Foldbook(bench.path())) as ours:
            turns = host(ours, bench.talk)
            times = [seconds(_sync, ours, next(turns)) for _ in range(1000)]
        label = f"Turn by `sync` with {name}: the 1,000th against the 100th"
        bench.targets.check(label, median(times[-100:]), median(times[50:150]), 3, 1.5)


def _sync(ours, history):
    return ours.session.sync(history).messages


def _summarizing(ours, talk):
    """Sends the last ten exchanges, after a summary that it writes again on each turn."""
    system, window = {"role": "system", "content": talk.text(1000)}, []
    while True:
        prompt = {"role": "user", "content": talk.text(300)}
        window = [*window, prompt, {"role": "assistant", "content": talk.text(600)}][-SPARED:]
        yield [system, {"role": "user", "content": f"So far: {talk.text(1000)}"}, *window]


def _clearing(ours, talk):
    """Sends the whole history, with all but its newest tool results cleared. Folds as usual."""
    history, results, folded_at = [], [], 0
    while True:
        for message in talk.turn():
            if message["role"] == "tool":
                results.append(len(history))
            history.append(message)
        while len(results) > RESULTS_KEPT:
            oldest = results.pop(0)
            history[oldest] = history[oldest] | {"content": "[cleared]"}
        yield history
        if len(history) - folded_at >= FOLD_EVERY:
            folded_at = len(history)
            ours.fold(talk.text(1000))


MEASURES = [syncing, first_sync, rewriting]
