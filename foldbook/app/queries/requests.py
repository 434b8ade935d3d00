"""Lists a session's requests, and puts one together again."""

from collections.abc import Sequence

from foldbook.app.arguments import to_datetime
from foldbook.app.entries import Entry, tools_in
from foldbook.app.results import Request, RequestInfo
from foldbook.app.view import View
from foldbook.domain import requests
from foldbook.domain.errors import InvalidInput
from foldbook.domain.events import REQUESTS, RequestSent
from foldbook.domain.ids import NO_NUMBER, NO_PLACE, NO_REF, Digest, Owner
from foldbook.domain.refs import name_of_owner
from foldbook.domain.values import EVERY_PART, TYPED, UNREADABLE, Item, Message, SentBody, SentItem
from foldbook.formats.body import Body
from foldbook.formats.message import read
from foldbook.store.open_session import OpenSession


def listed(opened: OpenSession) -> list[RequestInfo]:
    return [info(*pair) for pair in opened.index.requests(opened.session.last_request.n)]


def info(event: RequestSent, at: int) -> RequestInfo:
    sent_at = to_datetime(event.sent_at or at)
    return RequestInfo(event.n, event.view, sent_at, event.model, *event.usage, event.exact)


def request(opened: OpenSession, n: int) -> Request:
    count = opened.session.last_request.n
    if not 1 <= n <= count:
        has = f"requests 1 to {count}" if count else "no recorded requests"
        raise InvalidInput(f"there is no request {n}: session {opened.session.id} has {has}.")
    items: list[SentItem] = []
    upto_it = opened.index.requests(n)
    for earlier, _ in upto_it:
        requests.follow(items, earlier)
    event, at = upto_it[-1]
    if event.kept is None:
        view = View(opened.at(event.view), labels=event.labels)
        messages, entries = view.messages, view.entries
    else:
        bodies, entries = _listed_messages(opened, [i for i in items if i != UNREADABLE])
        messages = [body.value() for body in bodies]

    def value(owner: Owner, digest: Digest | None) -> object:
        return opened.content.body(owner, digest).value() if digest else None

    return Request(
        **vars(info(event, at)),
        system=value("system", event.system),
        tools=value("tools", event.tools),
        messages=messages,
        entries=entries,
    )


def _listed_messages(
    opened: OpenSession, sent: Sequence[SentItem]
) -> tuple[list[Body], list[Entry]]:
    session, content = opened.session, opened.content
    recorded = {
        m.number: m for m in session.index.messages([s for s in sent if isinstance(s, int)])
    }
    content.bodies_of(recorded.values())  # in one query
    others = [item for item in sent if isinstance(item, SentBody)]
    other_bodies = dict(
        zip(others, content.bodies(REQUESTS, [o.digest for o in others]), strict=True)
    )
    typed = _typed_texts(opened) if any(not other.instead_of for other in others) else set()
    items: list[Item] = []
    bodies: list[Body] = []
    for item in sent:
        if isinstance(item, SentBody):
            bodies.append(other_bodies[item])
            items.append(_as_message(opened, bodies[-1], item.instead_of, typed))
        else:
            items.append(recorded[item] if isinstance(item, int) else session.record_of(item).block)
            bodies += content.bodies_of(items[-1:])
    tools = tools_in(items)
    entries = [Entry(*pair, content.dialect, tools) for pair in zip(items, bodies, strict=True)]
    for entry, item in zip(entries, sent, strict=True):
        if isinstance(item, SentBody):
            entry.ref = "" if item.instead_of == TYPED else name_of_owner(session, item.instead_of)
    return bodies, entries


def _as_message(opened: OpenSession, body: Body, instead_of: Owner, typed: set[str]) -> Message:
    """Text on the person's side is the host's, unless it is a form of what the person typed."""
    message, dialect = body.value(), opened.content.dialect
    facts = read(message, dialect).facts
    kind, _, number = instead_of.partition(" ")
    injected: tuple[int, ...] = ()
    if kind == "message":
        original = opened.session.message(int(number))
        injected = EVERY_PART if _is_shell_run(opened, original) else original.injected
    elif kind == "block":
        injected = EVERY_PART
    elif facts.role != "assistant" and kind != TYPED:
        parts = enumerate(dialect.parts(message))
        injected = tuple(n for n, p in parts if p.kind == "text" and p.text.strip() not in typed)
        if injected and len(injected) == len(dialect.parts(message)):
            injected = EVERY_PART
    return Message(NO_NUMBER, NO_REF, NO_PLACE, NO_PLACE, *facts._replace(injected=injected))


def _is_shell_run(opened: OpenSession, message: Message) -> bool:
    """A host words a `!command` and its output as one text, and nearly all of that is output."""
    if message.role != "user" or message.kind or not message.body:
        return False
    (body,) = opened.content.bodies_of([message])
    return any(part.is_hosts for part in opened.content.dialect.parts(body.value()))


def _typed_texts(opened: OpenSession) -> set[str]:
    prompts = [
        message
        for message in opened.session.all_messages()
        if message.role == "user" and not message.kind and message.body
        if message.injected != EVERY_PART
    ]
    return {
        part.text.strip()
        for message, body in zip(prompts, opened.content.bodies_of(prompts), strict=True)
        for position, part in enumerate(opened.content.dialect.parts(body.value()))
        if position not in message.injected
    }
