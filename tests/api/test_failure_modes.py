"""The ways in which a ledger of this kind goes wrong. Each test is named for its rule."""

import json
import random
from pathlib import Path

import pytest

from foldbook import InvalidInput, Ledger, Refused, StaleRef, UnrelatedHistory
from foldbook.domain.blocks import folds
from foldbook.projections import catalogue
from foldbook.projections.indexes import message_index
from foldbook.store import log
from tests.support import bili
from tests.support.programs import output_of, python
from tests.support.sql import sql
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


def test_f01_the_same_words_said_again_are_a_new_message(session):
    history = [user("start"), assistant("ok"), user("continue"), assistant("done")]
    session.sync(history)
    session.fold("m3", "m4", "Continued.")

    assert refs(session.sync([*history, user("continue")])) == [*m(1, 2), "b1", *m(5)]
    resent = [*session.view().messages, assistant("done"), user("continue")]
    assert refs(session.sync(resent)) == [*m(1, 2), "b1", *m(5, 6, 7)]


def test_f02_a_history_sent_again_adds_only_what_is_new(ledger, session):
    session.sync(chat(6))

    with Ledger(ledger.location) as restarted:
        view = restarted.session("s").sync(chat(8))
        assert view.recorded == m(7, 8)
        assert restarted.session("s").sync(chat(8)).version == view.version


def test_f03_repackaging_is_no_edit(session):
    call, result = exchange("anthropic", "c1")
    session.sync([user("look"), call, result, assistant("seen")])
    session.fold("m1", "m3", "Looked.")
    before = session.view()
    hinted = user([{"type": "text", "text": "look", "cache_control": {"type": "ephemeral"}}])
    call["content"][1]["input"] = {"limit": 5, "path": "a.py"}
    result["content"][0] |= {"content": [{"type": "text", "text": "output"}], "is_error": False}

    after = session.sync([hinted, call, result, assistant([{"type": "text", "text": "seen"}])])

    assert (after.version, refs(after), after.retired) == (before.version, refs(before), [])


@pytest.mark.parametrize("change", ["word", "role", "error flag"])
def test_f03_a_changed_word_role_or_error_flag_is_an_edit(session, change):
    history = [user("first"), user("look"), *exchange("anthropic", "c1"), assistant("seen")]
    session.sync(history)
    session.fold("m2", "m4", "Looked.")
    if change == "error flag":
        history[3]["content"][0]["is_error"] = True
    else:
        history[1] = user("look!") if change == "word" else assistant("look")

    view = session.sync(history)

    assert (len(view.retired), states(session)) == (1, {"b1": "edited"})
    assert without_thinking(view.messages) == without_thinking(history)


def test_f04_removing_one_twin_leaves_the_others_their_refs(session):
    ok = assistant("ok")
    session.sync([user("a?"), ok, user("b?"), ok, user("c?"), ok])
    session.fold("m1", "m2", "Asked a.")

    view = session.sync([user("a?"), user("b?"), ok, user("c?"), ok, user("d?")])

    assert refs(view) == m(1, 3, 4, 5, 6, 7)


def test_f05_a_ref_means_one_message_for_ever(ledger, session):
    session.sync(chat(10))
    session.fold("m1", "m2", "See m00007.")
    session.sync(chat(6))

    with Ledger(ledger.location) as restarted:
        grown = restarted.session("s")
        recorded = grown.append([user("filler")] * 99_991).recorded
        assert (recorded[0], recorded[-2:]) == ("m00011", ["m100000", "m100001"])
        seventh = grown.message("m00007")
        assert (seventh.body, seventh.status) == (user("message 7"), "retired")


def test_f06_a_range_goes_by_position_not_by_number(session):
    history = chat(8)
    session.sync(history)
    assert refs(session.sync([history[0], assistant("edited"), *history[2:4]])) == m(1, 9, 3, 4)

    assert session.fold("m00009", "m00004", "Three.").covered == m(9, 3, 4)


@pytest.mark.parametrize(
    ("end", "reason", "use"),
    [
        ("m00003", "consumed", "b1"),
        ("m00008", "edit-drift", "m00011"),
        ("m00006", "generation-replaced", "m00012"),
        ("b2", "generation-replaced", "m00005"),
        ("m00099", "unknown", None),
        ("b9", "unknown", None),
    ],
)
def test_f07_an_end_that_cannot_be_used_is_named_with_what_to_use(session, end, reason, use):
    history = chat(10)
    session.sync(history)
    session.fold("m2", "m4", "One.")
    session.fold("m5", "m6", "Two.")
    for index in (7, 5):
        history[index] = assistant(f"edited {index}")
        version = session.sync(history).version

    with pytest.raises(StaleRef, match=end) as refusal:
        session.fold(end, "m10", "Never.")

    assert (refusal.value.reason, refusal.value.use, session.version) == (reason, use, version)


@pytest.mark.parametrize("change", ["rewind", "edit"])
def test_f08_a_change_inside_a_block_takes_it_and_those_above_it_away(session, change):
    history = chat(24)
    session.sync(history)
    for start, end in [("m1", "m4"), ("m5", "m20"), ("m21", "m22"), ("b2", "b3")]:
        session.fold(start, end, "Summary.")

    if change == "rewind":
        assert refs(session.sync(history[:12])) == ["b1", *m(*range(5, 13))]
    else:
        history[11] = assistant("edited")
        expected = ["b1", *m(*range(5, 12), 25, *range(13, 21)), "b3", *m(23, 24)]
        assert refs(session.sync(history)) == expected


def test_f09_off_stays_off_and_reading_changes_nothing(session):
    session.sync(chat(8))
    session.fold("m1", "m3", "One.")
    session.fold("m4", "m6", "Two.")
    session.deactivate("b1")
    originals = session.expand("b2")
    session.sync(chat(2))

    assert refs(session.sync(chat(9))) == [*m(1, 2, 3), "b2", *m(7, 8, 9)]
    assert session.expand("b2") == originals == chat(6)[3:]


def test_f10_tiers_come_apart_one_level_at_a_time(session):
    session.append(chat(7))
    for start, end in [("m1", "m3"), ("m4", "m6"), ("b1", "b2")]:
        session.fold(start, end, "Summary.")

    session.deactivate("b3")

    assert refs(session.view()) == ["b1", "b2", *m(7)]


def test_f10_a_swept_or_deactivated_child_does_not_return(ledger, tmp_path):
    ledger.import_paths(bili.save(tmp_path / "store"))
    session = ledger.session("s")
    session.fold("m1", "b2", "Everything.")
    ledger.sweep("s", blocks=["b2"], fix=True)
    session.deactivate("b1")

    session.deactivate("b3")

    assert refs(session.view()) == m(1, 2, 3, 4, 5)


@pytest.mark.parametrize(
    ("start", "end", "summary", "error", "words"),
    [
        ("m15", "m30", "Cuts in.", StaleRef, "b1"),
        ("m5", "m20", "Repeats.", StaleRef, "b1"),
        ("m1", "m1", "Covers nothing.", Refused, "protected"),
        ("m21", "m30", " \n", InvalidInput, "blank"),
    ],
)
def test_f11_a_commit_that_overlaps_or_adds_nothing_is_refused(
    session, start, end, summary, error, words
):
    session.append([SYSTEM, *chat(30)])
    session.fold("m5", "m20", "Summary.")

    with pytest.raises(error, match=words):
        session.fold(start, end, summary)

    assert states(session) == {"b1": "active"}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_f12_a_batch_of_calls_is_folded_whole(session, dialect):
    batch = exchange(dialect, "c1", "c2", "c3")
    session.append([user("go"), *batch, user("thanks")])

    block = session.fold("m1", "m2", "Read three files.")

    assert block.widened == m(*range(3, len(batch) + 2))
    assert refs(session.view()) == ["b1", *m(len(batch) + 2)]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_f12_a_batch_that_still_waits_is_left_whole(session, dialect):
    *waiting, last_result = exchange(dialect, "c1", "c2", "c3")
    session.append([user("go"), *waiting])

    block = session.fold("m1", "m2", "Asked.")

    assert (block.covered, block.left_out) == (m(1), m(*range(2, len(waiting) + 2)))
    assert pairing_fault(session.append([last_result]).messages) is None


def test_f13_reasoning_belongs_to_its_turn(session):
    history = [user("go"), *exchange("openai-responses", "c1"), user("thanks")]
    session.append(history)

    assert session.view(labels=True).messages[1:3] == history[1:3]
    assert session.fold("m3", "m5", "Read.").covered == m(2, 3, 4, 5)


@pytest.mark.parametrize("labels", [False, True])
def test_f14_a_quiet_turn_changes_nothing_earlier(ledger, session, labels):
    session.append([*chat(4), *exchange("anthropic", "c1")])
    session.fold("m2", "m3", "Summary.")
    before = json.dumps(session.view(labels=labels).messages)[:-1]

    assert json.dumps(session.append(chat(1), labels=labels).messages).startswith(before)
    with Ledger(ledger.location) as restarted:
        restarted.rebuild()
        assert json.dumps(restarted.session("s").view(labels=labels).messages).startswith(before)


def test_f15_a_fold_changes_nothing_before_itself(session):
    session.sync(chat(20))
    session.fold("m8", "m12", "The middle.")
    summary = user("[Summary b1 of earlier messages]\nThe middle.")

    for length in (20, 21, 24):
        assert session.sync(chat(length)).messages == [*chat(7), summary, *chat(length)[12:]]


@pytest.mark.parametrize("stranger", ["refused", "replaces", "shares a common message"])
def test_f16_a_stranger_under_the_same_id_leaves_no_mark(session, stranger):
    history = [
        SYSTEM,
        *chat(6),
        user("continue"),
        *chat(6, "later"),
        user("continue"),
        *chat(2, "last"),
    ]
    session.sync(history)
    for start, end in [("m2", "m5"), ("m6", "m10"), ("b1", "b2")]:
        session.fold(start, end, "Summary.")
    before, blocks = session.view(), states(session)
    visit = [SYSTEM, user("Write a title.")]

    if stranger == "refused":
        with pytest.raises(UnrelatedHistory):
            session.sync(visit)
    elif stranger == "replaces":
        session.sync(visit, replace=True)
    else:
        session.sync([*visit, assistant("A title"), user("continue")], replace=True)
    after = session.sync(history)

    assert (after.entries, after.messages, states(session)) == (
        before.entries,
        before.messages,
        blocks,
    )


@pytest.mark.parametrize("ending", [[], [user("continue")]])
@pytest.mark.parametrize("news", [[user("next")], [assistant("more"), user("continue")]])
def test_f16_a_strangers_twin_does_not_confuse_the_conversations_return(session, ending, news):
    history = [
        *chat(4),
        user("continue"),
        *chat(4, "later"),
        user("continue"),
        assistant("ok"),
        *ending,
    ]
    session.sync(history)
    session.fold("m4", "m10", "Summary.")
    before = refs(session.view())
    session.sync([user("Write a title."), assistant("A title"), user("continue")], replace=True)

    assert refs(session.sync(history + news))[: -len(news)] == before


def test_f17_a_sweep_needs_proof(ledger, tmp_path):
    store = bili.save(tmp_path / "store", retired=["own2", "own3"])
    ledger.import_paths(bili.save(store, "empty", messages=[]))
    session = ledger.session("s")
    before = session.view()

    preview = ledger.sweep()
    verdicts = [(finding.session, finding.block, finding.verdict) for finding in preview.findings]
    assert verdicts == [
        ("empty", "b1", "unprovable"),
        ("empty", "b2", "unprovable"),
        ("s", "b2", "foreign"),
    ]
    assert session.version == before.version

    assert ledger.sweep(fix=True).swept == 1
    assert refs(session.view()) == [*m(1), "b1", *m(4, 5)]
    assert (ledger.sweep(fix=True).swept, session.version) == (0, before.version + 1)

    assert ledger.unsweep("s") == ["b2"]
    assert json.dumps(session.view().messages) == json.dumps(before.messages)


def test_f18_a_foreign_block_with_a_few_matching_messages_hides_none(ledger, session):
    helper = ledger.session("helper")
    helper.append([*chat(2), *chat(38, "theirs")])
    helper.fold("m1", "m40", "The helper's work.")
    session.append(chat(4))

    session.adopt(helper, "b1")

    assert refs(session.view()) == ["b1", *m(1, 2, 3, 4)]
    (finding,) = ledger.sweep(fix=True).findings
    assert (finding.session, finding.verdict, finding.overlap, finding.covered) == (
        "s",
        "foreign",
        2,
        40,
    )
    assert session.view().messages == chat(4)


def test_f18_without_an_origin_it_is_doubtful_and_never_clean(ledger, tmp_path):
    claims = ["own1", "own2", *(f"theirs{n}" for n in range(38))]
    ledger.import_paths(bili.save(tmp_path / "store", blocks=[bili.block("b1", claims)]))

    report = ledger.sweep(fix=True)

    assert ([finding.verdict for finding in report.findings], report.swept) == (["doubtful"], 0)
    assert refs(ledger.session("s").view()) == [*m(1, 2, 3, 4, 5), "b1"]


@pytest.mark.parametrize("by", ["ref", "version"])
def test_f19_a_fork_inherits_only_what_it_shares(ledger, session, by):
    session.append(chat(30))
    session.fold("m1", "m10", "Before.")
    version = session.version
    session.append(chat(50)[30:])
    session.fold("m25", "m35", "Across.")
    session.fold("m40", "m45", "After.")

    fork = session.fork("fork", at="m00030" if by == "ref" else version)
    fork.append([user("only in the fork")])
    session.append([user("only in the parent")])

    with Ledger(ledger.location) as reloaded:
        view = reloaded.session("fork").view()
        assert refs(view)[:-1] == ["b1", *m(*range(11, 31))]
        assert view.messages[-1] == user("only in the fork")
        assert user("only in the fork") not in reloaded.session("s").view().messages
        assert (states(reloaded.session("fork")), reloaded.sweep().findings) == (
            {"b1": "active"},
            [],
        )


def test_f20_a_host_may_compact_without_saying_so(ledger, session):
    session.sync([SYSTEM, *chat(20)])
    session.fold("m2", "m6", "Dropped.")
    session.fold("m17", "m19", "Kept.")

    view = session.sync([SYSTEM, user("The host's own summary."), *chat(20)[14:]])

    assert refs(view) == [*m(1, 22, 16), "b2", *m(20, 21)]
    assert (session.message("m9").cause, session.expand("b1")) == ("compacted", chat(5))
    assert ledger.sweep().findings == []


@pytest.mark.parametrize("labels", [False, True])
def test_f21_our_own_summary_is_recognised_when_it_comes_back(session, labels):
    session.sync(chat(8))
    session.fold("m2", "m6", "Summary.")

    view = session.sync([*session.view(labels=labels).messages, user("next")])

    assert (refs(view), view.retired) == ([*m(1), "b1", *m(7, 8, 9)], [])


def test_f21_a_returned_copy_does_not_bring_a_swept_block_back(ledger, session):
    helper = ledger.session("helper")
    helper.append(chat(2, "theirs"))
    helper.fold("m1", "m2", "The helper's work.")
    session.append(chat(2))
    session.adopt(helper, "b1")
    saved = session.view().messages
    ledger.sweep(fix=True)

    assert session.sync([*saved, user("message 3")]).messages == chat(3)


def test_f22_a_stale_writer_does_not_undo_a_sweep(stored, location, tmp_path):
    stored.import_paths(bili.save(tmp_path / "store"))
    host = stored.session("s")
    host.view()
    sweep = "import sys, foldbook; print(foldbook.Ledger(sys.argv[1]).sweep(fix=True).swept)"
    assert output_of(python(sweep, location)) == "1\n"

    view = host.append([bili.row("new")])

    assert refs(view) == [*m(1), "b1", *m(4, 5, 8)]
    assert host.fold("m4", "m5", "Summary.").id == "b3"


@pytest.mark.parametrize("meanwhile", ["append", "edit", "rewind", "fold", "insert"])
def test_f23_a_summary_is_refused_if_its_range_has_moved(session, meanwhile):
    history = chat(24)
    version = session.sync(history).version
    if meanwhile == "fold":
        session.fold("m8", "m9", "Another summary.")
    else:
        changed = {
            "append": chat(26),
            "edit": [*history[:9], assistant("edited"), *history[10:]],
            "insert": [*history[:9], assistant("inserted"), *history[9:]],
            "rewind": history[:12],
        }
        session.sync(changed[meanwhile])

    if meanwhile == "append":
        session.fold("m5", "m20", "Summary.", version=version)
        assert refs(session.view()) == [*m(1, 2, 3, 4), "b1", *m(*range(21, 27))]
    else:
        with pytest.raises(Refused):
            session.fold("m5", "m20", "Summary.", version=version)


def test_f24_a_large_result_is_stored_about_once(tmp_path):
    payload = random.Random(1).randbytes(1_000_000).hex()  # 2 MB that packs to no less than 1
    history = [user("go"), *exchange("openai-chat", "c1", output=payload)]
    with Ledger(tmp_path / "ledger.db") as ledger:
        session = ledger.session("s")
        for turn in range(500):
            history.append(user(f"turn {turn}"))
            session.sync(history)
        for start, end in [("m1", "m9"), ("b1", "m19"), ("b2", "m29")]:
            session.fold(start, end, "Summary.")
        session.fork("fork")
        ledger.session("twin").sync(history)

    assert 1_000_000 < (tmp_path / "ledger.db").stat().st_size < 2_000_000


def test_f24_doubling_the_turns_about_doubles_the_size(tmp_path):
    def size_after(turns):
        with Ledger(tmp_path / f"{turns}.db") as ledger:
            session = ledger.session("s")
            for turn in range(turns):
                session.append(chat(2, f"turn {turn}"))
        return Path(ledger.location).stat().st_size

    assert size_after(1200) < 2.1 * size_after(600)


def test_f25_old_history_does_not_slow_new_turns(ledger, session, monkeypatch):
    for number in range(1000):
        ledger.session(f"other {number}")
    for edit in range(2000):
        session.sync([*chat(3), assistant(f"try {edit}")])
    read, stored_events = [], log.EventLog.stored_events
    monkeypatch.setattr(
        log.EventLog,
        "stored_events",
        lambda *a, **k: (read.append(e) or e for e in stored_events(*a, **k)),
    )

    with Ledger(ledger.location) as restarted:
        reopened = restarted.session("s")
        assert refs(reopened.append([user("next")])) == m(1, 2, 3, 2003, 2004)
        assert {event.originator_id for event in read} == {"s"}
        assert len(read) < 200
        assert list(reopened.refs()) == m(1, 2, 3, 2003, 2004)
        assert reopened.message("m1000").body == assistant("try 996")


KILLED_BEFORE_THE_CATALOGUE = """
import os, signal, sys
import foldbook
from foldbook.store.storage import Storage

write_rows = Storage.write_rows
def die(db, rows):
    if any(table.name == "catalogue" for table in rows):
        os.kill(os.getpid(), signal.SIGKILL)
    write_rows(db, rows)
Storage.write_rows = die
foldbook.Ledger(sys.argv[1]).session("s").fold("m1", "m3", "Summary.")
"""


def test_f26_a_command_that_is_killed_half_way_is_wholly_absent(stored, location):
    session = stored.session("s")
    version = session.append(chat(4)).version

    assert python(KILLED_BEFORE_THE_CATALOGUE, location).wait() == -9

    assert (session.version, stored.verify().ok) == (version, True)
    assert session.fold("m1", "m3", "Summary.").id == "b1"
    with pytest.raises(StaleRef):
        session.fold("m1", "m3", "Summary.")


def test_f26_a_projection_that_is_behind_catches_up_by_itself(stored, location):
    session = stored.session("s")
    session.append(chat(4))
    session.fold("m1", "m3", "Summary.")
    for table in ("catalogue", "blocks", "block_states"):
        sql(location, f"DELETE FROM {table}")

    assert (refs(session.view()), states(session)) == (["b1", *m(4)], {"b1": "active"})
    assert stored.verify().ok


def test_f27_replay_tells_the_same_story_after_an_upgrade(stored, location, monkeypatch):
    helper = stored.session("helper")
    helper.append(chat(2, "theirs"))
    helper.fold("m1", "m2", "The helper's work.")
    session, history = (
        stored.session("s"),
        [*chat(6), *exchange("openai-chat", "c1"), *chat(4, "end")],
    )
    served = {}
    for step in [
        lambda: session.sync(history),
        lambda: session.fold("m1", "m3", "One."),
        lambda: session.fold("m4", "m8", "Two."),
        lambda: session.fold("b1", "b2", "Both."),
        lambda: session.sync([*history[:9], assistant("edited"), *history[10:]]),
        lambda: session.adopt(helper, "b1"),
        lambda: stored.sweep(fix=True),
        lambda: stored.unsweep("s"),
        lambda: session.sync(history[:5]),
    ]:
        step()
        served[session.version] = (session.view().messages, session.view().tokens)

    monkeypatch.setattr(folds, "select", None)  # no range may be worked out again
    monkeypatch.setattr(message_index, "_MESSAGES_BETWEEN_SIGNPOSTS", 3)
    monkeypatch.setattr(catalogue.PROJECTION, "version", 99)
    with Ledger(location, count_tokens=lambda message: 1) as upgraded:
        again = upgraded.session("s", protected_tools=["read"])
        assert {v: (again.view(at=v).messages, again.view(at=v).tokens) for v in served} == served
        assert again.block("b2").covered == m(4, 5, 6, 7, 8)
