"""The audit as one HTML page. Conversation text travels as JSON, and only ever becomes text."""

import json
from base64 import b64encode
from functools import partial
from hashlib import sha256
from pathlib import Path
from string import Template
from typing import Any

from foldbook.app.queries.describe import members_of, speaker
from foldbook.app.queries.timeline import key_of, moves
from foldbook.domain import events
from foldbook.domain.refs import name_of
from foldbook.domain.values import LEFT_BEHIND, Block, Item
from foldbook.formats.summaries import without_heading
from foldbook.store.open_session import OpenSession
from foldbook.store.repository import Repository

_ITEMS_PER_READ = 512
_MARKS = {
    events.BlockCommitted: "fold",
    events.BlockReactivated: "fold",
    events.MessagesRetired: "rewind",
    events.BlockDeactivated: "rewind",
    events.OrphansExcluded: "sweep",
    events.OrphansRestored: "sweep",
}


def page(repository: Repository, session_id: str) -> str:
    data = json.dumps(_data(repository, session_id), separators=(",", ":"))
    template, script, styles = (
        Path(__file__).with_name(name).read_text(encoding="utf-8")
        for name in ("page.html", "page.js", "page.css")
    )
    policy = f"default-src 'none'; script-src {_source(script)}; style-src {_source(styles)}"
    return Template(template).substitute(
        policy=policy, script=script, styles=styles, data=data.replace("<", "\\u003c")
    )


def _data(repository: Repository, session_id: str) -> dict[str, Any]:
    """Items are numbered in order of appearance, and steps and blocks name them by that."""
    items: list[Item] = []
    numbers: dict[int | str, int] = {}

    def number(item: Item) -> int:
        if key_of(item) not in numbers:
            numbers[key_of(item)] = len(items)
            items.append(item)
        return numbers[key_of(item)]

    steps = []
    for step, event, added, removed in moves(repository, session_id):
        mark = _MARKS.get(type(event))
        if isinstance(event, events.MessagesRecorded):
            for message in (m for m in event.messages if m.role != LEFT_BEHIND):
                number(message)
                mark = "rewind" if message.replaces else mark
        elif isinstance(event, events.BlockCommitted):
            number(event.block)
        steps.append(
            {
                "at": step.at.isoformat(),
                "actor": step.actor,
                "reason": step.reason,
                "mark": mark,
                "text": step.text,
                "tokens": step.tokens,
                "added": [(position, number(item)) for position, item in added],
                "removed": list(map(number, removed)),
                "known": len(items),
            }
        )

    def describe(start: int, opened: OpenSession) -> list[dict[str, Any]]:
        batch = items[start : start + _ITEMS_PER_READ]
        texts = iter(opened.texts_of(batch))
        entries = []
        for item in batch:
            text = next(texts) if item.body else "(The source did not keep this text.)"
            role = speaker(item)
            entry = {"ref": name_of(item), "role": role, "tokens": item.tokens, "text": text}
            if isinstance(item, Block):
                entry |= {
                    "text": without_heading(text),
                    "members": list(map(number, members_of(opened.session, item))),
                    "kept": opened.kept_text_of(item),
                }
            entries.append(entry)
        return entries

    described: list[dict[str, Any]] = []
    while len(described) < len(items):
        described += repository.query(session_id, partial(describe, len(described)))
    return repository.query(session_id, _heading) | {"items": described, "steps": steps}


def _heading(opened: OpenSession) -> dict[str, Any]:
    profile = opened.session.profile
    return {"id": opened.session.id, "title": opened.title, "source": profile.source}


def _source(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
