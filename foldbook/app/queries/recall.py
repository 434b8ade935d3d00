"""What the model may look up again: its own conversation, and never what was taken back."""

from functools import partial

from foldbook.app.context import SessionContext
from foldbook.app.queries import cut_copies, describe, search, summary_replies
from foldbook.app.results import BlockInfo, Hit, MessageInfo
from foldbook.domain.blocks import orphans
from foldbook.domain.continuity import Continuity
from foldbook.domain.errors import Refused
from foldbook.domain.refs import look_up, name_of, parse
from foldbook.domain.values import Block, Item, Message
from foldbook.store.open_session import OpenSession


def find(context: SessionContext, text: str) -> list[Hit]:
    """Hits outside the view. What is in it the model already has, the call that asks included."""
    found = search.search(
        context.repository, text, context.id, regex=False, limit=None, only=Recallable()
    )
    return [hit for hit in found if hit.status in ("folded", "retired")]


def originals(opened: OpenSession, ref: str) -> list[MessageInfo | BlockInfo | str]:
    """A message, what a block directly stands for, or else the text that its source kept."""
    session = opened.session
    name = parse(ref)
    item = session.record_of(name).block if isinstance(name, str) else look_up(session, ref)
    if name_of(item) in session.excluded:
        raise Refused(f"{name_of(item)} was swept, because it belongs to another conversation.")
    continuity = Continuity(session)
    may_recall = partial(_may_recall, opened, continuity)
    is_withdrawn = isinstance(item, Block) and item in continuity.withdrawn_blocks
    if not (may_recall(item) or is_withdrawn):
        raise Refused(f"{name_of(item)} is no longer part of this conversation.")
    if isinstance(item, Message):
        return [*describe.message_infos(opened, [item] if item.body else [])]
    members = [
        describe.unshortened(session, member) if isinstance(member, Message) else member
        for member in describe.members_of(session, item)
        if member.body
    ]
    if members := list(filter(may_recall, members)):
        return [*describe.infos(opened, members)]
    kept_text = None if is_withdrawn else opened.content.kept_text_of(item)
    return [kept_text] if kept_text and _may_be_our_own(opened, item) else []


class Recallable:
    """Says which items a model may be shown. It reads a session's log once, however often asked."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, int], Continuity] = {}  # each keeps its session alive

    def __call__(self, opened: OpenSession, items: list[Item]) -> list[bool]:
        return [self.allows(opened, item) for item in items]

    def allows(self, opened: OpenSession, item: Item) -> bool:
        if not _may_recall(opened, self._continuity(opened), item):
            return False
        return isinstance(item, Message) or _may_be_our_own(opened, item)

    def is_withdrawn(self, opened: OpenSession, block: Block) -> bool:
        """Its summary is not allowed, but the rest of what it replaced is."""
        return block in self._continuity(opened).withdrawn_blocks

    def _continuity(self, opened: OpenSession) -> Continuity:
        key = (id(opened.session), opened.session.version)
        if key not in self._known:
            self._known[key] = Continuity(opened.session)
        return self._known[key]


def _may_recall(opened: OpenSession, continuity: Continuity, item: Item) -> bool:
    """A copy of a prompt or of a summary goes with its original."""
    if not continuity.may_recall(item):
        return False
    if isinstance(item, Block) or not item.body:
        return True
    if item.role == "assistant":
        replies = summary_replies.texts_for(opened, continuity.withdrawn_blocks)
        return not replies or opened.content.texts_of([item])[0].strip() not in replies
    originals = cut_copies.originals_of(opened, [item]).values()
    return all(continuity.may_recall(m) and not cut_copies.is_erased(opened, m) for m in originals)


def _may_be_our_own(opened: OpenSession, block: Block) -> bool:
    (finding,) = orphans.judge(opened.session, [block])
    return finding.verdict in ("native", "unprovable") or block.ids_match_legacy_scheme
