import copy
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

import foldbook
from foldbook import DialectMismatch, InvalidInput, Ledger, LimitExceeded, RefsExhausted
from tests.support.talk import SYSTEM, assistant, chat, exchange, m, refs, user


def test_the_caller_may_change_what_it_passed_in_or_got_back(session):
    history = [user("go"), *exchange("anthropic", "c1")]
    original = copy.deepcopy(history)
    returned = session.sync(history).messages

    for messages in (history, returned):
        messages[0]["content"] = "changed"
        messages[1]["content"][1]["input"]["path"] = "changed"

    assert session.view().messages == original


def test_a_list_that_is_edited_in_place_is_seen_as_edited(session):
    history = chat(4)
    session.sync(history)
    history[1]["content"] = "changed"

    assert refs(session.sync(history)) == m(1, 5, 3, 4)


def test_a_rewritten_result_takes_the_old_ones_place_even_inside_a_block(session):
    history = [user("go"), *exchange("openai-chat", "c1"), assistant("done")]
    cleared = [user("go"), *exchange("openai-chat", "c1", output="[cleared]"), assistant("done")]
    session.sync(history)
    session.fold("m1", "m3", "Read it.")

    view = session.sync(cleared)

    assert (view.recorded, view.retired, refs(view)) == (m(5), m(3), ["b1", *m(4)])
    assert (session.expand("b1"), session.message("m3").replaced_by) == (cleared[:3], "m00005")
    assert (session.sync(history).restored, session.expand("b1")) == (m(3), history[:3])


def test_a_new_system_prompt_stays_ahead_of_a_truncated_block(session):
    session.sync([SYSTEM, *chat(8)])
    session.fold("m2", "m7", "Summary.")

    view = session.sync([{"role": "system", "content": "New."}, *chat(8)[2:]])

    assert refs(view) == [*m(10), "b1", *m(8, 9)]


def test_a_window_that_starts_with_the_same_words_is_still_a_truncation(session):
    go = user("go on")
    session.sync([go, assistant("1"), go, assistant("2"), go, assistant("3")])

    assert refs(session.sync([go, assistant("2"), go, assistant("3"), go])) == m(3, 4, 5, 6, 7)


def test_host_ids_tell_twins_apart(session):
    twins = [assistant("ok") | {"id": f"msg_{n}"} for n in range(3)]
    session.sync([user("go"), *twins])

    assert refs(session.sync([user("go"), *twins[1:]])) == m(1, 3, 4)
    assert session.sync([user("go"), assistant("ok"), assistant("ok")]).recorded == []


def test_a_summary_that_is_sent_beside_its_originals_doubles_nothing(session):
    session.sync(chat(6))
    session.fold("m2", "m4", "Summary.")
    before = session.view()

    view = session.sync([*before.messages[:2], *chat(6)[1:]])

    assert view.version == before.version


def test_a_summary_that_was_dropped_and_comes_back_brings_its_messages(session):
    session.sync(chat(6))
    session.fold("m3", "m5", "Summary.")
    saved = session.view()
    session.sync(saved.messages[:2])

    assert session.sync(saved.messages).entries == saved.entries


def test_an_edited_message_loses_the_label_of_the_one_it_replaces(session):
    labelled = session.sync(chat(3), labels=True).messages
    labelled[1]["content"] += " edited"

    assert session.sync(labelled).messages[1] == assistant("message 2 edited")


def test_another_sessions_summary_in_a_history_is_provably_foreign(ledger, session):
    helper = ledger.session("helper")
    helper.append(chat(4, "theirs"))
    helper.fold("m1", "m4", "The helper's work.")
    history = [*chat(2), *helper.view().messages, user("message 3")]
    before = session.sync(history)

    assert [(f.block, f.verdict) for f in ledger.sweep(fix=True).findings] == [("b1", "foreign")]
    assert session.sync(history).messages == chat(3)
    ledger.unsweep("s")
    assert session.view().messages == before.messages


def test_a_result_that_arrives_late_is_not_left_without_its_call(session):
    *call, result = exchange("openai-responses", "c1")
    session.append([user("go"), *call, user("still there?")])
    session.fold("m1", "m3", "Started a read.")

    assert refs(session.append([result])) == m(1, 2, 3, 4, 5)


def test_a_view_at_a_time_is_the_last_one_up_to_then(session):
    session.append(chat(2))
    session.append(chat(2))

    assert session.view(at=datetime(2030, 6, 1, 12, 0, 1, 500, tzinfo=UTC)).version == 2
    with pytest.raises(foldbook.UnknownVersion, match="starts at 2030-06-01T12:00:00"):
        session.view(at=datetime(2030, 1, 1, tzinfo=UTC))
    with pytest.raises(foldbook.UnknownVersion, match="versions 1 to 3, not 4"):
        session.view(at=4)


def test_the_dialect_is_recognised_from_the_first_message_that_shows_it(session):
    session.sync(chat(1))
    assert session.dialect is None
    session.sync([*chat(1), *exchange("anthropic", "c1")])
    assert session.dialect == "anthropic"

    with pytest.raises(DialectMismatch, match="speaks anthropic, but message 1 is openai-chat"):
        session.append(exchange("openai-chat", "c2"))


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return user(value)


@pytest.mark.parametrize(
    ("message", "error", "cause"),
    [
        (lambda: "text", InvalidInput, "it is str"),
        (lambda: {"content": "x"}, InvalidInput, 'no "role"'),
        (lambda: user(b"bytes"), InvalidInput, "it holds a bytes"),
        (lambda: user(float("nan")), InvalidInput, "not JSON"),
        (lambda: nested(201), LimitExceeded, "nested more than 200"),
        (lambda: nested(100_000), LimitExceeded, "nested more than 200"),
        (lambda: user("x" * 2**26), LimitExceeded, "64 MiB"),
    ],
)
def test_a_bad_message_is_named_and_nothing_is_recorded(session, message, error, cause):
    version = session.sync(chat(1)).version

    for turn in (session.sync, session.append):
        with pytest.raises(error, match=f"message 2 cannot be recorded: .*{cause}"):
            turn([user("message 1"), message()])

    assert (session.version, session.sync(chat(2)).recorded) == (version, m(2))


def test_the_ref_map_stays_small_while_messages_churn(session):
    chance, history, recorded = random.Random(7), [SYSTEM], 0
    for turn in range(400):
        history += chat(chance.choice((1, 2)), f"turn {turn}")
        if chance.random() < 0.2 and len(history) > 4:
            history[chance.randrange(1, len(history) - 2)] = user(f"edit {turn}")
        history[1:] = history[1:][-chance.randrange(60, 100) :]
        view = session.sync(history)
        recorded += len(view.recorded)
        if turn % 10 == 0 and (ranges := session.foldable(spare=4)):
            session.fold(ranges[0].start, ranges[0].end, "Summary.")
        if turn % 35 == 0 and (shown := [ref for ref in refs(session.view()) if ref[0] == "b"]):
            session.deactivate(shown[0])
        names = refs(session.view())
        room = len(names) + sum(session.block(name).messages for name in names if name[0] == "b")
        # An edit of the first message that survives a truncation reads as the host's summary.
        taken = session.refs().values()
        hosts = {info.block for info in taken} - {None, *names}
        assert sum(info.block not in hosts for info in taken) <= min(room, 150)
    assert recorded > 500


def test_a_protected_message_is_released_and_protected_again_when_it_comes_back(session):
    session.sync(chat(4))
    session.pin("m3")

    session.sync(chat(2))
    assert list(session.refs()) == m(1, 2)

    session.sync(chat(4))
    assert session.fold("m1", "m4", "Summary.").left_out == m(3)


@pytest.mark.parametrize(("capacity", "expected"), [(None, m(100_000, 100_001)), (99_999, m(1, 2))])
def test_99_999_spent_refs_stop_neither_a_turn_nor_a_fold(ledger, capacity, expected):
    session = ledger.session("s", ref_capacity=capacity)
    session.append([user("a long dead message " * 9)] * 99_996 + chat(3))
    session.sync(chat(3))

    view = session.sync([*chat(3), assistant("hi"), user("x" * 400)])

    assert [(entry.ref, entry.tokens) for entry in view.entries[3:]] == list(
        zip(expected, [5, 104], strict=True)
    )
    assert session.fold("m99999", expected[0], "Summary.").covered == [*m(99_999), expected[0]]


def test_only_a_session_whose_every_ref_is_live_is_refused(ledger):
    session = ledger.session("s", ref_capacity=99_999)
    session.append([user("live")] * 99_999)

    with pytest.raises(RefsExhausted, match="all 99,999 are live"):
        session.append(chat(1))


def test_a_reissued_ref_is_not_cited_and_holds_after_a_rebuild_a_snapshot_and_a_fork(ledger):
    session = ledger.session("s", ref_capacity=6)
    history = [SYSTEM, *chat(4)]
    session.sync(history)
    session.fold("m4", "m5", "As m00002 said.")
    for turn in range(200):
        view = session.sync([SYSTEM, *history[3:], user(f"try {turn}")])
    assert refs(view)[2] in m(3, 6)

    ledger.rebuild()
    with Ledger(ledger.location) as reopened:
        for again in (reopened.session("s"), reopened.session("s").fork("fork")):
            assert again.view().entries == view.entries
            assert again.message(refs(view)[2]).body == user("try 199")
            assert again.message("m2").body == user("message 1")


def test_a_message_whose_ref_was_reissued_comes_back_under_another(ledger):
    session = ledger.session("s", ref_capacity=3)
    session.sync(chat(3))
    session.sync([*chat(3)[2:], user("new")])

    view = session.sync([*chat(3)[:1], *chat(3)[2:], user("new")])

    assert (refs(view), view.restored) == (m(2, 3, 1), [])


def test_the_callers_counter_counts_messages_and_summaries(tmp_path):
    with Ledger(tmp_path / "l.db", count_tokens=lambda message: len(message["content"])) as ledger:
        session = ledger.session("s")
        assert session.append([user("12345"), user("123")]).tokens == 8
        assert session.fold("m1", "m2", "x").tokens == len(session.view().messages[0]["content"])


def test_threads_may_share_a_session_and_a_history(session):
    with ThreadPoolExecutor(8) as pool:
        views = list(pool.map(lambda _: session.sync(chat(50)), range(32)))

    assert {(view.version, len(view.messages)) for view in views} == {(2, 50)}


def test_an_error_survives_pickling(session):
    with pytest.raises(foldbook.StaleRef) as raised:
        session.message("m1")

    copied = pickle.loads(pickle.dumps(raised.value))

    assert (str(copied), copied.reason) == (str(raised.value), "unknown")


def test_a_resent_summary_brings_back_the_part_of_its_block_that_had_left(session):
    session.sync(chat(4))
    session.fold("m1", "m2", "Summary.")
    saved = session.view()
    session.sync([*chat(1), user("Write a title.")])

    assert session.sync(saved.messages).entries == saved.entries


def test_a_resent_summary_does_not_bring_back_what_was_retired_by_hand(session):
    session.sync(chat(4))
    session.fold("m1", "m3", "Summary.")
    saved = session.view().messages
    session.retire("m2")

    assert refs(session.sync(saved)) == m(1, 3, 4)


def test_a_summary_that_the_host_has_trimmed_is_still_ours(session):
    session.sync(chat(4))
    session.fold("m1", "m3", "Summary.\n")
    view = session.view()

    trimmed = [user(view.messages[0]["content"].strip()), *view.messages[1:]]

    assert session.sync(trimmed).version == view.version


def test_a_view_that_is_cleared_and_appended_again_keeps_its_summary(session):
    session.sync(chat(4))
    session.fold("m1", "m3", "Summary.")
    saved = session.view().messages
    session.clear()

    assert session.append(saved).messages == saved


def test_a_new_system_prompt_does_not_make_a_new_twin_the_folded_one(session):
    session.sync([SYSTEM, user("go")])
    session.fold("m2", "m2", "Summary.")

    view = session.sync([SYSTEM | {"content": "New."}, user("go"), assistant("done"), user("go")])

    assert refs(view) == [*m(3), "b1", *m(4, 5)]


@pytest.mark.parametrize("position", [0, 3])
def test_a_twin_of_a_folded_message_can_be_inserted_into_a_view(session, position):
    session.sync([*chat(2), user("continue"), assistant("done")])
    session.fold("m3", "m3", "Summary.")
    messages = session.view().messages
    messages.insert(position, user("continue"))

    assert session.sync(messages).messages == messages


def test_removing_a_turn_that_begins_with_a_twin_spares_the_next_turns_block(session):
    history = [*chat(2), *(x for n in range(4) for x in (user("continue"), assistant(f"{n}")))]
    session.sync(history)
    session.fold("m5", "m8", "Summary.")

    assert refs(session.sync(history[:2] + history[4:])) == [*m(1, 2), "b1", *m(9, 10)]


def test_a_short_window_slides_past_its_twins(session):
    go = user("go on")
    session.sync([go, assistant("1"), go, assistant("2")])

    assert refs(session.sync([go, assistant("2"), go])) == m(3, 4, 5)


def test_an_earlier_branch_comes_back_after_two_others(session):
    session.sync(chat(4))
    session.fold("m3", "m4", "Summary.")
    session.sync([*chat(1), assistant("second"), *chat(4)[2:]])
    session.sync([*chat(1), assistant("third")])

    assert refs(session.sync(chat(4))) == [*m(1, 2), "b1"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (user("[ref:JIRA1] fix it"), user("[ref:JIRA2] fix it")),
        tuple(
            {"type": "apply_patch_call_output", "call_id": "c", "status": status}
            for status in ("completed", "failed")
        ),
    ],
)
def test_what_only_looks_like_packaging_is_an_edit(session, old, new):
    session.sync([user("go"), old])

    assert session.sync([user("go"), new]).messages[1] == new


def test_a_label_that_the_model_imitates_is_kept_but_not_shown_twice(session):
    view = session.sync([user("go"), assistant("[ref:m00002] Yes.")], labels=True)

    assert view.messages[1] == session.message("m2").body == assistant("[ref:m00002] Yes.")


def test_a_block_whose_refs_were_reissued_stays_off_and_keeps_its_own_originals(ledger):
    session = ledger.session("s", ref_capacity=4)
    session.sync(chat(4))
    session.fold("m1", "m2", "Summary.")
    saved = session.view().messages
    session.sync([*chat(4)[1:], user("new")][1:])

    with pytest.raises(foldbook.Refused):
        session.reactivate("b1")
    assert "message 1" in session.call_tool("decompress", {"blockId": "b1"})
    assert session.sync(saved).messages == saved


def test_a_changing_system_prompt_and_a_sliding_window_leave_a_small_working_set(ledger, session):
    for turn in range(300):
        session.sync([SYSTEM | {"content": f"It is {turn}."}, *chat(turn + 5)[-5:]])

    state = ledger._repository.cache_entry("s").opened.session
    assert len(state.live) + len(state.insertions) + len(state.current_message_at) < 10


def test_any_recent_form_of_a_rewritten_message_comes_back_with_its_ref(session):
    seen = [refs(session.sync([SYSTEM | {"content": form}, user("go")]))[0] for form in "abcbab"]

    assert seen == m(1, 3, 4, 3, 1, 3)


def test_messages_that_were_out_of_number_order_come_back_in_reading_order(session):
    session.sync(chat(4))
    history = [user("ahead"), *chat(4)]
    session.sync(history)
    session.sync([user("The host's summary."), *chat(4)[3:]])

    assert refs(session.sync(history)) == m(5, 1, 2, 3, 4)


def test_twins_that_follow_a_summary_are_not_taken_for_those_before_it(session):
    twins = [user("again"), assistant("ok")]
    session.sync([*twins, *chat(2)])
    session.fold("m3", "m4", "Summary.")
    history = [session.view().messages[-1], *twins]

    assert session.sync(history).messages == history
