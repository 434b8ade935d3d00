"""opencode exports: one document, whose messages each have `info` and `parts`."""

from heapq import heappop, heappush
from typing import Any, TypeGuard

from foldbook.domain.ids import NO_PLACE, Place
from foldbook.formats.dialects.base import Json, object_at, objects_in, text_of
from foldbook.hosts.branches import Branches, Node
from foldbook.hosts.sources import ImportLog, Source, identifier, moment
from foldbook.hosts.writer import CLEARED, Writer, transcript

SOURCE = "opencode"

_PART_FIELDS = ("type", "text", "synthetic", "mime", "filename", "url", "callID", "tool")
_STATE_FIELDS = ("status", "input", "output", "error", "attachments")
_NOT_SENT = ("step-start", "step-finish", "snapshot", "patch", "agent", "retry", "subtask")
_QUESTION = {"role": "user", "parts": [{"type": "text", "text": "[a request for a summary]"}]}


def recognises(value: Any) -> TypeGuard[Json]:
    return "id" in object_at(value, "info") and isinstance(value.get("messages"), list)


def source(notes: ImportLog, export: Json) -> Source:
    session_id = identifier(export["info"]["id"]) or notes.path.stem
    return transcript(notes, session_id, SOURCE, "opencode", lambda s: _Parser(s).play(export))


class _Parser:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._tree = Branches(writer)
        self._before: dict[str | None, Node] = {}  # the story as it was before each message
        self._question: tuple[str, Json] | None = None
        self._questions: set[Place] = set()
        self._prunings: list[tuple[int, Place, int]] = []  # when, which place and which part

    def play(self, export: Json) -> None:
        writer, info = self._writer, export["info"]
        writer.title = text_of(info.get("title")) or None
        writer.profile["parent"] = identifier(info.get("parentID"))
        writer.profile["source_saved"] = updated = moment(object_at(info, "time").get("updated"))
        writer.at(moment(object_at(info, "time").get("created")))
        for position, message in enumerate(export["messages"], 1):
            details = object_at(message, "info")
            if key := identifier(details.get("id")):
                time = moment(object_at(details, "time").get("created"))
                self._prune(before=time or 0)
                writer.at(time)
                self._before[key] = self._tree.tip
                self._take(key, details, objects_in(message.get("parts")))
            else:
                writer.notes.skip(None, f"message {position} has no info.id, as in opencode 2")
        self._prune(before=None)
        writer.at(updated)
        self._revert(object_at(info, "revert"), objects_in(export["messages"]))

    def _revert(self, revert: Json, messages: list[Json]) -> None:
        """Sets aside what an undo has. The next prompt will delete it."""
        key = identifier(revert.get("messageID"))
        if key not in self._before:
            return
        message = next(m for m in messages if identifier(object_at(m, "info").get("id")) == key)
        parts = objects_in(message.get("parts"))
        cut = next(
            (n for n, part in enumerate(parts) if part.get("id", 0) == revert.get("partID")), 0
        )
        self._tree.move_to(self._before[key])
        self._take(key or "", message["info"], parts[:cut])

    def _take(self, key: str, info: Json, parts: list[Json]) -> None:
        writer = self._writer
        if request := next((part for part in parts if part.get("type") == "compaction"), None):
            self._question = (key, request)
            return
        sent = [part for part in parts if self._is_sent(part)]
        message = {"role": info.get("role"), "parts": list(map(_essentials, sent))}
        if info.get("role") == "assistant" and info.get("summary") is True:
            if self._question and info.get("finish") and not info.get("error"):
                self._compact(message, *self._question)
            elif sent:
                writer.unsent(message, key)
            return
        aborted = object_at(info, "error").get("name") == "MessageAbortedError"
        has_output = any(part.get("type") != "reasoning" for part in sent)
        if sent and info.get("error") and not (aborted and has_output):
            writer.unsent(message, key)
        elif sent and (place := writer.say(message, key, is_prompt=info.get("role") == "user")):
            self._tree.grow([place])
            for index, part in enumerate(sent):
                if time := moment(object_at(part, "state", "time").get("compacted")):
                    heappush(self._prunings, (time, place, index))

    def _is_sent(self, part: Json) -> bool:
        kind = part.get("type")
        if kind == "file":  # the content of a text file arrives as a text part
            return part.get("mime") not in ("text/plain", "application/x-directory")
        if kind not in ("text", "reasoning", "tool", *_NOT_SENT):
            self._writer.notes.skip(None, f"a part's type, {text_of(kind):.60}, is unknown")
        return kind in ("text", "reasoning", "tool") and not part.get("ignored")

    def _compact(self, summary: Json, question_key: str, request: Json) -> None:
        start = self._before.get(identifier(request.get("tail_start_id")), self._tree.tip)
        since = (node for node in self._tree.tip.upwards() if node.depth > start.depth)
        tail = [place for node in since for place in node.places if place not in self._questions]
        question = (
            self._writer.say(_QUESTION, question_key, before=min(tail, default=NO_PLACE))
            or NO_PLACE
        )
        block = self._writer.compact(summary, [question, *tail], after=question)
        self._tree.grow([question]).compaction = block
        self._questions.add(question)
        self._question = None

    def _prune(self, before: int | None) -> None:
        while self._prunings and (before is None or self._prunings[0][0] <= before):
            time, place, index = heappop(self._prunings)
            self._writer.at(time)
            message = self._writer.body(place)
            for part in message["parts"][index : index + 1]:
                state = object_at(part, "state")
                state.pop("attachments", None)
                state["output"] = CLEARED
            self._writer.rewrite(place, message)


def _essentials(part: Json) -> Json:
    """A part without the ids, times and display copies that the model never gets."""
    essentials = {key: part[key] for key in _PART_FIELDS if key in part}
    if state := object_at(part, "state"):
        essentials["state"] = {key: state[key] for key in _STATE_FIELDS if key in state}
    return essentials
