"""Sessions with a `ref_capacity`, whose released refs are issued again."""

import pytest

from foldbook.domain import messages, ref_reuse
from foldbook.domain.blocks import folds, lifecycle
from foldbook.domain.errors import RefsExhausted, Refused
from foldbook.domain.events import BlockReactivated, OrphansExcluded
from foldbook.domain.values import Finding, Profile
from tests.domain.given import committed, facts, given, recorded, summary, when
from tests.domain.past import arrived, citing, off, retired


def full(*events):
    """A session that has issued all of its four refs."""
    return given(recorded("abcd"), *events, ref_capacity=4)


def refs_issued(session, words):
    (event,) = when(session, messages.append(session, [facts(letter) for letter in words]))
    return [message.ref for message in event.messages]


def test_without_a_capacity_no_ref_is_issued_twice():
    assert refs_issued(given(recorded("abcd"), retired(1, 2)), "xy") == [5, 6]


def test_new_refs_are_issued_first_and_then_the_lowest_released_ones():
    session = given(recorded("abcd"), retired(4, 4), retired(2, 2), ref_capacity=6)

    assert refs_issued(session, "w") == [5]
    assert refs_issued(session, "xyz") == [6, 2, 4]


def test_too_few_released_refs_are_an_error():
    with pytest.raises(RefsExhausted, match="all 4 are live"):
        refs_issued(full(retired(1, 1)), "xy")


def test_a_ref_under_a_shown_block_is_not_issued_again():
    session = full(committed("b1", 1, 2), retired(1, 1, "truncated"), retired(4, 4))

    assert refs_issued(session, "x") == [4]


def test_a_ref_that_an_active_summary_cites_is_not_issued_again():
    session = full(retired(1, 2), committed("b1", 3, 4, summary=citing("b1", 1)))

    assert refs_issued(session, "x") == [2]


def test_the_ref_of_a_swept_copy_is_not_issued_again():
    finding = Finding(block="b1", verdict="foreign", covered=1, overlap=0, reason="")
    swept = OrphansExcluded(findings=(finding,), summary_copies={"b1": ((1, 1),)})
    session = full(committed("b1", 0, 0, covers=(), hides=False), swept, retired(4, 4))

    assert refs_issued(session, "x") == [4]


@pytest.mark.parametrize(
    ("capacity", "cites", "last_number_then"),
    [(4, ((1, 1),), 4), (None, (), 0)],
    ids=["capacity", "none"],
)
def test_a_fold_reserves_what_its_children_cite(capacity, cites, last_number_then):
    child = committed("b1", 2, 3, summary=citing("b1", 1))
    session = given(recorded("abcd"), child, ref_capacity=capacity)

    (event,) = when(session, folds.fold(session, "b1", "m4", summary))

    assert (event.block.summary.cites, event.block.last_number_then) == (cites, last_number_then)


def test_a_block_is_not_reactivated_once_a_ref_that_it_cites_means_another_message():
    fold = committed("b1", 3, 4, summary=citing("b1", 1), last_number_then=4)
    session = full(fold, off("b1"), retired(1, 1), arrived(5, ref=1))

    with pytest.raises(Refused, match="m00001 has since been issued to another message"):
        when(session, lifecycle.reactivate(session, "b1"))


def test_a_block_is_not_reactivated_once_a_ref_that_it_covers_means_another_message():
    fold = committed("b1", 1, 2, last_number_then=4)
    session = full(fold, off("b1"), retired(1, 1, "truncated"), arrived(5, ref=1))

    with pytest.raises(Refused, match="m00001 has since been issued to another message"):
        when(session, lifecycle.reactivate(session, "b1"))


@pytest.mark.parametrize(
    ("cited", "last_number_then"),
    [
        pytest.param(2, 4, id="another ref was issued again"),
        pytest.param(1, 5, id="it was written about the new message"),
        pytest.param(9, 4, id="it cites a ref that was never issued"),
    ],
)
def test_a_block_whose_refs_mean_what_they_did_is_reactivated(cited, last_number_then):
    fold = committed("b1", 3, 4, summary=citing("b1", cited), last_number_then=last_number_then)
    session = full(retired(1, 1), arrived(5, ref=1), fold, off("b1"))

    events = when(session, lifecycle.reactivate(session, "b1"))

    assert events == [BlockReactivated(block=fold.block, manual=True)]


def test_only_the_latest_message_with_a_ref_owns_it():
    session = full(retired(1, 2), arrived(5, ref=1))

    owns = [ref_reuse.still_own_refs(session, [session.message(n)]) for n in (1, 2, 5)]

    assert owns == [False, True, True]


def test_the_capacity_cannot_change():
    session = full()
    ref_reuse.refuse_another_capacity(session, Profile(ref_capacity=4, cache_hints=2))

    with pytest.raises(Refused, match="its ref capacity cannot change"):
        ref_reuse.refuse_another_capacity(session, Profile(ref_capacity=5))
