"""Every answer that the page could ask of a session, for a report to carry with it."""

from functools import partial
from typing import Any

from foldbook.app.context import SessionContext
from foldbook.app.queries import contents, dropped, timeline
from foldbook.app.queries.audit import keys
from foldbook.app.queries.audit.chart import spread
from foldbook.app.queries.audit.details import Reader
from foldbook.app.queries.audit.layout import Layout
from foldbook.app.queries.audit.reading import Audit
from foldbook.app.queries.audit.results import Change, Detail, Timeline
from foldbook.domain.values import Block
from foldbook.store.open_session import OpenSession

_PER_READ = 2048
_BREAKDOWNS = 48  # of what fills the context, besides those before compactions
_ENTRIES_FOR_BREAKDOWNS = 10_000


def whole(context: SessionContext) -> dict[str, Any]:
    """Reads a page at a time, so that no transaction is long."""
    audit = Audit(context)
    overview, chart = audit.overview(), audit.timeline()
    last = overview.version
    changes = [
        change
        for first in range(1, last + 1, _PER_READ)
        for change in audit.changes(first, min(last, first + _PER_READ - 1))
    ]
    recorded = list(context.query(partial(_recorded, changes)).items())
    details: list[Detail] = []
    for start in range(0, len(recorded), _PER_READ):
        details += context.query(partial(_details, dict(recorded[start : start + _PER_READ])))
    blocks = [detail.row.key for detail in details if detail.members]
    reused = dropped.Reused()
    return {
        "overview": overview,
        "timeline": chart,
        "changes": changes,
        "tokens": [step.context_tokens for step in timeline.steps(context, 1, last)],
        "details": details,
        "members": {key: context.query(partial(_members, key)) for key in blocks},
        "trimmed": audit.trimmed(),
        "dropped": [
            context.query(partial(dropped.describe, record=record, reused=reused))
            for record in context.query(dropped.compactions)
        ],
        "contexts": [
            context.query(partial(contents.of_view, at=version))
            for version in _telling_versions(chart, last)
        ],
    }


def _recorded(changes: list[Change], opened: OpenSession) -> dict[str, int]:
    """The version that recorded each key. Events that name one system prompt get one key."""
    versions: dict[str, int] = {}
    prompts: dict[object, str] = {}
    for change in changes:
        if change.recorded == [f"system {change.version}"]:
            digest = keys.system_prompt_at(opened, change.version).digest
            change.recorded = [prompts.setdefault(digest, change.recorded[0])]
        versions |= dict.fromkeys(change.recorded, change.version)
    return versions


def _details(versions: dict[str, int], opened: OpenSession) -> list[Detail]:
    subjects = keys.subjects_of(opened, list(versions))
    details = Reader(opened, subjects).details(list(versions.values()))
    for detail in details:
        if detail.text == "\n".join(part.text for part in detail.parts):
            detail.text = ""  # the page joins the parts again, which nearly halves a report
    return details


def _members(key: str, opened: OpenSession) -> list[str]:
    block = keys.subject_of(opened, key)
    assert isinstance(block, Block)
    return [keys.key_of(opened, name) for name in Layout.of_block(opened.session, block).names()]


def _telling_versions(chart: Timeline, last: int) -> list[int]:
    """The end, the moments before compactions, and as many others as are quick to work out."""
    before_folds = [mark.version - 1 for mark in chart.marks if mark.block]
    longest = max(1, *(point.entries for point in chart.points))
    count = min(_BREAKDOWNS, _ENTRIES_FOR_BREAKDOWNS // longest)
    others = spread(range(1, last + 1), count) if count > 1 else []
    return sorted({last, *spread(before_folds, _BREAKDOWNS), *others})
