"""What fills the model's context: by kind, by tool and by file."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from heapq import nlargest
from typing import TypeVar

from foldbook.app.arguments import When
from foldbook.app.entries import Entry, Part
from foldbook.app.findings import ContentKind, Context, LargeEntry
from foldbook.app.queries import requests
from foldbook.app.queries.aftermath import Aftermath
from foldbook.app.queries.file_names import FileNames
from foldbook.app.queries.versions import as_of
from foldbook.app.view import View
from foldbook.domain.values import SYSTEM_ROLES
from foldbook.formats.dialects import base
from foldbook.formats.text import in_brief, opening
from foldbook.formats.tokens import estimate_tokens
from foldbook.store.open_session import OpenSession

K = TypeVar("K")

_LARGEST_SHOWN = 10
_OPENING_LENGTH = 200


def of_request(opened: OpenSession, n: int) -> Context:
    sent = requests.request(opened, n)
    tally = _Tally(opened, sent.entries, sent.system, sent.tools)
    return tally.result(sent.version, n, sent.input_tokens)


def of_view(opened: OpenSession, at: When | None) -> Context:
    """The view, with the instructions and tools of the request that sent it, or else the last."""
    past, content = as_of(opened, at), opened.content
    view, last = View(past, labels=False), past.session.last_request
    nearby = [opened.index.request(n) for n in (last.n + 1, last.n) if _exists(opened, n)]
    sender = next((event for event in nearby if event.view == view.version), None)
    basis = sender or (nearby[-1] if last.n else None)
    system = content.body("system", basis.system).value() if basis and basis.system else view.system
    tools = content.body("tools", basis.tools).value() if basis and basis.tools else None
    total = sender.usage.input_tokens if sender else Aftermath(opened).count_at(past)
    if not total and last.is_counted:
        total = view.context_tokens
    tally = _Tally(opened, view.entries, system, tools)
    return tally.result(view.version, sender.n if sender else None, total)


def _exists(opened: OpenSession, n: int) -> bool:
    return 1 <= n <= opened.session.last_request.n


class _Tally:
    def __init__(
        self, opened: OpenSession, entries: Sequence[Entry], system: object, tools: object
    ) -> None:
        self._entries = entries
        self._project = opened.content.project
        self._names = FileNames(self._project)
        self._files_of_call: dict[str | None, list[str]] = {}
        self._kinds: Counter[ContentKind] = Counter()
        self._kinds["system"], self._kinds["tools"] = _size(system), _size(tools)
        self._tools: Counter[str] = Counter()
        self._files: Counter[str] = Counter()
        for entry in entries:
            self._add(entry)

    def result(self, version: int, request: int | None, counted: int | None) -> Context:
        estimated = self._kinds.total()
        largest = nlargest(_LARGEST_SHOWN, self._entries, key=lambda entry: entry.tokens)
        return Context(
            version=version,
            request=request,
            tokens=counted or estimated,
            counted=bool(counted),
            by_kind=_largest_first(self._kinds),
            by_tool=_largest_first(self._tools),
            by_file=_largest_first(self._files),
            largest=list(map(self._described, largest)),
            unaccounted=(counted or estimated) - estimated,
            project=self._project,
        )

    def _add(self, entry: Entry) -> None:
        parts = entry.parts
        if not parts:  # all of it is encrypted
            kind: ContentKind = "thinking" if entry.role == "assistant" else "other"
            self._kinds["summary" if entry.speaker == "summary" else kind] += entry.tokens
        # A screenshot names no call, and belongs to the result before it.
        owner = None
        for part, tokens in zip(
            parts, _shares(entry.tokens, list(map(_weight, parts))), strict=True
        ):
            self._kinds[_kind(entry, part)] += tokens
            owner = part if part.call_id or part.kind != "media" else owner
            if owner and owner.call_id:
                self._tools[owner.tool or "unknown"] += tokens
            files = self._files_of(owner) if owner else []
            self._files.update(dict(zip(files, _shares(tokens, [1] * len(files)), strict=True)))

    def _files_of(self, part: Part) -> list[str]:
        if part.kind == "result":
            return self._files_of_call.get(part.call_id, [])
        files = list(self._names.used_by(part))
        if part.kind == "call":
            self._files_of_call[part.call_id] = files
        return files

    def _described(self, entry: Entry) -> LargeEntry:
        part = max(entry.parts, key=_weight, default=None)
        return LargeEntry(
            ref=entry.ref,
            speaker=entry.speaker,
            tokens=entry.tokens,
            tool=part.tool if part else None,
            file=next(iter(self._files_of(part)), None) if part else None,
            text=opening(in_brief(part.text) if part else "", _OPENING_LENGTH),
        )


def _kind(entry: Entry, part: Part) -> ContentKind:
    if entry.speaker == "summary":
        return "summary"
    if part.kind != "text":
        return part.kind
    if entry.role == "assistant":
        return "reply"
    if entry.role in SYSTEM_ROLES:
        return "system"
    return "injected" if part.injected else "prompt"


def _weight(part: Part) -> int:
    return estimate_tokens([base.Part(part.kind, part.text)])


def _shares(total: int, weights: Sequence[int]) -> Iterator[int]:
    """Deals out all of `total` by the weights, in whole numbers."""
    all_weights, weighed, given = sum(weights), 0, 0
    for weight in weights:
        weighed += weight
        share = total * weighed // all_weights - given
        given += share
        yield share


def _size(instructions: object) -> int:
    if not instructions:
        return 0
    text = (
        instructions
        if isinstance(instructions, str)
        else json.dumps(instructions, ensure_ascii=False)
    )
    return estimate_tokens([base.Part("text", text)])


def _largest_first(counts: Counter[K]) -> dict[K, int]:
    return {key: tokens for key, tokens in counts.most_common() if tokens}
