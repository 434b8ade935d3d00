"""Erases a leaked secret from every body. The events stay as they are, so the chain holds."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from foldbook.app.results import Occurrence, Problem, RedactReport
from foldbook.domain.errors import InvalidInput
from foldbook.domain.events import BodiesRedacted
from foldbook.domain.ids import Digest
from foldbook.domain.refs import name_of_owner
from foldbook.domain.values import Secret
from foldbook.formats import escapes, secrets
from foldbook.formats.body import Body
from foldbook.formats.escapes import Span
from foldbook.formats.scrubbing import MARK, Finder, holds, holds_in_an_id, without
from foldbook.store import holdings, mapper, redactions
from foldbook.store.errors import SESSION_FAULTS
from foldbook.store.packs import unpacked
from foldbook.store.redactions import Swap
from foldbook.store.repository import Repository
from foldbook.store.storage import Storage

_SHORTEST_SECRET = 4


@dataclass
class _Plan:
    """What a scan of every stored body has found."""

    swaps: dict[Digest, Swap] = field(default_factory=dict)
    packs: set[int] = field(default_factory=set)
    unreadable: set[int] = field(default_factory=set)  # packs
    in_ids: set[Digest] = field(default_factory=set)  # bodies that keep it, in an id of their own


def redact_text(
    repository: Repository, secret: str, *, fix: bool, reason: str | None
) -> RedactReport:
    if not isinstance(secret, str) or len(secret.strip()) < _SHORTEST_SECRET or secret in MARK:
        raise InvalidInput(
            f"a secret has at least {_SHORTEST_SECRET} characters, and is not {MARK}."
        )
    if reason and secret in reason:
        raise InvalidInput("the reason holds the secret, and a reason cannot be erased.")
    secret = secret.replace("\r\n", "\n")
    pattern = re.compile(re.escape(secret))
    piece = escapes.verbatim_pieces(secret)[0].encode()

    def find(text: str) -> Iterator[Span]:
        return (match.span() for match in pattern.finditer(text))

    def may_hold(data: bytes) -> bool:
        return piece in data or escapes.ESCAPED_LETTER in data

    storage = repository.storage
    with storage.writing() if fix else storage.reading():
        if fix:
            storage.bodies.pack_recent()
        plan = _scan(storage, find, may_hold)
        report = RedactReport(dry_run=not fix, bodies=len(plan.swaps))
        _report_ids(storage, plan, secret, report)
        found = [_remembered(storage, secret)] if fix else []
        _apply(repository, plan, found, report, reason)
        if fix and not plan.swaps:
            _tell_format_1_sessions(repository, found, reason)
    if fix:
        repository.cache.clear()
        report.warnings = storage.reclaim()
    return report


def carry_over(repository: Repository, session_ids: Sequence[str]) -> list[Problem]:
    """Makes the redactions of sessions that came from an export hold in this ledger too."""
    storage = repository.storage
    with storage.reading():
        sessions = [repository.load(session_id).session for session_id in session_ids]
    sessions = [session for session in sessions if session.redactions or session.erasures]
    if not sessions:
        return []
    report = RedactReport(dry_run=False, bodies=0)
    with storage.writing():
        storage.bodies.pack_recent()
        known = list({secret for session in sessions for secret in session.secrets})
        plan = _scan(storage, secrets.Watchlist(known).find, bool) if known else _Plan()
        for session in sessions:
            _add_known_swaps(storage, plan, session.redactions)
        _apply(repository, plan, known, report, None)
        for session in sessions:
            redactions.ban_as_format_1_did(storage, session)
        erased = {d for s in sessions for erasure in s.erasures.values() for d in erasure.bodies}
        stored = {body.digest for body in storage.bodies.read(list(erased))}
        if garbage := holdings.unneeded(storage, stored, storage.sessions.ids()):
            storage.bodies.destroy(garbage)
    repository.cache.clear()
    left = storage.reclaim() if plan.swaps or garbage else []
    return report.errors + list(map(Problem, left))


def _scan(storage: Storage, find: Finder, may_hold: Callable[[bytes], bool]) -> _Plan:
    plan = _Plan(unreadable=storage.bodies.packs_in_use())
    for pack, data in storage.bodies.packs():
        if data:
            plan.unreadable.discard(pack)
        if _scan_lines(data, find, may_hold, plan):
            plan.packs.add(pack)
    for row in filter(None, storage.bodies.recent.rows()):  # only a dry run has left any
        _scan_lines(unpacked(row.data), find, may_hold, plan)
    return plan


def _scan_lines(data: bytes, find: Finder, may_hold: Callable[[bytes], bool], plan: _Plan) -> bool:
    """Adds to the plan, and gives whether any of the lines has to go."""
    is_found = False
    for raw in filter(may_hold, data.split(b"\n") if may_hold(data) else ()):
        body = Body(raw)
        try:
            value = body.value()
        except ValueError:  # it is damaged, and goes as its pack is compacted
            is_found |= holds(raw.decode(errors="replace"), find)
            continue
        clean = without(value, find)
        if clean != value:
            is_found = True
            plan.swaps[body.digest] = Swap(body, Body.of(clean))
        if holds_in_an_id(clean, find):
            plan.in_ids.add(body.digest)
    return is_found


def _add_known_swaps(storage: Storage, plan: _Plan, stand_ins: dict[Digest, Digest]) -> None:
    """Bodies that this ledger still has, and that an export has stand-ins for."""
    olds = storage.bodies.get([old for old in stand_ins if old not in plan.swaps])
    news = storage.bodies.get([stand_ins[old] for old in olds])
    for digest, old in olds.items():
        if stand_ins[digest] in news:
            plan.swaps[digest] = Swap(old, news[stand_ins[digest]])
    plan.packs |= storage.bodies.packs_with(olds.values())


def _remembered(storage: Storage, text: str) -> Secret:
    same = (
        secret for secret in redactions.known_secrets(storage) if secrets.is_secret(text, secret)
    )
    return next(same, None) or secrets.remembered(text)


def _tell_format_1_sessions(
    repository: Repository, found: Collection[Secret], reason: str | None
) -> None:
    """Format 1 kept no trace of what it erased, so any of its redactions may have been of this."""
    log = repository.storage.log
    for session_id in repository.storage.sessions.ids():
        if log.has_topic(session_id, BodiesRedacted.topic):
            with suppress(*SESSION_FAULTS):
                logged = (stamped.event for stamped in log.events(session_id))
                if not next(e for e in logged if isinstance(e, BodiesRedacted)).secrets:
                    work = repository.begin(repository.load(session_id), reason)
                    work.run(redactions.record(work.session, [], found))
                    work.finish()


def _apply(
    repository: Repository,
    plan: _Plan,
    found: Collection[Secret],
    report: RedactReport,
    reason: str | None,
) -> None:
    storage, fix = repository.storage, not report.dry_run
    for session_id in storage.sessions.ids() if plan.swaps else ():
        held = plan.swaps.keys() & storage.log.digests(session_id)
        if not held:
            continue
        try:
            opened = repository.load(session_id)
            owners = {owner: d for owner, d in holdings.shown_bodies(opened) if d in held}
            names = dict.fromkeys(name_of_owner(opened.session, owner) for owner in owners)
            report.found += [Occurrence(session_id, name) for name in names]
            if fix and owners:
                swaps = [plan.swaps[digest] for digest in sorted(held)]
                work = repository.begin(opened, reason)
                for swap in swaps:
                    work.keep(swap.new)
                work.run(redactions.record(opened.session, swaps, found))
                work.finish()
        except SESSION_FAULTS as error:
            # A leak is worse than more damage, so its bodies are erased all the same.
            report.errors.append(Problem.of(session_id, error))
    if fix:
        storage.bodies.replace({digest: swap.new.digest for digest, swap in plan.swaps.items()})
        storage.bodies.compact(plan.packs)
        storage.bodies.reindex(plan.unreadable)  # the index has their words, and maybe the secret


def _report_ids(storage: Storage, plan: _Plan, secret: str, report: RedactReport) -> None:
    """Says where the secret stays: in an event, or in an id that a message has to keep."""
    spelled = Body.of(secret).raw[1:-1]
    for session_id in storage.sessions.ids():
        for version, state in storage.log.states(session_id):
            if spelled in state or not plan.in_ids.isdisjoint(mapper.strings_in(state)):
                message = (
                    f"session {session_id} has that text in an id, a name or a reason, at version "
                    f"{version}. Only removing the session erases those."
                )
                report.errors.append(Problem(message, session_id, version))
                break
