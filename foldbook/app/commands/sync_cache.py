"""Reads a host's history, reusing all that was read of the one it sent last."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any, overload

from pydantic import BaseModel

from foldbook.domain.errors import InvalidInput
from foldbook.domain.ids import Digest
from foldbook.domain.sync.alignment import shared_prefix
from foldbook.domain.values import MessageFacts
from foldbook.formats import stretches
from foldbook.formats.dialects import Dialect
from foldbook.formats.message import ParsedMessage, read_at
from foldbook.store.last_sync import Moment

_BYTES_PER_TOKEN = 4
_BYTES_PER_MESSAGE = 800
_STEADY = 8  # syncs
_TEXT = frozenset({str})
_NUMBERS = frozenset({int, float, bool})


class SyncCache:
    """A private copy of the history that was last synced, with the facts of each message."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self.facts: list[MessageFacts | None] = []  # None for one that only a digest vouches for
        self.marked: dict[int, ParsedMessage] = {}  # summaries, and messages with cache markers
        self.moment: Moment | None = None  # when the conversation was equal to this history
        self.syncs_since_a_rewrite = _STEADY  # a host that rewrites is likely to again
        self.tokens = 0
        self.digests: list[Digest] = []  # of its first stretch, its first two, and so on
        self.stretches_stored = 0
        self.packed: list[bytes] = []  # the first of `values`, until a second sync needs them
        self.packed_bytes = 0

    @property
    def size(self) -> int:
        """Roughly how much memory this takes."""
        text = _BYTES_PER_TOKEN * self.tokens + self.packed_bytes
        return text + _BYTES_PER_MESSAGE * len(self.values)

    def unpack(self) -> None:
        for start, stretch in zip(count(0, stretches.STRETCH), self.packed):
            values = _private_copy(stretches.unpacked(stretch))
            self.values[start : start + len(values)] = values
        self.packed = []


class NewHistory(Sequence[MessageFacts]):
    """A history, read as the start that it shares with the cached one, and a tail of its own.

    Once it is in the cache, it is the sequence of its messages' facts.
    """

    def __init__(
        self, messages: list[Any], cache: SyncCache, dialect: Dialect, recognised: int = 0
    ) -> None:
        """`recognised` is the length of the shared start, if a digest has already shown it."""
        self.parsed_messages: dict[int, ParsedMessage] = {}  # those that had to be read
        self._messages = messages
        self._dialect = dialect
        self._cache = cache
        self.shared = recognised or self._shared_start()
        self._values: list[Any] = []
        self._facts: list[MessageFacts | None] = []
        self._marked = {index: p for index, p in cache.marked.items() if index < self.shared}
        self._read_tail()

    def __len__(self) -> int:
        return len(self._cache.facts)

    @overload
    def __getitem__(self, index: int) -> MessageFacts: ...
    @overload
    def __getitem__(self, index: slice) -> list[MessageFacts]: ...
    def __getitem__(self, index: int | slice) -> MessageFacts | list[MessageFacts]:
        facts = self._cache.facts
        if isinstance(index, slice):
            return [
                facts[position] or self._read_late(position)
                for position in range(len(facts))[index]
            ]
        return facts[index] or self._read_late(range(len(facts))[index])

    def parsed(self, index: int) -> ParsedMessage:
        if index not in self.parsed_messages:
            self.parsed_messages[index] = read_message(index, self._messages[index], self._dialect)
        return self.parsed_messages[index]

    def read_the_rest(self) -> None:
        """Reads those that a digest had vouched for."""
        for index, facts in enumerate(self._cache.facts):
            if facts is None:
                self._read_late(index)

    def swap_tails(self) -> None:
        """Puts this history into the cache, copying no shared start. A second call swaps back."""
        cache, shared = self._cache, self.shared
        cache.values[shared:], self._values = self._values, cache.values[shared:]
        cache.facts[shared:], self._facts = self._facts, cache.facts[shared:]
        cache.tokens += sum(facts.tokens for facts in cache.facts[shared:] if facts)
        cache.tokens -= sum(facts.tokens for facts in self._facts if facts)
        cache.marked, self._marked = self._marked, cache.marked
        del cache.digests[shared // stretches.STRETCH :]

    def _read_late(self, index: int) -> MessageFacts:
        facts = self._cache.facts[index] = self.parsed(index).facts
        self._cache.tokens += facts.tokens
        return facts

    def _shared_start(self) -> int:
        cache = self._cache
        cache.unpack()
        values, length = cache.values, len(cache.values)
        if cache.syncs_since_a_rewrite >= _STEADY:
            # Comparing whole lists is the fastest way, and a slice would touch every message twice.
            values += self._messages[length:]
            is_prefix = values == self._messages
            del values[length:]
            if is_prefix:
                return length
        shared = shared_prefix(values, self._messages)
        cache.syncs_since_a_rewrite = cache.syncs_since_a_rewrite + 1 if shared == length else 0
        return shared

    def _read_tail(self) -> None:
        """After an edit, the cached messages that follow it are found again and not read anew."""
        cache, cursor = self._cache, self.shared
        positions: dict[str | None, int] | None = None
        for index, message in enumerate(self._messages[cursor:], cursor):
            if cursor < len(cache.values) and message == cache.values[cursor]:
                value, facts = cache.values[cursor], cache.facts[cursor]
                marked = cache.marked.get(cursor)
                cursor += 1
            else:
                parsed = self.parsed(index)
                value, facts = _private_copy(message), parsed.facts
                marked = parsed if parsed.summary_of or parsed.body.count_markers() else None
                if positions is None:
                    remaining = range(len(cache.facts) - 1, self.shared - 1, -1)
                    positions = {old.body: n for n in remaining if (old := cache.facts[n])}
                cursor = positions.get(parsed.facts.body, cursor - 1) + 1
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


def _private_copy(value: Any) -> Any:
    """Equals only what would be stored the same. It shares the text, to compare that at once."""
    if isinstance(value, str) or value is None:
        return value
    if isinstance(value, list):
        return list(map(_private_copy, value))
    if isinstance(value, dict) and _TEXT.issuperset(map(type, value)):
        return dict(zip(value, map(_private_copy, value.values()), strict=True))
    if type(value) in _NUMBERS:
        return _Exactly(value)
    return object()  # JSON would convert it, so its message is read each time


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
