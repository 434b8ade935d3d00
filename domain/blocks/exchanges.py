"""Exchanges: reasoning, a reply, its calls and their results, which are never parted."""

from collections.abc import Sequence
from typing import NamedTuple

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.positions import runs
from foldbook.domain.values import SYSTEM_ROLES, Block, Item, Message

_MARGIN = 64


class Exchange(NamedTuple):
    start: int
    stop: int
    open_calls: tuple[str, ...]
    has_stray_result: bool


def exchanges(items: Sequence[Item], start: int, stop: int) -> list[Exchange]:
    """Splits `items[start:stop]` wherever a summary may safely begin or end."""
    starts: list[int] = []
    waiting: dict[str, int] = {}
    callers: dict[str, int] = {}
    strays: set[int] = set()
    previous: Item | None = None
    for index in range(start, stop):
        item = items[index]
        tied_to = index
        if isinstance(item, Message):
            if isinstance(previous, Message) and _continues(previous, item):
                tied_to = index - 1
            for call_id in item.answers:
                waiting.pop(call_id, None)
                if call_id in callers:
                    tied_to = min(tied_to, callers[call_id])
                else:
                    strays.add(index)
            for call_id, _ in item.calls:
                waiting[call_id] = callers[call_id] = index
        starts.append(index)
        while starts[-1] > tied_to:
            starts.pop()
        previous = item
    unanswered: dict[int, list[str]] = {}
    for call_id, index in waiting.items():
        unanswered.setdefault(index, []).append(call_id)
    return [
        Exchange(
            first,
            end,
            tuple(call for index in range(first, end) for call in unanswered.get(index, ()))
            if unanswered
            else (),
            not strays.isdisjoint(range(first, end)),
        )
        for first, end in zip(starts, [*starts[1:], stop], strict=False)
    ]


def around(items: Sequence[Item], first: int, last: int) -> list[Exchange]:
    """The exchanges that `items[first]` to `items[last]` touch."""

    def touched(start: int, stop: int) -> list[Exchange]:
        return [e for e in exchanges(items, start, stop) if e.stop > first and e.start <= last]

    # Looking a little way to each side nearly always settles it, and keeps long views cheap.
    near = touched(max(0, first - _MARGIN), min(len(items), last + 1 + _MARGIN))
    reaches_edge = near[0].start <= first - _MARGIN or near[-1].stop > last + _MARGIN
    if reaches_edge or any(e.open_calls or e.has_stray_result for e in near):
        return touched(0, len(items))
    return near


def is_unfinished(items: Sequence[Item], exchange: Exchange) -> bool:
    """Whether the conversation ends in the middle of this exchange."""
    last = items[exchange.stop - 1]
    thinking = isinstance(last, Message) and last.kind == "reasoning"
    return exchange.stop == len(items) and (thinking or bool(exchange.open_calls))


def is_protected(session: SessionAggregate, item: Item) -> bool:
    if isinstance(item, Block):
        return False
    tools = session.profile.protected_tools
    return (
        item.role in SYSTEM_ROLES
        or (bool(session.pins) and runs.contains(session.pins, item.place))
        or (bool(tools) and any(tool in tools for _, tool in item.calls))
    )


def _continues(previous: Message, message: Message) -> bool:
    if previous.kind == "reasoning":
        return message.role == "assistant"
    return previous.kind == "piece" and message.kind in ("piece", "reasoning")
