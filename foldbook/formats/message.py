"""Reads a host's message into a body to store, and the facts that the rules need."""

import re
from typing import NamedTuple

from foldbook.domain.errors import InvalidInput, LimitExceeded
from foldbook.domain.refs import cited_in
from foldbook.domain.values import Kind, MessageFacts, Summary
from foldbook.formats import dialects
from foldbook.formats.body import Body, encoded
from foldbook.formats.dialects.base import Dialect
from foldbook.formats.fingerprint import fingerprint
from foldbook.formats.summaries import summarised_block
from foldbook.formats.text import plain_text
from foldbook.formats.tokens import TokenCounter, estimate_tokens

MAX_ID_LENGTH = 1024

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class ParsedMessage(NamedTuple):
    """A message that has been read but not yet recorded."""

    facts: MessageFacts
    body: Body
    dialect: Dialect
    summary_of: str | None  # the block that its heading names


def read(message: object, expected: Dialect) -> ParsedMessage:
    """Reads a message in the `expected` dialect, unless it shows itself to be in another."""
    body, value = encoded(message)
    if type(value) is not dict:
        raise InvalidInput(f"it is {type(message).__name__}, where a JSON object belongs")
    dialect = dialects.recognise(value, expected)
    role = dialect.role(value)
    if not role or type(value.get("role", "")) is not str:
        raise InvalidInput('it has no "role"')
    parts = dialect.parts(value)
    calls, answers = [], []
    output: Kind | None = "result"  # for as long as it holds nothing but tool output
    for kind, _, call_id, tool in parts:
        if kind == "result" or kind == "failure":
            answers.append(name(call_id))
            output = output and ("failure" if kind == "failure" else output)
        elif kind != "media":
            output = None
            if kind == "call":
                calls.append((name(call_id), name(tool)))
    host_id = value.get("id")
    facts = MessageFacts(
        name(role),
        estimate_tokens(parts),
        fingerprint(value),
        body.digest,
        output if answers and output else dialect.reply_kind(parts) if role == "assistant" else "",
        tuple(calls),
        tuple(answers),
        name(host_id) if host_id and type(host_id) is str else None,
    )
    is_text = parts and parts[0].kind == "text" and not calls
    return ParsedMessage(facts, body, dialect, summarised_block(parts[0].text) if is_text else None)


def read_at(place: str, message: object, expected: Dialect) -> ParsedMessage:
    """Like `read`, with the message's place in any error."""
    try:
        return read(message, expected)
    except InvalidInput as error:
        raise type(error)(f"{place} cannot be recorded: {error}.") from None


def name(text: str) -> str:
    """An id from a host, in a form that both databases can store."""
    if len(text) > MAX_ID_LENGTH:
        raise LimitExceeded(f"it has an id longer than {MAX_ID_LENGTH} characters")
    return text if text.isprintable() else _UNSTORABLE.sub(lambda m: ascii(m[0])[1:-1], text)


def counted(parsed: ParsedMessage, counter: TokenCounter | None) -> MessageFacts:
    if counter is None:
        return parsed.facts
    tokens = counter(parsed.body.value())
    if not isinstance(tokens, int) or not 0 <= tokens < 2**40:
        raise InvalidInput(f"count_tokens gave {tokens!r:.40}, where a number of tokens belongs.")
    return parsed.facts._replace(tokens=int(tokens))


def as_summary(parsed: ParsedMessage, counter: TokenCounter | None = None) -> Summary:
    facts = counted(parsed, counter)
    return Summary(
        body=parsed.body.digest,
        role=facts.role,
        tokens=facts.tokens,
        fingerprint=facts.fingerprint,
        cites=cited_in(plain_text(parsed.body.value(), parsed.dialect)),
    )
