"""The live view, as a caller receives it."""

from collections.abc import Sequence
from typing import Any

from foldbook.domain.refs import name_of
from foldbook.domain.sync.history import Changes
from foldbook.domain.values import Block, Item, speaker
from foldbook.formats.body import Body
from foldbook.formats.cache_markers import drop_old_hints
from foldbook.formats.dialects import Dialect, Json
from foldbook.formats.labels import label_for, strip_label
from foldbook.formats.summaries import summarised_block
from foldbook.formats.text import plain_text
from foldbook.store.open_session import OpenSession


class Entry:
    """One message of a view: its `ref`, `role`, `tokens`, `text` and `tool_calls`."""

    __slots__ = ("_body", "_dialect", "_item", "ref", "role", "tokens")

    def __init__(self, item: Item, body: Body, dialect: Dialect) -> None:
        self.ref = name_of(item)
        self.role = item.role
        self.tokens = item.tokens
        self._item = item
        self._body = body
        self._dialect = dialect

    @property
    def speaker(self) -> str:
        return speaker(self._item)

    @property
    def text(self) -> str:
        return plain_text(self._body.value(), self._dialect)

    @property
    def tool_calls(self) -> list[str]:
        return [] if isinstance(self._item, Block) else [call for call, _ in self._item.calls]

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
        self._items = live_view.items
        self._bodies = content.bodies_of(self._items)
        self._system = (
            content.body("system", session.profile.system) if session.profile.system else None
        )
        self._hints = session.profile.cache_hints
        self._dialect = content.dialect
        self._labels = labels
        self._changes = changes or Changes()
        # Not functools.cached_property, whose lock a forked child could inherit in a held state.
        self._messages: list[Json] | None = None
        self._entries: list[Entry] | None = None

    @property
    def messages(self) -> list[Any]:
        """Ready for the model's API, and the caller's own to change."""
        if self._messages is None:
            self._messages = self._rendered()
        return self._messages

    def _rendered(self) -> list[Json]:
        messages: list[Json] = [(body.copy or body.prepare())() for body in self._bodies]
        if sum([body.hints for body in self._bodies]) > self._hints:
            drop_old_hints(messages, self._hints)
        if self._labels:
            for item, message in zip(self._items, messages, strict=True):
                if isinstance(item, Block) and summarised_block(plain_text(message, self._dialect)):
                    continue  # its heading names it
                strip_label(message, bool)  # one that the model has imitated
                self._dialect.add_label(message, label_for(name_of(item)))
        return messages

    @property
    def entries(self) -> list[Entry]:
        if self._entries is None:
            pairs = zip(self._items, self._bodies, strict=True)
            self._entries = [Entry(item, body, self._dialect) for item, body in pairs]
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
        return f"View(version {self.version}, {len(self._items)} entries, {self.tokens} tokens)"


def entries_of(opened: OpenSession, items: Sequence[Item]) -> list[Entry]:
    return [
        Entry(*pair, opened.content.dialect)
        for pair in zip(items, opened.content.bodies_of(items), strict=True)
    ]
