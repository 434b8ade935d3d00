"""Requests of an embedded session."""

import asyncio
import logging

import pytest
from anthropic.types import Usage as AnthropicUsage
from openai.types import CompletionUsage
from openai.types.responses import ResponseUsage

from foldbook import AsyncSession, InvalidInput
from tests.support.talk import assistant, chat, user


@pytest.mark.parametrize(
    "usage",
    [
        AnthropicUsage(
            input_tokens=5,
            cache_read_input_tokens=900,
            cache_creation_input_tokens=95,
            output_tokens=20,
        ),
        CompletionUsage.construct(
            prompt_tokens=1000, completion_tokens=20, prompt_tokens_details={"cached_tokens": 900}
        ),
        ResponseUsage.construct(
            input_tokens=1000, output_tokens=20, input_tokens_details={"cached_tokens": 900}
        ),
    ],
    ids=["anthropic", "openai-chat", "openai-responses"],
)
def test_input_includes_what_was_cached_whichever_sdk_counted(session, usage):
    recorded = session.record_request(session.append(chat(1)), usage=usage, model="big")

    assert (recorded.input_tokens, recorded.cached_tokens, recorded.output_tokens) == (
        1000,
        900,
        20,
    )
    assert session.requests() == [recorded]


def test_a_request_is_the_view_that_was_sent_whatever_came_later(stored):
    session = stored.session("s", dialect="anthropic")
    view = session.sync(chat(3), labels=True, system="Be brief.")
    session.append([assistant("reply")])

    session.record_request(view, tools=session.tools())
    session.fold("m1", "m2", "Summary.")

    request = session.request(1)
    assert (request.messages, request.entries) == (view.messages, view.entries)
    assert (request.system, request.tools, request.exact) == ("Be brief.", session.tools(), True)


def test_what_the_host_changed_in_the_messages_is_recorded_too(session):
    view = session.append(chat(3))
    view.messages.append(user("A reminder."))

    session.record_request(view)

    request = session.request(1)
    assert (request.messages, session.view().messages) == (view.messages, chat(3))
    assert [(entry.ref, entry.speaker) for entry in request.entries[2:]] == [
        ("m00003", "user"),
        ("", "host"),
    ]


def test_fold_to_goes_by_what_the_provider_counted(session):
    view = session.append([*chat(20, "word " * 40), user("go")])
    assert session.fold_to(2000, lambda messages: "Summary.").version == view.version

    session.record_request(view, usage={"input_tokens": 2100})

    assert session.view().context_tokens == 2100
    assert session.fold_to(2000, lambda messages: "Summary.").context_tokens <= 2000


def test_undo_passes_over_a_request(session):
    session.append(chat(4))
    session.fold("m1", "m2", "Summary.")
    session.record_request(session.view())

    session.undo()

    assert (session.view().messages, len(session.requests())) == (chat(4), 1)


def test_a_fork_has_its_parents_requests_unless_it_is_cut(session):
    session.record_request(session.append(chat(3)))

    assert session.fork("whole").request(1).messages == chat(3)
    assert session.fork("cut", "m1").requests() == []


def test_a_wrong_request_is_refused_by_name(ledger, session):
    view = session.append(chat(1))

    with pytest.raises(InvalidInput, match="view of session other"):
        session.record_request(ledger.session("other").view())
    with pytest.raises(InvalidInput, match="has neither"):
        session.record_request(view, usage={"tokens": 5})
    with pytest.raises(InvalidInput, match="input_tokens is -1"):
        session.record_request(view, usage={"input_tokens": -1})
    with pytest.raises(InvalidInput, match="has no recorded requests"):
        session.request(1)


def test_a_request_does_not_store_an_erased_message_again(ledger, session):
    history = [user("the plover is the password"), assistant("Noted.")]
    session.append(history)
    ledger.redact_ref("s", "m1", fix=True)
    view = session.view()
    view.messages[:] = history

    session.record_request(view)

    assert session.request(1).messages == session.view().messages
    assert ledger.redact("plover").bodies == 0


def test_a_reply_is_recorded_as_by_append_but_in_the_commit_of_its_request(stored, caplog):
    apart, together = stored.session("apart"), stored.session("together")
    views = [session.append([user("Hello.")]) for session in (apart, together)]
    usage, reply = {"input_tokens": 40, "output_tokens": 2}, [assistant("Hi.")]
    apart.record_request(views[0], usage=usage)
    apart.append(reply)

    with caplog.at_level(logging.DEBUG, "foldbook"):
        recorded = together.record_request(views[1], usage=usage, reply=reply)

    assert caplog.text.count("is at version") == 1
    assert together.requests() == [recorded]
    assert together.request(1).messages == [user("Hello.")]
    assert together.view().messages == [user("Hello."), *reply]
    assert together.view().context_tokens == apart.view().context_tokens
    assert [step.kind for step in together.replay()] == [step.kind for step in apart.replay()]


def test_a_request_is_not_recorded_if_its_reply_is_refused(stored):
    session = stored.session("s", dialect="anthropic")
    view = session.append([user("Hello.")])
    of_another_api = {"type": "function_call", "call_id": "c", "name": "ls", "arguments": "{}"}

    for reply in ([of_another_api], [42], "Hi."):
        with pytest.raises(InvalidInput):
            session.record_request(view, reply=reply)

    assert (session.version, session.requests()) == (view.version, [])


def test_a_request_and_its_reply_can_be_awaited(session):
    view = session.append([user("Hello.")])

    recorded = asyncio.run(AsyncSession(session).record_request(view, reply=[assistant("Hi.")]))

    assert session.requests() == [recorded]
    assert session.view().messages == [user("Hello."), assistant("Hi.")]
