"""Messages of one role that arrive together, such as the pieces of a reply. They share an event."""

from foldbook.formats.message import ParsedMessage

_LONGEST = 2_000_000  # microseconds. No message's time is late by more than this.
# SQLite gives a row of over 1,000 bytes a further page of 4,096, which would be mostly empty.
_MOST_MESSAGES = 5


class Burst:
    def __init__(self) -> None:
        self.messages: dict[str, ParsedMessage] = {}  # by key
        self.at = 0  # the time of the last, so that none is in a view before it arrived
        self._began = 0

    def add(self, key: str, parsed: ParsedMessage, at: int) -> None:
        if not self.messages:
            self._began = at
        self.messages[key], self.at = parsed, at

    def is_over(self, at: int) -> bool:
        return not self.at <= at <= self._began + _LONGEST or len(self.messages) >= _MOST_MESSAGES

    def admits(self, parsed: ParsedMessage, at: int) -> bool:
        """A reply and its results stay apart, so that the timeline has a line for each."""
        first = next(iter(self.messages.values()), None)
        return first is not None and first.facts.role == parsed.facts.role and not self.is_over(at)

    def take(self) -> dict[str, ParsedMessage]:
        taken, self.messages = self.messages, {}
        return taken
