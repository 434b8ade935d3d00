import pytest

from foldbook import InvalidInput, Ledger, Range, Refused, StaleRef
from tests.support.talk import (
    DIALECTS,
    SYSTEM,
    assistant,
    chat,
    exchange,
    m,
    pairing_fault,
    refs,
    states,
    user,
    without_thinking,
)


def wordy(count):
    return [(user if n % 2 else assistant)(f"{n} " + "word " * 80) for n in range(1, count + 1)]


@pytest.mark.parametrize(("start", "end"), [("m2", "m4"), ("M00002", " m004 "), ("m4", "m2")])
def test_any_spelling_and_either_order_name_the_same_range(session, start, end):
    session.append(chat(5))

    assert session.fold(start, end, "Summary.").covered == m(2, 3, 4)


def test_a_batch_skips_stale_ranges_with_a_warning(session):
    session.append(chat(9))

    batch = session.fold_many(
        [("m1", "m3", "One."), ("m3", "m5", "Stale."), Range("m6", "m7", "Two.")]
    )

    assert [block.id for block in batch.blocks] == ["b1", "b2"]
    assert batch.warnings == ["Skipped a range: m00003 is folded into b1. Use b1 instead."]


def test_a_batch_with_a_ref_that_was_never_issued_records_nothing(session):
    version = session.append(chat(4)).version

    with pytest.raises(StaleRef, match="m00099 was never issued"):
        session.fold_many([("m1", "m2", "One."), ("m3", "m99", "Two.")])

    assert (session.version, session.view().messages) == (version, chat(4))


def test_a_distilled_block_is_consumed_by_the_highest_above_it(session):
    session.append(chat(4))
    for start, end in [("m1", "m2"), ("b1", "m3"), ("b2", "m4")]:
        session.fold(start, end, "Summary.")

    with pytest.raises(StaleRef) as refusal:
        session.fold("b1", "b1", "Again.")

    assert (refusal.value.reason, refusal.value.use) == ("consumed", "b3")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_protected_tool_stays_with_its_whole_exchange(ledger, dialect):
    session = ledger.session("s", protected_tools=["plan"])
    plan = exchange(dialect, "c1", tool="plan")
    session.append([user("go"), *plan, user("on")])

    session.fold("m1", m(len(plan) + 2)[0], "Summary.")

    assert session.view().messages[1:] == without_thinking(plan)


def test_an_exchange_of_hundreds_of_calls_is_still_one(session):
    batch = exchange("openai-responses", *(f"c{n}" for n in range(300)))
    session.append([user("go"), *batch, user("thanks")])

    assert len(session.fold("m300", "m301", "Summary.").covered) == len(batch)


def test_foldable_lists_ranges_between_what_must_stay_and_spares_the_tail(session):
    session.append([SYSTEM, *chat(14)])
    session.fold("m5", "m6", "Summary.")
    session.pin("m9")

    ranges = [(r.start, r.end, r.tokens) for r in session.foldable(spare=4)]

    assert ranges == [(*m(2, 4), 21), (*m(7, 8), 14), (*m(10, 11), 14)]


def test_retiring_a_result_takes_its_exchange_along(session):
    session.append([user("go"), *exchange("openai-chat", "c1", "c2"), user("on")])

    assert session.retire("m3") == m(2, 3, 4)
    assert session.retire("m3") == []


@pytest.mark.parametrize("action", ["fold", "deactivate", "retire", "pin", "clear"])
def test_undo_restores_the_view_with_one_more_event(session, action):
    session.append(chat(6))
    session.fold("m1", "m2", "First.")
    before = session.view()
    {
        "fold": lambda: session.fold("b1", "m4", "Second."),
        "deactivate": lambda: session.deactivate("b1"),
        "retire": lambda: session.retire("m2"),
        "pin": lambda: session.pin("m4"),
        "clear": session.clear,
    }[action]()

    steps = session.undo()

    assert steps[0].text.endswith(f"(undoes version {before.version + 1})")
    assert session.view().entries == before.entries
    assert not session.refs()["m00004"].protected


def test_undo_is_refused_with_the_reason_when_later_events_stand_in_the_way(session):
    session.sync(chat(6))
    session.fold("m1", "m2", "First.")
    session.fold("b1", "m3", "Second.")
    session.sync([*chat(5), user("edited")])

    with pytest.raises(Refused, match="version 3 cannot be undone: b2 is built on b1"):
        session.undo(3)
    with pytest.raises(Refused, match="went another way at version 6"):
        session.undo(5)
    with pytest.raises(Refused, match="not a sweep, fold"):
        session.undo(2)
    session.undo(4)
    with pytest.raises(Refused, match="already undone, at version 7"):
        session.undo(4)


def test_repeated_undo_walks_back_until_nothing_is_left(session):
    session.append(chat(4))
    session.fold("m1", "m2", "First.")
    session.fold("b1", "m3", "Second.")

    session.undo()
    session.undo()

    assert session.view().messages == chat(4)
    with pytest.raises(Refused, match="nothing to undo"):
        session.undo()


def test_a_fork_cannot_take_an_id_that_is_in_use(ledger, session):
    ledger.session("taken")

    with pytest.raises(Refused, match="already a session taken"):
        session.fork("taken")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_fold_to_folds_old_ranges_and_then_blocks_until_the_view_fits(session, dialect):
    for turn in range(40):
        session.append([*wordy(1), *exchange(dialect, f"c{turn}", output="line\n" * 50)])

    view = session.fold_to(700, lambda messages: "A summary. " * 20)

    assert view.tokens <= 700
    assert pairing_fault(view.messages) is None
    assert max(block.tier for block in session.blocks()) > 1
    assert refs(view)[-1][0] == "m"


def test_fold_to_holds_no_lock_and_drops_a_summary_whose_range_has_moved(ledger, session):
    history = wordy(12)
    session.sync(history)
    summaries = iter(["Stale.", "Fresh.", "Fresh."])

    def summarize(messages):
        history[1] = assistant("edited")
        with Ledger(ledger.location) as other:
            other.session("s").sync(history)
        return next(summaries)

    assert session.fold_to(900, summarize).tokens <= 900
    assert {block.summary for block in session.blocks()} == {"Fresh."}


def test_fold_to_plans_afresh_when_the_host_edits_meanwhile(session):
    history = wordy(40)
    session.sync(history)
    original, summarised = history[15], []

    def summarize(messages):
        summarised.extend(messages)
        history[15] = assistant("edited")
        session.sync(history)
        return "A summary."

    assert session.fold_to(700, summarize).tokens <= 700
    assert assistant("edited") in summarised
    assert original not in summarised


def test_fold_to_keeps_the_task_and_asks_for_few_summaries(session):
    session.append([*wordy(2), task := user("Fix the login. " * 40)])
    turns_with_a_fold = 0

    for turn in range(60):
        version = session.append(exchange("openai-chat", f"c{turn}", output="line\n" * 80)).version
        view = session.fold_to(3000, lambda messages: "A summary.")
        turns_with_a_fold += view.version != version
        assert view.tokens <= 3000
        assert task in view.messages

    assert 1 <= turns_with_a_fold <= 5


def test_fold_to_takes_no_screenshot_for_the_task(session):
    screenshot = user([{"type": "image_url", "image_url": {"url": "screen.png"}}])
    session.append([task := user("Fix the login. " * 40)])
    for turn in range(3):
        session.append([*exchange("openai-chat", f"c{turn}"), screenshot])

    assert session.fold_to(1500, lambda messages: "A summary.").messages[0] == task


def test_fold_to_says_that_it_cannot_await(session):
    async def summarize(messages):
        return "A summary."

    session.append(wordy(12))

    for function in (summarize, lambda messages: summarize(messages)):
        with pytest.raises(InvalidInput, match="async function"):
            session.fold_to(200, function)


def test_fold_to_gives_up_when_summaries_gain_nothing(session):
    before = session.append(wordy(8))

    assert session.fold_to(200, lambda messages: "long " * 2000).version == before.version
    assert states(session) == {}
    with pytest.raises(InvalidInput, match="blank"):
        session.fold_to(200, lambda messages: "")


def test_undo_on_a_fork_does_not_reach_into_its_parent(session):
    session.append(chat(6))
    session.fold("m5", "m6", "Left behind.")

    with pytest.raises(Refused, match="nothing to undo"):
        session.fork("fork", "m4").undo()
