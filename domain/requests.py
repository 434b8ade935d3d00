"""Requests: what the model was sent in one call, and what the provider counted.

A request lists its messages only where they differ from the view, and then only those that the
request before it did not begin with.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from foldbook.domain.events import Decision, RequestSent
from foldbook.domain.ids import Digest, Number, Version
from foldbook.domain.state import State
from foldbook.domain.sync.alignment import shared_prefix
from foldbook.domain.values import SentBody, SentItem, Usage

_Packed = tuple[Number, Number] | str | SentBody


class RequestFacts(NamedTuple):
    """The fields of RequestSent that a caller gives."""

    view: Version
    estimate: int
    host_id: str | None = None
    model: str | None = None
    usage: Usage = Usage()
    exact: bool = False
    system: Digest | None = None
    tools: Digest | None = None
    labels: bool = False
    sent_at: int | None = None


def record(
    session: State,
    facts: RequestFacts,
    items: Sequence[SentItem] | None = None,
    before: Sequence[SentItem | None] = (),
    known: int = 0,
) -> Decision[RequestSent]:
    """`items` is None if just the view was sent. `before` is the last request that had any.

    A caller who knows that both begin with the same `known` items leaves those out of `items`.
    """
    also_kept = shared_prefix(before[known:], items or ())
    kept = None if items is None else known + also_kept
    added = tuple(_packed((items or ())[also_kept:]))
    event = RequestSent(n=session.last_request.n + 1, kept=kept, added=added, **facts._asdict())
    yield event
    return event


def recount(session: State, request: RequestSent, usage: Usage) -> Decision[RequestSent | None]:
    """The last request's reply was still arriving when it was recorded."""
    has_grown = (usage.output_tokens or 0) >= (request.usage.output_tokens or 0)
    if request.n != session.last_request.n or usage in (request.usage, Usage()) or not has_grown:
        return None
    event = request.model_copy(update={"usage": usage})
    yield event
    return event


def follow(items: list[SentItem] | list[SentItem | None], request: RequestSent) -> None:
    """Turns the items of the request before into this one's."""
    if request.kept is not None:
        items[request.kept :] = _unpacked(request.added)


def context_tokens(session: State, view_tokens: int) -> int:
    """The last recorded input, plus the estimated change since."""
    return max(0, view_tokens + (session.last_request.unestimated_tokens or 0))


def _packed(items: Iterable[SentItem]) -> list[_Packed]:
    packed: list[_Packed] = []
    for item in items:
        if not isinstance(item, int):
            packed.append(item)
        elif packed and not isinstance(run := packed[-1], str | SentBody) and run[1] == item - 1:
            packed[-1] = (run[0], item)
        else:
            packed.append((item, item))
    return packed


def _unpacked(packed: Iterable[_Packed]) -> Iterator[SentItem]:
    for item in packed:
        if isinstance(item, str | SentBody):
            yield item
        else:
            yield from map(Number, range(item[0], item[1] + 1))
