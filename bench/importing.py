"""Importing and searching the sessions that coding agents leave on disk."""

import json
import shutil
import time
from contextlib import closing
from functools import partial
from statistics import median

from bench import agentsview
from bench.contenders import Foldbook
from bench.corpus import FOLDERS, RARE_PHRASE
from bench.measuring import Costs, children_cpu, medians, seconds, size_of, space
from foldbook import Ledger

LONG_SESSION_MEGABYTES = 100
ROUNDS = 3


def importing(bench):
    """Whole processes, against agentsview."""
    program, ours, theirs = agentsview.find(), [], []
    for _ in range(ROUNDS):
        folder = bench.path("")
        folder.mkdir()
        ours.append(_our_costs(bench, folder / "foldbook"))
        theirs.append(agentsview.costs(program, bench.home, folder / "agentsview"))
        shutil.rmtree(folder)
    ours, theirs = Costs.median(ours), Costs.median(theirs)

    def check(measure, *figures, **options):
        label = f"{measure}, {bench.megabytes:,} MB, against agentsview"
        bench.targets.check(label, *figures, **options)

    check("First import", ours.first_import, theirs.first_import, 0.7, 0.5)
    check("CPU time of the first import", ours.cpu, theirs.cpu)
    check("Import with nothing changed", ours.unchanged_import, theirs.unchanged_import, 1.5, 0.5)
    check("`foldbook search` for a rare phrase", ours.search, theirs.search)
    check("Disk, with the index", ours.disk, theirs.disk, 0.5, 0.4, unit=space)


def _our_costs(bench, folder):
    folder.mkdir()
    path = folder / "ledger.db"
    run_import = partial(bench.run, "import", *_sources(bench), "--ledger", path)
    run_search = partial(bench.run, "search", RARE_PHRASE, "--ledger", path)
    before = children_cpu()
    first = seconds(run_import)
    cpu = children_cpu() - before
    again, search = medians(run_import, run_search, rounds=3)
    with Ledger(path) as ledger:
        assert len(ledger.sessions()) == len(_files(bench))
    return Costs(first, cpu, again, search, size_of(folder))


def new_turn(bench):
    """The ledger is opened anew each time, as by a hook, and that is counted."""
    megabytes = min(bench.megabytes, LONG_SESSION_MEGABYTES)
    for host in FOLDERS:
        path, ours, floor = bench.path(), [], []
        file, turns = bench.corpus.write_long_session(bench.path(""), host, megabytes * 1e6, ROUNDS)
        _import_news(path, file)
        for turn in turns:
            with file.open("ab") as stream:
                stream.write(turn)
            ours.append(seconds(_import_news, path, file))
            floor.append(seconds(_parse, [file]))
        label = f"Import of one new turn in {megabytes} MB from {host}, against parsing the file"
        bench.targets.check(label, median(ours), median(floor), 0.05, 0.01)


def _import_news(path, file):
    with Ledger(path) as ledger:
        report = ledger.import_paths(file)
    assert not report.errors, report.errors
    assert any(session.new_events for session in report.sessions)


def searching(bench):
    """The ledger is opened anew each time, so that no message is in its cache."""

    def search():
        with Ledger(path) as ledger:
            assert len(ledger.search(RARE_PHRASE)) == 1

    path = bench.path()
    bench.run("import", *_sources(bench), "--ledger", path)
    ours, floor = medians(search, partial(_parse, _files(bench)), rounds=ROUNDS)
    label = f"Search for a rare phrase, {bench.megabytes:,} MB, against parsing the corpus"
    bench.targets.check(label, ours, floor, 0.05, 0.01)


def waiting(bench):
    """An agent takes a turn every 20 ms, while another process imports into its ledger."""
    path, sources, waits = bench.path(), _sources(bench), []
    with closing(Foldbook(path)) as agent:
        agent.turn(bench.talk.turn())
        start = time.perf_counter()
        with bench.command("import", *sources, "--ledger", path) as importer:
            bench.play(agent, _turns_during(importer, bench.talk), waits, waits)
        taken = time.perf_counter() - start
    assert importer.returncode == 0
    label = f"Longest wait of a turn during an import, {bench.megabytes:,} MB, against the import"
    bench.targets.check(label, max(waits), taken, 0.1, 0.02)


def _turns_during(process, talk):
    while process.poll() is None:
        yield talk.turn()
        time.sleep(0.02)


def _sources(bench):
    return [bench.home / folder for folder in FOLDERS.values()]


def _files(bench):
    return list(bench.home.rglob("*.jsonl"))


def _parse(files):
    for file in files:
        with file.open("rb") as stream:
            for line in stream:
                json.loads(line)


MEASURES = [importing, new_turn, searching, waiting]
