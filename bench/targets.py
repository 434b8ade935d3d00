"""The targets, each as a ratio to something that is measured beside it."""

import compileall
import gc
import json
import shutil
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from statistics import median

from eventsourcing.application import Application

import foldbook
from bench.contenders import AgentsSession, Eventsourcing, Floor, Foldbook, LangGraph
from bench.measuring import Targets, medians, p99, race, seconds
from bench.workload import FOLD_EVERY, Conversation, as_claude_code, raw_size
from foldbook import Ledger

SIZES = (1_000, 10_000, 100_000)
TURNS_PER_ROUND = 300
ROUNDS = 5


class Bench:
    def __init__(self, folder, seed, transcripts):
        self._folder = folder
        self._talk = Conversation(seed)
        self._transcripts = transcripts
        self._names = count()
        self._batches = self._talk.batches(SIZES[-1])
        gc.freeze()  # or whoever allocates most pays for scanning the workload
        self._built = {}
        self.targets = Targets()

    def path(self):
        return self._folder / f"{next(self._names)}.db"

    def batches(self, size):
        return self._batches[: size // FOLD_EVERY]

    def messages(self, size):
        return [message for batch in self.batches(size) for message in batch]

    def built(self, kind, size):
        """A closed database that holds this many messages, folded as they came."""
        if (kind, size) not in self._built:
            self._built[kind, size] = self.path()
            # LangGraph's state is the view alone, so more history would only add checkpoints.
            batches = self.batches(size)[-2:] if kind is LangGraph else self.batches(size)
            with closing(kind(self._built[kind, size])) as contender:
                for batch in batches:
                    contender.turn(batch)
                    contender.fold(self._talk.text(1000))
        return self._built[kind, size]

    def turns(self):
        kinds = [Foldbook, Floor, Eventsourcing]
        kinds += [AgentsSession] * bool(find_spec("agents")) + [LangGraph] * bool(
            find_spec("langgraph")
        )
        turns, folds = defaultdict(list), defaultdict(list)
        for _ in range(ROUNDS):
            script = [self._talk.turn() for _ in range(TURNS_PER_ROUND)]
            for key in ((kind, size) for kind in kinds for size in SIZES):
                copy = shutil.copy(self.built(*key), self._folder / "round.db")
                subprocess.run(["sync"], check=True)  # or the copy's pages slow the first commits
                with closing(key[0](copy)) as contender:
                    self.play(contender, script, turns[key], folds[key])
                for file in self._folder.glob("round.db*"):
                    file.unlink()
        limits = {Floor: (3, 1.5), AgentsSession: (0.5,), LangGraph: (0.5,), Eventsourcing: ()}
        for kind in kinds[1:]:
            for size in SIZES:
                ours, theirs = median(turns[Foldbook, size]), median(turns[kind, size])
                self.targets.check(
                    f"Turn at {size:,}, against {kind.name}", ours, theirs, *limits[kind]
                )
        self._flat("Turn", turns[Foldbook, SIZES[-1]], turns[Foldbook, SIZES[0]])
        self._flat("Fold", folds[Foldbook, SIZES[-1]], folds[Foldbook, SIZES[0]])

    def play(self, contender, script, turns, folds):
        unfolded = 0
        for messages in script:
            turns.append(seconds(contender.turn, messages))
            unfolded += len(messages)
            if unfolded >= FOLD_EVERY:
                unfolded = 0
                folds.append(seconds(contender.fold, self._talk.text(1000)))

    def _flat(self, measure, long, short):
        for name, statistic in (("p50", median), ("p99", p99)):
            label = f"{measure}: {name} at 100,000 against 1,000"
            self.targets.check(label, statistic(long), statistic(short), 1.5, 1.1)

    def opening(self):
        def first_view(kind, size):
            with closing(kind(self.built(kind, size))) as contender:
                contender.context()

        cases = [(Foldbook, SIZES[-1]), (Foldbook, SIZES[0]), (Eventsourcing, SIZES[-1])]
        for case in cases:
            first_view(*case)
        long, short, peer = race(*(partial(first_view, *case) for case in cases), rounds=300)
        self._flat("Open to first view", long, short)
        label = "Open to first view at 100,000, against tuned eventsourcing"
        self.targets.check(label, median(long), median(peer), 1, 0.5)

    def past_views(self):
        def past_view(size):
            """A different version each time, in a ledger that has not shown it yet."""
            with closing(Foldbook(self.built(Foldbook, size))) as ours:
                version = 2 + next(versions) * 7919 % (ours.session.version - 1)
                return seconds(lambda: ours.session.view(at=version).messages)

        versions = count()
        short, long = zip(
            *((past_view(SIZES[0]), past_view(SIZES[-1])) for _ in range(300)), strict=True
        )
        self._flat("`view(at=...)` of any version, just after opening", long, short)

        def recent_views(size):
            """Versions of turns that this process has taken."""
            with closing(Foldbook(shutil.copy(self.built(Foldbook, size), self.path()))) as ours:
                first = ours.session.version
                self.play(ours, script, [], [])
                versions = range(first, ours.session.version)
                return [seconds(lambda v: ours.session.view(at=v).messages, v) for v in versions]

        script = [self._talk.turn() for _ in range(TURNS_PER_ROUND)]
        self._flat(
            "`view(at=...)` of a measured turn", recent_views(SIZES[-1]), recent_views(SIZES[0])
        )

    def syncing(self):
        for size in SIZES[1:]:
            history, ours, floor = self.messages(size), [], []
            with closing(Foldbook(shutil.copy(self.built(Foldbook, size), self.path()))) as ledger:
                ledger.session.sync(history)
                for _ in range(15 if size < SIZES[-1] else 5):
                    history += self._talk.turn()
                    text = json.dumps(history)
                    floor.append(seconds(list.__eq__, json.loads(text), json.loads(text)))
                    ours.append(seconds(ledger.session.sync, json.loads(text)))
            label = f"`sync` of {size:,} freshly parsed messages, against `==`"
            self.targets.check(label, median(ours), median(floor), 2.5, 1.5)

    def bulk(self):
        def fill_ours():
            with closing(Foldbook(self.path())) as contender:
                contender.session.append(messages)

        def fill_theirs():
            with closing(Eventsourcing(self.path(), Application)) as contender:
                contender.turn(messages)

        messages = self.messages(SIZES[1])
        ours, theirs = medians(fill_ours, fill_theirs, rounds=9)
        self.targets.check(
            "Bulk append of 10,000, against textbook eventsourcing", ours, theirs, 1, 0.5
        )

    def turn_by_turn(self):
        """One event a turn is the worst case both for disk use and for a rebuild."""
        path, peer_path = self.path(), self.path()
        script = [self._talk.turn() for _ in range(SIZES[1] // 3)]
        for contender in (Foldbook(path), Eventsourcing(peer_path, Application)):
            with closing(contender):
                self.play(contender, script, [], [])
        raw = raw_size(message for messages in script for message in messages)
        disk = partial(self.targets.check, must=0.7, aim=0.45, unit=lambda n: f"{n / 1e6:.1f} MB")
        disk("Disk, turn by turn, against the raw JSON", path.stat().st_size, raw)
        in_bulk = self.built(Foldbook, SIZES[-1]).stat().st_size
        disk("Disk, in bulk, against the raw JSON", in_bulk, raw_size(self.messages(SIZES[-1])))

        def rebuild():
            with Ledger(path) as ledger:
                ledger.rebuild()

        def replay():
            with closing(Eventsourcing(peer_path, Application)) as peer:
                peer.context()

        ours, theirs = medians(rebuild, replay, rounds=5)
        self.targets.check("Rebuild of 10,000, against textbook replay", ours, theirs, 0.5, 0.2)

    def importing(self):
        generated = self._folder / "generated.jsonl"
        generated.write_text("".join(as_claude_code(self.messages(SIZES[1]))))
        for file in (generated, *self._transcripts):
            ours, floor = [], []
            for _ in range(7):
                with Ledger(self.path()) as ledger:
                    ours.append(seconds(ledger.import_paths, file))
                floor.append(seconds(_parse, file))
            label = f"Import of {file.name}, against `json`"
            self.targets.check(label, median(ours), median(floor), 8, 4)

    def searching(self):
        lines = [json.dumps(message) for message in self.messages(SIZES[-1])]
        with Ledger(self.built(Foldbook, SIZES[-1])) as ledger:
            for words in ("no such words", "Permission denied", "deprecated"):
                search = partial(ledger.search, words)
                ours, floor = medians(search, lambda: all(map(json.loads, lines)), rounds=3)
                label = f"`search` with {len(search()):,} hits in 100,000, against `json`"
                self.targets.check(label, ours, floor, 2, 1)

    def process(self):
        compileall.compile_dir(Path(foldbook.__file__).parent, quiet=1)  # as installing does
        run = partial(subprocess.run, check=True, capture_output=True)
        ledger = ["--ledger", self.built(Foldbook, SIZES[-1])]
        view = partial(run, [Path(sys.executable).with_name("foldbook"), "view", "3f2b", *ledger])
        imports = "import typer, eventsourcing.sqlite; from pydantic import BaseModel\n"
        floor = partial(run, [sys.executable, "-c", f"{imports}class One(BaseModel): field: int"])
        label = "`foldbook view`, against importing typer, pydantic and eventsourcing"
        self.targets.check(label, *medians(view, floor, rounds=15), 1.5, 1.2)


def _parse(file):
    with file.open("rb") as stream:
        return json.load(stream) if file.suffix == ".json" else all(map(json.loads, stream))


MEASURES = [
    Bench.turns,
    Bench.opening,
    Bench.past_views,
    Bench.syncing,
    Bench.bulk,
    Bench.turn_by_turn,
    Bench.importing,
    Bench.searching,
    Bench.process,
]
