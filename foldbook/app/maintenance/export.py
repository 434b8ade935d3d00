"""Writes sessions as JSON Lines, from which an import rebuilds them with the same hashes."""

import json
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import IO

from foldbook.app.progress import Progress, tracked
from foldbook.app.results import Head, Problem, VerifyReport
from foldbook.domain.ids import Digest
from foldbook.formats import output_file
from foldbook.store import integrity, mapper, schema
from foldbook.store.errors import SESSION_FAULTS
from foldbook.store.open_session import OpenSession
from foldbook.store.storage import Storage

_EVENTS_PER_READ = 32


def export(
    storage: Storage, named: Sequence[str], out: IO[str], progress: Progress
) -> VerifyReport:
    """All of it is read in one transaction, so it is consistent while writers run."""
    report = VerifyReport(ok=True, sessions=[], errors=[])
    with storage.reading():
        _write(out, type="foldbook-export", format=schema.FORMAT)
        for name in tracked(progress, "Exporting", named or storage.sessions.ids()):
            try:
                opened = integrity.check(storage, name).opened
            except SESSION_FAULTS as error:
                report.errors.append(Problem.of(name, error))
                continue
            head = Head(name, opened.session.version, opened.head.hex())
            _write(out, type="session", **vars(head))
            _write_session(out, opened)
            report.sessions.append(head)
        _write(out, type="end", sessions=len(report.sessions))
    report.ok = not report.errors
    return report


def export_to_file(
    storage: Storage, named: Sequence[str], path: Path, progress: Progress
) -> VerifyReport:
    """An earlier export may be the last good copy of a damaged session, so it then stays."""

    def destination() -> Path:
        if report.ok or not path.exists():
            return path
        beside = path.with_name(f"{path.name}.partial")
        report.errors.append(
            Problem(f"{path} stays as it was. The other sessions are in {beside}.")
        )
        return beside

    with output_file.replacing(path, destination) as out:
        report = export(storage, named, out, progress)
    return report


def _write_session(out: IO[str], opened: OpenSession) -> None:
    done: set[Digest] = set()
    remaining = opened.storage.log.stored_events(opened.session.id)
    while page := list(islice(remaining, _EVENTS_PER_READ)):
        named = (pair for stored in page for pair in mapper.decode(stored).event.bodies())
        needed = {opened.session.shown_body(owner, digest) for owner, digest in named if digest}
        new = list(needed - done)
        done |= needed
        # The JSON travels as a string, because the hashes cover its exact bytes.
        for body in sorted(opened.content.read(new), key=lambda body: body.digest):
            _write(out, type="body", digest=body.digest, json=body.raw.decode())
        for stored in page:
            _write(
                out,
                type="event",
                version=stored.originator_version,
                topic=stored.topic,
                hash=mapper.hash_of(stored).hex(),
                json=mapper.payload_of(stored).decode(),
            )


def _write(out: IO[str], **record: object) -> None:
    out.write(json.dumps(record) + "\n")
