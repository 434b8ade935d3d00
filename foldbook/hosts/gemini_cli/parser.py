"""Tells a Gemini CLI chat, one record at a time."""

from foldbook.formats.dialects.base import Json
from foldbook.hosts.gemini_cli.folders import SavedOutputs
from foldbook.hosts.gemini_cli.history import History
from foldbook.hosts.gemini_cli.turns import Header, MessageRecord, Patch, Turn
from foldbook.hosts.host import SourceFile, identifier
from foldbook.hosts.records import checked
from foldbook.hosts.story import Story

_NOTICES = ("info", "warning", "error")  # shown to the person, and not sent


class Parser:
    """The newest messages are held back, because only later records show what they are.

    A reply is written again as its calls are made. And a compaction first appends its summary and
    copies of what it keeps, and only then removes the old messages. So messages written in one go
    form a batch, which a `$set` closes, and the batch is told when something else begins.
    """

    def __init__(self, story: Story, file: SourceFile, outputs: SavedOutputs) -> None:
        self._story = story
        self._file = file
        self._history = History(story, outputs)
        self._batch: dict[str, Turn] = {}
        self._is_batch_closed = False
        self._time = 0  # the latest so far. Changes to the history have none of their own
        self._unnamed = 0

    def take(self, line: int | None, record: Json) -> None:
        if "$rewindTo" in record:
            self._flush(line)
            self._history.rewind(identifier(record["$rewindTo"]))
        elif "$patch" in record:
            if patch := checked(Patch, record["$patch"], self._file, line):
                self._patch(line, patch)
        elif "$set" in record:
            if header := checked(Header, record["$set"], self._file, line):
                self._set(line, header)
        elif "type" in record:
            self._take_message(line, record)
        elif "sessionId" in record:
            self._take_header(line, Header.model_validate(record))
        else:
            self._file.unknown(line, f"record with the field {min(record, default='none'):.60}")

    def finish(self) -> None:
        """A compaction that is still being written is left for the next import."""
        first = next(iter(self._batch.values()), None)
        if first and first.is_summary and not self._is_batch_closed:
            self._batch = {}
        self._flush(None)
        self._history.add_missing_results()

    def _take_header(self, line: int | None, header: Header) -> None:
        for record in header.messages or ():
            self._take_message(line, record)
        self._close_batch(header)

    def _set(self, line: int | None, header: Header) -> None:
        if header.messages is not None:
            self._flush(line)
            turns = [self._turn_in(line, record) for record in header.messages]
            self._story.at(header.last_updated, line)
            self._history.replace([t for t in turns if t and not t.record.is_local_command])
        self._close_batch(header)

    def _close_batch(self, header: Header) -> None:
        self._is_batch_closed = True
        self._time = max(self._time, header.last_updated or 0)
        if header.summary:
            self._story.describe(title=header.summary)

    def _take_message(self, line: int | None, record: object) -> None:
        turn = self._turn_in(line, record)
        if turn is None:
            return
        if turn.id in self._batch:
            self._batch[turn.id] = turn
        elif self._history.turn(turn.id):
            self._history.update(turn)
        elif turn.record.is_local_command:
            self._flush(line)
            self._story.at(turn.record.timestamp, line)
            self._story.unsent(turn.message(), turn.id)
        else:
            if self._is_batch_closed or turn.record.is_reply:
                self._tell_batch()
            self._batch[turn.id], self._is_batch_closed = turn, turn.record.is_reply
        self._time = max(self._time, turn.record.timestamp or 0)

    def _turn_in(self, line: int | None, value: object) -> Turn | None:
        record = checked(MessageRecord, value, self._file, line)
        if record is None or record.type in _NOTICES:
            return None
        if record.type not in ("user", "gemini"):
            self._file.unknown(line, f"message type {record.type:.60}")
            return None
        if record.id is None:
            self._unnamed += 1
        turn = Turn.of(record.id or f"#{self._unnamed}", line, record)
        return turn if turn.parts or record.is_reply else None

    def _patch(self, line: int | None, patch: Patch) -> None:
        history, changes_the_list = self._history, patch.remove_ids or patch.order_ids
        if self._is_batch_closed or not changes_the_list:
            self._tell_batch()
        self._story.at(self._time or None, line)
        for update in (patch, *patch.updates):
            if (old := history.turn(update.id)) and update.content is not None:
                record = old.record.model_copy(update={"content": update.content})
                history.update(Turn.of(old.id, line, record))
        if changes_the_list:
            removed = set(patch.remove_ids)
            rank = {turn_id: n for n, turn_id in enumerate(patch.order_ids)}
            turns = [t for t in (*history.turns(), *self._batch.values()) if t.id not in removed]
            self._batch = {}
            history.replace(sorted(turns, key=lambda turn: rank.get(turn.id, -1)))

    def _flush(self, line: int | None) -> None:
        """Tells what was held back, and begins the moment of the record at `line`."""
        self._tell_batch()
        self._story.at(self._time or None, line)

    def _tell_batch(self) -> None:
        for turn in self._batch.values():
            self._history.append(turn)
        self._batch = {}
