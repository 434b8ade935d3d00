"""Exchanges: reasoning, a reply, its calls and their results, which are never parted.

A result is tied to its call, however far back that is, and so is all that lies between them.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.positions import runs
from foldbook.domain.values import SYSTEM_ROLES, Block, Item, Message


class Exchange(NamedTuple):
    start: int
    stop: int
    open_calls: tuple[str, ...]


def exchanges(session: SessionAggregate, items: Sequence[Item]) -> list[Exchange]:
    """Splits `items` wherever a summary may safely begin or end."""
    calls = _Calls()
    starts: list[int] = []
    ties_system = session.profile.is_for_anthropic
    first_talk = next((n for n, item in enumerate(items) if item.role not in SYSTEM_ROLES), 0)
    previous: Item | None = None
    for index, item in enumerate(items):
        tied_to = index
        if isinstance(item, Message):
            if item.calls or item.answers:
                tied_to = calls.note(index, item)
            if isinstance(previous, Message) and (
                _continues(previous, item, is_stray=index in calls.strays)
                or (ties_system and index > first_talk and _has_a_fixed_place(previous, item))
            ):
                tied_to = min(tied_to, index - 1)
        starts.append(index)
        while starts[-1] > tied_to:
            starts.pop()
        previous = item
    bounds = zip(starts, [*starts[1:], len(items)], strict=False)
    return list(calls.exchanges(bounds))


def around(
    session: SessionAggregate, items: Sequence[Item], first: int, last: int
) -> list[Exchange]:
    """The exchanges that `items[first]` to `items[last]` touch."""
    # A call far before the range may be answered far after it, so no nearer look would do.
    return [e for e in exchanges(session, items) if e.stop > first and e.start <= last]


def is_unfinished(items: Sequence[Item], exchange: Exchange) -> bool:
    """Whether more of this exchange is still to come."""
    members = [item for item in items[exchange.start : exchange.stop] if isinstance(item, Message)]
    if exchange.open_calls and any(message.trait == "running" for message in members):
        return True
    if exchange.stop < len(items) or not members:
        return False
    last = members[-1]
    return bool(exchange.open_calls) or last.kind == "reasoning" or last.trait == "passing"


def is_protected(session: SessionAggregate, item: Item) -> bool:
    if isinstance(item, Block):
        return False
    tools = session.profile.protected_tools
    return (
        (item.role in SYSTEM_ROLES and item.trait != "passing")
        or item.trait in ("state", "compaction")
        or (bool(session.pins) and runs.contains(session.pins, item.place))
        or (bool(tools) and any(tool in tools for _, tool in item.calls))
    )


def call_answered_by(answer: str, calls: Collection[str]) -> str | None:
    """A proxy may add a suffix to the id on one side: `call_1__thought__x` answers `call_1`."""
    if answer in calls:
        return answer
    return next((call for call in calls if _extends(answer, call) or _extends(call, answer)), None)


class _Calls:
    """Follows calls and their results through a list of messages."""

    def __init__(self) -> None:
        self.strays: set[int] = set()  # positions of results whose call has not been seen
        self._callers: dict[str, int] = {}
        self._waiting: dict[str, int] = {}

    def note(self, index: int, message: Message) -> int:
        """Gives the earliest position that this message is tied to by its answers."""
        tied_to = index
        for made, _ in message.calls:  # first, as a server's tool is answered in the same reply
            self._waiting[made] = self._callers[made] = index
        for answer in message.answers:
            call = answer if answer in self._callers else call_answered_by(answer, self._waiting)
            if call is None:
                self.strays.add(index)
                continue
            tied_to = min(tied_to, self._callers[call])
            if answer not in message.leaves_open:
                self._waiting.pop(call, None)
        return tied_to

    def exchanges(self, bounds: Iterable[tuple[int, int]]) -> Iterator[Exchange]:
        waiting = sorted(((index, call) for call, index in self._waiting.items()), reverse=True)
        for first, end in bounds:
            open_calls = []
            while waiting and waiting[-1][0] < end:
                open_calls.append(waiting.pop()[1])
            yield Exchange(first, end, tuple(open_calls))


def _continues(previous: Message, message: Message, *, is_stray: bool) -> bool:
    is_tool_traffic = bool(previous.calls or previous.answers) or previous.kind == "reference"
    if is_stray or message.kind == "reference":
        # Whatever its id says, it belongs with the calls and results right before it.
        return is_tool_traffic or previous.role == "assistant"
    if previous.kind in ("reasoning", "reference"):
        return message.role == "assistant"
    return previous.kind == "piece" and message.kind in ("piece", "reasoning")


def _has_a_fixed_place(previous: Message, message: Message) -> bool:
    """In mid-conversation, Anthropic wants a system message between a user's turn and the reply."""
    return previous.role in SYSTEM_ROLES or message.role in SYSTEM_ROLES


def _extends(longer: str, shorter: str) -> bool:
    suffix = longer.removeprefix(shorter)
    return bool(shorter) and suffix != longer and not suffix[:1].isalnum()
