"""Tells the story of one session. Its messages form a list, which an undo cuts short."""

import re
from collections import Counter
from heapq import heappop, heappush
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from foldbook.formats.dialects.base import object_at
from foldbook.hosts.host import ORIGIN_FIELD, SourceFile, identifier, moment
from foldbook.hosts.opencode import forms
from foldbook.hosts.opencode.records import History, Message, Removal, Revert
from foldbook.hosts.opencode.saved_output import SavedOutput
from foldbook.hosts.opencode.sending import Sender, Turn
from foldbook.hosts.operations import CompactionHandle, Handle
from foldbook.hosts.story import Story

_UNTITLED = re.compile(r"(New|Child) session - \d{4}-\d\d-\d\dT[\d:.]+Z")


def tell(history: History, file: SourceFile, story: Story) -> None:
    info = history.info
    title = None if _UNTITLED.fullmatch(info.title or "") else info.title
    story.describe(
        title=title or None,
        parent=info.parent_id,
        project=info.directory or None,
        source_saved=info.updated,
    )
    _describe_origin_and_provider(history, story)
    story.at(info.created)
    parser = Parser(story, file, history.output_folder)
    for record in history.records:
        parser.take(record)
    parser.prune(until=None)
    story.at(info.updated)
    if info.revert:
        parser.set_aside(info.revert)


def _describe_origin_and_provider(history: History, story: Story) -> None:
    messages = [record for record in history.records if isinstance(record, Message)]
    replies = (m.info for m in reversed(messages) if m.is_from_a_model and not m.info.is_summary)
    story.describe(provider=next((reply.provider for reply in replies), None))
    notes = (object_at(part, "metadata") for message in messages for part in message.parts)
    if origin := next((identifier(n[ORIGIN_FIELD]) for n in notes if ORIGIN_FIELD in n), None):
        story.describe(parent=origin, is_branch=True)


class _Compaction(NamedTuple):
    handle: CompactionHandle
    question: Turn
    summary: Turn
    tail: list[Turn]  # what it kept from before the question


class Parser:
    def __init__(self, story: Story, file: SourceFile, output_folder: Path | None) -> None:
        self._story = story
        self._file = file
        self._output_folder = output_folder
        self._sender = Sender(story)
        self._turns: dict[str, Turn] = {}  # all that opencode holds, in order, by key
        self._copies: Counter[str] = Counter()
        self._compactions: list[_Compaction] = []
        # A question and any unfinished summary of it. Where they belong depends on what follows.
        self._waiting: dict[str, Turn] = {}
        # A reply that has said nothing yet, and the empty message that keeps its place.
        self._silent_key: str | None = None
        self._placeholder: Handle | None = None
        self._prunings: list[tuple[int, str, int]] = []  # a heap of when, which key and which part

    def take(self, record: Message | Removal) -> None:
        time = record.time if isinstance(record, Removal) else record.info.created
        self.prune(until=time or 0)
        self._story.at(time)
        if isinstance(record, Message):
            self._take_message(record)
        elif record.part_id:
            self._remove_parts(self._key(record.message_id), {record.part_id})
        else:
            self._remove(self._key(record.message_id))

    def _key(self, message_id: str | None) -> str:
        """Of the latest message with that id. A scrubber of secrets can give many the same one."""
        count = self._copies[message_id or ""]
        return f"{message_id}#{count}" if count > 1 else message_id or ""

    def _take_message(self, message: Message) -> None:
        self._copies[message.id] += 1
        key, turn, info = self._key(message.id), Turn(message), message.info
        self._turns[key] = turn
        self._mind_a_silent_reply(key, message)
        if info.is_summary:
            self._take_summary(key, turn)
            return
        self._give_up_waiting()
        if message.part_of_type("compaction"):
            self._waiting[key] = turn
            return
        if message.is_from_a_model:
            self._sender.send(key, info)
        self._say(key, turn)

    # Messages

    def _mind_a_silent_reply(self, key: str, message: Message) -> None:
        """A prompt can be typed before the reply ahead of it has begun, and must stay behind it."""
        if message.info.role == "assistant":
            self._story.drop(filter(None, [self._placeholder]), "removed")  # it never did begin
            is_silent = message.info.is_unfinished_reply and not forms.stored(message)["parts"]
            self._silent_key = key if is_silent and not message.info.is_summary else None
            self._placeholder = None
        elif self._silent_key in self._turns and not self._placeholder:
            turn = self._turns[self._silent_key]
            turn.handle = self._story.say(forms.stored(turn.message), self._silent_key)
            self._placeholder = turn.handle

    def _say(self, key: str, turn: Turn, before: Handle | None = None) -> None:
        message, story = turn.message, self._story
        stored = forms.stored(message)
        if not stored["parts"]:
            if (shown := forms.ignored_text(message))["parts"]:
                story.drop([story.say(shown, key, injected=True)], "removed")
            return
        if forms.is_left_out(message):
            story.unsent(stored, key)
            return
        # The whole of a long output is said first, so that a search finds it.
        whole = forms.stored(message, full_output=SavedOutput(self._output_folder, self._file).of)
        injected = bool(message.part_of_type("compaction")) or forms.injected_parts(stored)
        is_prompt = message.info.role == "user" and injected is not True
        turn.handle = story.say(whole, key, before=before, is_prompt=is_prompt, injected=injected)
        if whole != stored:
            story.at(message.info.created)
            story.rewrite(turn.handle, stored)
        self._sender.add(turn)
        for position, part in enumerate(message.parts):
            if time := moment(object_at(part, "state", "time").get("compacted")):
                heappush(self._prunings, (time, key, position))

    def prune(self, until: int | None) -> None:
        """Clears the output that opencode had cleared by then, with one rewrite for a message."""
        times: dict[Turn, int] = {}
        while self._prunings and (until is None or self._prunings[0][0] <= until):
            time, key, position = heappop(self._prunings)
            if turn := self._turns.get(key):
                turn.pruned.add(position)
                times[turn] = time
        for turn in sorted(times, key=times.__getitem__):
            self._story.at(times[turn])
            self._rewrite(turn)

    def _rewrite(self, turn: Turn) -> None:
        if turn.handle:
            self._story.rewrite(turn.handle, forms.stored(turn.message, turn.pruned))
            self._sender.note_change(turn)

    # Compaction

    def _take_summary(self, key: str, summary: Turn) -> None:
        """The call that wrote it is no request here: it got the history as one text, not stored."""
        info = summary.message.info
        question_key = next(iter(self._waiting), None)
        answered = self._key(info.parent_id)
        if info.error:
            self._say(key, summary)
        elif question_key is None or (answered in self._turns and answered != question_key):
            # After a failed compaction, it answers the next prompt instead, and hides nothing.
            self._give_up_waiting()
            self._say(key, summary)
        elif info.finish:
            self._compact(question_key, summary)
        else:
            self._waiting[key] = summary

    def _give_up_waiting(self) -> None:
        """The compaction has failed. What it left behind is sent like any other message."""
        for key, turn in self._waiting.items():
            # Release 1.0.0 recorded such a question elsewhere, and a key is tied to its place.
            self._say(key if turn.message.info.is_summary else f"{key}-unanswered", turn)
        self._waiting = {}

    def _compact(self, question_key: str, summary: Turn) -> None:
        question = self._waiting.pop(question_key)
        self._waiting = {}
        request = question.message.part_of_type("compaction") or {}
        since = self._turns_from(self._key(identifier(request.get("tail_start_id"))))
        tail = list(takewhile(lambda turn: turn is not question, since.values()))
        kept = [turn.handle for turn in tail if turn.handle and not turn.is_summarising]
        self._say(question_key, question, before=kept[0] if kept else None)
        question.is_summarising = summary.is_summarising = True
        handle = self._story.compact(
            forms.stored(summary.message),
            [*filter(None, [question.handle]), *kept],
            after=question.handle,
        )
        self._compactions.append(_Compaction(handle, question, summary, tail))
        self._show_last_compaction()

    def _show_last_compaction(self) -> None:
        if not self._compactions:
            self._story.show_compaction(None)
            self._sender.start_over({turn: [] for turn in self._turns.values() if turn.handle})
            return
        last = self._compactions[-1]
        self._story.show_compaction(last.handle)
        later = list(takewhile(lambda t: t is not last.summary, reversed(self._turns.values())))
        # A tail can reach back over an earlier compaction, whose question and summary are then
        # sent again where they were written: after the message that comes before them.
        context: dict[Turn, list[Turn]] = {last.question: []}
        followers: list[Turn] = []
        for turn in (*last.tail, *reversed(later)):
            if turn.is_summarising:
                followers.append(turn)
            elif turn.handle and self._story.is_live(turn.handle):
                followers = context[turn] = []
        self._sender.start_over(context)

    # Undo

    def set_aside(self, revert: Revert) -> None:
        undone = self._turns_from(first := self._key(revert.message_id))
        part_ids = [part.get("id") for part in undone[first].message.parts] if undone else []
        if revert.part_id and revert.part_id in part_ids:
            del undone[first]
            later_parts = part_ids[part_ids.index(revert.part_id) :]
            self._remove_parts(first, set(filter(None, map(identifier, later_parts))))
        for key in reversed(undone):
            self._remove(key)

    def _turns_from(self, first: str) -> dict[str, Turn]:
        if first not in self._turns:
            return {}
        later = list(takewhile(lambda key: key != first, reversed(self._turns)))
        return {key: self._turns[key] for key in (first, *reversed(later))}

    def _remove(self, key: str) -> None:
        turn = self._turns.pop(key, None)
        if turn is None:
            return
        self._waiting.pop(key, None)
        self._sender.remove(turn)
        if turn.handle:
            self._story.drop([turn.handle])
        if turn.is_summarising:
            self._undo_compaction(turn)

    def _undo_compaction(self, removed: Turn) -> None:
        for compaction in reversed(self._compactions):
            if removed in (compaction.question, compaction.summary):
                compaction.question.is_summarising = compaction.summary.is_summarising = False
                self._compactions.remove(compaction)
                self._show_last_compaction()
                return

    def _remove_parts(self, key: str, part_ids: set[str]) -> None:
        turn = self._turns.get(key)
        if turn is None:
            return
        # An empty object stays behind, so that the other parts keep their positions.
        parts = [{} if identifier(p.get("id")) in part_ids else p for p in turn.message.parts]
        turn.message = turn.message._replace(parts=parts)
        if forms.stored(turn.message)["parts"]:
            self._rewrite(turn)
        else:
            self._remove(key)
