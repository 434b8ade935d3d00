"""Each dialect, against the types of the official SDKs."""

import json
from collections.abc import Iterator

import pytest
from anthropic.types import MessageParam, TextBlock, ToolParam, ToolUseBlock
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionMessageParam, ChatCompletionToolParam
from openai.types.responses import FunctionToolParam, ResponseInputItemParam
from pydantic import TypeAdapter

from foldbook import Ledger
from foldbook.formats.fingerprint import fingerprint
from tests.support.talk import SYSTEM, assistant, exchange, pairing_fault, refs, user

PNG = "iVBORw0KGgo" * 5000
MESSAGE_TYPES = {
    "openai-chat": TypeAdapter(ChatCompletionMessageParam),
    "anthropic": TypeAdapter(MessageParam),
    "openai-responses": TypeAdapter(ResponseInputItemParam),
}
TOOL_TYPES = {
    "openai-chat": ChatCompletionToolParam,
    "anthropic": ToolParam,
    "openai-responses": FunctionToolParam,
}
IMAGES = {
    "openai-chat": {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}},
    "anthropic": {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": PNG},
    },
    "openai-responses": {
        "type": "input_image",
        "detail": "auto",
        "image_url": f"data:image/png;base64,{PNG}",
    },
}
OUTPUT = {
    "type": "message",
    "id": "msg_1",
    "role": "assistant",
    "status": "completed",
    "content": [{"type": "output_text", "text": "Done.", "annotations": []}],
}

each_dialect = pytest.mark.parametrize("dialect", MESSAGE_TYPES)
any_text = st.text(st.characters(exclude_categories=["Cs"])) | st.just("half an emoji \ud83d \0")
any_json = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=8,
)


def conversation(dialect):
    head = [] if dialect == "anthropic" else [SYSTEM]
    reply = OUTPUT if dialect == "openai-responses" else assistant("Done.")
    talk = [user([IMAGES[dialect]]), *exchange(dialect, "c1", "c2"), reply, user("More.")]
    return [*head, *talk, *exchange(dialect, "c3")]


def consume(value):
    """The SDKs declare lists as iterables, which pydantic checks only as they are read."""
    if isinstance(value, dict | list | Iterator):
        for inner in value.values() if isinstance(value, dict) else value:
            consume(inner)


@each_dialect
def test_after_any_fold_the_view_is_a_request_that_the_api_accepts(ledger, dialect):
    history = conversation(dialect)
    numbers = range(2, len(history) + 1)
    for start, end in ((a, b) for a in numbers for b in numbers if a <= b):
        session = ledger.session(f"{start} to {end}")
        session.sync(history)
        session.fold(f"m{start}", f"m{end}", "Summary.")
        for labels in (False, True):
            messages = session.view(labels=labels).messages
            assert pairing_fault(messages) is None
            assert messages[0]["role"] in ("system", "user")
            for message in messages:
                consume(MESSAGE_TYPES[dialect].validate_python(message))
        assert session.dialect == dialect


@each_dialect
def test_labels_show_each_ref_and_leave_arguments_and_reasoning_alone(session, dialect):
    history = conversation(dialect)
    plain = session.sync(history)
    labelled = session.view(labels=True).messages

    for ref, before, after in zip(refs(plain), history, labelled, strict=True):
        if before.get("type") in ("reasoning", "function_call"):
            assert after == before
            continue
        assert json.dumps(after).count(f"[ref:{ref}]") == 1
        assert after.get("tool_calls") == before.get("tool_calls")
        if (
            dialect == "anthropic"
            and before["role"] == "assistant"
            and before != assistant("Done.")
        ):
            assert [after["content"][0], *after["content"][2:]] == before["content"]
    assert session.sync(labelled).version == plain.version


@each_dialect
def test_tool_definitions_fit_the_sdk(session, dialect):
    definitions = session.tools(dialect)

    assert TypeAdapter(list[TOOL_TYPES[dialect]]).validate_python(definitions) == definitions


@each_dialect
def test_an_image_counts_as_an_image_and_not_as_its_base64(session, dialect):
    assert session.append([user([IMAGES[dialect]])]).tokens == 1004


def test_chinese_counts_a_token_a_character_and_english_a_quarter(session):
    entries = session.append([user("世界" * 50), user("word" * 25)]).entries

    assert [entry.tokens for entry in entries] == [104, 29]


def test_an_sdks_own_objects_are_taken_as_json(session):
    blocks = [
        TextBlock(type="text", text="Hi"),
        ToolUseBlock(type="tool_use", id="c", name="n", input={}),
    ]
    history = [user("go"), assistant(blocks)]

    view = session.sync(history)

    assert view.messages[1]["content"][1] == {
        "type": "tool_use",
        "id": "c",
        "name": "n",
        "input": {},
    }
    assert session.sync(history).version == view.version


@given(
    st.lists(
        st.fixed_dictionaries({"role": st.just("user"), "content": any_json, "extra": any_json}),
        max_size=3,
    )
)
def test_any_message_comes_back_exactly_as_given(tmp_path_factory, messages):
    path = tmp_path_factory.mktemp("ledger") / "ledger.db"
    with Ledger(path) as ledger:
        ledger.session("s").append(messages)

    with Ledger(path) as ledger:
        assert json.dumps(ledger.session("s").view(labels=False).messages) == json.dumps(messages)


def test_fingerprints_never_change_because_ledgers_hold_them():
    messages = [user("hello"), *exchange("openai-chat", "c1"), *exchange("anthropic", "c1")]

    assert list(map(fingerprint, messages)) == [
        "j1cA+pJynFMZ",
        "NQDRhBwKQgY0",
        "03cT7sNaTiAc",
        "3dPd0G8n6Sun",
        "ziF6qJRchW3w",
    ]
