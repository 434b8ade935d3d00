"""A host replaces the start of its history with a summary of its own."""

import pytest

from foldbook import InvalidInput, Ledger, Refused, UnrelatedHistory
from tests.support.shapes import SHAPES
from tests.support.talk import SYSTEM, assistant, chat, exchange, m, refs, states, user

TALK = chat(16)
FIRST, SECOND = user("What happened at first."), user("What has happened so far.")
ROLES = ["user", "assistant", "system"]


def send(session, history, **options):
    view = session.sync(history, **options)
    assert view.messages == history
    return view


def recalls(session, words):
    return "found" in session.call_tool("search_context", {"query": words})


@pytest.mark.parametrize("is_stated", [False, True])
@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("ahead", [[], [SYSTEM], [SYSTEM, user("The task.")]], ids=len)
def test_what_went_is_under_a_block(ledger, session, ahead, role, is_stated):
    before = send(session, [*ahead, *TALK[:8]])
    history = [*ahead, {"role": role, "content": "In short."}, *TALK[6:8]]
    options = {"summary_at": len(ahead)} if is_stated else {}

    after = send(session, history, **options)

    (block,), (dropped,), (hit,) = session.blocks(), session.dropped(), session.search("message 3")
    assert (block.kind, block.state, block.summary) == ("host", "active", "In short.")
    assert session.expand("b1") == TALK[:6]
    assert (hit.status, hit.block) == ("folded", "b1")
    assert (dropped.tokens_before, dropped.tokens_after) == (before.tokens, after.tokens)
    assert [p.text for p in dropped.prompts] == [said["content"] for said in TALK[:6:2]]
    assert "message 3" in session.call_tool("decompress", {"blockId": "b1"})
    assert len(send(session, [*history, TALK[8]], **options).recorded) == 1
    assert (ledger.sweep().findings, ledger.verify().ok) == ([], True)
    assert "In short." in session.report()
    assert "b1" in str(list(session.replay()))


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("kept", [0, 1, 3])
def test_blocks_follow_the_host_back_and_forward(stored, role, kept):
    session = stored.session("s")
    first, second = (summary | {"role": role} for summary in (FIRST, SECOND))
    times = [
        ([SYSTEM, *TALK[:8]], None, []),
        ([SYSTEM, first, *TALK[8 - kept : 12]], 1, ["b1"]),
        ([SYSTEM, second, *TALK[12 - kept :]], 1, ["b2"]),
    ]
    names = [refs(send(session, history, summary_at=at)) for history, at, _ in times]
    assert session.blocks()[1].children == ["b1"]
    assert [said for said in session.expand("b2") if said != first] == TALK[: 12 - kept]

    for time in (1, 0, 1, 2, 0, 2):
        history, at, active = times[time]
        assert refs(send(session, history, summary_at=at)) == names[time]
        assert [b.id for b in session.blocks() if b.state == "active"] == active
        assert [hit.status for hit in session.search("message 3")] == ["folded" if at else "live"]
        assert recalls(session, "message 3") == bool(at)
    assert stored.rebuild().drift == []


@pytest.mark.parametrize("role", ROLES)
def test_a_rolling_summary_takes_in_the_last_on_each_turn(session, role):
    send(session, [SYSTEM, *TALK[:6]])
    for start in (2, 2, 4, 6):
        summary = {"role": role, "content": f"As of version {session.version}."}
        send(session, [SYSTEM, summary, *TALK[start : start + 6]])

    assert [block.children for block in session.blocks()] == [[], ["b1"], ["b2"], ["b3"]]
    assert [len(dropped.prompts) for dropped in session.dropped()] == [1, 0, 1, 1]
    assert session.message("m2").block == "b4"


@pytest.mark.parametrize(
    "history",
    [
        [SYSTEM, user("Edited."), *TALK[1:8]],
        [SYSTEM, *TALK[:2], user("Edited."), *TALK[6:8]],
        [SYSTEM, *TALK[:2], user("Edited.")],
        [SYSTEM, *TALK[4:8]],
        [SYSTEM | {"content": "Other rules."}, *TALK[:8]],
        [SYSTEM | {"content": "Other rules."}, *TALK[4:8]],
        [SYSTEM, user("A note."), *TALK[:8]],
        [SYSTEM, *exchange("openai-chat", "c"), *TALK[6:8]],
    ],
)
def test_other_changes_are_no_compaction(session, history):
    send(session, [SYSTEM, *TALK[:8]])

    send(session, history)

    assert session.blocks() == []


def test_a_session_with_few_refs_goes_on_releasing_them(ledger):
    session = ledger.session("s", ref_capacity=8)
    for start in range(0, 12, 2):
        send(session, [user(f"Summary {start}"), *TALK[start : start + 6]])

    assert session.blocks() == []


@pytest.mark.parametrize("role", ROLES)
def test_a_summary_that_comes_out_the_same_covers_more_each_time(session, role):
    same = FIRST | {"role": role}
    histories = [[SYSTEM, same, *TALK[start : start + 6]] for start in (2, 4, 6)]
    send(session, [SYSTEM, *TALK[:6]])
    for history in histories:
        send(session, history, summary_at=1)

    lost = [[prompt.text for prompt in each.prompts] for each in session.dropped()]
    assert lost == [[TALK[n]["content"]] for n in (0, 2, 4)]
    assert states(session) == {"b1": "distilled", "b2": "distilled", "b3": "active"}

    send(session, histories[1], summary_at=1)
    assert states(session) == {"b1": "distilled", "b2": "active", "b3": "edited"}


def test_a_summary_with_nothing_to_cover_is_a_message(session):
    send(session, [FIRST, *TALK[:6]], summary_at=0)
    send(session, [FIRST, *TALK[4:8]], summary_at=0)

    assert session.blocks() == []


@pytest.mark.parametrize("index", [-1, 2, True, "0"])
def test_the_summary_must_be_in_the_history(session, index):
    with pytest.raises(InvalidInput, match="summary_at"):
        session.sync(TALK[:2], summary_at=index)


@pytest.mark.parametrize("options", [{}, {"summary_at": 0}])
def test_another_conversation_covers_nothing(session, options):
    send(session, TALK[:8])
    with pytest.raises(UnrelatedHistory):
        session.sync([FIRST, assistant("Hello.")])

    send(session, [FIRST, assistant("Hello.")], replace=True, **options)

    assert (session.blocks(), recalls(session, "message 3")) == ([], False)


@pytest.mark.parametrize("leave", ["clear", "replace"])
def test_the_block_goes_with_its_conversation(session, leave):
    send(session, TALK[:8])
    send(session, [user("hi"), *TALK[6:8]])
    session.clear() if leave == "clear" else send(session, chat(2, "other"), replace=True)

    send(session, [user("hi")], replace=True)
    assert not recalls(session, "message 3")

    send(session, [user("hi"), *TALK[6:8]])
    assert (states(session), recalls(session, "message 3")) == ({"b1": "active"}, True)


def test_earlier_folds_are_taken_in_and_return(session):
    send(session, TALK[:12])
    for start, end in [("m1", "m4"), ("m6", "m8"), ("m10", "m11")]:
        session.fold(start, end, "Ours.")
    before = refs(session.view())

    assert refs(session.sync([FIRST, *TALK[7:12]])) == [*m(13, 8, 9), "b3", *m(12)]
    assert session.blocks()[-1].children == ["b1"]
    assert refs(session.sync(TALK[:12])) == before

    session.sync([FIRST, *TALK[7:12]])
    send(session, TALK[:3])  # half of a fold is no reason to show it


@pytest.mark.parametrize("start", ["b1", "m9"])
def test_a_later_fold_may_take_in_the_summary(session, start):
    send(session, TALK[:8])
    send(session, [FIRST, *TALK[4:12]])

    session.fold(start, "m7", "Ours.")

    folded = session.view()
    assert refs(folded)[:2] == ["b2", *m(8)]
    for history in ([FIRST, *TALK[4:12]], folded.messages):
        assert session.sync(history).version == folded.version
    assert recalls(session, "message 3")
    send(session, [SECOND, *TALK[9:12]])
    assert sorted(session.blocks()[-1].children) == ["b1", "b2"]


def test_a_providers_item_stands_for_what_went_between_the_kept_prompts(session):
    item = {"type": "compaction", "id": "cmp_1", "encrypted_content": "opaque"}
    send(session, TALK[:6])

    send(session, [*TALK[:6:2], item])

    assert session.expand("b1") == TALK[1:6:2]
    assert not session.dropped()[0].has_summary


def test_a_providers_reply_stands_for_what_is_dropped_ahead_of_it_later(session):
    rest = [*SHAPES["anthropic"]["compaction"]("c1"), *TALK[6:9]]
    send(session, [*TALK[:5], *rest])

    send(session, rest)

    assert session.expand("b1") == TALK[:5]


def test_only_the_host_ends_its_compaction(session):
    send(session, TALK[:8])
    send(session, [FIRST, *TALK[6:8]])

    with pytest.raises(Refused, match="host's own compaction"):
        session.deactivate("b1")


@pytest.mark.parametrize("ref", ["b1", "m9"])
def test_the_summary_is_erased_under_either_name(tmp_path, ref):
    with Ledger(tmp_path / "ledger.db") as ledger:
        session = ledger.session("s")
        send(session, TALK[:8])
        send(session, [FIRST, *TALK[6:8]])

        ledger.redact_ref("s", ref, fix=True)

        view = session.view()
        assert "at first" not in str([view.messages, session.blocks(), session.search("happened")])
        for history in (view.messages, [FIRST, *TALK[6:8]]):
            assert session.sync(history).version == view.version
        assert ledger.verify().ok


def test_a_fork_that_is_cut_ahead_of_the_summary_lacks_it(session):
    send(session, TALK[:8])
    send(session, [TALK[0], FIRST, *TALK[6:8]])

    early, late = session.fork("early", "m1"), session.fork("late", "m7")

    assert (early.view().messages, early.blocks()) == (TALK[:1], [])
    assert (late.view().messages, states(late)) == ([TALK[0], FIRST, TALK[6]], {"b1": "active"})


def test_the_summary_is_found_once_and_the_full_transcript_has_what_went(session):
    history = chat(12)
    session.sync(history)
    session.sync([user("A summary of the start."), *history[8:]])

    assert [hit.ref for hit in session.search("summary of the start")] == ["m00013"]
    assert "message 1\n" in session.markdown(full=True)
