"""Signed thinking stays in a view exactly as long as the API would accept it."""

import pytest

from foldbook import Ledger
from tests.support import api_rules
from tests.support.shapes import text, use
from tests.support.talk import assistant, user, without_thinking


@pytest.fixture
def session(ledger):
    return ledger.session("s", dialect="anthropic")


def talk(session, turns):
    """Gives the new messages as the host holds them."""
    history = []
    for _ in range(turns):
        history.append(user(f"ask {session.version}"))
        thinking = api_rules.signed_thinking(session.append(history[-1:]).messages)
        history.append(assistant([thinking, text("An answer.")]))
        session.append(history[-1:])
    return history


def thinkers(session):
    view = session.view()
    assert api_rules.fault("anthropic", view.messages) is None
    pairs = zip(view.entries, view.messages, without_thinking(view.messages), strict=True)
    return [int(entry.ref[1:]) for entry, message, bare in pairs if message != bare]


def test_a_fold_drops_the_thinking_behind_it_and_keeps_the_earlier_and_the_later(session):
    history = talk(session, 3)
    before = session.view()

    session.fold("m3", "m4", "Summary.")
    talk(session, 1)

    assert thinkers(session) == [2, 8]
    assert session.message("m6").body == history[5]
    assert session.view(at=before.version).messages == history


def test_a_view_counts_no_tokens_for_thinking_that_it_leaves_out(ledger, session):
    talk(session, 3)
    session.fold("m1", "m2", "Summary.")

    view = session.view()

    assert view.tokens == ledger.session("copy").append(view.messages).tokens


def test_an_edit_drops_the_thinking_behind_it(session):
    history = talk(session, 3)

    session.sync([*history[:2], user("edited"), *history[3:]])

    assert thinkers(session) == [2]


def test_new_instructions_drop_all_thinking(session):
    history = talk(session, 2)
    session.sync(history, system="Be brief.")
    assert thinkers(session) == [2, 4]

    session.sync(history, system="Be thorough.")

    assert thinkers(session) == []


def test_a_reply_that_is_recorded_again_elsewhere_loses_its_thinking(session):
    history = talk(session, 4)

    session.sync(history[2:4], replace=True)

    assert thinkers(session) == []


def test_a_cache_marker_on_the_instructions_drops_no_thinking(session):
    history = talk(session, 1)
    session.sync(history, system=[text("Be brief.") | {"cache_control": {"type": "ephemeral"}}])

    view = session.sync(history, system=[text("Be brief.")])

    assert (view.system, thinkers(session)) == ([text("Be brief.")], [2])


def test_a_reply_that_folded_before_it_was_recorded_loses_its_thinking(session):
    history = [*talk(session, 2), user("tidy up")]
    thinking = api_rules.signed_thinking(session.sync(history).messages)
    ranges = {"content": [{"startId": "m3", "endId": "m4", "summary": "Summary."}]}
    reply = assistant([thinking, use("c1") | {"name": "compress", "input": ranges}])

    session.sync([*history, reply, *session.answer_tools(reply)])

    assert thinkers(session) == [2]


def test_a_rewind_keeps_the_thinking_that_is_left(session):
    session.sync([*talk(session, 3)[:4], user("another way")])

    assert thinkers(session) == [2, 4]


def test_undoing_a_fold_brings_back_the_thinking_from_before_it_only(session):
    talk(session, 2)
    session.fold("m1", "m2", "Summary.")
    talk(session, 1)

    session.undo()

    assert thinkers(session) == [2, 4]


@pytest.mark.parametrize("cold", [False, True])
def test_neither_the_view_nor_the_raw_history_sent_back_is_an_edit(ledger, session, cold):
    history = talk(session, 3)
    session.fold("m1", "m2", "Summary.")
    view = session.view()

    with Ledger(ledger.location) as other:
        session = other.session("s") if cold else session
        for sent in (view.messages, history, view.messages):
            again = session.sync(sent)
            assert (again.version, again.messages) == (view.version, view.messages)


def test_a_reply_that_was_all_thinking_is_left_out_whole(session):
    talk(session, 1)
    sent = session.append([user("go")]).messages
    session.append([assistant([api_rules.signed_thinking(sent)]), assistant([text("Done.")])])

    session.fold("m1", "m2", "Summary.")

    view = session.view()
    assert view.messages[1:] == [user("go"), assistant([text("Done.")])]
    assert session.sync(view.messages).version == view.version


def test_a_host_can_keep_stale_thinking(ledger):
    session = ledger.session("s", dialect="anthropic", keep_stale_thinking=True)
    history = talk(session, 2)

    session.fold("m1", "m2", "Summary.")

    assert session.view().messages[1:] == history[2:]


def test_a_rebuild_finds_the_same_thinking(ledger, session):
    talk(session, 2)
    session.fold("m1", "m2", "Summary.")
    talk(session, 1)

    assert (ledger.rebuild().drift, thinkers(session)) == ([], [6])
