"""Shows a session's folds in the input of a run.

A run reads its session once, and from then on keeps a list of its own. That list may lack items
(a limit, a handoff's filter) or have others (a callback, a prompt that is not yet saved). So it is
neither recorded nor replaced by the view. Only its folded items give way to their summaries:

    the run holds   task  call  result  note  call  result
    the view has    task  b1..........        call  result
    the model gets  task  b1            note  call  result
"""

import json
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from foldbook import BlockInfo, Session, View

Item = Any  # the SDK's input item: a dict, in one of many shapes

_SUMMARY = re.compile(r"\[Summary (b\d+) of earlier messages\]")
_WHAT_IS_SAID = ("role", "content", "summary", "encrypted_content", "action", "arguments")


class _Stored(NamedTuple):
    key: Hashable
    block: str | None  # the shown block that stands for it


class Input(NamedTuple):
    held: list[Item]  # by the run
    blocks: list[str]  # that the view showed
    sent: list[Item]
    unfolded: list[Item]  # the same, without the summaries that the run does not hold
    extra: list[Item]  # what is sent, and the session lacks
    is_wider: bool = False  # one of those summaries stands for more than the run holds
    is_view: bool = False  # what is sent is the view, item for item


class Folds:
    """It remembers the last input, so that only a fold or a new run costs a comparison."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._last: Input | None = None
        self._members: dict[str, list[Hashable | BlockInfo]] = {}
        self._stale: dict[str, set[str]] = {}

    def grown_by(self, saved: list[Item], held: list[Item]) -> Input | None:
        """The usual case, which needs no view: the session and the run gained the same items."""
        last = self._last
        if not last or not last.is_view or held != last.held + saved:
            return None
        self._last = last._replace(
            held=held, sent=last.sent + saved, unfolded=last.unfolded + saved
        )
        return self._last

    def shown_in(self, held: list[Item], view: View) -> Input:
        blocks = [entry.ref for entry in view.entries if entry.ref[0] == "b"]
        last = self._last
        if last and last.blocks == blocks and held[: len(last.held)] == last.held:
            news = held[len(last.held) :]
            saved = view.messages[::-1]  # what is looked for is near the end
            found = last._replace(
                held=held,
                sent=last.sent + news,
                unfolded=last.unfolded + news,
                extra=[item for item in last.extra + news if item not in saved],
            )
        else:
            found = self._compare(held, view, blocks)
        self._last = found._replace(is_view=not found.is_wider and found.sent == view.messages)
        return self._last

    def _compare(self, held: list[Item], view: View, blocks: list[str]) -> Input:
        messages = view.messages
        unfolded = self._valid(held, blocks)
        if held[: len(messages)] == messages:
            return Input(held, blocks, unfolded, unfolded, held[len(messages) :])
        keys = list(map(_key, held))
        stored = list(self._opened(view, set(keys)))
        matches = _matches(keys, [item.key for item in stored], _newest_prompt(held))
        summaries = {e.ref: message for e, message in zip(view.entries, messages, strict=True)}
        sent, extra = [], []
        found: Counter[str] = Counter()
        for position, item in enumerate(held):
            block = stored[matches[position]].block if position in matches else None
            if position not in matches:
                extra.append(item)
            if not block:
                sent.append(item)
                continue
            if not found[block]:
                sent.append(summaries[block])
            found[block] += 1
        sizes = Counter(item.block for item in stored)
        is_wider = any(found[block] < sizes[block] for block in found)
        return Input(held, blocks, self._valid(sent, blocks), unfolded, extra, is_wider)

    def _opened(self, view: View, held: set[Hashable]) -> Iterator[_Stored]:
        """The view, with each block opened as far as the summaries that the run holds."""
        for entry, message in zip(view.entries, view.messages, strict=True):
            key = _key(message)
            if entry.ref[0] != "b" or key in held:
                yield _Stored(key, None)
            else:
                yield from (_Stored(inner, entry.ref) for inner in self._inside(entry.ref, held))

    def _inside(self, block: str, held: set[Hashable]) -> Iterator[Hashable]:
        waiting = self._members_of(block)[::-1]
        while waiting:
            member = waiting.pop()
            if not isinstance(member, BlockInfo):
                yield member
            elif member.id in held:
                yield member.id
            else:
                waiting += reversed(self._members_of(member.id))

    def _members_of(self, block: str) -> list[Hashable | BlockInfo]:
        if block not in self._members:
            self._members[block] = [
                member if isinstance(member, BlockInfo) else _key(member.body or {})
                for member in self._session.members(block)
            ]
        return self._members[block]

    def _valid(self, items: list[Item], blocks: list[str]) -> list[Item]:
        """Leaves out Claude's thinking where a fold has changed what its signature was over."""
        if not blocks or not any(map(_signature, items)):
            return items
        stale = set().union(*map(self._made_stale_by, blocks))
        return [item for item in items if _signature(item) not in stale]

    def _made_stale_by(self, block: str) -> set[str]:
        if block not in self._stale:
            steps = self._session.show(block).events
            shown_at = max((step.version for step in steps if block in step.added), default=None)
            then = self._session.view(shown_at)
            position = [entry.ref for entry in then.entries].index(block)
            self._stale[block] = set(filter(None, map(_signature, then.messages[position:])))
        return self._stale[block]


def _matches(held: list[Hashable], stored: list[Hashable], prompt: int | None) -> dict[int, int]:
    """For each position in `held`, that of the same item in `stored`."""
    if held[: len(stored)] == stored:
        return {position: position for position in range(len(stored))}
    # The newest prompt may be unsaved, and is then not to be taken for an old one that it repeats.
    held = [object() if position == prompt else key for position, key in enumerate(held)]
    # Backwards, since a run that holds only a part holds the end.
    runs = SequenceMatcher(None, held[::-1], stored[::-1], autojunk=False).get_matching_blocks()
    return {
        len(held) - 1 - (ours + step): len(stored) - 1 - (theirs + step)
        for ours, theirs, length in runs
        for step in range(length)
    }


def _newest_prompt(items: list[Item]) -> int | None:
    return max((n for n, item in enumerate(items) if item.get("role") == "user"), default=None)


def _key(item: Item) -> Hashable:
    """What stays the same when the SDK drops an item's id, or a callback shortens its output."""
    if call_id := item.get("call_id"):
        return item.get("type"), call_id
    content = item.get("content")
    if isinstance(content, str) and (summary := _SUMMARY.match(content)):
        return summary[1]
    said = [item.get(field) for field in _WHAT_IS_SAID]
    return json.dumps(said if any(said) else item.get("type"), sort_keys=True, default=str)


def _signature(item: Item) -> str | None:
    """Of a reasoning item that the SDK would send to Claude as signed thinking."""
    if item.get("type") != "reasoning":
        return None
    origin = item.get("provider_data") or {}
    if origin.get("thinking_blocks"):
        return json.dumps(origin["thinking_blocks"], sort_keys=True)
    is_claudes = re.search("claude|anthropic", origin.get("model") or "", re.IGNORECASE)
    return item.get("encrypted_content") if is_claudes else None
