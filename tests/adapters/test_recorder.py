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


def said(text):
    return {"role": "assistant", "content": text}


def steps(count):
    for n in range(count):
        yield {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": f"c{n}", "name": "read", "input": {}}],
        }
        yield {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": f"c{n}", "content": "Hay. " * 80}],
        }


def budgeted(ledger, summarize=lambda excerpt: "Hay."):
    return Recorder(ledger, "anthropic", 1000, summarize)


@pytest.mark.parametrize("paste", [[], [user("Paste. " * 900)]], ids=["alone", "with a paste"])
def test_a_task_of_several_prompts_outlasts_every_fold(ledger, paste):
    task, file, recorder = user("Fix it. " * 40), user("The file: a.py"), budgeted(ledger)

    for count in (0, 10, 20):
        call = recorder.begin("s", [task, *paste, file, *steps(count)])

        assert task in call.shown()
        assert file in call.shown()
        assert not call.is_over_budget


def test_a_history_of_nothing_but_prompts_is_folded(ledger):
    call = budgeted(ledger).begin("s", [user(f"Note {n}. " * 40) for n in range(40)])

    assert not call.is_over_budget


@pytest.mark.parametrize(("images", "folds"), [(2, False), (0, True)])
def test_a_low_count_discounts_only_media(ledger, images, folds):
    image = {"type": "image", "source": {"type": "url", "url": "https://example.invalid/a"}}
    prompt = {"role": "user", "content": [{"type": "text", "text": "Look."}, *[image] * images]}
    recorder = budgeted(ledger)
    recorder.begin("s", [prompt]).record({"input_tokens": 1, "output_tokens": 1}, None)

    call = recorder.begin("s", [prompt, *steps(4 if images else 12)])

    assert bool(call.session.blocks()) == folds


def test_a_request_that_stays_over_budget_is_warned_of_once(ledger, caplog):
    recorder = budgeted(ledger)

    for _ in range(2):
        recorder.begin("s", [user("Secret. " * 900)])

    assert caplog.text.count("over its budget of 1000") == 1
    assert "Secret" not in caplog.text


@pytest.mark.parametrize(
    ("answer", "fault"),
    [("", "returned a blank"), (None, "returned None"), (said("Secret."), "of type dict")],
)
def test_a_useless_summariser_is_named_and_given_a_rest(ledger, caplog, answer, fault):
    asked = []
    recorder = budgeted(ledger, lambda excerpt: asked.append(excerpt) or answer)

    for count in range(12, 20):
        recorder.begin("s", [user("Go."), *steps(count)])

    assert len(asked) == 4
    assert fault in caplog.text
    assert "Secret" not in caplog.text
