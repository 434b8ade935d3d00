"""Reads a host's history, reusing all that was read of the one it sent last."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from foldbook.domain.errors import InvalidInput
from foldbook.domain.sync.alignment import shared_prefix
from foldbook.domain.values import MessageFacts
from foldbook.formats.dialects import Dialect
from foldbook.formats.message import ParsedMessage, read_at

_BYTES_PER_TOKEN = 4
_BYTES_PER_MESSAGE = 800
_NUMBERS = frozenset({int, float, bool})


class SyncCache:
    """A private copy of the history that was last synced, with the facts of each message."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self.facts: list[MessageFacts] = []
        self.marked: dict[int, ParsedMessage] = {}  # summaries, and messages with cache markers
        self.revision = b""  # the session's, when its conversation was equal to this history
        self.tokens = 0

    @property
    def size(self) -> int:
        """Roughly how much memory this takes."""
        return _BYTES_PER_TOKEN * self.tokens + _BYTES_PER_MESSAGE * len(self.values)


class NewHistory:
    """A history, read as the start that it shares with the cached one, and a tail of its own."""

    def __init__(self, messages: list[Any], cache: SyncCache, dialect: Dialect) -> None:
        self.parsed_messages: dict[int, ParsedMessage] = {}  # those that had to be read
        self._messages = messages
        self._dialect = dialect
        self._cache = cache
        self._shared = self._shared_start()
        self._values: list[Any] = []
        self._facts: list[MessageFacts] = []
        self._marked = {index: p for index, p in cache.marked.items() if index < self._shared}
        self._read_tail()
        resent = cache.facts[self._shared :]
        self.only_grew = len(resent) <= len(self._facts) and all(
            (old.fingerprint, old.host_id) == (new.fingerprint, new.host_id)
            for old, new in zip(resent, self._facts, strict=False)
        )

    def parsed(self, index: int) -> ParsedMessage:
        if index not in self.parsed_messages:
            self.parsed_messages[index] = read_message(index, self._messages[index], self._dialect)
        return self.parsed_messages[index]

    def swap_tails(self) -> None:
        """Puts this history into the cache, copying no shared start. A second call swaps back."""
        cache, shared = self._cache, self._shared
        cache.values[shared:], self._values = self._values, cache.values[shared:]
        cache.facts[shared:], self._facts = self._facts, cache.facts[shared:]
        cache.tokens += sum(facts.tokens for facts in cache.facts[shared:])
        cache.tokens -= sum(facts.tokens for facts in self._facts)
        cache.marked, self._marked = self._marked, cache.marked

    def _shared_start(self) -> int:
        values, count = self._cache.values, len(self._cache.values)
        # Comparing whole lists is the fastest way, and a slice would touch every message twice.
        values += self._messages[count:]
        is_prefix = values == self._messages
        del values[count:]
        return count if is_prefix else shared_prefix(values, self._messages)

    def _read_tail(self) -> None:
        """After an edit, the cached messages that follow it are found again and not read anew."""
        cache, cursor = self._cache, self._shared
        positions: dict[str | None, int] | None = None
        for index, message in enumerate(self._messages[cursor:], cursor):
            if cursor < len(cache.values) and message == cache.values[cursor]:
                value, facts = cache.values[cursor], cache.facts[cursor]
                marked = cache.marked.get(cursor)
                cursor += 1
            else:
                parsed = self.parsed(index)
                value, facts = _with_exact_numbers(parsed.body.value()), parsed.facts
                marked = parsed if parsed.summary_of or parsed.body.markers else None
                if positions is None:
                    remaining = range(len(cache.facts) - 1, self._shared - 1, -1)
                    positions = {cache.facts[position].body: position for position in remaining}
                cursor = positions.get(facts.body, cursor - 1) + 1
            self._values.append(value)
            self._facts.append(facts)
            if marked:
                self._marked[index] = marked


class _Exactly:
    """A number or a truth value. Python has `1 == 1.0 == True`, where JSON has three values."""

    __slots__ = ("_spelling",)

    def __init__(self, value: float) -> None:
        self._spelling = repr(value)

    def __eq__(self, other: object) -> bool:
        return type(other) in _NUMBERS and repr(other) == self._spelling


def _with_exact_numbers(value: Any) -> Any:
    """Changes a private copy, so that it equals only what would be stored the same."""
    for key, inner in value.items() if type(value) is dict else enumerate(value):
        if type(inner) in _NUMBERS:
            value[key] = _Exactly(inner)
        elif type(inner) is dict or type(inner) is list:
            _with_exact_numbers(inner)
    return value


def read_message(index: int, message: object, dialect: Dialect) -> ParsedMessage:
    return read_at(f"message {index + 1}", message, dialect)


def message_list(messages: object) -> list[Any]:
    if isinstance(messages, list):
        return messages
    if isinstance(messages, Mapping | BaseModel):
        return [messages]
    if isinstance(messages, str | bytes) or not isinstance(messages, Iterable):
        raise InvalidInput(f"messages come as a list of dicts, not as {type(messages).__name__}.")
    return list(messages)
