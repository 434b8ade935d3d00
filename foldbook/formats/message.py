"""Reads a host's message into a body to store, and the facts that the rules need."""

import re
from typing import NamedTuple

from foldbook.domain.errors import InvalidInput
from foldbook.domain.refs import cited_in
from foldbook.domain.values import MessageFacts, Summary
from foldbook.formats import dialects
from foldbook.formats.body import Body, digest_of, encoded
from foldbook.formats.dialects import shapes
from foldbook.formats.dialects.base import Dialect, Json, Part
from foldbook.formats.fingerprint import fingerprint
from foldbook.formats.summaries import summarised_block
from foldbook.formats.text import plain_text
from foldbook.formats.tokens import TokenCounter, estimate_tokens

_LONGEST_ID = 1024
_KEPT_OF_AN_ID = 128
_TOOL_OUTPUT = ("result", "link", "media", "opaque")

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
    is_plain_text = len(value) == 2 and type(value.get("content")) is str and "role" in value
    dialect = expected
    if not is_plain_text and (expected is dialects.PLAIN or expected in dialects.WIRE):
        if (inner := shapes.message_in(value)) is not value:
            body, value = encoded(inner)
        shapes.refuse_other_apis(value)
        dialect = dialects.recognise(value, expected)
    role = dialect.role(value)
    if not role or type(value.get("role", "")) is not str:
        raise InvalidInput('it has no "role"')
    parts = dialect.parts(value)
    facts = _facts(value, body, name(role), parts, dialect, is_plain_text=is_plain_text)
    is_text = parts and parts[0].kind == "text" and not facts.calls
    return ParsedMessage(facts, body, dialect, summarised_block(parts[0].text) if is_text else None)


def _facts(
    message: Json,
    body: Body,
    role: str,
    parts: list[Part],
    dialect: Dialect,
    *,
    is_plain_text: bool,
) -> MessageFacts:
    tokens = estimate_tokens(parts)
    kind = dialect.reply_kind(message, parts) if role == "assistant" else ""
    if is_plain_text and parts[0].kind == "text":
        return MessageFacts(role, tokens, fingerprint(message), body.digest, kind)
    calls, answers = [], []
    still_open: dict[str, bool] = {}  # the last word on each call counts
    has_failed, is_only_output = False, role != "assistant"
    for part in parts:
        if part.kind == "call":
            calls.append((name(part.call_id), name(part.tool)))
        elif part.kind in ("result", "link"):
            answers.append(name(part.call_id))
            still_open[part.call_id] = part.stays_open
            has_failed = has_failed or part.failed
        if part.kind not in _TOOL_OUTPUT:
            is_only_output = False
    if answers and is_only_output:
        kind = "failure" if has_failed else "result"
    host_id = message.get("id")
    bare = dialect.without_signed_thinking(message) if role == "assistant" else None
    return MessageFacts(
        role,
        tokens,
        fingerprint(message),
        body.digest,
        kind,
        tuple(calls),
        tuple(answers),
        name(host_id) if host_id and type(host_id) is str else None,
        tuple(map(name, filter(still_open.get, still_open))),
        dialect.trait(message),
        tokens - estimate_tokens(dialect.parts(bare)) if bare else 0,
    )


def read_at(place: str, message: object, expected: Dialect) -> ParsedMessage:
    """Like `read`, with the message's place in any error."""
    try:
        return read(message, expected)
    except InvalidInput as error:
        raise type(error)(f"{place} cannot be recorded: {error}.") from None


def name(text: str) -> str:
    """An id from a host, in a form that both databases can store, and that keeps events small."""
    if len(text) > _LONGEST_ID:  # some hosts put a signature of thousands of characters in one
        text = f"{text[:_KEPT_OF_AN_ID]}…{digest_of(text.encode('utf-8', 'surrogatepass'))}"
    return text if text.isprintable() else _UNSTORABLE.sub(lambda m: ascii(m[0])[1:-1], text)


def counted(parsed: ParsedMessage, counter: TokenCounter | None) -> MessageFacts:
    if counter is None:
        return parsed.facts
    tokens = counter(parsed.body.value())
    if not isinstance(tokens, int) or not 0 <= tokens < 2**40:
        raise InvalidInput(f"count_tokens gave {tokens!r:.40}, where a number of tokens belongs.")
    facts = parsed.facts
    thinking_tokens = tokens * facts.thinking_tokens // facts.tokens  # the same share as estimated
    return facts._replace(tokens=int(tokens), thinking_tokens=thinking_tokens)


def as_summary(parsed: ParsedMessage, counter: TokenCounter | None = None) -> Summary:
    facts = counted(parsed, counter)
    return Summary(
        body=parsed.body.digest,
        role=facts.role,
        tokens=facts.tokens,
        fingerprint=facts.fingerprint,
        cites=cited_in(plain_text(parsed.body.value(), parsed.dialect)),
    )
