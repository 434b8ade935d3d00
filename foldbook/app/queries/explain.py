"""The whole life of one message or block."""

from collections.abc import Callable
from typing import assert_never

from foldbook.app.context import SessionContext
from foldbook.app.queries.describe import block_info, covered_messages, message_infos
from foldbook.app.queries.timeline import steps
from foldbook.app.results import Explanation, SweepFinding
from foldbook.domain import events
from foldbook.domain.blocks import orphans
from foldbook.domain.events import Event
from foldbook.domain.ids import NO_PLACE
from foldbook.domain.positions import runs
from foldbook.domain.refs import look_up, name_of
from foldbook.domain.values import Block, Item, Message, owner_of
from foldbook.store.open_session import OpenSession


def explain(context: SessionContext, ref: str) -> Explanation:
    def describe(opened: OpenSession) -> tuple[Explanation, Callable[[Event], bool]]:
        session = opened.session
        item = look_up(session, ref)
        explanation = Explanation(name_of(item), None, None, [], None, [])
        if isinstance(item, Block):
            explanation.block = block_info(opened, item)
            explanation.originals = message_infos(opened, covered_messages(session, item))
            if not item.hides or any(m.status == "absent" for m in explanation.originals):
                explanation.kept_text = opened.content.kept_text_of(item)
            (finding,) = orphans.judge(session, [item])
            if finding.verdict != "native":
                swept = item.id in session.excluded
                explanation.verdict = SweepFinding(session.id, **dict(finding), selected=swept)
            blocks = {item.id}
        else:
            (explanation.message,) = message_infos(opened, [item])
            records = session.index.blocks()
            blocks = {r.block.id for r in records if runs.contains(r.block.covers, item.place)}
        return explanation, lambda event: _concerns(event, item, blocks)

    explanation, wanted = context.query(describe)
    explanation.events = list(steps(context, wanted=wanted))
    return explanation


def _concerns(event: Event, item: Item, blocks: set[str]) -> bool:  # noqa: C901  # a case each
    """Whether `event` is about `item`, or about one of `blocks`."""
    place = item.place if isinstance(item, Message) else NO_PLACE
    match event:
        case events.MessagesRecorded():
            return any(message.place == place for message in event.messages)
        case events.MessagesRetired() | events.MessagesPinned() | events.MessagesUnpinned():
            return runs.contains(event.places, place)
        case events.MessagesRestored():
            return runs.contains(event.places, place) or place in event.current_message_at
        case events.BlockCommitted():
            return not blocks.isdisjoint((event.block.id, *event.block.children))
        case events.BlockDeactivated():
            return not blocks.isdisjoint((event.block_id, *(b.id for b in event.returns)))
        case events.BlockReactivated():
            return not blocks.isdisjoint((event.block.id, *event.absorbs))
        case events.OrphansExcluded() | events.SummaryCopiesHidden():
            # Whatever hides it as a copy concerns it from here on.
            blocks.update(
                b for b, places in event.summary_copies.items() if runs.contains(places, place)
            )
            swept = event.findings if isinstance(event, events.OrphansExcluded) else ()
            return not blocks.isdisjoint(
                (*event.summary_copies, *(finding.block for finding in swept))
            )
        case events.OrphansRestored():
            return not blocks.isdisjoint(event.block_ids)
        case events.BodiesRedacted():
            return item.body in event.digests
        case events.ContentErased():
            return owner_of(item) in event.erasures
        case (
            events.SessionStarted()
            | events.SessionDescribed()
            | events.SessionForked()
            | events.ThinkingChecked()
            | events.RequestSent()
        ):
            return False
        case _:
            assert_never(event)
