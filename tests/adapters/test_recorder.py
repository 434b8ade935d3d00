"""What the adapters share."""

import pytest

from foldbook import InvalidInput
from foldbook.adapter import Recorder
from tests.support.talk import user


@pytest.fixture
def recorder(ledger):
    return Recorder(ledger, "anthropic", None, None)


def test_a_request_is_recorded_though_its_reply_is_refused(recorder):
    call = recorder.begin("s", [user("Hello.")])

    with pytest.raises(InvalidInput):
        call.record(None, "big", [42])

    assert [request.model for request in call.session.requests()] == ["big"]
    assert call.session.view().messages == [user("Hello.")]


def test_a_session_that_was_removed_starts_again_with_its_settings(ledger, recorder):
    settings = {"metadata": {"thread_id": "t"}}
    recorder.begin("s", [user("Hello.")], settings=settings)
    ledger.remove("s")

    call = recorder.begin("s", [user("Again.")], settings=settings)

    assert call.shown() == [user("Again.")]
    assert [info.metadata for info in ledger.sessions()] == [{"thread_id": "t"}]


def test_new_settings_reach_a_session_that_is_open(ledger, recorder):
    for thread in ("t", "u"):
        recorder.begin("s", [user("Hello.")], settings={"metadata": {"thread_id": thread}})

    assert [info.metadata for info in ledger.sessions()] == [{"thread_id": "u"}]
