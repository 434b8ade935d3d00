"""The live view, as a caller receives it."""

from collections.abc import Sequence
from typing import Any

from foldbook.app.rendering import Rendering
from foldbook.domain.refs import name_of
from foldbook.domain.sync.history import Changes
from foldbook.domain.values import Block, Item, speaker
from foldbook.formats.body import Body
from foldbook.formats.dialects import Dialect, Json
from foldbook.formats.text import plain_text
from foldbook.store.open_session import OpenSession


class Entry:
    """One message of a view: its `ref`, `role`, `tokens`, `text` and `tool_calls`."""

    __slots__ = ("_body", "_dialect", "_is_stale", "_item", "ref", "role", "tokens")

    def __init__(self, item: Item, body: Body, dialect: Dialect, *, is_stale: bool = False) -> None:
        self.ref = name_of(item)
        self.role = item.role
        self.tokens = item.tokens
        self._item = item
        self._body = body
        self._dialect = dialect
        self._is_stale = is_stale  # it is sent without its signed thinking

    @property
    def speaker(self) -> str:
        return speaker(self._item)

    @property
    def text(self) -> str:
        return plain_text(self._message(), self._dialect)

    @property
    def tool_calls(self) -> list[str]:
        if isinstance(self._item, Block) or not self._item.calls:
            return []
        return [p.call_id for p in self._dialect.parts(self._message()) if p.kind == "call"]

    def _message(self) -> Json:
        message: Json = self._body.value()
        bare = self._dialect.without_signed_thinking(message) if self._is_stale else None
        return bare or message

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Entry) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        return f"Entry({self.ref}, {self.role}, {self.tokens} tokens)"

    def _identity(self) -> tuple[str, int, str]:
        return self.ref, self.tokens, self._body.digest


class View:
    """What the model is sent at one version. Later changes to the session do not affect it.

    After `sync` or `append`, `recorded`, `retired` and `restored` list the refs that changed.
    `blank_blocks` hide messages but have no entry, because their source kept no summary.
    """

    def __init__(
        self, opened: OpenSession, *, labels: bool, changes: Changes | None = None
    ) -> None:
        session, live_view, content = opened.session, opened.live_view, opened.content
        self.version = session.version
        self.tokens = live_view.tokens
        self.blank_blocks = list(live_view.blank_blocks)
        self._rendering = Rendering(opened)
        self._system = (
            content.body("system", session.profile.system) if session.profile.system else None
        )
        self._labels = labels
        self._changes = changes or Changes()
        # Not functools.cached_property, whose lock a forked child could inherit in a held state.
        self._messages: list[Json] | None = None
        self._entries: list[Entry] | None = None

    @property
    def messages(self) -> list[Any]:
        """Ready for the model's API, and the caller's own to change."""
        if self._messages is None:
            self._messages = self._rendering.messages(labels=self._labels)
        return self._messages

    @property
    def entries(self) -> list[Entry]:
        if self._entries is None:
            shown = self._rendering
            self._entries = [
                Entry(item, body, shown.dialect, is_stale=shown.is_stale(item))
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


def entries_of(opened: OpenSession, items: Sequence[Item]) -> list[Entry]:
    return [
        Entry(*pair, opened.content.dialect)
        for pair in zip(items, opened.content.bodies_of(items), strict=True)
    ]
