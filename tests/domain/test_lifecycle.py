"""When a block ends, what takes its place, and when it may come back."""

import pytest

from foldbook.domain.blocks import lifecycle
from foldbook.domain.blocks.lifecycle import Change
from foldbook.domain.errors import Refused
from foldbook.domain.events import (
    BlockCommitted,
    BlockReactivated,
    MessagesPinned,
    MessagesRestored,
)
from tests.domain.given import block, committed, given, recorded, when
from tests.domain.past import arrived, off, retired

B1, B2 = block("b1", 1, 2), block("b2", 3, 4)
B3 = block("b3", 1, 4, tier=2, children=("b1", "b2"))
B4 = block("b4", 1, 4, tier=3, children=("b3",))
ADOPTED = block("b1", 2, 2, covers=(), hides=False, adopted=True, origin="other")
WAITING = block("b1", 1, 2, open_calls=("c1",))
IMPORTED = block("b1", 1, 2, origin=None)


def folded(*blocks, then=()):
    """Five messages, these blocks, and the events that came after them."""
    return given(recorded("abcde"), *(BlockCommitted(block=each) for each in blocks), *then)


# Switching off by hand


def test_the_children_of_a_deactivated_block_return():
    session = folded(B1, B2, B3)

    assert when(session, lifecycle.deactivate(session, "b3")) == [off("b3", returns=(B1, B2))]


def test_blocks_return_one_level_at_a_time():
    session = folded(B1, B2, B3, B4)

    assert when(session, lifecycle.deactivate(session, "b4")) == [off("b4", returns=(B3,))]


def test_deactivating_a_distilled_block_keeps_it_off_when_its_parent_goes():
    session = folded(B1, B2, B3, B4)

    assert when(session, lifecycle.deactivate(session, "b3")) == [off("b3")]
    assert when(session, lifecycle.deactivate(session, "b4")) == [off("b4", returns=(B1, B2))]


def test_a_child_that_is_active_already_does_not_return_twice():
    session = folded(B1, B2, B3, then=[BlockReactivated(block=B1)])

    assert when(session, lifecycle.deactivate(session, "b3")) == [off("b3", returns=(B2,))]


def test_a_child_whose_messages_were_all_truncated_is_detached():
    session = folded(B1, B2, B3, then=[retired(1, 2, "truncated")])

    events = when(session, lifecycle.deactivate(session, "b3"))

    assert events == [off("b3", returns=(B2,)), off("b1", "detached")]


def test_an_imported_child_returns_without_its_messages():
    session = folded(IMPORTED, B2, B3, then=[retired(1, 2, "truncated")])

    events = when(session, lifecycle.deactivate(session, "b3"))

    assert events == [off("b3", returns=(IMPORTED, B2))]


def test_a_child_that_hides_nothing_always_returns():
    session = folded(ADOPTED, B2, B3)

    assert when(session, lifecycle.deactivate(session, "b3")) == [off("b3", returns=(ADOPTED, B2))]


# The conversation changes


def test_an_edit_ends_the_blocks_above_it_and_brings_back_their_sound_children():
    session = folded(B1, B2, B3, B4, then=[retired(3, 3)])

    events = when(session, lifecycle.settle(session, Change(taken_back=((3, 3),))))

    assert events == [off("b4", "edited", returns=(B1,)), off("b3", "edited"), off("b2", "edited")]


def test_an_imported_child_whose_messages_are_taken_back_is_detached():
    session = folded(IMPORTED, B2, B3, then=[retired(1, 2)])

    events = when(session, lifecycle.settle(session, Change(taken_back=((1, 2),))))

    assert events == [off("b3", "edited", returns=(B2,)), off("b1", "detached")]


def test_an_insertion_spoils_only_the_child_that_it_stands_in():
    session = folded(B1, B2, B3, then=[arrived(6, before=2)])

    events = when(session, lifecycle.settle(session, Change(arrived=((6, 6),))))

    assert events == [off("b3", "edited", returns=(B2,)), off("b1", "edited")]


def test_an_inserted_system_message_spoils_nothing():
    session = folded(B1, then=[arrived(6, before=2, role="system")])

    assert when(session, lifecycle.settle(session, Change(arrived=((6, 6),)))) == []


def test_a_late_result_ends_the_blocks_that_hide_its_call():
    session = folded(WAITING, B2, B3.model_copy(update={"open_calls": ("c1",)}))

    assert when(session, lifecycle.settle(session, Change(needed=((9, 9),)))) == []
    events = when(session, lifecycle.settle(session, Change(needed=((2, 2),))))

    assert events == [off("b3", "edited", returns=(B2,)), off("b1", "edited")]


def test_an_import_does_not_end_its_own_blocks():
    session = folded(IMPORTED, B2, then=[retired(2, 3)])

    decision = lifecycle.settle(session, Change(taken_back=((2, 3),)), imports_too=False)

    assert when(session, decision) == [off("b2", "edited")]


def test_an_import_does_not_bring_back_its_own_blocks():
    session = folded(IMPORTED, B2, then=[off("b1", "edited"), off("b2", "edited")])

    decision = lifecycle.settle(session, Change(), may_return=("edited",), imports_too=False)

    assert when(session, decision) == [BlockReactivated(block=B2)]


def test_a_block_returns_unasked_only_if_it_is_whole():
    session = folded(B1, then=[off("b1", "edited"), retired(1, 1, "truncated")])

    assert when(session, lifecycle.settle(session, Change(), may_return=("edited",))) == []


def test_an_adopted_block_leaves_and_returns_with_the_whole_conversation():
    session = folded(ADOPTED, B2)

    def restore(first, last):
        when(session, [MessagesRestored(places=((first, last),))])
        return when(session, lifecycle.settle(session, Change(), may_return=("detached",)))

    events = when(session, lifecycle.detach_loose_blocks(session, ((1, 5),)))
    when(session, [retired(1, 5), off("b2")])

    assert events == [off("b1", "detached", left_with=((1, 5),))]
    assert restore(1, 4) == []
    assert restore(5, 5) == [BlockReactivated(block=ADOPTED)]


# Switching on by hand


def test_an_active_block_is_not_reactivated():
    session = folded(B1)

    assert when(session, lifecycle.reactivate(session, "b1")) == []


def test_a_reactivated_block_absorbs_the_active_blocks_beneath_it_at_any_depth():
    session = folded(B1, B2, B3, B4, then=[off("b3"), off("b4", returns=(B1, B2))])

    events = when(session, lifecycle.reactivate(session, "b4"))

    assert events == [BlockReactivated(block=B4, absorbs=("b2", "b1"), manual=True)]


@pytest.mark.parametrize(
    ("subject", "since"),
    [
        pytest.param(B1, [retired(1, 1, "truncated")], id="partly truncated"),
        pytest.param(IMPORTED, [retired(1, 2)], id="an import without its messages"),
        pytest.param(IMPORTED, [MessagesPinned(places=((1, 1),))], id="an import over a pin"),
        pytest.param(
            B1,
            [MessagesPinned(places=((1, 1),)), retired(1, 1, "truncated")],
            id="its pinned message has left",
        ),
        pytest.param(WAITING, [arrived(6, answers=("c2",))], id="another call is answered"),
        pytest.param(ADOPTED, [committed("b2", 1, 3)], id="it hides nothing"),
    ],
)
def test_what_is_no_obstacle_to_reactivation(subject, since):
    session = folded(subject, then=[off("b1"), *since])

    events = when(session, lifecycle.reactivate(session, "b1"))

    assert events == [BlockReactivated(block=subject, manual=True)]


@pytest.mark.parametrize(
    ("subject", "since", "obstacle"),
    [
        (B1, retired(2, 2, "removed"), "m00002 has left the conversation"),
        (B1, retired(1, 2, "truncated"), "m00001 has left the conversation"),
        (B1, arrived(6, before=2), "m00006 now stands inside its range"),
        (B1, MessagesPinned(places=((2, 2),)), "m00002 is protected"),
        (ADOPTED, committed("b2", 1, 3, children=("b1",)), "b2 is in its way"),
    ],
)
def test_a_refused_reactivation_names_its_obstacle(subject, since, obstacle):
    session = folded(subject, then=[off("b1"), since])

    with pytest.raises(Refused, match=f"b1 cannot be reactivated: {obstacle}"):
        when(session, lifecycle.reactivate(session, "b1"))
