"""No value that a caller passes in ends in anything but one of our own errors."""

import inspect
import io
from collections.abc import Iterator
from datetime import timedelta

import pytest

from foldbook import InvalidInput, Ledger, LedgerError, Session
from tests.support.talk import chat

WRONG = [-1, 1.5, b"bytes", object(), [None], {"a": 1}, io.BytesIO(), "\0"]
RIGHT = {
    **dict.fromkeys(("session_id", "name", "origin", "session_ids"), "s"),
    **dict.fromkeys(("ref", "refs", "start", "end"), "m3"),
    **dict.fromkeys(("history", "messages", "request", "reply"), chat(6)),
    **dict.fromkeys(("to", "path", "paths"), "file"),
    **dict.fromkeys(("text", "summary", "new_id"), "some words"),
    "block": "b1",
    "ranges": [],
    "tokens": 10,
    "summarize": str,
}
METHODS = [
    (owner, name)
    for owner in (Ledger, Session)
    for name, member in vars(owner).items()
    if inspect.isfunction(member) and not name.startswith("_")
]


@pytest.mark.parametrize(("owner", "name"), METHODS, ids=[name for _, name in METHODS])
def test_a_wrong_type_is_named(ledger, session, owner, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    session.append(chat(6))
    session.fold("m1", "m2", "Summary.")
    method = getattr(ledger if owner is Ledger else session, name)
    parameters = inspect.signature(method).parameters.values()

    for victim in parameters:
        for wrong in WRONG:
            values = {p: RIGHT.get(p.name) for p in parameters if p.default is p.empty}
            values[victim] = wrong
            starred = [value for p, value in values.items() if p.kind is p.VAR_POSITIONAL]
            named = {p.name: v for p, v in values.items() if p.kind is not p.VAR_POSITIONAL}
            try:
                result = method(*starred, **named)
                if isinstance(result, Iterator):
                    list(result)
            except LedgerError:
                pass
            except Exception as error:
                pytest.fail(f"{victim.name}={wrong!r} raised {error!r}")


@pytest.mark.parametrize(
    "call",
    [
        lambda ledger: ledger.search("text", limit=-1),
        lambda ledger: ledger.search("text", limit="5"),
        lambda ledger: ledger.session("s").foldable(spare=-1),
        lambda ledger: ledger.remove("s", fix="false"),
        lambda ledger: ledger.remove(older_than=timedelta(days=-1), fix=True),
        lambda ledger: Ledger(ledger.location, clock="now"),
        lambda ledger: Ledger(ledger.location, clock=lambda: 5).session("new"),
    ],
)
def test_a_value_that_would_do_something_else_is_refused(ledger, session, call):
    with pytest.raises(InvalidInput):
        call(ledger)
