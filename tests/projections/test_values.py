"""The live view, the ref map and the excluded-block filter, from events."""

from foldbook.domain.events import MessagesRecorded, MessagesRetired, OrphansExcluded
from foldbook.domain.refs import name_of
from foldbook.domain.values import Finding, Message
from foldbook.projections.exclusions import ExclusionFilter
from foldbook.projections.live_view import LiveView, LiveViewCache
from foldbook.projections.ref_map import RefMap
from tests.domain.given import committed, facts, given, recorded, when

SWEPT = OrphansExcluded(
    findings=(Finding(block="b2", verdict="foreign", covered=2, overlap=0, reason=""),),
    summary_copies={"b2": ((5, 5),)},
)
EVENTS = (
    recorded("abcde"),
    committed("b1", 2, 3),
    committed("b2", 0, 0, covers=(), hides=False),
    MessagesRetired(places=((4, 4),), cause="manual"),
    SWEPT,
)


def test_the_live_view_has_summaries_in_place_and_nothing_swept():
    view = LiveView.of(given(*EVENTS))

    assert (list(map(name_of, view.items)), view.tokens) == (["m00001", "b1"], 15)


def test_the_filter_has_swept_blocks_and_their_copies():
    assert ExclusionFilter.of(given(*EVENTS)) == ({"b2"}, ((5, 5),))


def test_the_ref_map_says_where_each_message_stands():
    session = given(*EVENTS)

    ref_map = RefMap.of(session)

    assert ref_map.in_use == ((1, 3),)
    assert ref_map.standings(session.all_messages()) == [
        ("live", None),
        ("folded", "b1"),
        ("folded", "b1"),
        ("retired", None),
        ("excluded", None),
    ]


def test_a_view_that_was_handed_out_does_not_change_with_its_session():
    session, cache = given(*EVENTS), LiveViewCache()
    before = cache.current(session)

    for event in when(session, [MessagesRecorded(messages=(Message(6, 6, 0, 0, *facts("f")),))]):
        cache.apply(event)

    assert (len(before.items), cache.current(session)) == (2, LiveView.of(session))
