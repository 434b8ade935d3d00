"""One call to the model: what a framework has for it, and what is sent and recorded."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from foldbook import (
    InvalidInput,
    Refused,
    Session,
    View,
)


@dataclass
class Call:
    """One call to the model, from the history that leads to it until it is recorded."""

    session: Session
    view: View  # what to send
    tools: Any
    room: int | None  # the `context_tokens` that the view may have
    can_fit: bool = True  # what is sent beside the view leaves some of the budget
    is_recorded: bool = False

    @property
    def is_over_budget(self) -> bool:
        return self.room is not None and self.view.context_tokens > self.room

    def shown(self) -> list[Any]:
        """The view's messages. They are from a copy, so `record` need not check them for edits."""
        return copy(self.view).messages

    def sends(self, messages: Sequence[Any]) -> None:
        """For a request that is not just the view."""
        self.view.messages[:] = messages

    def record(self, usage: Any, model: str | None, reply: Sequence[Any] | None = None) -> None:
        """One commit has both. If the reply is refused, the request is recorded without it."""
        tools = self.tools or None
        try:
            self.session.record_request(
                self.view, usage=usage, model=model, tools=tools, reply=reply
            )
        except (InvalidInput, Refused):
            if reply is not None:
                self.record(usage, model)
            raise
        self.is_recorded = True


class Turn(NamedTuple):
    """What a framework is about to send."""

    session_id: str
    history: Sequence[Any]
    system: Any
    tools: Any
    summary_at: int | None
    settings: Mapping[str, Any]

    def sync(self, session: Session) -> View:
        """Also after folding, since a run on another branch may have synced in the meantime."""
        # The framework has said which conversation this is, so even a wholly new history is its.
        # A summary says as much, and that it stands for what is gone, which `replace` would deny.
        is_new = self.summary_at is None
        sync = partial(session.sync, self.history, replace=is_new, summary_at=self.summary_at)
        view = sync(system=self.system)
        # To `sync`, None means that the instructions are unchanged. Here there are none.
        return sync(system="") if self.system is None and view.system else view
