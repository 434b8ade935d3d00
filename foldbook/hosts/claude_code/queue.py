"""Prompts that were typed while Claude Code was busy.

Most turn up later as rows. Some versions write only that one left the queue in mid-turn.
"""

import re
from collections import Counter, deque
from itertools import islice
from typing import NamedTuple

from foldbook.hosts.claude_code.rows import QueueOperation
from foldbook.hosts.claude_code.wording import is_host_text
from foldbook.hosts.host import texts_in

_BARE_COMMAND = re.compile(r"/[\w:-]+")
_MOST_COMPARED = 64


class Queued(NamedTuple):
    content: object
    text: str
    line: int

    @property
    def is_prompt(self) -> bool:
        """Not a notification, nor a bare command such as /clear, whose row is in the next file."""
        return not is_host_text(self.text) and not _BARE_COMMAND.fullmatch(self.text)


class Queue:
    def __init__(self) -> None:
        self.waiting: deque[Queued] = deque()  # those that no row has yet
        self._departures: list[QueueOperation] = []
        self._arrivals: Counter[str | None] = Counter()  # by the operation that goes with each

    def take(self, line: int, operation: QueueOperation) -> None:
        if operation.operation != "enqueue":
            self._departures.append(operation)
        elif text := _text(operation.content):
            self.waiting.append(Queued(operation.content, text, line))

    def arrived(self, content: object, *, in_mid_turn: bool) -> None:
        """A row has this content, so the queue need not tell of it."""
        if not self.waiting:
            return
        text = _text(content)
        found = self._pop(text)
        if not found:  # a row can join several prompts, or spell out a command
            found = next((queued for queued in self._oldest() if _is_in(queued.text, text)), None)
            if found:
                self.waiting.remove(found)
        if found:
            self._arrivals["remove" if in_mid_turn else "dequeue"] += 1

    def settle(self) -> list[tuple[Queued, bool]]:
        """The prompts that have left the queue with no row, and whether the model got each."""
        left = []
        for departure in self._departures:
            if queued := self._departed(departure):
                is_absorbed = departure.reason in (None, "absorbed_mid_turn")
                left.append((queued, departure.operation == "remove" and is_absorbed))
        self._departures.clear()
        self._arrivals.clear()
        return left

    def _departed(self, departure: QueueOperation) -> Queued | None:
        text = _text(departure.content)
        if text and (queued := self._pop(text)):
            return queued
        if self._arrivals[departure.operation]:
            self._arrivals[departure.operation] -= 1
            return None
        return self.waiting.popleft() if self.waiting and not text else None

    def _pop(self, text: str) -> Queued | None:
        found = next((queued for queued in self._oldest() if queued.text == text), None)
        if found:
            self.waiting.remove(found)
        return found

    def _oldest(self) -> list[Queued]:
        return list(islice(self.waiting, _MOST_COMPARED))


def _text(content: object) -> str:
    return "\n".join(texts_in(content)).strip()


def _is_in(typed: str, row: str) -> bool:
    if f"<command-name>{typed.split(maxsplit=1)[0]}</command-name>" in row:
        return True
    return f"\n{typed}\n" in f"\n{row}\n" or f"<bash-input>{typed.removeprefix('!')}<" in row
