"""A turn, against the floor and the peers, and in a long session against a short one."""

from collections import defaultdict
from contextlib import closing, contextmanager
from importlib.util import find_spec
from statistics import median

from bench.contenders import AgentsSession, Eventsourcing, Floor, Foldbook, LangGraph
from bench.measuring import Skipped
from bench.run import SIZES

TURNS_PER_ROUND = 300
ROUNDS = 5


def turns(bench):
    limits = {Floor: (3, 1.5), Eventsourcing: ()}
    for peer, package in ((AgentsSession, "agents"), (LangGraph, "langgraph")):
        if find_spec(package):
            limits[peer] = (0.5,)
    times, folds = defaultdict(list), defaultdict(list)
    for script in _scripts(bench):
        for key in ((kind, size) for kind in (Foldbook, *limits) for size in SIZES):
            with _on_a_copy(bench, *key) as contender:
                bench.play(contender, script, times[key], folds[key])
    for kind in limits:
        for size in SIZES:
            ours, theirs = median(times[Foldbook, size]), median(times[kind, size])
            label = f"Turn at {size:,}, against {kind.name}"
            bench.targets.check(label, ours, theirs, *limits[kind])
    bench.targets.check_flat("Turn", times[Foldbook, SIZES[-1]], times[Foldbook, SIZES[0]])
    bench.targets.check_flat("Fold", folds[Foldbook, SIZES[-1]], folds[Foldbook, SIZES[0]])


def equal_turns(bench):
    """SQLiteSession gives back as many items as Foldbook did in the same turn."""
    for size in SIZES:
        _against_agents_session(bench, "Turn", size, _appending, must=0.6, aim=0.5)


def sync_turns(bench):
    """The host keeps the whole history, and hands it over on each turn, as in the README."""

    def syncing(session, size):
        history = bench.messages(size)
        session.sync(history)  # a process's first is measured apart

        def turn(messages):
            history.extend(messages)
            return session.sync(history).messages

        return turn

    for size in SIZES[:2]:
        _against_agents_session(bench, "Turn by `sync`", size, syncing)


def _appending(session, size):
    return lambda messages: session.append(messages).messages


def _against_agents_session(bench, measure, size, way_to_turn, **limits):
    if not find_spec("agents"):
        raise Skipped("openai-agents is not installed. The `bench` extra has it")
    ours, theirs = [], []
    for script in _scripts(bench):
        with _on_a_copy(bench, Foldbook, size) as contender:
            lengths = []
            contender.turn = _noting_lengths(way_to_turn(contender.session, size), lengths)
            bench.play(contender, script, ours, [])
        with _on_a_copy(bench, AgentsSession, size) as contender:
            contender.limits = iter(lengths)
            bench.play(contender, script, theirs, [])
    label = f"{measure} at {size:,}, against SQLiteSession giving as many items"
    bench.targets.check(label, median(ours), median(theirs), **limits)


def _noting_lengths(turn, lengths):
    return lambda messages: lengths.append(len(turn(messages)))


def _scripts(bench):
    return ([bench.talk.turn() for _ in range(TURNS_PER_ROUND)] for _ in range(ROUNDS))


@contextmanager
def _on_a_copy(bench, kind, size):
    copy = bench.copy(kind, size)
    with closing(kind(copy)) as contender:
        yield contender
    copy.unlink()


MEASURES = [turns, equal_turns, sync_turns]
