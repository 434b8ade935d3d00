"""Verifies each session's hash chain, bodies and projections."""

import re
from collections.abc import Mapping
from contextlib import suppress

from foldbook.app.arguments import checked_id
from foldbook.app.maintenance import search_index
from foldbook.app.progress import Progress, tracked
from foldbook.app.results import Head, Problem, VerifyReport
from foldbook.domain.errors import (
    DamagedSession,
    InvalidInput,
    Refused,
    StorageError,
    UnknownSession,
)
from foldbook.store import integrity
from foldbook.store.errors import SESSION_FAULTS
from foldbook.store.storage import Storage


def verify(
    storage: Storage, session_id: str | None, heads: Mapping[str, str], progress: Progress
) -> VerifyReport:
    kept = {
        checked_id(name): _as_hash(head)
        for name, head in heads.items()
        if session_id in (None, name)
    }
    names = [session_id] if session_id else sorted({*storage.sessions.ids(), *kept})
    report = VerifyReport(ok=True, sessions=[], errors=[])
    misindexed = set() if session_id else set(search_index.check_words(storage, mend=False))
    for name in tracked(progress, "Verifying", names):
        damage = None
        with storage.reading():
            was_quarantined = name in storage.sessions.quarantined()
            try:
                report.sessions.append(_verify(storage, name, kept.get(name)))
                if search_index.check_session(storage, name, mend=False):
                    misindexed.add(name)
            except (*SESSION_FAULTS, Refused, UnknownSession) as error:
                report.errors.append(Problem.of(name, error))
                damage = error if isinstance(error, DamagedSession) else None
        if was_quarantined != bool(damage):
            with (
                suppress(StorageError),
                storage.writing(name),
            ):  # an auditor may only be able to read
                storage.sessions.quarantine(name, damage)
    # Nothing but a search goes by the index, so its sessions stay in service.
    for name in sorted(misindexed):
        problem = f"the search index of session {name} is damaged, which a rebuild mends."
        report.errors.append(Problem(problem, name))
    report.ok = not report.errors
    return report


def _verify(storage: Storage, name: str, kept: bytes | None) -> Head:
    seen: set[bool] = set()
    replayed = integrity.check(storage, name, lambda stamped: seen.add(stamped.hash == kept))
    version = replayed.opened.session.version
    if kept and not version:
        raise UnknownSession(name)
    if drifted := replayed.drift():
        problem = f"drift in its {' and '.join(drifted)} projection, which a rebuild mends"
        raise DamagedSession(name, version or None, problem)
    if kept and True not in seen:
        # The hash may be the one at fault, so this is no reason to take the session out of service.
        raise Refused(
            f"no event of session {name} has the hash {kept.hex()[:12]}…. "
            "If that hash is right, the session was rewritten or shortened."
        )
    return Head(name, version, replayed.opened.head.hex())


def _as_hash(head: object) -> bytes:
    if not isinstance(head, str) or not re.fullmatch(r"[0-9a-fA-F]{64}", head.strip()):
        raise InvalidInput(f"a head hash is 64 hexadecimal digits, not {head!r:.80}.")
    return bytes.fromhex(head)
