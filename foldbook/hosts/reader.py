"""Reads a story's messages, and notes those that cannot be recorded."""

from foldbook.domain.errors import InvalidInput, LimitExceeded
from foldbook.formats.dialects import Dialect, Json
from foldbook.formats.message import ParsedMessage, read_at
from foldbook.hosts.sources import ImportLog


class Reader:
    def __init__(self, notes: ImportLog, dialect: Dialect) -> None:
        self.line: int | None = None  # the one that the story has come to
        self._notes = notes
        self._dialect = dialect

    def read(self, message: Json, injected: tuple[int, ...] = ()) -> ParsedMessage | None:
        line = self.line
        try:
            parsed = read_at(f"line {line}" if line else "a message", message, self._dialect)
        except LimitExceeded:
            raise
        except InvalidInput as error:
            self._notes.skip(line, str(error).partition(": ")[2].rstrip("."))
            return None
        if injected:
            return parsed._replace(facts=parsed.facts._replace(injected=injected))
        return parsed
