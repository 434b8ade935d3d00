"""Turns the live view into the messages of a request.

Most are sent as they were recorded. Stale thinking is left out, labels are put in, and cache
markers stand where the host last had them.
"""

from foldbook.domain.ids import Place
from foldbook.domain.positions import runs
from foldbook.domain.refs import name_of
from foldbook.domain.values import Block, CacheMarker, Item, Message, place_of
from foldbook.formats import cache_markers
from foldbook.formats.dialects import Json
from foldbook.formats.labels import label_for, strip_label
from foldbook.formats.summaries import summarised_block
from foldbook.formats.text import plain_text
from foldbook.store.open_session import OpenSession

_MOST_MARKERS = 4


class Rendering:
    """It takes all that it needs from the session at once, and does the work only when asked."""

    def __init__(self, opened: OpenSession) -> None:
        live_view = opened.live_view
        self.items = live_view.items
        self.bodies = opened.content.bodies_of(self.items)
        self.dialect = opened.content.dialect
        self._stale = live_view.stale_thinking
        self._markers, self._markers_upto = opened.cache_markers
        self._most_markers = opened.session.profile.cache_hints

    def is_stale(self, item: Item) -> bool:
        is_reply = isinstance(item, Message) and item.role == "assistant"
        return is_reply and runs.contains(self._stale, place_of(item))

    def messages(self, *, labels: bool) -> list[Json]:
        messages: list[Json] = [(body.copy or body.prepare())() for body in self.bodies]
        if self._stale:
            self._drop_stale_thinking(messages)
        if labels:
            self._add_labels(messages)
        own_markers = sum([body.markers for body in self.bodies])
        if self._markers is None:
            if own_markers > self._most_markers:
                cache_markers.keep_newest(messages, self._most_markers)
        elif own_markers or self._markers:
            self._move_markers(messages, self._markers)
        return messages

    def _drop_stale_thinking(self, messages: list[Json]) -> None:
        last = self._stale[-1][1]  # most of a view is newer, and is passed over quickly
        for position, item in enumerate(self.items):
            if (
                type(item) is Message
                and (item.replaces or item.number) <= last
                and self.is_stale(item)
            ):
                message = messages[position]
                messages[position] = self.dialect.without_signed_thinking(message) or message

    def _add_labels(self, messages: list[Json]) -> None:
        dialect = self.dialect
        parsed_calls: set[str] = set()
        for item, message in zip(self.items, messages, strict=True):
            if isinstance(item, Block) and summarised_block(plain_text(message, dialect)):
                continue  # its heading names it
            if isinstance(item, Message) and item.calls:
                parsed_calls.update(dialect.calls_by_programs(message))
            strip_label(message, lambda _: True)  # one that the model has imitated
            dialect.add_label(message, label_for(name_of(item)), parsed_calls)

    def _move_markers(self, messages: list[Json], markers: tuple[CacheMarker, ...]) -> None:
        has_appended_markers = False
        for item, body, message in zip(self.items, self.bodies, messages, strict=True):
            if body.markers and isinstance(item, Message):
                if item.number <= self._markers_upto:
                    cache_markers.remove_all(message)
                else:
                    has_appended_markers = True
        placed: list[tuple[int, CacheMarker]] = []
        for marker in markers:
            position = self._position_of(marker.place)
            # A summary can stand ahead of a message that it spares, and lifetimes must not rise.
            if position is None or any(
                p > position and m.setting != marker.setting for p, m in placed
            ):
                continue
            placed.append((position, marker))
            if isinstance(self.items[position], Block):
                marker = marker.model_copy(update={"path": (-1,)})
            cache_markers.add(messages[position], marker, self.dialect)
        if has_appended_markers:
            cache_markers.keep_newest(messages, _MOST_MARKERS)

    def _position_of(self, place: Place) -> int | None:
        """Of the message at `place`, or of the summary that it is folded into."""
        for position in range(len(self.items) - 1, -1, -1):
            item = self.items[position]
            if isinstance(item, Block):
                if item.hides and runs.contains(item.covers, place):
                    return position
            elif item.place == place:
                return position
        return None
