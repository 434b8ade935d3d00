"""Writing in bulk, the space that a ledger takes, and rebuilding it."""

from contextlib import closing
from functools import partial

from eventsourcing.application import Application

from bench.contenders import Eventsourcing, Foldbook
from bench.measuring import medians, space
from bench.run import SIZES
from bench.workload import raw_size
from foldbook import Ledger


def bulk(bench):
    def fill_ours():
        with closing(Foldbook(bench.path())) as contender:
            contender.session.append(messages)

    def fill_theirs():
        with closing(Eventsourcing(bench.path(), Application)) as contender:
            contender.turn(messages)

    messages = bench.messages(SIZES[1])
    ours, theirs = medians(fill_ours, fill_theirs, rounds=9)
    bench.targets.check(
        "Bulk append of 10,000, against textbook eventsourcing", ours, theirs, 1, 0.5
    )


def turn_by_turn(bench):
    """One event a turn is the worst case both for disk use and for a rebuild."""
    path, peer_path = bench.path(), bench.path()
    script = [bench.talk.turn() for _ in range(SIZES[1] // 3)]
    for contender in (Foldbook(path), Eventsourcing(peer_path, Application)):
        with closing(contender):
            bench.play(contender, script, [], [])
    raw = raw_size(message for messages in script for message in messages)
    disk = partial(bench.targets.check, must=0.7, aim=0.45, unit=space)
    disk("Disk, turn by turn, against the raw JSON", path.stat().st_size, raw)
    in_bulk = bench.built(Foldbook, SIZES[-1]).stat().st_size
    disk("Disk, in bulk, against the raw JSON", in_bulk, raw_size(bench.messages(SIZES[-1])))

    def rebuild():
        with Ledger(path) as ledger:
            ledger.rebuild()

    def replay():
        with closing(Eventsourcing(peer_path, Application)) as peer:
            peer.context()

    ours, theirs = medians(rebuild, replay, rounds=5)
    bench.targets.check("Rebuild of 10,000, against textbook replay", ours, theirs, 0.5, 0.2)


MEASURES = [bulk, turn_by_turn]
