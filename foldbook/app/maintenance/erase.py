"""Erases the whole content of one message or summary, and of its copies in forks."""

from collections.abc import Iterator, Sequence

from foldbook.app.maintenance import derived_copies
from foldbook.app.queries import search
from foldbook.app.results import Occurrence, Problem, RedactReport
from foldbook.domain import events, redaction
from foldbook.domain.ids import Digest, Owner
from foldbook.domain.refs import look_up, name_of
from foldbook.domain.values import Block, Erasure, Item, Message, owner_of
from foldbook.formats.body import Body
from foldbook.formats.fingerprint import fingerprint_of
from foldbook.formats.scrubbing import MARK
from foldbook.formats.summaries import summary_text, without_heading
from foldbook.store import holdings, mapper, redactions
from foldbook.store.errors import SESSION_FAULTS
from foldbook.store.open_session import OpenSession
from foldbook.store.repository import Repository
from foldbook.store.storage import Storage

_WORTH_A_SEARCH = range(16, 4096)  # characters: a shorter text is part of too many others


def erase(
    repository: Repository, session_id: str, ref: str, *, fix: bool, reason: str | None
) -> RedactReport:
    storage = repository.storage
    report = RedactReport(dry_run=not fix, bodies=0)
    quoted_in = _quotations(repository, session_id, ref)
    with storage.writing() if fix else storage.reading():
        origin = repository.load(session_id)
        target = look_up(origin.session, ref)
        holders = _holders(repository, _fingerprint(target), report)
        erased = _erase_in_family(repository, origin, target, holders, report, reason)
        same = [place for opened in holders.values() for place in _twins(opened, target)]
        found = set(report.found)
        report.elsewhere = [p for p in dict.fromkeys(same + quoted_in) if p not in found]
        report.bodies = len(erased)
        if fix:
            storage.bodies.destroy(holdings.unneeded(storage, erased, storage.sessions.ids()))
    if fix:
        repository.cache.clear()
        report.warnings = storage.reclaim()
    return report


def carry_over(repository: Repository, imported: Sequence[str]) -> list[Problem]:
    """After an import, a fork may hold what was erased in a session that it comes from."""
    storage = repository.storage
    with storage.reading():
        parents = {row.session: row.parent for row in storage.sessions.listings()}
        line = list(imported)
        for name in line:
            if (parent := parents.get(name)) in parents and parent not in line:
                line.append(str(parent))
        has_forks = set(line).intersection(parents.values())
        origins = sorted(
            n for n in has_forks if storage.log.has_topic(n, events.ContentErased.topic)
        )
    if not origins:
        return []
    report = RedactReport(dry_run=False, bodies=0)
    with storage.writing():
        erased: set[Digest] = set()
        for origin in map(repository.load, origins):
            for target in _items(origin):
                if owner_of(target) in origin.session.erasures:
                    holders = _holders(repository, _fingerprint(target), report)
                    erased |= _erase_in_family(repository, origin, target, holders, report, None)
        storage.bodies.destroy(holdings.unneeded(storage, erased, storage.sessions.ids()))
    repository.cache.clear()
    return report.errors + list(map(Problem, storage.reclaim() if erased else []))


def _erase_in_family(
    repository: Repository,
    origin: OpenSession,
    target: Item,
    holders: dict[str, OpenSession],
    report: RedactReport,
    reason: str | None,
) -> set[Digest]:
    erased: set[Digest] = set()
    for opened in _descendants(origin.session.id, holders | {origin.session.id: origin}):
        erased |= _erase(repository, opened, _copies(opened, origin, target), report, reason)
    return erased


def _erase(
    repository: Repository,
    opened: OpenSession,
    items: list[Item],
    report: RedactReport,
    reason: str | None,
) -> set[Digest]:
    """Gives the bodies that these items showed until now."""
    session = opened.session
    erasures: dict[Owner, Erasure] = {}
    blanks: list[Body] = []
    for item in items:
        if owner_of(item) not in session.erasures:
            erasures[owner_of(item)], bodies = _blank_form(opened, item)
            blanks += bodies
    names = dict.fromkeys(name_of(item) for item in items if owner_of(item) in erasures)
    report.found += [Occurrence(session.id, name) for name in names]
    replaced = {old: new for erasure in erasures.values() for old, new in erasure.bodies.items()}
    for owner, stand_ins in derived_copies.blanks(opened, items).items() if replaced else ():
        digests = {old: blank.digest for old, blank in stand_ins.items()}
        earlier = session.erasures[owner].bodies if owner in session.erasures else {}
        erasures[owner] = Erasure(bodies=earlier | digests)
        replaced |= digests
        blanks += stand_ins.values()
    shown = {session.redactions.get(digest, digest) for digest in replaced}
    if not report.dry_run:
        work = repository.begin(opened, reason)
        for blank in blanks:
            work.keep(blank)
        work.run(redaction.erase(session, erasures))
        work.finish()
    return shown


def _blank_form(opened: OpenSession, item: Item) -> tuple[Erasure, list[Body]]:
    if isinstance(item, Message):
        erasure, blank = redactions.blank_form(
            item, opened.content.bodies_of([item])[0], opened.content.dialect
        )
        return erasure, [blank]
    summary = Body.of(opened.content.dialect.user_message(summary_text(item.id, MARK)))
    blanks = {item.body: summary, item.topic: Body.of(MARK), item.kept_text: Body.of(MARK)}
    erasure = Erasure(
        bodies={old: new.digest for old, new in blanks.items() if old},
        fingerprint=_fingerprint(item),
        blank_fingerprint=fingerprint_of(summary.value()),
    )
    return erasure, [new for old, new in blanks.items() if old]


def _holders(
    repository: Repository, fingerprint: str, report: RedactReport
) -> dict[str, OpenSession]:
    """The sessions in which anything says the same."""
    holders = {}
    for session_id in repository.storage.sessions.ids() if fingerprint else ():
        if _mentions(repository.storage, session_id, fingerprint):
            try:
                holders[session_id] = repository.load(session_id)
            except SESSION_FAULTS as error:
                report.errors.append(Problem.of(session_id, error))
    return holders


def _mentions(storage: Storage, session_id: str, text: str) -> bool:
    return any(text in mapper.strings_in(state) for _, state in storage.log.states(session_id))


def _descendants(session_id: str, holders: dict[str, OpenSession]) -> list[OpenSession]:
    """The session, and then those that were forked from it, however indirectly."""
    parents = {name: _parents(opened) for name, opened in holders.items()}
    family = [session_id]
    for ancestor in family:
        family += [name for name in holders if ancestor in parents[name] and name not in family]
    return [holders[name] for name in family]


def _parents(opened: OpenSession) -> set[str | None]:
    """A fork's log has its parent's own fork event too, so a removed parent breaks no line."""
    logged = (stamped.event for stamped in opened.index.events())
    forked_from = {event.parent for event in logged if isinstance(event, events.SessionForked)}
    return {*forked_from, opened.session.profile.parent}


def _copies(opened: OpenSession, origin: OpenSession, target: Item) -> list[Item]:
    """The occurrence as this session has it, in every form that it has had under its ref."""
    inherited = _items(opened, inherited_only=opened is not origin)
    if isinstance(target, Block):
        return [b for b in inherited if isinstance(b, Block) and _is_same_block(b, target)]
    copies = [m for m in inherited if isinstance(m, Message) and m[:2] == target[:2]]
    copies = [m for m in copies if m.body == target.body]
    messages = opened.session.all_messages()
    if target.host_id:  # an imported fork is known by its host's ids
        copies += [m for m in messages if (m.host_id, m.body) == (target.host_id, target.body)]
    forms = {(message.place, message.ref) for message in copies}
    return [
        message for message in messages if (message.place, message.ref) in forms and message.body
    ]


def _is_same_block(block: Block, target: Block) -> bool:
    return (block.id, block.origin, block.body) == (target.id, target.origin, target.body)


def _items(opened: OpenSession, *, inherited_only: bool = False) -> list[Item]:
    items: list[Item] = []
    inherited = 0
    for stamped in opened.index.events():
        match event := stamped.event:
            case events.MessagesRecorded():
                items += event.messages
            case events.BlockCommitted():
                items.append(event.block)
            case events.SessionForked():
                inherited = len(items)
    return items[:inherited] if inherited_only else items


def _twins(opened: OpenSession, target: Item) -> Iterator[Occurrence]:
    for item in _items(opened):
        is_erased = owner_of(item) in opened.session.erasures
        if _fingerprint(item) == _fingerprint(target) and not is_erased:
            yield Occurrence(opened.session.id, name_of(item))


def _quotations(repository: Repository, session_id: str, ref: str) -> list[Occurrence]:
    """Messages and summaries that have this one's text among their own."""
    texts = repository.query(session_id, lambda x: x.content.texts_of([look_up(x.session, ref)]))
    text = without_heading("".join(texts)).strip()
    if len(text) not in _WORTH_A_SEARCH or MARK in text:
        return []
    hits = search.search(repository, text, None, regex=False, limit=None)
    return [Occurrence(hit.session, hit.ref) for hit in hits]


def _fingerprint(item: Item) -> str:
    if isinstance(item, Block):
        return item.summary.fingerprint if item.summary else ""
    return item.fingerprint
