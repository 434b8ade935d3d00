"""What the page may ask of a ledger. `static/embedded.js` answers the same from a report."""

from collections.abc import Callable, Mapping

from foldbook import InvalidInput, Ledger, Session

_MOST_ROWS = 1000


class Question:
    """The parameters of one request."""

    def __init__(self, ledger: Ledger, parameters: Mapping[str, str]) -> None:
        self.ledger = ledger
        self.optional = parameters.get

    def text(self, name: str) -> str:
        if (value := self.optional(name)) is None:
            raise InvalidInput(f"the request lacks `{name}`.")
        return value

    def number(self, name: str) -> int:
        value = self.text(name)
        if not (value.isascii() and value.isdecimal() and len(value) < 16):
            raise InvalidInput(f"`{name}` must be a whole number, not {value!r:.40}.")
        return int(value)

    def version(self, name: str) -> int | None:
        return None if self.optional(name) is None else self.number(name)

    @property
    def limit(self) -> int:
        return _bounded(self.number("limit"))

    @property
    def session(self) -> Session:
        return self.ledger.find(self.text("session"))


def _bounded(count: int) -> int:
    if count > _MOST_ROWS:
        raise InvalidInput(f"one request gives at most {_MOST_ROWS:,} rows.")
    return count


def _changes(q: Question) -> object:
    start = q.number("start")
    return q.session.audit().changes(start, start + q.limit - 1)


def _search(q: Question) -> object:
    scope = q.ledger if q.optional("session") is None else q.session
    hits = scope.search(q.text("text"), project=q.optional("project"), limit=q.limit)
    named = dict.fromkeys(hit.session for hit in hits)
    titles = [(name, q.ledger.find(name).audit().overview().title) for name in named]
    return {"hits": hits, "errors": hits.errors, "titles": titles}


def _sessions(q: Question) -> object:
    return q.ledger.sessions(
        project=q.optional("project"), limit=q.limit, after=q.optional("after")
    )


ANSWERS: dict[str, Callable[[Question], object]] = {
    "projects": lambda q: q.ledger.projects(),
    "sessions": _sessions,
    "search": _search,
    "overview": lambda q: q.session.audit().overview(),
    "timeline": lambda q: q.session.audit().timeline(),
    "trimmed": lambda q: q.session.audit().trimmed(),
    "point": lambda q: q.session.audit().point(q.number("at")),
    "changes": _changes,
    "view": lambda q: q.session.audit().view(
        q.number("at"), start=q.number("start"), limit=q.limit
    ),
    "members": lambda q: q.session.audit().members(
        q.text("key"), start=q.number("start"), limit=q.limit
    ),
    "rows": lambda q: q.session.audit().rows(q.text("keys").split("\n", _MOST_ROWS)),
    "detail": lambda q: q.session.audit().detail(q.text("key")),
    "locate": lambda q: q.session.audit().locate(q.text("key"), q.version("recorded")),
    "dropped": lambda q: q.session.dropped(q.text("block"))[0],
    "context": lambda q: q.session.context(q.number("at")),
}
