"""Erases a leaked secret from every body. The events stay as they are, so the chain holds."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from foldbook.dialects.body import Body
from foldbook.dialects.summaries import summary_text
from foldbook.domain import events
from foldbook.domain.errors import InvalidInput
from foldbook.domain.refs import look_up, name_of
from foldbook.domain.values import Block, Digest
from foldbook.results import Occurrence, Problem, RedactReport
from foldbook.store import bodies, log, mapper
from foldbook.store.database import SESSION_FAULTS, Database
from foldbook.store.loaded import Loaded
from foldbook.store.redactions import MARK, bans, redaction
from foldbook.store.repository import Repository
from foldbook.store.work import Work
from foldbook.upkeep.scrubbing import blanked, spellings, without

_SHORTEST_SECRET = 4


@dataclass
class _Plan:
    swaps: dict[Digest, tuple[Body, Body]] = field(default_factory=dict)
    packs: set[int] = field(default_factory=set)
    needles: list[bytes] = field(default_factory=list)

    def add(self, old: Body, value: object) -> None:
        if value != old.value():
            self.swaps[old.digest] = (old, Body.of(value))

    def with_packs(self, db: Database) -> "_Plan":
        """Scans them all, because two writers at once can each have stored a copy."""
        raws = [old.raw for old, _ in self.swaps.values()]
        self.packs = {pack for pack, data in bodies.packs(db) if any(raw in data for raw in raws)}
        return self


def redact_text(
    repository: Repository, secret: str, *, fix: bool, reason: str | None
) -> RedactReport:
    if not isinstance(secret, str) or len(secret.strip()) < _SHORTEST_SECRET or secret in MARK:
        raise InvalidInput(
            f"a secret has at least {_SHORTEST_SECRET} characters, and is not {MARK}."
        )
    if reason and secret in reason:
        raise InvalidInput("the reason holds the secret, and a reason cannot be erased.")
    forms = spellings(secret)

    def make_plan() -> _Plan:
        plan = _Plan(needles=[Body.of(form).raw[1:-1] for form in forms])
        for pack, data in bodies.packs(repository.db):
            if any(needle in data for needle in plan.needles):
                plan.packs.add(pack)
                for raw in data.split(b"\n"):
                    if any(needle in raw for needle in plan.needles):
                        with suppress(ValueError):  # a damaged one goes as its pack is compacted
                            body = Body(raw)
                            plan.add(body, without(body.value(), forms))
        return plan

    return _redact(repository, make_plan, fix=fix, reason=reason)


def redact_ref(
    repository: Repository, session_id: str, ref: str, *, fix: bool, reason: str | None
) -> RedactReport:
    def make_plan() -> _Plan:
        plan, loaded = _Plan(), repository.load(session_id)
        item, dialect = look_up(loaded.session, ref), loaded.dialect
        for body in loaded.bodies_of([item]):
            if isinstance(item, Block):
                plan.add(body, dialect.user_message(summary_text(item.id, MARK)))
            else:
                plan.add(body, blanked(body.value(), dialect))
        if isinstance(item, Block):
            for body in loaded.bodies([d for d in (item.topic, item.kept_text) if d]):
                plan.add(body, MARK)
        return plan.with_packs(repository.db)

    return _redact(repository, make_plan, fix=fix, reason=reason)


def carry_over(repository: Repository, session_ids: Sequence[str]) -> list[Problem]:
    """Makes the redactions of sessions that came from an export hold in this ledger too."""
    db = repository.db
    digests: dict[Digest, Digest] = {}
    fingerprints: dict[str, str] = {}
    with db.reading():
        for session in (repository.load(session_id).session for session_id in session_ids):
            digests |= session.redactions
            fingerprints |= session.aliases
        olds = bodies.get(db, list(digests))
    if not digests:
        return []

    def make_plan() -> _Plan:
        news = bodies.get(db, [digests[old] for old in olds])
        return _Plan({old: (body, news[digests[old]]) for old, body in olds.items()}).with_packs(db)

    errors = _redact(repository, make_plan, fix=True, reason=None).errors if olds else []
    with db.writing():
        bodies.ban(db, bans(db, events.BodiesRedacted(digests=digests, fingerprints=fingerprints)))
    return errors


def _redact(
    repository: Repository, make_plan: Callable[[], _Plan], *, fix: bool, reason: str | None
) -> RedactReport:
    db = repository.db
    with db.writing() if fix else db.reading():
        plan = make_plan()
        report = RedactReport(dry_run=not fix, bodies=len(plan.swaps), found=[], errors=[])
        for session_id in log.session_ids(db):
            held = _held(db, session_id, plan, report.errors)
            if not held:
                continue
            try:
                loaded = repository.load(session_id)
                report.found += [Occurrence(session_id, ref) for ref in _refs(loaded, held)]
                held = [digest for digest in held if digest not in loaded.session.redactions]
                if fix and held:
                    work = Work(loaded, repository.clock(), repository.actor, reason)
                    for digest in held:
                        work.keep(plan.swaps[digest][1])
                    work.emit(redaction(plan.swaps[digest] for digest in held))
                    work.finish()
            except SESSION_FAULTS as error:
                # A leak is worse than more damage, so its bodies are erased all the same.
                report.errors.append(Problem.of(session_id, error))
        if fix:
            bodies.put(db, "", {new.digest: new for _, new in plan.swaps.values()}, {})
            bodies.ban(db, bans(db, redaction(plan.swaps.values())))
            bodies.compact(db, plan.packs)
    if fix:
        repository.forget()
        db.reclaim()
    return report


def _held(db: Database, session_id: str, plan: _Plan, errors: list[Problem]) -> list[Digest]:
    held: set[Digest] = set()
    reported = False
    for version, state in log.states(db, session_id):
        held.update(plan.swaps.keys() & mapper.strings_in(state))
        if not reported and any(needle in state for needle in plan.needles):
            message = (
                f"session {session_id} has that text in an id, a name or a reason, at version "
                f"{version}. Only removing the session erases those."
            )
            errors.append(Problem(message, session_id, version))
            reported = True
    return sorted(held)


def _refs(loaded: Loaded, held: Collection[Digest]) -> list[str]:
    redactions, wanted = loaded.session.redactions, set(held)
    named = _named_bodies(loaded)
    return list(dict.fromkeys(ref for ref, d in named if d and redactions.get(d, d) in wanted))


def _named_bodies(loaded: Loaded) -> Iterator[tuple[str, Digest | None]]:
    for stamped in log.events(loaded.db, loaded.session.id):
        match event := stamped.event:
            case events.MessagesRecorded():
                yield from ((name_of(message), message.body) for message in event.messages)
            case events.BlockCommitted():
                yield from ((event.block.id, digest) for digest in event.bodies())
            case events.SessionDescribed():
                yield from (("title", event.profile.title), ("system", event.profile.system))
