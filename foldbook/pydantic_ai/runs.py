"""What is kept while a run goes on, and which session is its own."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import (
    CompactionPart,
    ModelMessage,
    ModelResponse,
)
from pydantic_ai.usage import RequestUsage

from foldbook import InvalidInput, Ledger, Refused, Session, View
from foldbook.adapter import Call, summary_in
from foldbook.pydantic_ai.history import DIALECT, History, Json


class Run:
    """It has its session to itself, within this process, until `release`."""

    def __init__(self, location: str, ctx: RunContext[Any]) -> None:
        self.history = History()
        self.messages = ctx.messages  # the framework's own list, which grows
        self.call: Call | None = None  # the latest
        self.before_the_call: list[ModelMessage] = []  # what `messages` was then
        self.answered: list[tuple[Call, ModelResponse]] = []  # attempts that are not yet recorded
        self.task: str | None = None  # the ref of the run's prompt, until it is pinned
        self._pinned: list[str] = []
        self._has_a_history = bool(ctx.messages) and ctx.prompt is not None
        self._location = location
        with _claiming:
            free = (i for i in _session_ids(ctx, location) if (location, i) not in _running)
            self.session_id = next(free)
            _running[location, self.session_id] = self

    def release(self) -> None:
        with _claiming:
            del _running[self._location, self.session_id]

    def update(self, messages: list[ModelMessage]) -> int | None:
        """Takes in the next request, and says where the framework's own summary is, if anywhere."""
        history, before = self.history, self.history.recorded.copy()
        history.update(messages)
        if history.summary_at is not None:
            return history.summary_at
        if self.call:
            return summary_in(before, history.recorded, _speaker)
        # Between runs, `message_history` may have been replaced by nothing but a summary.
        talk = (n for n, message in enumerate(history.recorded) if _speaker(message) != "system")
        first = list(islice(talk, 3))
        is_a_summary = [_speaker(history.recorded[n]) for n in first] == ["user", "user"]
        return first[0] if self._has_a_history and is_a_summary else None

    def pin_task(self, ledger: Ledger) -> None:
        """A fold spares the newest prompt, and what a tool adds to its result looks like one."""
        task, self.task = self.task, None
        if task:
            with suppress(Refused):  # another capability has taken it out of the history
                self._pinned = ledger.session(self.session_id).pin(task, reason="the run's task")

    def record_requests(self, messages: list[ModelMessage]) -> None:
        answered, self.answered = self.answered, []
        if self._was_compacted(messages):
            last, _ = answered[-1]
            last.view = self._sync(last.session, messages)
        for call, response in answered:
            call.record(_counted(response.usage), response.model_name or None)

    def _was_compacted(self, messages: list[ModelMessage]) -> bool:
        """The framework compacts a request after every capability has prepared it."""
        before = self.before_the_call
        return messages != before and _compactions(messages) != _compactions(before)

    def _sync(self, session: Session, messages: list[ModelMessage]) -> View:
        history = self.history
        history.update(messages)
        return session.sync(history.recorded, replace=True, summary_at=history.summary_at)

    def record_end(self, messages: list[ModelMessage], ledger: Ledger) -> None:
        if not messages:
            return
        session = ledger.session(self.session_id, dialect=DIALECT)
        self._sync(session, messages)
        if self._pinned:
            with suppress(Refused):
                session.unpin(*self._pinned, reason="the run has ended")


_running: dict[tuple[str, str], Run] = {}  # by ledger and session, for all capabilities
_claiming = threading.Lock()


def _speaker(message: Json) -> str:
    if message["kind"] == "response":
        return "assistant"
    kind = message["parts"][0]["part_kind"]
    return {"user-prompt": "user", "system-prompt": "system"}.get(kind, "tool")


def _compactions(messages: list[ModelMessage]) -> list[CompactionPart]:
    return [part for m in messages for part in m.parts if isinstance(part, CompactionPart)]


def _session_ids(ctx: RunContext[Any], location: str) -> Iterator[str]:
    """The sessions that a run could have, best first. Two runs at once never share one.

    A delegate's is named after the run that began its history, so it finds it again next time.
    """
    conversation = str(ctx.conversation_id or ctx.run_id)
    yield conversation
    parents = {message.run_id for message in _running[location, conversation].messages}
    if own := [m.run_id for m in ctx.messages if m.run_id and m.run_id not in parents]:
        yield f"{conversation}/{own[0]}"
    yield f"{conversation}/{ctx.run_id}"
    raise InvalidInput(f"run {ctx.run_id} is going on already. Give each run an id of its own.")


def _counted(usage: RequestUsage) -> Json | None:
    if not usage.input_tokens:  # the provider did not say
        return None
    return {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": {"cached_tokens": usage.cache_read_tokens},
        "output_tokens": usage.output_tokens,
    }
