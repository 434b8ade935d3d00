"""What a parser tells a conversation to. It makes operations, and knows nothing of the ledger."""

from bisect import insort
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, takewhile
from math import inf
from typing import NamedTuple, TypedDict, Unpack, cast

from foldbook.domain.sync.alignment import shared_prefix
from foldbook.domain.values import RetireCause, Usage
from foldbook.formats.fingerprint import fingerprint
from foldbook.hosts import operations as ops
from foldbook.hosts.operations import CompactionHandle, Handle, Json, Listed, Operation
from foldbook.hosts.past import FORGOTTEN, Past, start_again

_RECENT = 256


class Description(TypedDict, total=False):
    title: str | None  # without one, the first prompt is the title
    parent: str | None
    is_branch: bool  # a person forked it from `parent`, so it is no sub-agent's
    project: str | None  # the working folder
    provider: str | None
    complete: bool
    lacks_its_start: bool  # that is in a file which may yet turn up, so the requests wait for it
    source_saved: int | None  # for a source that is rewritten rather than appended to


class _Compaction(NamedTuple):
    kept: frozenset[Handle]
    upto: int  # later handles were said after it
    after: Handle | None
    has_summary: bool


class Story:
    """It is told from its start, or from a mark. The writer works out what is new."""

    def __init__(self, receive: Callable[[Operation], object], past: Past | None = None) -> None:
        self.past = Past() if past is None else past
        self.compaction: CompactionHandle | None = None  # the one that the model now sees
        self._receive = receive
        self._said: object = None  # what that gave for the last message
        self._order: list[Handle] = []
        self._inserted: dict[Handle, tuple[float, ...]] = {}  # the ranks of those not said last
        self._live: set[Handle] = set()
        self._by_key: dict[str, Handle] = {}
        self._compactions: dict[CompactionHandle, _Compaction] = {}
        self._sent_as: dict[Handle | ops.SummaryOf, list[Listed]] = {}
        self._last: list[Listed] = [FORGOTTEN] * self.past.sent
        self._next: list[Listed] | None = self._last[:]  # the next request. None: lay it out.
        self._last_ahead: list[Listed] = []
        self._unchanged = self.past.sent  # how much of `_next` the last request began with

    def at(self, time: int | None, line: int | None = None) -> None:
        """Begins the next moment."""
        self._receive(ops.At(time, line))

    def describe(self, **settings: Unpack[Description]) -> None:
        """None leaves a setting as it is."""
        self._receive(ops.Describe({k: v for k, v in settings.items() if v is not None}))

    # The conversation, as the host holds it

    def say(
        self,
        message: Json,
        key: str | None = None,
        *,
        before: Handle | None = None,
        is_prompt: bool = False,
        injected: bool | Iterable[int] = False,
    ) -> Handle:
        """A message joins the conversation.

        `key` names it in every copy of the file. Without one, its words and their count do.
        Said again under the same key, it has grown, and keeps its handle and its ref.
        `injected` says that the host wrote all of it, or the parts at those positions.
        """
        handle = self._by_key.get(key or "")
        if handle is None or self._is_behind(handle):
            handle = self._add(before)
        elif handle not in self._live:
            self._next = None
        if key:
            self._by_key[key] = handle
        self._live.add(handle)
        parts = injected if isinstance(injected, bool) else tuple(injected)
        rank = self._inserted.get(handle)
        self._said = self._receive(ops.Say(handle, message, key, before, is_prompt, parts, rank))
        return handle

    def fingerprint(self, last_said: Json) -> str:
        """The writer has worked it out, unless it could not read the message."""
        return self._said if isinstance(self._said, str) else fingerprint(last_said)

    def _add(self, before: Handle | None) -> Handle:
        handle = Handle(len(self._order) + 1)
        if before:
            self._inserted[handle] = (*self._rank(before)[:-1], handle, inf)
            insort(self._order, handle, key=self._rank)
            self._replace_in_next((before,), [handle, before])
        else:
            self._order.append(handle)
            if self._next is not None:
                self._next.append(handle)
        return handle

    def _rank(self, handle: Handle) -> tuple[float, ...]:
        """Sorts as the conversation does. With 9 said ahead of 4, (4, 9, inf) is below (4, inf)."""
        return self._inserted.get(handle) or (handle, inf)

    def _is_behind(self, handle: Handle) -> bool:
        """Whether it has left, and the conversation has gone on past its place."""
        if handle in self._live:
            return False
        return not self._live.isdisjoint(self._order[self._order.index(handle) :])

    def unsent(self, message: Json, key: str | None = None) -> None:
        """A message that is in the file, but that the host leaves out of its conversation."""
        self.drop([self.say(message, key)], "removed")

    def rewrite(self, handle: Handle, message: Json | None) -> None:
        """The host changes a message where it stands. None puts back its first form."""
        self._receive(ops.Rewrite(handle, message))

    def drop(self, handles: Iterable[Handle], cause: RetireCause = "rewound") -> None:
        if dropped := tuple(handles):
            self._live.difference_update(dropped)
            self._replace_in_next(dropped, [])
            self._receive(ops.Drop(dropped, cause))

    def bring_back(self, handles: Iterable[Handle]) -> None:
        if returned := tuple(handles):
            self._live.update(returned)
            self._next = None
            self._receive(ops.BringBack(returned))

    def compact(
        self,
        summary: Json | None,
        keep: Iterable[Handle],
        *,
        after: Handle | None = None,
        sent_as: list[Json] | None = None,
    ) -> CompactionHandle:
        """A summary replaces all but `keep`. It stands after that message, or else first.

        `sent_as` is what requests have in the summary's stead, if the host words it otherwise.
        """
        kept, handle = tuple(keep), CompactionHandle(len(self._compactions) + 1)
        upto = len(self._order)
        self._compactions[handle] = _Compaction(frozenset(kept), upto, after, bool(summary))
        if sent_as is not None:
            self._sent_as[ops.SummaryOf(handle)] = _instead_of(ops.SummaryOf(handle), sent_as)
        self.compaction, self._next = handle, None
        self._receive(ops.Compact(handle, summary, kept, after))
        return handle

    def show_compaction(self, handle: CompactionHandle | None) -> None:
        """For a move to another branch, which has its own last compaction or none."""
        if handle != self.compaction:
            if self.past and handle is None:
                start_again()
            self.compaction, self._next = handle, None
            self._receive(ops.ShowCompaction(handle))

    def is_live(self, handle: Handle) -> bool:
        return handle in self._live

    def visible(self) -> list[Handle]:
        """The messages that the model now sees, in order."""
        if not self.compaction:
            return list(filter(self._live.__contains__, self._order))
        kept, upto, *_ = self._compactions[self.compaction]
        later = map(Handle, range(upto + 1, len(self._order) + 1))
        return sorted(self._live.intersection(chain(kept, later)), key=self._rank)

    # Requests

    def send_as(self, handle: Handle, messages: list[Json] | None) -> None:
        """From now on, requests have these in that message's stead. None ends that."""
        sent: list[Listed] = [handle] if messages is None else _instead_of(handle, messages)
        if sent != self._sent_as.get(handle, [handle]):
            self._sent_as[handle] = sent
            self._replace_in_next((handle,), sent)

    def instruct(self, *, system: object = None, tools: object = None) -> None:
        """Sets the system prompt or the tool definitions of later requests."""
        self._receive(ops.Instruct(system, tools))

    def send(
        self,
        key: str | None,
        model: str | None,
        *,
        ahead: Sequence[Json] = (),
        behind: Sequence[Json] = (),
    ) -> None:
        """The host sends the conversation, so this comes just before the reply is said.

        `key` names the request in every copy of the file. Without one, its number does.
        `ahead` and `behind` are messages that this request alone has.
        """
        if self._next is None:
            self._next, self._unchanged = self._laid_out(), 0
        first: list[Listed] = list(map(ops.Extra, ahead))
        if first == self._last_ahead and self._unchanged:
            known, rest = len(first) + self._unchanged, self._next[self._unchanged :]
        else:
            known, rest = 0, first + self._next
        self._send(key, model, known, [*rest, *map(ops.Extra, behind)], is_exact=False)
        self._last_ahead, self._unchanged = first, len(self._next)

    def send_listed(
        self,
        key: str | None,
        model: str | None,
        messages: Sequence[Json | Handle],
        *,
        exact: bool,
        kept: int = 0,
    ) -> None:
        """The host sends the first `kept` messages of the last request, and then just these.

        `exact` says that it has recorded the request itself.
        """
        listed = [ops.Extra(item) if isinstance(item, dict) else item for item in messages]
        self._send(key, model, kept, list(listed), is_exact=exact)
        self._unchanged = 0

    def count(self, usage: Usage) -> None:
        """What the provider counted for the last request. A later figure replaces an earlier."""
        self._receive(ops.Count(usage))

    # Reading on from where an import stopped

    def mark(self, line: int, memo: Json, recall: Iterable[int] = ()) -> None:
        """Comes just before a `send`, and says that a new parser could begin at this line.

        That parser finds `memo` and `recall` in `past`, and first of all makes the same `send`.
        `memo` is stored, so it has no text: `recall` lists the lines of the records that have it.
        """
        self._receive(ops.Mark(line, memo, sorted(recall)))

    def unmark(self) -> None:
        """The marks so far have turned out to be of no use."""
        self._receive(ops.Unmark())

    def recall(self) -> dict[Handle, str]:
        """The forgotten messages that the model sees, in order, with their fingerprints.

        A compaction may keep those that are sent as they are.
        """
        if not self.past or self.compaction:
            return {}
        fingerprints = cast("list[str]", self._receive(ops.Recall()))
        recalled = {Handle(n): each for n, each in enumerate(fingerprints, -len(fingerprints))}
        self._live.update(recalled)
        return recalled

    def revisit(self) -> None:
        """What follows bears on every message that the model sees, so none may be forgotten."""
        if self.past and not self.compaction:
            start_again()
        self.unmark()

    def _send(
        self, key: str | None, model: str | None, known: int, rest: list[Listed], *, is_exact: bool
    ) -> None:
        """The request has the first `known` messages of the last one, and then `rest`."""
        also_kept = shared_prefix(self._last[known:], rest)
        self._last[known:] = rest
        self._receive(ops.Send(key, model, known + also_kept, rest[also_kept:], is_exact))

    def _replace_in_next(self, handles: tuple[Handle, ...], sent: list[Listed]) -> None:
        """A change to one of the last messages is common, and needs no new layout."""
        position = _recent_position(self._next or (), handles[0]) if len(handles) == 1 else None
        if self._next and position is not None:
            self._next[position : position + 1] = sent
            self._unchanged = min(self._unchanged, position)
        else:
            self._next = None

    def _laid_out(self) -> list[Listed]:
        shown: list[Handle | ops.SummaryOf] = list(self.visible())
        if not self.compaction:
            shown[:0] = [FORGOTTEN] * self.past.sent
        else:
            kept, upto, after, has_summary = self._compactions[self.compaction]
            summary = ops.SummaryOf(self.compaction)
            if after in shown:
                position = shown.index(after) + 1
            elif self.past:  # the first message that it covers is forgotten
                position = start_again() if min(kept, default=0) < 0 else 0
            else:  # where the first message that it covers stood
                live = filter(self._live.__contains__, self._order)
                position = len(list(takewhile(kept.__contains__, live)))
                position *= any(h <= upto and h not in kept for h in self._live)
            if has_summary or summary in self._sent_as:
                shown.insert(position, summary)
        return [sent for item in shown for sent in self._sent_as.get(item, (item,))]


def _recent_position(items: Sequence[Listed], handle: Handle) -> int | None:
    """Looks only at the last few items, so that a long story costs no more than a short one."""
    recent = items[-_RECENT:]
    return len(items) - len(recent) + recent.index(handle) if handle in recent else None


def _instead_of(original: Handle | ops.SummaryOf, messages: list[Json]) -> list[Listed]:
    return [ops.Extra(message, original) for message in messages]
