"""agentsview, a reader of the same files, timed as whole processes.

Its commands start a daemon and talk to it. Both run in a network namespace that has only
loopback, so they reach neither the internet nor a daemon of the user's own.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from bench.corpus import CLAUDE_CODE, CODEX, FOLDERS, RARE_PHRASE
from bench.measuring import Costs, Skipped, children_cpu, seconds, size_of

ONLY_LOOPBACK = ["unshare", "--net", "--map-root-user"]
ONLY_LOOPBACK += ["sh", "-c", 'PATH="$PATH:/usr/sbin" ip link set lo up && exec "$@"', "sh"]
EVERY_SESSION = ["--include-automated", "--include-children", "--include-one-shot"]


def find():
    folders = [str(Path(sys.executable).parent), *os.get_exec_path()]
    program = shutil.which("agentsview", path=os.pathsep.join(folders))
    if not program:
        raise Skipped("agentsview is not on the PATH. The `bench` extra has it")
    if not shutil.which("unshare") or subprocess.run([*ONLY_LOOPBACK, "true"]).returncode:
        raise Skipped("`unshare` and `ip` could not keep agentsview off the network")
    return program


def costs(program, corpus, home):
    """What it takes to read the sessions under `corpus`. `home` is a new folder for its data."""
    command = [*ONLY_LOOPBACK, sys.executable, "-m", "bench.agentsview", program, corpus, home]
    return Costs(*json.loads(subprocess.check_output(command)))


class Agentsview:
    def __init__(self, program, corpus, home):
        self._program = program
        self._files = len(list(corpus.rglob("*.jsonl")))
        self._data = home / "data"
        self._settings = {
            "HOME": home,
            "AGENTSVIEW_TELEMETRY_ENABLED": "0",
            "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1",
            "AGENTSVIEW_DATA_DIR": self._data,
            "CLAUDE_PROJECTS_DIR": corpus / FOLDERS[CLAUDE_CODE],
            "CODEX_SESSIONS_DIR": corpus / FOLDERS[CODEX],
        }
        home.mkdir()

    def costs(self):
        try:
            before = children_cpu()
            first = seconds(self._run, "sync")
            cpu = children_cpu() - before + self._daemon_cpu()
            imported = self._message_counts()
            self._wait_until_idle()
            again = median(seconds(self._run, "sync") for _ in range(3))
            # The clock stopped at the right time if all was there by then, and no more came.
            assert len(imported) == self._files, f"{len(imported)} of {self._files} were imported"
            assert imported == self._message_counts(), "the import went on after `sync`"
            search = ["session", "search", RARE_PHRASE, "--json", *EVERY_SESSION]
            assert json.loads(self._run(*search))["matches"]
            searching = median(seconds(self._run, *search) for _ in range(3))
        finally:
            self._run("daemon", "stop")
        return Costs(first, cpu, again, searching, size_of(self._data))

    def _run(self, *words):
        command = [self._program, *words]
        return subprocess.run(command, env=self._settings, check=True, capture_output=True).stdout

    def _message_counts(self):
        counts, cursor = {}, []
        while True:
            page = json.loads(self._run("session", "list", "--json", *EVERY_SESSION, *cursor))
            counts |= {session["id"]: session["message_count"] for session in page["sessions"]}
            if not page.get("next_cursor"):
                return counts
            cursor = ["--cursor", page["next_cursor"]]

    def _wait_until_idle(self):
        """So that work in the background does not count against its next commands."""
        for _ in range(120):
            before = self._daemon_cpu()
            time.sleep(0.5)
            if self._daemon_cpu() - before < 0.02:
                return

    def _daemon_cpu(self):
        (record,) = self._data.glob("daemon.*.json")
        status = Path(f"/proc/{json.loads(record.read_text())['pid']}/stat").read_text()
        ticks = status.rpartition(")")[2].split()[11:15]  # user and system, its own and children's
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


if __name__ == "__main__":
    print(json.dumps(Agentsview(*map(Path, sys.argv[1:])).costs()))
