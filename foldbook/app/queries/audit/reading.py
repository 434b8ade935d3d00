"""The public face of the audit."""

from collections.abc import Iterable

from foldbook.app.arguments import When, as_list, check_count
from foldbook.app.context import SessionContext
from foldbook.app.queries.aftermath import Aftermath
from foldbook.app.queries.audit import chart, keys
from foldbook.app.queries.audit.changes import changes
from foldbook.app.queries.audit.details import Reader
from foldbook.app.queries.audit.layout import Layout
from foldbook.app.queries.audit.results import (
    Change,
    Detail,
    Overview,
    Page,
    Point,
    Row,
    Sighting,
    Timeline,
    Trimmed,
)
from foldbook.app.queries.audit.trimmed import trimmed
from foldbook.app.queries.versions import as_of, version_for, version_from
from foldbook.domain import events
from foldbook.domain.errors import InvalidInput
from foldbook.domain.refs import name_of
from foldbook.domain.values import Block
from foldbook.store.open_session import OpenSession


class Audit:
    """A session a page at a time, for a front end. No call reads the whole of a long one.

    Rows are named by keys, which these calls give. Wherever a key is taken, so is a ref.
    """

    def __init__(self, context: SessionContext) -> None:
        self._query = context.query

    def overview(self) -> Overview:
        return self._query(_overview)

    def timeline(self) -> Timeline:
        """The context's size at a sample of versions, and where it was cut."""
        return self._query(chart.timeline)

    def point(self, at: When | None = None) -> Point:
        """The context's size at one moment."""
        return self._query(lambda opened: chart.point(as_of(opened, at), Aftermath(opened)))

    def trimmed(self) -> Trimmed:
        """What has left the context in other ways than by a compaction."""
        return self._query(trimmed)

    def changes(self, start: When | None = None, end: When | None = None) -> list[Change]:
        """The events in a range, with the keys of what each moved."""
        return self._query(lambda x: changes(x, version_from(x, start), version_for(x, end)))

    def view(self, at: When | None = None, *, start: int = 0, limit: int = 100) -> Page:
        """Some of the view. A block that has no summary to send has a row too."""
        return self._query(lambda x: _page(x, Layout.of_view(as_of(x, at).session), start, limit))

    def members(self, key: str, *, start: int = 0, limit: int = 100) -> Page:
        """Some of what a block directly stands for."""

        def ask(opened: OpenSession) -> Page:
            if not isinstance(block := keys.subject_of(opened, key), Block):
                raise InvalidInput(f"{key} is not a block.")
            return _page(opened, Layout.of_block(opened.session, block), start, limit)

        return self._query(ask)

    def rows(self, wanted: Iterable[str]) -> list[Row]:
        """The row of each key."""
        named = as_list(wanted)
        return self._query(lambda x: Reader(x, keys.subjects_of(x, named)).rows())

    def detail(self, key: str) -> Detail:
        return self._query(lambda x: Reader(x, [keys.subject_of(x, key)]).details()[0])

    def locate(self, key: str, recorded_at: int | None = None) -> Sighting:
        """The last view that had it. With a hit's version, its ref names just what was found."""
        return self._query(lambda x: Reader(x, [_found(x, key, recorded_at)]).sighting())


def _overview(opened: OpenSession) -> Overview:
    session, profile = opened.session, opened.session.profile
    return Overview(
        id=session.id,
        title=opened.content.title,
        version=session.version,
        messages=session.live_count,
        requests=session.last_request.n,
        source=profile.source,
        project=opened.content.project,
        model=session.last_request.model,
        parent=profile.parent,
    )


def _page(opened: OpenSession, layout: Layout, start: int, limit: int) -> Page:
    check_count("a position", start)
    check_count("a limit", limit)
    return Page(len(layout), start, Reader(opened, layout.items(start, start + limit)).rows())


def _found(opened: OpenSession, key: str, recorded_at: int | None) -> keys.Subject:
    if recorded_at is not None:
        version = version_for(opened, recorded_at)
        match event := opened.storage.log.event_at(opened.session.id, version).event:
            case events.MessagesRecorded():
                for message in event.messages:
                    if name_of(message) == key:
                        return keys.subject_of(opened, keys.key_of(opened, message))
            case events.BlockCommitted() if event.block.id == key:
                return event.block
            case _ if key == "system":
                return keys.system_prompt_at(opened, version)
    return keys.subject_of(opened, key)
