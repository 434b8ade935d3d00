"""What a host's `resume` module provides, and what those modules share."""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from foldbook.app.queries.resumption import Conversation, Turn
from foldbook.domain.blocks.exchanges import call_answered_by
from foldbook.formats.dialects.base import Dialect, Json, Part
from foldbook.hosts import environment

NO_RESULT = "[This call has no result: the session was resumed before it finished.]"


class Setting(NamedTuple):
    """All that a new session has besides its messages."""

    origin: str
    project: str
    model: str | None
    provider: str | None
    now: datetime
    home: Path | None  # None: the user's own, where the host's variables count

    def folder(self, variable: str, default: str) -> "Folder":
        """`default` is relative to a home folder."""
        usual = Path.home() / default
        path = (
            self.home / default if self.home else environment.folder(variable, usual)
        ).absolute()
        # The command may be pasted into a shell that has another value, or none.
        is_named = path != usual or bool(os.environ.get(variable))
        return Folder(path, f"{variable}={shlex.quote(str(path))} " if is_named else "")

    def times(self, count: int) -> list[datetime]:
        """A millisecond apart and ending now, so that whatever is said next comes later."""
        return [self.now - timedelta(milliseconds=ago) for ago in range(count, 0, -1)]


class Folder(NamedTuple):
    path: Path
    assignment: str  # goes in front of a command, so that the host looks there


class Prepared(NamedTuple):
    turns: list[Turn]
    # Instructions and listings that were left out, since the host adds them again as they are today
    put_back: Sequence[Json] = ()


class NewFile(NamedTuple):
    session_id: str
    path: Path
    records: list[Json]  # one to a line
    command: str
    warnings: Sequence[str] = ()


class Resumer(NamedTuple):
    prepare: Callable[[Conversation], Prepared]
    lay_out: Callable[[list[Turn], Setting], NewFile]


def iso(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def milliseconds(time: datetime) -> int:
    return round(time.timestamp() * 1000)


def whole_exchanges(
    turns: Sequence[Turn], dialect: Dialect, answer: Callable[[Json, Part], Json | None]
) -> Iterator[Turn]:
    """Leaves out results that have no call, and makes one up for each call that has none.

    `answer` is given the message that made the call, and the call.
    """
    parts = [dialect.parts(turn.message) for turn in turns]
    open_calls, strays = _unpaired(parts)
    owed: list[Turn] = []
    has_results = False  # since the last call
    for position, turn in enumerate(turns):
        is_result = any(part.kind == "result" for part in parts[position])
        is_reply = dialect.role(turn.message) == "assistant"
        # A reply can be several messages, and results come after all of them.
        if not is_result and (has_results or not is_reply or dialect.name != "openai-responses"):
            yield from owed
            owed = []
        has_results = is_result
        if position not in strays:
            yield turn
        made_up = (answer(turn.message, call) for call in open_calls.get(position, ()))
        owed += map(Turn, filter(None, made_up))
    yield from owed


def _unpaired(messages: list[list[Part]]) -> tuple[dict[int, list[Part]], set[int]]:
    """The unanswered calls at each position, and the positions of results that answer nothing."""
    made: set[str] = set()
    waiting: dict[str, tuple[int, Part]] = {}
    strays = set()
    for position, parts in enumerate(messages):
        for part in parts:
            if part.kind == "call":
                made.add(part.call_id)
                waiting[part.call_id] = (position, part)
        answers = [call_answered_by(p.call_id, made) for p in parts if p.kind == "result"]
        if answers and not any(answers):
            strays.add(position)
        for call_id in filter(None, answers):
            waiting.pop(call_id, None)
    open_calls: dict[int, list[Part]] = {}
    for position, call in waiting.values():
        open_calls.setdefault(position, []).append(call)
    return open_calls, strays
