"""What an SDK would send is what is stored."""

import pytest
from anthropic.types import Message, ParsedTextBlock
from openai.types.chat import ChatCompletion
from openai.types.responses import ResponseFunctionToolCall

from foldbook import InvalidInput
from tests.support.shapes import item, result, text, use
from tests.support.talk import assistant, user

BASE64 = "iVBORw0KGgo" * 50_000


def test_fields_that_the_sdk_leaves_out_are_left_out(session):
    block = ParsedTextBlock[dict](type="text", text="{}", parsed_output={})

    assert session.append([assistant([block])]).messages == [assistant([text("{}")])]


def test_a_field_is_stored_under_its_name_on_the_wire(session):
    sent = item("function_call", "c1", name="read", arguments="{}", **{"async": True})

    assert session.append([ResponseFunctionToolCall(**sent)]).messages == [sent]


def test_a_whole_response_stands_for_its_message(ledger):
    usage = {"input_tokens": 1, "output_tokens": 1}
    claude = Message.construct(type="message", id="msg", usage=usage, **assistant([text("Hi.")]))
    choice = {"index": 0, "finish_reason": "stop", "message": assistant("Hi.")}

    assert ledger.session("a").append([claude]).messages == [assistant([text("Hi.")])]
    assert ledger.session("b").append([ChatCompletion.construct(choices=[choice])]).messages == [
        assistant("Hi.")
    ]


def test_an_item_reference_needs_no_type(session):
    assert session.append([user("go"), {"id": "msg_1"}]).messages[1] == {"id": "msg_1"}


@pytest.mark.parametrize(
    "messages",
    [
        [
            assistant(
                [
                    use("c1", "server_tool_use"),
                    result(
                        "c1",
                        {"content": {"type": "document", "source": {"data": BASE64}}},
                        "web_fetch_tool_result",
                    ),
                ]
            )
        ],
        [item("video_read_call_output", "c1", output={"frames": [f"data:a/b;base64,{BASE64}"]})],
        [{"type": "image_generation_call", "id": "ig_1", "result": BASE64}],
    ],
    ids=["a fetched document", "a frame of video", "a generated image"],
)
def test_media_counts_as_media_at_any_depth(session, messages):
    assert 1000 < session.append(messages).tokens < 1100


@pytest.mark.parametrize(
    ("message", "name"),
    [
        (user([{"text": "Hi."}]), "Bedrock's Converse"),
        ({"role": "model", "parts": [{"text": "Hi."}]}, "Gemini"),
        (assistant([{"type": "tool-call", "toolCallId": "c1"}]), "Vercel AI SDK"),
        ({"id": "resp_1", "object": "response", "output": []}, "Pass its `output`"),
    ],
)
def test_a_shape_that_is_not_understood_is_refused_by_name(session, message, name):
    with pytest.raises(InvalidInput, match=name):
        session.append([user("go"), message])

    assert session.view().messages == []
