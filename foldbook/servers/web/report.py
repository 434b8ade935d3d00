"""The audit as one HTML page. Conversation text travels as JSON, and only ever becomes text."""

import json
from base64 import b64encode
from functools import partial
from hashlib import sha256
from pathlib import Path
from string import Template
from typing import Any, assert_never

from foldbook.app.context import SessionContext
from foldbook.app.queries.describe import members_of
from foldbook.app.queries.timeline import ViewChange, changes, key_of
from foldbook.app.results import EventKind
from foldbook.domain import events
from foldbook.domain.refs import name_of
from foldbook.domain.values import LEFT_BEHIND, Block, Item, speaker
from foldbook.formats.summaries import without_heading
from foldbook.store.open_session import OpenSession

_ITEMS_PER_READ = 512


def page(context: SessionContext) -> str:
    data = json.dumps(_data(context), separators=(",", ":"))
    template, script, styles = (
        Path(__file__).with_name(name).read_text(encoding="utf-8")
        for name in ("page.html", "page.js", "page.css")
    )
    policy = f"default-src 'none'; script-src {_source(script)}; style-src {_source(styles)}"
    return Template(template).substitute(
        policy=policy, script=script, styles=styles, data=data.replace("<", "\\u003c")
    )


class _Items:
    """Messages and blocks, numbered in order of appearance. The page names them by that."""

    def __init__(self) -> None:
        self.listed: list[Item] = []
        self._numbers: dict[int | str, int] = {}

    def number(self, item: Item) -> int:
        if key_of(item) not in self._numbers:
            self._numbers[key_of(item)] = len(self.listed)
            self.listed.append(item)
        return self._numbers[key_of(item)]


def _data(context: SessionContext) -> dict[str, Any]:
    items = _Items()
    steps = [_step(change, items) for change in changes(context)]
    described: list[dict[str, Any]] = []
    while len(described) < len(items.listed):
        described += context.query(partial(_describe, items, len(described)))
    return context.query(_heading) | {"items": described, "steps": steps}


def _step(change: ViewChange, items: _Items) -> dict[str, Any]:
    step, event, added, removed = change
    # Search finds these too, even if they never enter the view.
    if isinstance(event, events.MessagesRecorded):
        for message in event.messages:
            if message.role != LEFT_BEHIND:
                items.number(message)
    elif isinstance(event, events.BlockCommitted):
        items.number(event.block)
    return {
        "at": step.at.isoformat(),
        "actor": step.actor,
        "reason": step.reason,
        "mark": _mark(step.kind),
        "text": step.text,
        "tokens": step.tokens,
        "added": [(position, items.number(item)) for position, item in added],
        "removed": list(map(items.number, removed)),
        "known": len(items.listed),
    }


def _describe(items: _Items, start: int, opened: OpenSession) -> list[dict[str, Any]]:
    batch = items.listed[start : start + _ITEMS_PER_READ]
    texts = iter(opened.content.texts_of(batch))
    entries = []
    for item in batch:
        text = next(texts) if item.body else "(The source did not keep this text.)"
        entry = {"ref": name_of(item), "role": speaker(item), "tokens": item.tokens, "text": text}
        if isinstance(item, Block):
            entry |= {
                "text": without_heading(text),
                "members": list(map(items.number, members_of(opened.session, item))),
                "kept": opened.content.kept_text_of(item),
            }
        entries.append(entry)
    return entries


def _mark(kind: EventKind) -> str | None:
    """How the chart marks an event."""
    match kind:
        case "fold" | "reactivate":
            return "fold"
        case "retire" | "replace" | "deactivate":
            return "rewind"
        case "sweep" | "unsweep":
            return "sweep"
        case (
            "start"
            | "configure"
            | "fork"
            | "record"
            | "restore"
            | "pin"
            | "unpin"
            | "hide"
            | "redact"
            | "thinking"
            | "request"
        ):
            return None
        case _:
            assert_never(kind)


def _heading(opened: OpenSession) -> dict[str, Any]:
    profile = opened.session.profile
    return {"id": opened.session.id, "title": opened.content.title, "source": profile.source}


def _source(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
