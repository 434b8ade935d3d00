"""What an undo deleted from the database's tables. Its `event` table still has it."""

from collections import defaultdict
from collections.abc import Iterable

from pydantic import AliasPath, Field

from foldbook.formats.dialects.base import Json, object_at
from foldbook.hosts.opencode.records import Message, Removal
from foldbook.hosts.records import Identifier, Moment, Record

_REMOVED = ("message.removed", "message.part.removed")


class _Event(Record):
    """The fields of several types of event. An update holds the whole of its object."""

    removed_message: Identifier = Field(None, alias="messageID")
    removed_part: Identifier = Field(None, alias="partID")
    message: Identifier = Field(None, validation_alias=AliasPath("info", "id"))
    part: Identifier = Field(None, validation_alias=AliasPath("part", "id"))
    message_of_part: Identifier = Field(None, validation_alias=AliasPath("part", "messageID"))
    time: Moment = None
    session_time: Moment = Field(None, validation_alias=AliasPath("info", "time", "updated"))


class Undone:
    """Give it the removals first, so that it need keep only what they name. Then `take` all."""

    def __init__(self, removals: Iterable[tuple[str, Json]]) -> None:
        self.messages: dict[str, Json] = {}  # as they last were
        self.parts: dict[str, dict[str, Json]] = {}
        events = (_Event.model_validate(data) for _, data in removals)
        self._wanted = {(event.removed_message, event.removed_part) for event in events}
        self._seen: set[str] = set()
        self._newest: str | None = None
        self._time = 0
        # Each with the message that was the newest when it happened.
        self._removals: dict[tuple[str, str | None], tuple[str | None, Removal]] = {}

    @property
    def has_removals(self) -> bool:
        return bool(self._wanted)

    def take(self, versioned_type: str, data: Json) -> None:
        kind, event = versioned_type.rpartition(".")[0], _Event.model_validate(data)
        # A removal states no time, but the undo before it has updated the session.
        self._time = max(self._time, event.time or 0, event.session_time or 0)
        if kind == "message.updated" and event.message:
            self._take_message(event.message, object_at(data, "info"))
        elif kind == "message.part.updated" and event.message_of_part and event.part:
            self._take_part(event.message_of_part, event.part, object_at(data, "part"))
        elif kind in _REMOVED and event.removed_message:
            removal = Removal(self._time or None, event.removed_message, event.removed_part)
            self._removals[removal.message_id, removal.part_id] = (self._newest, removal)

    def _take_message(self, message_id: str, info: Json) -> None:
        if message_id not in self._seen:
            self._seen.add(message_id)
            self._newest = message_id
        if (message_id, None) in self._wanted:
            self.messages[message_id] = info
            self._removals.pop((message_id, None), None)  # it has been written again

    def _take_part(self, message_id: str, part_id: str, part: Json) -> None:
        if (message_id, None) in self._wanted or (message_id, part_id) in self._wanted:
            self.parts.setdefault(message_id, {})[part_id] = part
            self._removals.pop((message_id, part_id), None)

    def among(self, messages: list[Message]) -> list[Message | Removal]:
        """The messages, deleted ones included, with each removal at the point where it happened."""
        positions: dict[str | None, int] = {m.id: index for index, m in enumerate(messages)}
        following: dict[int, list[Removal]] = defaultdict(list)
        for newest, removal in self._removals.values():
            if removal.message_id in positions:
                position = max(positions[removal.message_id], positions.get(newest, 0))
                following[position].append(removal)
        records: list[Message | Removal] = []
        for position, message in enumerate(messages):
            records.append(message)
            records += following[position]
        return records
