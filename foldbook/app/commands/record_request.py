"""Records that a view was sent to the model."""

from collections.abc import Callable

from foldbook.app.commands.turn import Turns
from foldbook.app.context import SessionContext
from foldbook.app.queries.requests import info
from foldbook.app.results import RequestInfo
from foldbook.app.view import View
from foldbook.domain import requests
from foldbook.domain.errors import InvalidInput
from foldbook.domain.requests import RequestFacts
from foldbook.domain.values import SentBody, SentItem, Usage
from foldbook.formats.body import Body
from foldbook.formats.dialects import Dialect
from foldbook.formats.fingerprint import fingerprint
from foldbook.formats.scrubbing import blanked
from foldbook.store.unit_of_work import UnitOfWork


def record_request(
    work: UnitOfWork, view: View, usage: Usage, model: str | None, tools: Body | None
) -> RequestInfo:
    session = work.session
    if view.session_id != session.id or view.version > session.version:
        raise InvalidInput(f"that is a view of session {view.session_id}, not of {session.id}.")
    if tools and tools.digest != work.opened.last_tools:
        work.keep(tools)
    facts = RequestFacts(
        view.version,
        view.tokens,
        model=model,
        usage=usage,
        exact=True,
        system=view.system_digest,
        tools=tools.digest if tools else None,
        labels=view.labels,
    )
    items: list[SentItem] | None = None
    if (changed := view.changed_messages()) is not None:
        items = [_kept(work, m) if isinstance(m, Body) else m for m in changed]
    return info(work.run(requests.record(session, facts, items)), work.at)


def with_reply(
    context: SessionContext,
    record: Callable[[UnitOfWork], RequestInfo],
    reply: object,
    dialect: Dialect,
) -> RequestInfo:
    """The reply is an ordinary turn, whose transaction begins with the request."""
    recorded: list[RequestInfo] = []  # one for each attempt at the transaction
    Turns(context, dialect).append(
        reply, labels=False, system=None, before=lambda work: recorded.append(record(work))
    )
    return recorded[-1]


def _kept(work: UnitOfWork, body: Body) -> SentBody:
    """A caller may still have a message that was erased here, and put it back in."""
    words = fingerprint(body.value())
    for owner, erasure in work.session.erasures.items():
        if erasure.fingerprint == words:
            blank = Body.of(blanked(body.value(), work.opened.content.dialect))
            return SentBody(work.keep(blank), owner)
    return SentBody(work.keep(body, words), "")
