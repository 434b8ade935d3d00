"""What the measures of one run share: a folder, the workloads and the targets."""

import compileall
import gc
import os
import shutil
import subprocess
import sys
from contextlib import closing
from functools import cached_property
from itertools import count
from pathlib import Path

import foldbook
from bench.contenders import LangGraph
from bench.corpus import Corpus
from bench.measuring import Skipped, Targets, seconds
from bench.workload import FOLD_EVERY, Conversation

SIZES = (1_000, 10_000, 100_000)


class Bench:
    def __init__(self, folder, seed, samples, megabytes):
        self.folder = folder
        self.megabytes = megabytes
        self.talk = Conversation(f"{seed} goes on")
        self.targets = Targets()
        self._seed = seed
        self._samples = samples
        self._names = count()
        self._built = {}
        compileall.compile_dir(Path(foldbook.__file__).parent, quiet=1)  # as installing does

    def path(self, suffix=".db"):
        return self.folder / f"{next(self._names)}{suffix}"

    def command(self, *words):
        """Starts `foldbook`, with none of the user's own settings."""
        program = Path(sys.executable).with_name("foldbook")
        settings = {"HOME": self.folder, "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
        output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen([program, *words], env=settings, **output)

    def run(self, *words):
        if self.command(*words).wait():
            raise RuntimeError(f"`foldbook {words[0]}` failed")

    # A generated conversation

    @cached_property
    def _batches(self):
        batches = Conversation(self._seed).batches(SIZES[-1])
        gc.freeze()  # or whoever allocates most pays for scanning the workload
        return batches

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
                    contender.fold(self.talk.text(1000))
        return self._built[kind, size]

    def copy(self, kind, size):
        """The same, to be written to."""
        copy = shutil.copy(self.built(kind, size), self.path())
        os.sync()  # or the copy's pages slow the first commits
        return copy

    def play(self, contender, script, turns, folds):
        """Adds the time of each turn to `turns`, and of each fold to `folds`."""
        unfolded = 0
        for messages in script:
            turns.append(seconds(contender.turn, messages))
            unfolded += len(messages)
            if unfolded >= FOLD_EVERY:
                unfolded = 0
                folds.append(seconds(contender.fold, self.talk.text(1000)))

    # Sessions as coding agents leave them

    @cached_property
    def corpus(self):
        if not self._samples.is_dir():
            raise Skipped(f"the samples are not in {self._samples}. --samples names their folder")
        return Corpus(self._samples, self._seed)

    @cached_property
    def home(self):
        home = self.path("")
        self.corpus.write_home(home, self.megabytes * 1e6)
        os.sync()
        return home
