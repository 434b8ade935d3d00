"""Takes a rollout's records one at a time."""

from foldbook.domain.errors import LimitExceeded
from foldbook.formats.dialects.base import object_at
from foldbook.hosts.codex import records
from foldbook.hosts.codex.history import History, is_done_by_server, is_instructions
from foldbook.hosts.codex.repairs import Repairs
from foldbook.hosts.codex.requests import Requests
from foldbook.hosts.host import SourceFile
from foldbook.hosts.operations import Json
from foldbook.hosts.records import checked
from foldbook.hosts.story import Story

_BOOKKEEPING = (
    "inter_agent_communication_metadata",
    "retained_context",
    "security_risk_score",
    "world_state",
)
_TURN_EVENTS = ("task_started", "turn_started")


class Parser:
    def __init__(self, story: Story, file: SourceFile, header: records.Header) -> None:
        self.file = file  # the one that the records now come from
        self.title: str | None = None
        self._own_file = file
        self._story = story
        self._header = header
        self._line = 0
        self._title_line: int | None = None
        # None: it is yet to be told to a story that has been taken up
        self._system: str | None = None if story.past.memo.get("has_instructed") else ""
        self._has_instructed = False
        self._repairs = Repairs(story)
        self._history = History(story, self._repairs)
        self._requests = Requests(story, self._prepare_request)
        if story.past.memo.get("is_named_by_path"):
            self.title = header.agent_path
        for line, record in file.records_at(story.past.recalled) if story.past else ():
            self._take_event(line, object_at(record, "payload"))

    def take(self, line: int, record: Json) -> None:
        self._line = line
        envelope = checked(records.Envelope, record, self.file, line)
        if envelope is None or not envelope.type or envelope.type in _BOOKKEEPING:
            return
        self._story.at(envelope.timestamp, line)
        try:
            self._dispatch(line, envelope, record)
        except RecursionError:
            raise LimitExceeded(f"line {line} is nested too deeply.") from None

    def close(self) -> None:
        """`Requests` refers back to this parser, a cycle that would keep the session in memory."""
        del self._requests

    def _dispatch(self, line: int, envelope: records.Envelope, record: Json) -> None:
        payload = envelope.payload or {}
        match envelope.type:
            case "session_meta":
                self._requests.begin_turn()
            case "response_item":
                self._take_item(payload, records.metadata_from(envelope.metadata))
            case "event_msg":
                self._take_event(line, payload)
            case "turn_context":
                self._requests.begin_turn(records.TurnContext.model_validate(payload).model)
            case "token_usage_record":
                self._requests.take_usage_record(records.UsageRecord.model_validate(payload))
            case "compacted":
                compacted = records.Compacted.model_validate(payload)
                self._requests.before_compaction(by_server=is_done_by_server(compacted))
                self._history.compact(compacted)
            case _ if "payload" not in record:  # the first rollouts have bare items
                self._take_item(record, records.ItemMetadata())
            case _:
                self.file.unknown(line, f"Codex's record type {envelope.type}")

    def _take_item(self, body: Json, metadata: records.ItemMetadata) -> None:
        item = records.Item.model_validate(body)
        if self._history.is_empty and item.type != "additional_tools":
            self._instruct(has_item=is_instructions(item))
        self._requests.before_item(item, body, metadata)
        self._history.add(item, body, metadata)
        if item.type == "agent_message" and not self._history.has_prompt:
            # A sub-agent's task is encrypted, which leaves its name to know it by.
            self.title = self.title or self._header.agent_path

    def _take_event(self, line: int, event: Json) -> None:
        """Most events repeat the history for the display."""
        kind = event.get("type")
        if kind == "token_count":
            self._requests.take_token_count(records.TokenCount.model_validate(event))
        elif kind in _TURN_EVENTS:
            self._requests.begin_turn()
        elif kind == "thread_rolled_back":
            if rollback := checked(records.RolledBack, event, self.file, line):
                self._requests.begin_turn()
                self._history.roll_back(rollback.num_turns)
        elif kind == "thread_name_updated":
            named = records.ThreadName.model_validate(event)
            if named.thread_id in (None, self._header.id):  # a fork has its parent's events too
                self.title = named.thread_name
                self._title_line = line if self.title and self.file is self._own_file else None

    def _prepare_request(self, memo: Json | None) -> None:
        """There is a memo if a new parser could begin with this request."""
        self._repairs.abort_waiting_calls()
        self._instruct(has_item=self._history.has_instructions)
        is_named_by_path = bool(self.title) and self.title == self._header.agent_path
        if memo and (self._title_line or is_named_by_path or not self.title):
            memo |= {"has_instructed": self._has_instructed, "is_named_by_path": is_named_by_path}
            recall = [self._title_line] if self._title_line else []
            self._story.mark(self._line, memo | self._history.memo(), recall)

    def _instruct(self, *, has_item: bool) -> None:
        """Newer models have the base instructions as an item, and are not sent the header's.

        Their history opens with the tools, and then that item.
        """
        system = "" if has_item else self._header.instructions or ""
        if system != self._system:
            self._system, self._has_instructed = system, True
            self._story.instruct(system=system)
