from types import SimpleNamespace

import pytest

from foldbook.domain import messages, pins, undo
from foldbook.domain.blocks import folds, lifecycle, orphans
from foldbook.domain.errors import Refused, StaleRef, UnknownBlock, UnrelatedHistory
from foldbook.domain.events import (
    BlockDeactivated,
    BlockReactivated,
    MessagesPinned,
    MessagesRestored,
    MessagesRetired,
    OrphansExcluded,
    OrphansRestored,
)
from foldbook.domain.sync import history
from foldbook.domain.values import Finding
from tests.domain.given import block, committed, facts, given, recorded, summary, when

SWEPT = OrphansExcluded(
    findings=(Finding(block="b1", verdict="foreign", covered=2, overlap=0, reason=""),)
)


def sync(session, words):
    incoming = [facts(letter) for letter in words]
    sent = SimpleNamespace(
        facts=incoming,
        summaries={},
        headed=(),
        cache_markers=(),
        keep=lambda position, leaving: incoming[position],
        without_thinking=None,
    )
    return history.sync(session, sent)


def imported(claims, **fields):
    return committed(
        "b1", 0, 0, covers=(), origin=None, hides=False, source_message_ids=tuple(claims), **fields
    )


def test_a_fold_records_its_resolved_coverage_and_its_origin():
    session = given(recorded("abcd"))

    assert when(session, folds.fold(session, "m2", "m3", summary)) == [committed("b1", 2, 3)]


def test_a_fold_over_blocks_is_one_tier_higher_but_never_above_three():
    session = given(recorded("abcd"), committed("b1", 1, 2, tier=3), committed("b2", 3, 4))

    events = when(session, folds.fold(session, "b1", "b2", summary))

    assert events == [committed("b3", 1, 4, tier=3, children=("b1", "b2"))]


def test_a_fold_spares_a_pinned_message():
    session = given(recorded("abc"), MessagesPinned(places=((2, 2),)))

    events = when(session, folds.fold(session, "m1", "m3", summary))

    assert events == [committed("b1", 1, 3, covers=((1, 1), (3, 3)), spared=((2, 2),))]


def test_a_folded_message_cannot_be_pinned():
    session = given(recorded("abc"), committed("b1", 1, 2))

    with pytest.raises(StaleRef, match="m00002 is folded into b1"):
        when(session, pins.pin(session, ["m2"]))


def test_a_block_is_deactivated_only_once():
    off = BlockDeactivated(block_id="b1", cause="manual")
    session = given(recorded("ab"), committed("b1", 1, 2))

    assert when(session, lifecycle.deactivate(session, "b1")) == [off]
    assert when(session, lifecycle.deactivate(session, "b1")) == []


def test_a_block_that_was_never_committed_cannot_be_deactivated():
    session = given(recorded("ab"))

    with pytest.raises(UnknownBlock):
        when(session, lifecycle.deactivate(session, "b7"))


def test_a_block_is_not_reactivated_over_a_later_one():
    off = BlockDeactivated(block_id="b1", cause="manual")
    session = given(recorded("abc"), committed("b1", 1, 2), off, committed("b2", 2, 3))

    with pytest.raises(Refused, match="b2 is in its way"):
        when(session, lifecycle.reactivate(session, "b1"))


def test_a_history_that_is_sent_twice_changes_nothing():
    session = given(recorded("abc"))

    assert when(session, sync(session, "abc")) == []


@pytest.mark.parametrize(
    ("history", "places", "cause"),
    [
        ("abc", (4, 5), "rewound"),
        ("abcdX", (5, 5), "edited"),
        ("abXde", (3, 3), "edited"),
        ("abde", (3, 3), "removed"),
        ("cde", (1, 2), "truncated"),
    ],
)
def test_a_retirement_has_its_cause(history, places, cause):
    session = given(recorded("abcde"))

    events = when(session, sync(session, history))

    assert events[0] == MessagesRetired(places=(places,), cause=cause)


def test_a_hosts_summary_is_committed_before_its_messages_are_retired():
    session = given(recorded("abcde"))

    commit, retirement, record = when(session, sync(session, "Xde"))

    assert (commit.block.kind, commit.block.covers) == ("host", ((1, 3),))
    assert retirement == MessagesRetired(places=((1, 3),), cause="compacted")
    assert [message.number for message in record.messages] == [commit.block.summary_message]


def test_an_unrelated_history_is_refused():
    session = given(recorded("abc"))

    with pytest.raises(UnrelatedHistory):
        when(session, sync(session, "xyz"))


def test_truncation_keeps_a_block_until_its_last_message_goes():
    session = given(recorded("abcd"), committed("b1", 1, 2))

    assert len(when(session, sync(session, "bcd"))) == 1
    assert when(session, sync(session, "cd"))[1:] == [
        BlockDeactivated(block_id="b1", cause="detached")
    ]


def test_a_block_returns_when_all_it_covered_is_back():
    session = given(recorded("abcd"), committed("b1", 2, 4))
    when(session, sync(session, "ab"))

    assert when(session, sync(session, "abc")) == [MessagesRestored(places=((3, 3),))]
    assert when(session, sync(session, "abcd")) == [
        MessagesRestored(places=((4, 4),)),
        BlockReactivated(block=block("b1", 2, 4)),
    ]


def test_a_message_inserted_inside_a_block_deactivates_it_until_it_leaves():
    session = given(recorded("abcd"), committed("b1", 1, 3))

    assert when(session, sync(session, "aXbcd"))[-1] == BlockDeactivated(
        block_id="b1", cause="edited"
    )
    assert when(session, sync(session, "abcd"))[-1] == BlockReactivated(block=block("b1", 1, 3))


def test_the_same_words_in_another_place_are_not_restored():
    session = given(recorded("abcd"))
    when(session, sync(session, "a"))

    (event,) = when(session, sync(session, "ad"))

    assert [message.ref for message in event.messages] == [5]


@pytest.mark.parametrize(
    ("claims", "options", "complete", "verdict"),
    [
        ("xy", {}, True, "foreign"),
        (["a#part", "b", "x"], {}, True, "native"),
        ("ax", {}, True, "doubtful"),
        ("xy", {"ids_match_legacy_scheme": True}, True, "doubtful"),
        ("xy", {}, False, "unprovable"),
    ],
)
def test_the_verdict_follows_the_evidence(claims, options, complete, verdict):
    session = given(recorded("abc"), imported(claims, **options), complete=complete)

    (finding,) = orphans.judge(session, session.shown_blocks)

    assert finding.verdict == verdict


def test_retired_messages_count_as_overlap():
    session = given(recorded("abc"), imported("ab"))
    when(session, messages.retire(session, ((1, 3),)))

    assert orphans.examine(session) == ([], [])


def test_a_native_block_is_not_swept_even_by_name():
    session = given(recorded("abc"), committed("b1", 1, 2))

    with pytest.raises(Refused, match="b1 is native"):
        orphans.examine(session, ["b1"])


def test_undoing_a_sweep_names_the_version_that_it_compensates():
    session = given(recorded("abc"), imported("xy"), SWEPT)

    events = when(session, undo.undo(session, session.index.log[-1], []))

    assert events == [OrphansRestored(block_ids=("b1",), undoes=4)]


def test_a_swept_block_comes_back_only_by_an_unsweep():
    session = given(recorded("abc"), imported("xy"), SWEPT)

    with pytest.raises(Refused, match="only an unsweep"):
        when(session, lifecycle.reactivate(session, "b1"))
