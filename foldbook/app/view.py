"""The live view, as a caller receives it."""

from typing import Any

from foldbook.app.entries import Entry, tools_in
from foldbook.app.rendering import Rendering
from foldbook.domain.refs import name_of
from foldbook.domain.requests import context_tokens
from foldbook.domain.sync.history import Changes
from foldbook.domain.values import Block, SentItem
from foldbook.formats.body import Body
from foldbook.formats.dialects import Json
from foldbook.formats.message import read_at
from foldbook.store.open_session import OpenSession


class View:
    """What the model is sent at one version. Later changes to the session do not affect it.

    After `sync` or `append`, `recorded`, `retired` and `restored` list the refs that changed.
    `tokens` is an estimate, and `context_tokens` the last recorded input plus the change since.
    `blank_blocks` hide messages but have no entry, because their source kept no summary.
    """

    def __init__(
        self, opened: OpenSession, *, labels: bool, changes: Changes | None = None
    ) -> None:
        session, live_view, content = opened.session, opened.live_view, opened.content
        self.version = session.version
        self.session_id = session.id
        self.tokens = live_view.tokens
        self.context_tokens = context_tokens(session, live_view.tokens)
        self.blank_blocks = list(live_view.blank_blocks)
        self._rendering = Rendering(opened)
        self.system_digest = system = session.profile.system
        self._system = content.body("system", system) if system else None
        self.labels = labels
        self._changes = changes or Changes()
        # Not functools.cached_property, whose lock a forked child could inherit in a held state.
        self._messages: list[Json] | None = None
        self._entries: list[Entry] | None = None

    @property
    def messages(self) -> list[Any]:
        """Ready for the model's API, and the caller's own to change."""
        if self._messages is None:
            self._messages = self._rendering.messages(labels=self.labels)
        return self._messages

    def changed_messages(self) -> list[SentItem | Body] | None:
        """What the caller has made of `messages`, or None if they are as they were given."""
        shown = self._rendering
        if self._messages is None or self._messages == shown.messages(labels=self.labels):
            return None
        names = (item.id if isinstance(item, Block) else item.number for item in shown.items)
        unchanged = dict(zip((body.digest for body in shown.bodies), names, strict=True))
        sent = (
            read_at(f"message {n}", m, shown.dialect).body for n, m in enumerate(self._messages, 1)
        )
        return [unchanged.get(body.digest, body) for body in sent]

    @property
    def entries(self) -> list[Entry]:
        if self._entries is None:
            shown = self._rendering
            tools = tools_in(shown.items)
            self._entries = [
                Entry(item, body, shown.dialect, tools, is_stale=shown.is_stale(item))
                for item, body in zip(shown.items, shown.bodies, strict=True)
            ]
        return self._entries

    @property
    def system(self) -> Any:
        """The instructions that were recorded beside the messages, or None."""
        return self._system.value() if self._system else None

    @property
    def recorded(self) -> list[str]:
        return list(map(name_of, self._changes.recorded))

    @property
    def retired(self) -> list[str]:
        return list(map(name_of, self._changes.retired))

    @property
    def restored(self) -> list[str]:
        return list(map(name_of, self._changes.restored))

    def __repr__(self) -> str:
        entries = len(self._rendering.items)
        return f"View(version {self.version}, {entries} entries, {self.tokens} tokens)"
