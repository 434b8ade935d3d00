"""The messages of a view or a request, and what each holds."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from foldbook.domain.messages import caller
from foldbook.domain.refs import name_of
from foldbook.domain.values import EVERY_PART, Block, Item, Message, speaker
from foldbook.formats.body import Body
from foldbook.formats.dialects import Dialect, Json
from foldbook.formats.message import name
from foldbook.formats.text import as_typed, in_brief, opening, plain_text
from foldbook.store.open_session import OpenSession

Tools = Mapping[str, str]  # the tool of each call, by the call's id

_PREVIEW_LENGTH = 160


@dataclass(frozen=True)
class Part:
    kind: Literal["text", "thinking", "call", "result", "media", "other"]
    text: str
    call_id: str | None
    tool: str | None  # a result has its call's
    failed: bool
    injected: bool  # the host wrote it, not the person


class Entry:
    """One message that the model is sent. In a request, `ref` is empty if the view lacks it."""

    __slots__ = ("_body", "_dialect", "_is_stale", "_item", "_tools", "ref", "role", "tokens")

    def __init__(
        self, item: Item, body: Body, dialect: Dialect, tools: Tools, *, is_stale: bool = False
    ) -> None:
        self.ref = name_of(item)
        self.role = item.role
        self.tokens = item.tokens
        self._item = item
        self._body = body
        self._dialect = dialect
        self._tools = tools
        self._is_stale = is_stale  # it is sent without its signed thinking

    @property
    def speaker(self) -> str:
        return speaker(self._item)

    @property
    def text(self) -> str:
        return plain_text(self._message(), self._dialect)

    @property
    def parts(self) -> list[Part]:
        injected = EVERY_PART if isinstance(self._item, Block) else self._item.injected
        return parts_of(self._message(), self._dialect, self._tools, injected)

    @property
    def preview(self) -> str:
        """Its first words. What the person typed goes ahead of results and the host's text."""
        parts = self.parts
        if self.role == "user" and (typed := typed_in(parts)):
            return opening(typed, _PREVIEW_LENGTH)
        if self.speaker == "tool":
            return opening(" ".join(in_brief(part.text) for part in parts), _PREVIEW_LENGTH)
        return opening(self.text, _PREVIEW_LENGTH)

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


class Excerpt(list[Any]):
    """The messages that are to be summarised. `entries` has the same ones, in no dialect."""

    def __init__(self, messages: Iterable[Any], entries: list[Entry]) -> None:
        super().__init__(messages)
        self.entries = entries


def parts_of(
    message: Json, dialect: Dialect, tools: Tools, injected: Collection[int]
) -> list[Part]:
    return [
        Part(
            part.kind,
            part.text,
            part.call_id or None,
            part.tool or tools.get(name(part.call_id)),
            part.failed or (part.kind == "result" and dialect.tells_of_failure(part.text)),
            injected == EVERY_PART or position in injected or part.is_hosts,
        )
        for position, part in enumerate(dialect.parts(message))
        if part.kind != "opaque" and part.kind != "link"
    ]


def typed_in(parts: Iterable[Part]) -> str:
    """The text of a message on the person's side, without what the host put beside it."""
    own = (part.text for part in parts if part.kind == "text" and not part.injected)
    return "\n".join(map(as_typed, own)).strip()


def tools_in(items: Iterable[Item]) -> Tools:
    return dict(call for item in items if isinstance(item, Message) for call in item.calls)


def entries_of(opened: OpenSession, items: Sequence[Item]) -> list[Entry]:
    content, tools = opened.content, tools_called_for(opened, items)
    pairs = zip(items, content.bodies_of(items), strict=True)
    return [Entry(item, body, content.dialect, tools) for item, body in pairs]


def tools_called_for(opened: OpenSession, items: Sequence[Item]) -> Tools:
    """The calls among `items`, and those elsewhere in the session that they answer."""
    tools = dict(tools_in(items))
    for message in items:
        if isinstance(message, Message):
            for answer in set(message.answers).difference(tools):
                if call := caller(opened.session, answer, message.place):
                    tools.update(call.calls)
    return tools
