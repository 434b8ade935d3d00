"""A stretch of events, with what each moved. Unlike a replay, it reads no message that stayed."""

from foldbook.app.arguments import to_datetime
from foldbook.app.queries.audit.keys import SystemPrompt, key_of, system_named_by
from foldbook.app.queries.audit.layout import Layout
from foldbook.app.queries.audit.results import Change
from foldbook.app.queries.event_kinds import kind_of
from foldbook.app.queries.sentences import sentence
from foldbook.domain import events
from foldbook.domain.values import LEFT_BEHIND, Block
from foldbook.projections.live_view import appended_by
from foldbook.store.open_session import OpenSession


def changes(now: OpenSession, first: int, last: int) -> list[Change]:
    past = now.past_copy(first - 1)
    size, found = len(Layout.of_view(past.session)), []
    page = list(now.storage.log.events(now.session.id, first - 1, last, past.head))
    recordings = [s.event for s in page if isinstance(s.event, events.MessagesRecorded)]
    now.content.bodies_of(event.messages[0] for event in recordings)  # one query for the quotes
    for stamped in page:
        event, profile = stamped.event, past.session.profile
        appended = appended_by(event)
        old = _names(past) if appended is None else {}
        past.apply(stamped)
        if appended is None:
            new = _names(past)
            added = [(n, new[name]) for n, name in enumerate(new) if name not in old]
            removed = [old[name] for name in old if name not in new]
        else:
            added, removed = list(enumerate((m.number for m in appended), size)), []
        size += len(added) - len(removed)
        found.append(
            Change(
                version=stamped.version,
                at=to_datetime(stamped.at),
                actor=stamped.actor,
                reason=stamped.reason,
                kind=kind_of(event),
                text=sentence(now, past.session, event, profile),
                added=[(position, key_of(now, name)) for position, name in added],
                removed=[key_of(now, name) for name in removed],
                recorded=_recorded(now, stamped),
            )
        )
    return found


def _names(past: OpenSession) -> dict[object, int | Block]:
    names = Layout.of_view(past.session).names()
    return {name if isinstance(name, int) else (name.id, name.body): name for name in names}


def _recorded(now: OpenSession, stamped: events.Stamped) -> list[str]:
    match event := stamped.event:
        case events.MessagesRecorded():
            return [key_of(now, m) for m in event.messages if m.role != LEFT_BEHIND]
        case events.BlockCommitted():
            return [key_of(now, event.block)]
    digest = system_named_by(event)
    return [key_of(now, SystemPrompt(stamped.version, digest))] if digest else []
