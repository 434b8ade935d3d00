"""Message shapes: the three wire dialects, and those of the tools that Foldbook imports from."""

from foldbook.domain.errors import InvalidInput
from foldbook.formats.dialects.anthropic import Anthropic
from foldbook.formats.dialects.base import Dialect, Json
from foldbook.formats.dialects.billion_context import BillionContext
from foldbook.formats.dialects.gemini import Gemini
from foldbook.formats.dialects.langchain import LangChain
from foldbook.formats.dialects.openai_chat import OpenAIChat
from foldbook.formats.dialects.openai_responses import OpenAIResponses
from foldbook.formats.dialects.opencode import Opencode
from foldbook.formats.dialects.pi import Pi
from foldbook.formats.dialects.pydantic_ai import PydanticAI

__all__ = ["PLAIN", "WIRE", "Dialect", "Json", "named", "recognise"]

PLAIN = Dialect()
WIRE = (OpenAIChat(), Anthropic(), OpenAIResponses())
_OF_HOSTS = (BillionContext(), Gemini(), LangChain(), Opencode(), Pi(), PydanticAI())
_BY_NAME = {dialect.name: dialect for dialect in (*WIRE, *_OF_HOSTS)}


def named(name: str | None) -> Dialect:
    if name is None:
        return PLAIN
    if not isinstance(name, str) or name not in _BY_NAME:
        choices = ", ".join(dialect.name for dialect in WIRE)
        raise InvalidInput(f"there is no dialect {name!r}. Choose one of {choices}.")
    return _BY_NAME[name]


def recognise(message: Json, expected: Dialect) -> Dialect:
    """The wire dialect that alone has this shape. Plain text fits whichever is expected."""
    if not expected.claims(message):
        for dialect in WIRE:
            if dialect is not expected and dialect.claims(message):
                return dialect
    return expected
