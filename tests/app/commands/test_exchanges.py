"""A fold takes an exchange whole, and never takes what the API still needs."""

import pytest

from foldbook import Refused
from tests.support import api_rules
from tests.support.shapes import SHAPES, STATE, function_call, output, result, text, use
from tests.support.talk import assistant, chat, m, refs, states, user

EXCHANGES = [
    (dialect, kind)
    for dialect, shapes in SHAPES.items()
    for kind in shapes
    if kind not in ("talk", *STATE)
]
STATES = [(dialect, kind) for dialect in SHAPES for kind in STATE if kind in SHAPES[dialect]]


@pytest.mark.parametrize(("dialect", "kind"), EXCHANGES)
def test_folding_any_part_of_an_exchange_takes_all_of_it(ledger, dialect, kind):
    whole = SHAPES[dialect][kind]("c1")
    members = m(*range(2, len(whole) + 2))
    for member in members:
        session = ledger.session(member, dialect=dialect)
        session.append([user("go"), *whole, user("on")])

        assert session.fold(member, member, "Summary.").covered == members


@pytest.mark.parametrize(("dialect", "kind"), STATES)
def test_state_stays_where_the_api_allows_it(ledger, dialect, kind):
    session = ledger.session("s", dialect=dialect)
    state = SHAPES[dialect][kind]("c1")
    names = refs(session.append([*chat(2), *state, *chat(2, "later")]))

    session.fold(names[0], names[-1], "Summary.")

    shown = session.view().messages
    assert [message for message in shown if message in state] == state
    assert api_rules.fault(dialect, shown) is None


def test_no_summary_of_later_messages_stands_ahead_of_a_compaction(session):
    session.append([*chat(1), *SHAPES["anthropic"]["compaction"]("c1"), *chat(2, "later")])

    session.fold("m1", "m4", "Summary.")

    assert refs(session.view()) == [*m(1, 2), "b1"]


@pytest.mark.parametrize(
    "unfinished",
    [
        [assistant([use("c1", "server_tool_use")])],
        [assistant([use("c1")]), user([result("c1", status="running")]), *chat(3)[1:]],
        [function_call("c1", **{"async": True}), *chat(2)],
    ],
    ids=["paused", "running", "async"],
)
def test_a_call_that_is_still_open_is_not_folded(session, unfinished):
    session.append([user("go"), *unfinished])

    with pytest.raises(Refused):
        session.fold("m2", "m2", "Summary.")


@pytest.mark.parametrize("way", ["append", "sync"])
@pytest.mark.parametrize("answered", [False, True], ids=["late", "second"])
def test_a_result_brings_its_folded_call_back(session, answered, way):
    history = [user("go"), function_call("c1"), *[output("c1")] * answered, *chat(2)]
    session.fold("m1", refs(session.sync(history))[-1], "Summary.")
    late = output("c1", status="completed")

    view = session.append([late]) if way == "append" else session.sync([*history, late])

    assert (view.messages, states(session)) == ([*history, late], {"b1": "edited"})
    with pytest.raises(Refused, match="would part"):
        session.reactivate("b1")


def test_a_long_call_id_is_kept_whole(session):
    call = "c" * 4572

    view = session.append([assistant([text("Looking."), use(call)]), user([result(call)])])

    assert (view.messages[0]["content"][1]["id"], view.messages[1]) == (call, user([result(call)]))
