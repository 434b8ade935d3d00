"""A conversation as both LangChain's objects and the ledger's records, each converted once."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import AnyMessage, BaseMessage

from foldbook.adapter import copied
from foldbook.langchain.messages import Record, is_a_summary, to_message, to_record

_FOLD = "user [Summary b"  # how the key of a fold's summary begins, which no state has
_UNRECORDED = ("id", "artifact", "response_metadata", "usage_metadata")


class History:
    """It never changes, so runs that overlap can share one."""

    def __init__(self) -> None:
        self.messages: list[Any] = []
        self.records: list[Record] = []
        self._fields: list[dict[str, Any]] = []  # copies, since a message can be changed in place
        self._keys: list[str] = []

    def now(self, messages: Sequence[BaseMessage]) -> "History":
        """The history of `messages`. Only those that are new, or have changed, are converted."""
        known = len(self.messages)
        if _are_equal(self._fields, list(map(vars, messages[:known]))):
            history = self.followed_by(messages[known:])
        else:
            history = History()
            positions = {fields["id"]: n for n, fields in enumerate(self._fields)}
            for message in messages:
                n = positions.get(message.id)
                if n is not None and _are_equal(self._fields[n], vars(message)):
                    history._add(self.records[n], self._fields[n], self._keys[n])
                else:
                    history._convert(message)
        history.messages = list(messages)
        return history

    def followed_by(self, more: Sequence[BaseMessage]) -> "History":
        longer = History()
        longer.messages, longer.records = [*self.messages, *more], self.records.copy()
        longer._fields, longer._keys = self._fields.copy(), self._keys.copy()
        for message in more:
            longer._convert(message)
        return longer

    @property
    def summary_at(self) -> int | None:
        """Where `SummarizationMiddleware` has put its summary, if it has."""
        for position, record in enumerate(self.records):
            if record["role"] != "system":
                return position if is_a_summary(record) else None
        return None

    def objects_for(self, view: Sequence[Record]) -> list[AnyMessage]:
        """The graph's own objects, and new ones only for what a view adds or alters."""
        if view == self.records:
            return self.messages.copy()
        # From the end, because of two messages that say the same, the older is folded first.
        newest_first, passed = self._keys[::-1], 0
        objects: list[AnyMessage] = []
        for record in reversed(view):
            key, position = _key(record), None
            if not key.startswith(_FOLD):
                with suppress(ValueError):  # it has been erased
                    passed = newest_first.index(key, passed) + 1
                    position = -passed
            objects.append(self._as_shown(position, record) if position else to_message(record))
        return objects[::-1]

    def _convert(self, message: BaseMessage) -> None:
        record = to_record(message)
        fields = {k: v if k == "artifact" else copied(v) for k, v in vars(message).items()}
        self._add(record, fields, _key(record))

    def _add(self, record: Record, fields: dict[str, Any], key: str) -> None:
        self.records.append(record)
        self._fields.append(fields)
        self._keys.append(key)

    def _as_shown(self, position: int, shown: Record) -> Any:
        message, own = self.messages[position], self.records[position]
        if own == shown or own | {"id": None} == shown | {"id": None}:
            return message
        altered = to_message(shown)  # it has lost stale thinking, or has been redacted
        if altered.type != message.type:
            return altered
        return message.model_copy(update={k: v for k, v in altered if k not in _UNRECORDED})


def _key(record: Record) -> str:
    """What tells a message from its neighbours, and is the same without its thinking."""
    if "tool_call_id" in record:
        return f"result {record['tool_call_id']}"
    if record.get("tool_calls"):
        return f"call {record['tool_calls'][0]['id']}"
    content = record["content"]
    if isinstance(content, list):
        content = "".join(str(b.get("text", "") if isinstance(b, dict) else b) for b in content)
    return f"{record['role']} {content[:200]}"


def _are_equal(known: object, current: object) -> bool:
    try:
        return known == current
    except Exception:  # an artifact can be anything, and an array refuses to be compared
        return False
