"""A throwaway PostgreSQL server on loopback, for the tests and the benchmark."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psycopg

PASSWORD = "swordfish-9z"


def binaries():
    on_path = shutil.which("initdb")
    found = [Path(on_path).resolve()] if on_path else []
    found += sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    return found[0].parent if found else None


class Server:
    def __init__(self, folder, is_durable):
        self._is_durable = is_durable  # against a loss of power, which no test has
        self.folder = folder  # which has its socket too
        self._numbers = count()
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    @classmethod
    @contextmanager
    def started(cls, *, is_durable=True):
        with tempfile.TemporaryDirectory(prefix="foldbook-pg-") as folder:
            server = cls(Path(folder), is_durable)
            server._create()
            server.control("start")
            try:
                yield server
            finally:
                server.control("stop")

    def url(self, database="postgres"):
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        name = f"ledger_{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def new_role(self, url, rights):
        """The same URL for a role that owns nothing, and has `rights` on the ledger's tables."""
        role = f"role_{next(self._numbers)}"
        with psycopg.connect(url) as connection:
            connection.execute(
                f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; "
                f"GRANT USAGE ON SCHEMA foldbook TO {role}; "
                f"GRANT {rights} ON ALL TABLES IN SCHEMA foldbook TO {role}"
            )
        return url.replace("tester", role, 1)

    def sql(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    def control(self, action):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -k {self.folder}"
        options += "" if self._is_durable else " -c fsync=off"
        self._run(
            "pg_ctl", action, "-D", "data", "-w", "-m", "immediate", "-l", "log", "-o", options
        )

    def _create(self):
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        if self._user:
            shutil.chown(self.folder, self._user)
        login = ["-U", "tester", "--pwfile=password", "-A", "md5"]  # quicker than SCRAM
        self._run("initdb", "-D", "data", "-E", "UTF8", "--no-locale", "--no-sync", *login)

    def _run(self, program, *arguments):
        command = [binaries() / program, *arguments]
        subprocess.run(command, cwd=self.folder, user=self._user, check=True, capture_output=True)
