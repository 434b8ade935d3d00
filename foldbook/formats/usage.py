"""Reads what a provider counted, from the usage object of either SDK."""

from foldbook.domain.errors import InvalidInput
from foldbook.domain.values import Usage
from foldbook.formats.body import encoded
from foldbook.formats.dialects.base import Json, object_at

_MOST_TOKENS = 2**40


def usage_in(reported: object) -> Usage:
    if reported is None:
        return Usage()
    _, value = encoded(reported)
    if not isinstance(value, dict) or not value.keys() & {"input_tokens", "prompt_tokens"}:
        raise InvalidInput(
            "usage has `input_tokens` or `prompt_tokens`, as a response's has, and "
            f"{reported!r:.60} has neither."
        )
    if "prompt_tokens" in value:  # Chat Completions
        cached = _count(object_at(value, "prompt_tokens_details"), "cached_tokens")
        return Usage(_count(value, "prompt_tokens"), cached, _count(value, "completion_tokens"))
    total, output = _count(value, "input_tokens"), _count(value, "output_tokens")
    read = _count(value, "cache_read_input_tokens")
    written = _count(value, "cache_creation_input_tokens")
    if read is None and written is None:  # Responses, whose total has the cached tokens in it
        return Usage(
            total, _count(object_at(value, "input_tokens_details"), "cached_tokens"), output
        )
    return Usage((total or 0) + (read or 0) + (written or 0), read, output)


def storable(usage: Usage) -> Usage:
    """Without any figure of a source's that cannot be right."""
    counts = [n if type(n) is int and 0 <= n < _MOST_TOKENS else None for n in usage[:3]]
    cost = usage.cost
    is_a_cost = isinstance(cost, int | float) and 0 <= cost < _MOST_TOKENS
    return Usage(counts[0], counts[1], counts[2], float(cost or 0) if is_a_cost else None)


def _count(fields: Json, name: str) -> int | None:
    count = fields.get(name)
    if count is not None and (type(count) is not int or not 0 <= count < _MOST_TOKENS):
        raise InvalidInput(
            f"the usage's {name} is {count!r:.40}, where a number of tokens belongs."
        )
    return count
