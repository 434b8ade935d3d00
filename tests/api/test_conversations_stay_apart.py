"""One session can hold several conversations, and none may reach another's model."""

import io
import json
import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldbook import Ledger, Refused, UnrelatedHistory
from tests.support.story import all_views
from tests.support.talk import SYSTEM, assistant, chat, exchange, m, refs, states, user

ALICE = [SYSTEM, user("private"), assistant("noted"), user("hi"), assistant("hello"), user("next")]


def recalled(session, word, ref):
    found = "found" in session.call_tool("search_context", {"query": word})
    assert found == (word in session.call_tool("decompress", {"blockId": ref}))
    return found


@pytest.mark.parametrize("folded", [None, ("m2", "m4"), ("m2", "m5"), ("m2", "m6")])
@pytest.mark.parametrize("bob", [ALICE[3:4], [*ALICE[3:5], user("other")]])
def test_a_shared_greeting_is_not_the_same_conversation(session, folded, bob):
    session.sync(ALICE)
    if folded:
        session.fold(*folded, "What Alice said.")
    before = session.view()

    with pytest.raises(UnrelatedHistory):
        session.sync([SYSTEM, *bob])

    assert session.sync([SYSTEM, *bob], replace=True).messages == [SYSTEM, *bob]
    assert not recalled(session, "private", "m2")
    assert "Alice" not in session.call_tool("search_context", {"query": "said"})
    assert session.sync(ALICE).entries == before.entries


@pytest.mark.parametrize(
    "bob",
    [[*ALICE[4:], assistant("Who are you?")], [*chat(4, "other"), ALICE[5]]],
    ids=["begins with it", "ends with it"],
)
def test_nor_is_a_shared_last_word(session, bob):
    session.sync(ALICE)
    session.fold("m2", "m5", "What Alice said.")

    with pytest.raises(UnrelatedHistory):
        session.sync([SYSTEM, *bob])

    assert session.sync([SYSTEM, *bob], replace=True).messages == [SYSTEM, *bob]
    assert not recalled(session, "private", "m2")


@pytest.mark.parametrize("beside", [False, True], ids=["as a message", "beside the messages"])
def test_a_cut_fork_has_the_instructions_of_its_time(ledger, session, beside):
    for length, words in [(2, "early"), (4, "remembered later"), (6, "early"), (8, "remembered")]:
        prompt = [{"role": "system", "content": words}] * (not beside)
        session.sync([*prompt, *chat(length)], system=words if beside else None)

    view = session.fork("fork", "m2").view()

    assert (view.system if beside else view.messages[0]["content"]) == "early"
    ledger.export(export := io.StringIO(), ["fork"])
    assert "remembered" not in export.getvalue()
    assert ledger.verify().errors == []


@pytest.mark.parametrize("leave", ["clear", "replace"])
def test_an_adopted_summary_goes_with_its_conversation_and_returns_with_it(ledger, session, leave):
    helper = ledger.session("helper")
    helper.append(chat(2, "theirs"))
    helper.fold("m1", "m2", "The helper's work.")
    session.sync(chat(4))
    session.adopt(helper, "b1")
    if leave == "clear":
        session.clear()

    session.sync(chat(2, "other"), replace=True)
    session.sync(chat(1, "other"))

    assert session.sync(chat(2, "other")).messages == chat(2, "other")
    assert refs(session.sync(chat(4))) == ["b1", *m(1, 2, 3, 4)]


LEAVES = {
    "folded": (lambda s: s.fold("m1", "m4", "Summary."), True),
    "truncated": (lambda s: s.sync(chat(8)[4:]), True),
    "compacted": (lambda s: s.sync([user("So far."), *chat(8)[4:]]), True),
    "truncated after the task": (lambda s: s.sync([*chat(1), *chat(8)[5:]]), True),
    "compacted after the task": (
        lambda s: s.sync([*chat(1), assistant("So."), *chat(8)[6:]]),
        True,
    ),
    "rewound": (lambda s: s.sync(chat(2)), False),
    "edited": (lambda s: s.sync([*chat(2), user("edit"), *chat(8)[3:]]), False),
    "removed": (lambda s: s.sync([*chat(2), *chat(8)[3:]]), False),
    "retired": (lambda s: s.retire("m3"), False),
    "cleared": (lambda s: s.clear(), False),
    "replaced": (lambda s: s.sync([user("Another.")], replace=True), False),
}


@pytest.mark.parametrize("how", LEAVES)
def test_the_model_recalls_only_what_left_for_lack_of_room(session, how):
    leave, expected = LEAVES[how]
    session.sync(chat(8))

    leave(session)

    assert recalled(session, "message 3", "m3") == expected


@pytest.mark.parametrize("how", ["cleared", "replaced"])
def test_what_had_aged_out_goes_with_its_conversation(session, how):
    for start in (0, 3, 6):
        session.sync(chat(12)[start : start + 6])
    assert recalled(session, "message 2", "m2")

    LEAVES[how][0](session)
    assert not recalled(session, "message 2", "m2")
    session.sync(chat(7)[6:], replace=True)  # a stranger begins with the same words
    assert not recalled(session, "message 2", "m2")

    session.sync(chat(12)[6:])
    assert recalled(session, "message 2", "m2")


def test_old_tool_output_is_in_reach_and_an_old_system_prompt_is_not(session):
    old, new = (exchange("openai-chat", "c", output=text) for text in ("the output", "cleared"))
    session.sync([{"role": "system", "content": "for Alice"}, user("go"), *old])

    session.sync([SYSTEM, user("go"), *new])

    assert (recalled(session, "the output", "m4"), recalled(session, "Alice", "m1")) == (
        True,
        False,
    )


def test_a_block_over_what_was_rewound_cannot_be_read(session):
    session.sync(chat(8))
    session.fold("m2", "m3", "Early part.")
    session.fold("b1", "m6", "All of it.")

    session.sync(chat(2))

    for block in ("b1", "b2"):
        assert "no longer part" in session.call_tool("decompress", {"blockId": block})


@pytest.mark.parametrize("at", ["m4", "version"])
def test_a_fork_holds_nothing_past_its_cut(stored, at):
    parent = stored.session("parent")
    parent.append([*chat(3), user("with sk-first")])
    parent.fold("m1", "m2", "Kept.")
    version = parent.version
    for turn in range(3):
        parent.append([user(f"LATER {turn} sk-first"), assistant("LATER")])
    parent.fold("b1", "m6", "LATER summary", topic="LATER", reason="LATER")
    parent.retire("m9", reason="LATER")
    parent.undo()
    stored.redact("sk-first", fix=True)

    fork = parent.fork("fork", version if at == "version" else at)

    export = io.StringIO()
    stored.export(export, "fork")
    everything = [all_views(fork), fork.report(), export.getvalue(), list(fork.replay())]
    everything += [fork.search("later"), fork.markdown(full=True)]
    assert "LATER" not in str(everything)
    assert (refs(fork.view()), states(fork)) == (["b1", *m(3, 4)], {"b1": "active"})
    assert list(fork.refs(released=True)) == m(1, 2, 3, 4)
    assert stored.verify().ok


@pytest.mark.parametrize("role", [user, assistant])
@pytest.mark.parametrize("how", ["raw", "view", "append"])
def test_a_message_that_quotes_a_summary_is_recorded_like_any_other(session, role, how):
    session.sync(chat(5))
    session.fold("m1", "m2", "The cause is X.")
    before = session.view().messages
    news = [user("Repeat it."), role(before[0]["content"]), user("Thanks.")]

    if how == "append":
        view = session.append(news)
    else:
        view = session.sync([*(before if how == "view" else chat(5)), *news])

    assert view.messages == [*before, *news]
    for history in (view.messages, [*chat(5), *news]):
        assert session.sync(history).version == view.version


def test_a_summary_that_a_fork_shares_is_never_foreign(ledger, session):
    session.append(chat(3))
    session.fold("m1", "m2", "The key fact.")
    fork = session.fork("fork")
    with pytest.raises(Refused, match="not a summary from another session"):
        fork.adopt(session, "b1")

    for each in (fork, session):
        items = each.view().messages
        each.clear()
        each.append(items)

    assert ledger.sweep().findings == []


VALUES = st.sampled_from([0, 1, True, False, 1.0, -0.0, 0.0, "1", None])
MESSAGES = st.one_of(
    st.sampled_from([user("a"), user("b"), assistant("c"), SYSTEM]),
    VALUES.map(lambda value: {"role": "user", "content": "a", "data": {"n": [value]}}),
)


@given(st.lists(st.tuples(st.integers(0, 6), st.lists(MESSAGES, max_size=3)), max_size=6))
def test_a_process_that_has_synced_before_decides_as_a_new_one_does(changes):
    with tempfile.TemporaryDirectory() as folder, Ledger(f"{folder}/warm.db") as warm:
        history = []
        for at, news in changes:
            history = [*history[:at], *news, *history[at + 1 :]]
            with Ledger(f"{folder}/cold.db") as cold:
                views = [x.session("s").sync(history, replace=True) for x in (warm, cold)]

            first, second = ((json.dumps(v.messages), refs(v), v.version) for v in views)
            assert first == second
