"""Works out what pi changes in a conversation as it sends it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from foldbook.formats.dialects.base import Json, object_at, objects_in, text_of
from foldbook.hosts.host import texts_in
from foldbook.hosts.operations import Handle
from foldbook.hosts.pi import wording
from foldbook.hosts.pi.wording import Model
from foldbook.hosts.story import Story


class Instructions(NamedTuple):
    """The system prompt and the tools. Each system message patches them."""

    texts: tuple[str, ...]
    sections: Json
    tools: dict[str, Json]
    lines: tuple[int, ...] = ()  # of those messages

    def with_prompt_of(self, message: Json) -> "Instructions":
        patched = self.sections | object_at(message, "sections")
        return self._replace(
            texts=(*self.texts, *texts_in(message.get("content"))),
            sections={name: text for name, text in patched.items() if text is not None},
        )

    def with_tools_of(self, message: Json) -> "Instructions":
        removed = _by_name(message.get("toolsRemoved"))
        kept = {name: tool for name, tool in self.tools.items() if name not in removed}
        return self._replace(tools=kept | _by_name(message.get("toolsAdded")))

    def prompt(self) -> str:
        pieces = (*self.texts, *map(text_of, self.sections.values()))
        return "\n\n".join(piece for piece in pieces if piece)


_NO_INSTRUCTIONS = Instructions((), {}, {})


def _by_name(tools: object) -> dict[str, Json]:
    return {text_of(tool.get("name")): tool for tool in objects_in(tools)}


class _Carried(NamedTuple):
    """What the messages up to some point leave for those after it."""

    instructions: Instructions | None = None
    unanswered: tuple[tuple[str, object], ...] = ()  # the id and the tool of each call
    updates: tuple[Json, ...] = ()  # changes to the prompt that wait for their place

    def made_up_results(self) -> list[Json]:
        return [wording.no_result(*call) for call in self.unanswered]


@dataclass(slots=True)
class Held:
    """A message of the conversation."""

    handle: Handle
    position: int  # on its branch
    line: int
    original: Json
    form: Json | None  # after any edit. None: an edit has removed it
    is_branch_summary: bool = False
    sent_as: list[Json] | None = None  # what the story was last told
    carried: _Carried = _Carried()  # noqa: RUF009 - it is immutable


class Window(NamedTuple):
    """What a compaction leaves of a branch."""

    start: int  # the position of the first message that it keeps
    end: int  # the position of the first message after it
    checkpoint: Json | None  # one system message that stands for all before `end`
    line: int = 0


class Sender:
    """Holds the live branch. Each request looks only at what has changed since the last one."""

    def __init__(self, story: Story) -> None:
        self.branch: list[Held] = []
        self.window = Window(0, 0, None)
        self._story = story
        self._model = Model(None, None, None)
        self._ready = 0  # the story knows how the messages before this position are sent
        self._instructed: Instructions | None = None
        self._is_old_build = True  # those record no system message
        self._forgotten = _Carried()  # what the messages before a bookmark leave

    def take_up(self, system_messages: Iterable[tuple[int, Json]]) -> None:
        memo, carried = self._story.past.memo, _Carried()
        self._model, self._is_old_build = Model(*memo["model"]), memo["is_old_build"]
        for line, message in system_messages:
            carried = self._after_system(message, line, carried)
        self._forgotten = _Carried(carried.instructions)

    def push(self, held: Held) -> None:
        self.branch.append(held)
        if held.original["role"] == "system" and self._is_old_build:
            self._story.revisit()
            self._is_old_build, self._ready = False, 0

    def pop(self) -> None:
        self.changed(self.branch.pop())

    def changed(self, held: Held) -> None:
        self._ready = min(self._ready, held.position)

    def show(self, window: Window) -> None:
        self.window, self._ready = window, 0

    def send(self, model: Model, line: int) -> None:
        if model != self._model:
            self._story.revisit()
            self._model, self._ready = model, 0
        start = max(self._ready, self.window.start)
        carried = self.branch[start - 1].carried if start > self.window.start else self._opening()
        for held in self.branch[start:]:
            carried = held.carried = self._prepare(held, carried)
        self._ready = len(self.branch)
        if carried.instructions != self._instructed:
            self._instructed = carried.instructions
            instructions = carried.instructions or _NO_INSTRUCTIONS
            tools = list(instructions.tools.values())
            self._story.instruct(system=instructions.prompt(), tools=tools)
        if not carried.unanswered and not carried.updates:
            memo = {"model": model, "is_old_build": self._is_old_build}
            self._story.mark(line, memo, carried.instructions.lines if carried.instructions else ())
        self._story.send(None, model.name, behind=[*carried.made_up_results(), *carried.updates])

    def _opening(self) -> _Carried:
        checkpoint, line = self.window.checkpoint, self.window.line
        return self._after_system(checkpoint, line, _Carried()) if checkpoint else self._forgotten

    def _prepare(self, held: Held, carried: _Carried) -> _Carried:
        """Tells the story how one message is sent, with whatever pi puts in ahead of it."""
        message = held.form
        if message is None:
            return carried
        if message["role"] == "system":
            is_superseded = held.position < self.window.end
            return carried if is_superseded else self._after_system(message, held.line, carried)
        if held.is_branch_summary:
            worded = wording.branch_summary(message["content"])
        else:
            worded = wording.as_sent(message, self._model, is_old_build=self._is_old_build)
        ahead, carried = self._due_before(message, carried) if worded else ([], carried)
        self._send_as(held, ahead + worded)
        return carried

    def _after_system(self, message: Json, line: int, carried: _Carried) -> _Carried:
        instructions = (carried.instructions or _NO_INSTRUCTIONS).with_tools_of(message)
        instructions = instructions._replace(lines=(*instructions.lines, line))
        if carried.instructions and self._model.takes_prompt_updates():
            updates = (*carried.updates, *wording.prompt_update(message))
            return carried._replace(instructions=instructions, updates=updates)
        return carried._replace(instructions=instructions.with_prompt_of(message))

    def _due_before(self, message: Json, carried: _Carried) -> tuple[list[Json], _Carried]:
        """What goes ahead of a message, and what is still carried after it."""
        if message["role"] == "toolResult":
            answered = text_of(message.get("toolCallId"))
            unanswered = tuple(call for call in carried.unanswered if call[0] != answered)
            return [], carried._replace(unanswered=unanswered)
        results = carried.made_up_results()
        if message["role"] != "assistant" and self._model.api == "anthropic-messages":
            return results, carried._replace(unanswered=())  # there, an update follows the prompt
        calls = tuple(
            (text_of(block.get("id")), block.get("name"))
            for block in objects_in(message.get("content"))
            if block.get("type") == "toolCall"
        )
        return [*results, *carried.updates], _Carried(carried.instructions, calls)

    def _send_as(self, held: Held, messages: list[Json]) -> None:
        sent_as = None if messages == [held.form] else messages
        if sent_as != held.sent_as:
            held.sent_as = sent_as
            self._story.send_as(held.handle, sent_as)
