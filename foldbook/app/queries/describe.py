"""Describes messages and blocks as they stand now."""

from collections.abc import Sequence

from foldbook.app.results import BlockInfo, MessageInfo, RefInfo, Status
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks.exchanges import is_protected
from foldbook.domain.positions import runs
from foldbook.domain.positions.layout import hidden_by
from foldbook.domain.refs import name_of
from foldbook.domain.values import Block, BlockState, Item, Message
from foldbook.formats.dialects import Json
from foldbook.formats.message import plain_text
from foldbook.formats.summaries import without_heading
from foldbook.store.open_session import OpenSession


def speaker(item: Item) -> str:
    """A role for people to read. On the wire, summaries and some tool results are the user's."""
    if isinstance(item, Block):
        return "summary"
    return "tool" if item.kind in ("result", "failure") else item.role


def ref_infos(session: SessionAggregate, messages: Sequence[Message]) -> list[RefInfo]:
    # Where coverage overlaps, the block that hides the message is the one to name.
    spans = [(b.hides, b.id, run) for b in session.shown_blocks for run in b.covers]
    wanted = runs.of(message.place for message in messages)
    coverers = {
        place: (block_id, hides)
        for hides, block_id, run in sorted(spans)
        for place in runs.numbers(runs.within(wanted, *run))
    }
    copies = session.summary_copies
    infos = []
    for message in messages:
        block_id, hidden = coverers.get(message.place, (None, False))
        status: Status = "folded" if hidden else "live"
        if message.body is None:
            status = "absent"
        elif not session.is_live(message):
            status = "retired"
        elif runs.contains(copies, message.place):
            status = "excluded"
        infos.append(
            RefInfo(
                ref=name_of(message),
                status=status,
                role=message.role,
                tokens=message.tokens,
                block=None if status == "live" else block_id,
                protected=is_protected(session, message),
                host_id=message.host_id,
            )
        )
    return infos


def message_infos(opened: OpenSession, messages: Sequence[Message]) -> list[MessageInfo]:
    session = opened.session
    bodies = iter(opened.bodies_of(messages))
    gone = runs.difference(runs.of(message.place for message in messages), session.live)
    retirements = session.index.retirements(gone)
    infos = []
    for message, info in zip(messages, ref_infos(session, messages), strict=True):
        body = next(bodies).value() if message.body else None
        successor = None if session.holds(message) else session.message_at(message.place)
        retirement = retirements.get(message.place)
        original = session.index.messages([message.replaces]) if message.replaces else None
        infos.append(
            MessageInfo(
                **vars(info),
                body=body,
                text=plain_text(body, opened.dialect) if body else "",
                cause="replaced" if successor else retirement.cause if retirement else None,
                replaced_by=name_of(successor) if successor else None,
                replaces=name_of(original[0]) if original else None,
            )
        )
    return infos


def block_info(
    opened: OpenSession, block: Block, state: BlockState, members: Sequence[Item] = ()
) -> BlockInfo:
    session = opened.session
    active = state == "active"
    return BlockInfo(
        id=block.id,
        tier=block.tier,
        state="excluded" if block.id in session.excluded else "active" if active else "inactive",
        cause=None if active else state,
        summary=next(map(without_heading, opened.texts_of([block])), None),
        topic=opened.topic_of(block),
        tokens=block.tokens,
        covered=list(map(name_of, members or members_of(session, block))),
        children=list(block.children),
        messages=runs.count(block.covers),
        origin=block.origin,
    )


def members_of(session: SessionAggregate, block: Block) -> list[Item]:
    """What a block directly stands for: its children, and the messages beside them."""
    children = session.children_of(block)
    return session.items(runs.difference(block.covers, hidden_by(children)), children)


def member_infos(opened: OpenSession, block: Block) -> list[MessageInfo | BlockInfo]:
    return infos(opened, members_of(opened.session, block))


def infos(opened: OpenSession, members: Sequence[Item]) -> list[MessageInfo | BlockInfo]:
    session = opened.session
    messages = iter(message_infos(opened, [m for m in members if isinstance(m, Message)]))
    return [
        block_info(opened, item, session.state_of(item) or "distilled")
        if isinstance(item, Block)
        else next(messages)
        for item in members
    ]


def block_infos(opened: OpenSession) -> list[BlockInfo]:
    records = [r for r in opened.index.blocks() if r.state != "left-behind"]
    return [block_info(opened, block, state) for block, state, _ in records]


def covered_messages(session: SessionAggregate, block: Block) -> list[Message]:
    return session.messages_at(session.order.arrange(block.covers))


def originals(opened: OpenSession, block: Block) -> list[Json]:
    """What a block stands for. Where its source stored no messages, the text that it kept."""
    messages = covered_messages(opened.session, block)
    if block.kept_text and not (block.hides and any(message.body for message in messages)):
        return [opened.dialect.user_message(opened.kept_text_of(block) or "")]
    return [body.value() for body in opened.bodies_of(messages)]
