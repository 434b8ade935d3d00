"""Keeps the story told of how opencode's next request differs from its conversation."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from foldbook.formats.dialects.base import Json
from foldbook.hosts.opencode import forms
from foldbook.hosts.opencode.records import Message, MessageInfo
from foldbook.hosts.operations import Handle
from foldbook.hosts.story import Story


@dataclass(eq=False)
class Turn:
    """A message that opencode holds."""

    message: Message
    handle: Handle | None = None  # None if the conversation does not show it as a message
    pruned: set[int] = field(default_factory=set)  # the parts whose output has been cleared
    is_summarising: bool = False  # the question or the summary of a compaction that succeeded


class Sender:
    def __init__(self, story: Story) -> None:
        self._story = story
        self._model: tuple[str | None, str | None] | None = None
        # What is in the model's context, each with the hidden turns that are sent right after it.
        self._context: dict[Turn, list[Turn]] = {}
        self._stale: dict[Turn, None] = {}
        self._reworded: dict[Handle, list[Json]] = {}

    def add(self, turn: Turn) -> None:
        self._context[turn] = []
        self.note_change(turn)

    def note_change(self, turn: Turn) -> None:
        self._stale[turn] = None

    def remove(self, turn: Turn) -> None:
        self._context.pop(turn, None)

    def start_over(self, context: dict[Turn, list[Turn]]) -> None:
        self._context = context
        self._stale = dict.fromkeys(context)

    def send(self, key: str, reply: MessageInfo) -> None:
        if self._model != (model := (reply.provider, reply.model)):
            self._model = model
            self._stale = dict.fromkeys(self._context)
        for turn in self._stale:
            if turn.handle and turn in self._context:
                self._reword(turn.handle, turn)
        self._stale = {}
        self._story.send(key, reply.model)
        if usage := reply.usage:
            self._story.count(usage)

    def _reword(self, handle: Handle, turn: Turn) -> None:
        messages = self._as_sent([turn, *self._context[turn]])
        if messages == [forms.stored(turn.message, turn.pruned)]:
            if self._reworded.pop(handle, None) is not None:
                self._story.send_as(handle, None)
        elif messages != self._reworded.get(handle):
            self._reworded[handle] = messages
            self._story.send_as(handle, messages)

    def _as_sent(self, turns: Iterable[Turn]) -> list[Json]:
        messages = []
        for turn in turns:
            info = turn.message.info
            is_same = (info.provider, info.model) == self._model
            messages.append(forms.sent(turn.message, turn.pruned, to_same_model=is_same))
        return [message for message in messages if message["parts"]]
