"""What a parser tells a conversation to. It makes operations, and knows nothing of the ledger."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypedDict, Unpack

from foldbook.domain.sync.alignment import shared_prefix
from foldbook.domain.values import RetireCause, Usage
from foldbook.hosts import operations as ops
from foldbook.hosts.operations import CompactionHandle, Handle, Json, Operation


class Description(TypedDict, total=False):
    title: str | None  # without one, the first prompt is the title
    parent: str | None
    project: str | None  # the working folder
    complete: bool
    source_saved: int | None  # for a source that is rewritten rather than appended to


class Story:
    """A story is always told from its start. The writer works out what is new."""

    def __init__(self, receive: Callable[[Operation], object]) -> None:
        self.compaction: CompactionHandle | None = None  # the one that the model now sees
        self._receive = receive
        self._order: list[Handle] = []
        self._live: set[Handle] = set()
        self._covers: dict[CompactionHandle, frozenset[Handle]] = {}
        self._listed: list[Json | Handle] = []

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
        `injected` says that the host wrote all of it, or the parts at those positions.
        """
        handle = Handle(len(self._order) + 1)
        self._order.insert(self._order.index(before) if before else handle, handle)
        self._live.add(handle)
        parts = injected if isinstance(injected, bool) else tuple(injected)
        self._receive(ops.Say(handle, message, key, before, is_prompt, parts))
        return handle

    def unsent(self, message: Json, key: str | None = None) -> None:
        """A message that is in the file, but that the host leaves out of its conversation."""
        self.drop([self.say(message, key)], "removed")

    def rewrite(self, handle: Handle, message: Json | None) -> None:
        """The host changes a message where it stands. None puts back its first form."""
        self._receive(ops.Rewrite(handle, message))

    def drop(self, handles: Iterable[Handle], cause: RetireCause = "rewound") -> None:
        if dropped := tuple(handles):
            self._live.difference_update(dropped)
            self._receive(ops.Drop(dropped, cause))

    def bring_back(self, handles: Iterable[Handle]) -> None:
        if returned := tuple(handles):
            self._live.update(returned)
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
        kept, handle = tuple(keep), CompactionHandle(len(self._covers) + 1)
        self._covers[handle] = frozenset(self._live.difference(kept))
        self.compaction = handle
        self._receive(ops.Compact(handle, summary, kept, after, sent_as))
        return handle

    def show_compaction(self, handle: CompactionHandle | None) -> None:
        """For a move to another branch, which has its own last compaction or none."""
        if handle != self.compaction:
            self.compaction = handle
            self._receive(ops.ShowCompaction(handle))

    def is_live(self, handle: Handle) -> bool:
        return handle in self._live

    def visible(self) -> list[Handle]:
        """The messages that the model now sees, in order."""
        hidden = self._covers[self.compaction] if self.compaction else ()
        return [h for h in self._order if h in self._live and h not in hidden]

    # Requests

    def send_as(self, handle: Handle, messages: list[Json] | None) -> None:
        """From now on, requests have these in that message's stead. None ends that."""
        self._receive(ops.SendAs(handle, messages))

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
        self._receive(ops.Send(key, model, None, False, list(ahead), list(behind)))

    def send_listed(
        self, key: str | None, model: str | None, messages: Sequence[Json | Handle], *, exact: bool
    ) -> None:
        """The host sends just these. `exact` says that it has recorded the request itself."""
        kept = shared_prefix(self._listed, list(messages))  # type: ignore[arg-type]
        self._listed = list(messages)
        self._receive(ops.Send(key, model, ops.Listed(kept, self._listed[kept:]), exact, [], []))

    def count(self, usage: Usage) -> None:
        """What the provider counted for the last request. A later figure replaces an earlier."""
        self._receive(ops.Count(usage))
