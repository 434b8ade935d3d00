"""Every type of block and item in the installed SDKs has been given a treatment."""

import re
from pathlib import Path
from typing import Annotated, Literal, get_args, get_origin, get_type_hints

import pytest
from anthropic import types as anthropic
from anthropic.types import beta as anthropic_beta
from anthropic.types import tool_result_block_param
from anthropic.types.beta import beta_system_message_param, beta_tool_result_block_param
from openai.types import beta as openai_beta
from openai.types import chat, responses
from openai.types.chat import chat_completion_assistant_message_param
from openai.types.responses import response_function_call_output_item_param

from foldbook.formats.dialects import named

UNIONS = {
    "anthropic": [
        anthropic.ContentBlock,
        anthropic.ContentBlockParam,
        anthropic_beta.BetaContentBlock,
        anthropic_beta.BetaContentBlockParam,
        tool_result_block_param.Content,
        beta_tool_result_block_param.Content,
        beta_system_message_param.ContentBlock,
    ],
    "openai-responses": [
        responses.ResponseInputItemParam,
        responses.ResponseOutputItem,
        responses.ResponseItem,
        responses.ResponseInputContentParam,
        response_function_call_output_item_param.ResponseFunctionCallOutputItemParam,
        openai_beta.BetaResponseInputItemParam,
        openai_beta.BetaResponseOutputItem,
        openai_beta.BetaResponseInputContentParam,
    ],
    "openai-chat": [
        chat.ChatCompletionContentPartParam,
        chat.ChatCompletionMessageToolCallUnionParam,
        chat_completion_assistant_message_param.ContentArrayOfContentPart,
    ],
}


def type_names(hint):
    """The values that `type` takes in the members of a union."""
    if get_origin(hint) is Literal:
        return set(get_args(hint))
    if get_origin(hint) is Annotated:
        return type_names(get_args(hint)[0])
    if get_args(hint):
        return set().union(*map(type_names, get_args(hint)))
    if hint is type(None):
        return set()
    if hasattr(hint, "model_fields"):
        return type_names(hint.model_fields["type"].annotation)
    return type_names(get_type_hints(hint)["type"])


@pytest.mark.parametrize("dialect", UNIONS)
def test_every_type_has_a_treatment(dialect):
    names = [type_names(union) for union in UNIONS[dialect]]

    assert all(names)
    assert set().union(*names) - named(dialect).treatments.keys() == set()


@pytest.mark.parametrize("dialect", UNIONS)
def test_the_manual_states_each_treatment(dialect):
    manual = (Path(__file__).parents[2] / "docs/model-apis.md").read_text()
    rows = re.findall(rf"^\| {dialect} \| (\w+) \| (.*) \|$", manual, re.MULTILINE)

    stated = {name: kind for kind, names in rows for name in re.findall(r"`(\w+)`", names)}

    assert stated == named(dialect).treatments
