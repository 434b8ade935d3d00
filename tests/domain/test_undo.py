"""What `undo` picks, the event that compensates it, and what stands in its way."""

import pytest

from foldbook.domain import undo
from foldbook.domain.errors import Refused
from foldbook.domain.events import (
    IMPORT_ACTOR,
    BlockReactivated,
    MessagesPinned,
    MessagesRestored,
    MessagesUnpinned,
    OrphansExcluded,
    SessionForked,
)
from tests.domain.given import block, committed, given, recorded, when
from tests.domain.past import arrived, off, retired

# Version 1 starts the session and version 2 records its messages, so these begin at version 3.
B1 = block("b1", 1, 2)
FOLD = committed("b1", 1, 2)
PIN = MessagesPinned(places=((1, 2),))
UNPIN = MessagesUnpinned(places=((1, 2),))


def after(*events, **profile):
    return given(recorded("abcd"), *events, **profile)


def undoing(session, version):
    log = session.index.log
    return when(session, undo.undo(session, log[version - 1], log[version:]))


def last_deliberate(session):
    return undo.last_deliberate(session, reversed(session.index.log))


@pytest.mark.parametrize(
    ("event", "is_deliberate"),
    [
        (retired(1, 1), True),
        (retired(1, 1, "rewound"), False),
        (off("b1"), True),
        (off("b1", "edited"), False),
        (BlockReactivated(block=B1, manual=True), True),
        (BlockReactivated(block=B1), False),
        (FOLD, True),
        (committed("b1", 1, 2, adopted=True, hides=False), True),
        (committed("b1", 1, 2, adopted=True), False),
        (committed("b1", 1, 2, origin=None), False),
        (OrphansExcluded(findings=()), True),
        (PIN, True),
        (UNPIN, True),
        (recorded("a"), False),
    ],
)
def test_which_events_somebody_chose(event, is_deliberate):
    assert undo.is_deliberate(event) == is_deliberate


def test_repeated_undos_go_further_back_and_never_redo():
    session = after(PIN, committed("b1", 3, 4), arrived(5))

    for version in (4, 3):
        assert last_deliberate(session) == version
        undoing(session, version)

    with pytest.raises(Refused, match="nothing to undo"):
        last_deliberate(session)


def test_what_a_parent_did_is_not_picked_in_its_fork():
    session = after(FOLD, SessionForked(parent="parent", fork_point=3))

    with pytest.raises(Refused, match="nothing to undo"):
        last_deliberate(session)


def test_what_an_import_did_is_passed_over():
    session = after(PIN, retired(4, 4))
    session.index.log[-1] = session.index.log[-1]._replace(actor=f"{IMPORT_ACTOR}codex")

    assert last_deliberate(session) == 3


@pytest.mark.parametrize(
    ("past", "version", "compensation"),
    [
        ([FOLD], 3, off("b1", undoes=3)),
        ([FOLD, off("b1")], 4, BlockReactivated(block=B1, manual=True, undoes=4)),
        ([FOLD, off("b1"), BlockReactivated(block=B1, manual=True)], 5, off("b1", undoes=5)),
        ([retired(3, 4), arrived(5)], 3, MessagesRestored(places=((3, 4),), undoes=3)),
        ([retired(3, 4, "rewound")], 3, MessagesRestored(places=((3, 4),), undoes=3)),
        (
            [PIN, MessagesUnpinned(places=((1, 1),))],
            3,
            MessagesUnpinned(places=((2, 2),), undoes=3),
        ),
        (
            [PIN, UNPIN, MessagesPinned(places=((1, 1),))],
            4,
            MessagesPinned(places=((2, 2),), undoes=4),
        ),
    ],
)
def test_the_compensating_event(past, version, compensation):
    assert undoing(after(*past), version) == [compensation]


def test_undoing_a_retirement_brings_back_the_block_that_it_ended():
    session = after(FOLD, retired(2, 2), off("b1", "edited"))

    assert undoing(session, 4) == [
        MessagesRestored(places=((2, 2),), undoes=4),
        BlockReactivated(block=B1),
    ]


def test_undoing_a_retirement_ends_a_block_that_was_written_without_the_message():
    session = after(retired(2, 2), committed("b1", 1, 3, covers=((1, 1), (3, 3))))

    assert undoing(session, 3)[1:] == [off("b1", "edited")]


def test_a_version_is_undone_only_once():
    session = after(FOLD)
    undoing(session, 3)

    with pytest.raises(Refused, match="version 3 was already undone, at version 4"):
        undoing(session, 3)


BACK = MessagesRestored(places=((3, 4),))
ABOVE = committed("b2", 1, 3, children=("b1",))


@pytest.mark.parametrize(
    ("past", "version", "why"),
    [
        ([], 2, "it is not a sweep, fold"),
        ([FOLD, off("b1")], 3, "later events have reversed it"),
        ([PIN, UNPIN], 3, "later events have reversed it"),
        ([PIN, UNPIN, PIN], 4, "later events have reversed it"),
        ([retired(3, 4), BACK], 3, "later events have reversed it"),
        ([FOLD, ABOVE], 3, "b2 is built on b1"),
        ([FOLD, ABOVE, off("b2", "source")], 3, "another block is built on b1"),
        ([PIN, UNPIN, FOLD], 4, "b1 has folded what it unpinned"),
        ([retired(3, 4, "rewound"), arrived(5), arrived(6)], 3, ".* another way at version 4"),
        ([retired(2, 4), BACK], 3, "some of its messages have come back"),
        ([retired(3, 4), BACK, retired(3, 4)], 3, "its messages were retired again at version 5"),
    ],
)
def test_a_refusal_says_what_is_in_the_way(past, version, why):
    with pytest.raises(Refused, match=f"version {version} cannot be undone: {why}"):
        undoing(after(*past), version)


def test_a_message_that_has_lost_its_ref_is_not_restored():
    session = after(retired(1, 1), arrived(5, ref=1), ref_capacity=4)

    with pytest.raises(Refused, match="its refs have been issued to other messages"):
        undoing(session, 3)
