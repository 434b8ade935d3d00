"""Describes messages and blocks as they stand now."""

from collections.abc import Sequence

from foldbook.app.results import BlockInfo, MessageInfo, RefInfo, Status
from foldbook.domain.aggregate import Session
from foldbook.domain.blocks.exchanges import is_protected
from foldbook.domain.positions import runs
from foldbook.domain.positions.layout import hidden_by
from foldbook.domain.refs import name_of
from foldbook.domain.values import Block, BlockState, Item, Message
from foldbook.formats.dialects import Json
from foldbook.formats.message import plain_text
from foldbook.formats.summaries import without_heading
from foldbook.store.open_session import Loaded


def speaker(item: Item) -> str:
    """A role for people to read. On the wire, summaries and some tool results are the user's."""
    if isinstance(item, Block):
        return "summary"
    return "tool" if item.kind in ("result", "failure") else item.role


def ref_infos(session: Session, messages: Sequence[Message]) -> list[RefInfo]:
    # Where coverage overlaps, the block that hides the message is the one to name.
    spans = [(b.hides, b.id, run) for b in session.shown_blocks for run in b.covers]
    wanted = runs.of(message.place for message in messages)
    coverers = {
        place: (block_id, hides)
        for hides, block_id, run in sorted(spans)
        for place in runs.numbers(runs.within(wanted, *run))
    }
    echoes = session.echoes
    infos = []
    for message in messages:
        block_id, hidden = coverers.get(message.place, (None, False))
        status: Status = "folded" if hidden else "live"
        if message.body is None:
            status = "absent"
        elif not session.is_live(message):
            status = "retired"
        elif runs.contains(echoes, message.place):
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


def message_infos(loaded: Loaded, messages: Sequence[Message]) -> list[MessageInfo]:
    session = loaded.session
    bodies = iter(loaded.bodies_of(messages))
    gone = runs.difference(runs.of(message.place for message in messages), session.live)
    retirements = session.archive.retirements(gone)
    infos = []
    for message, info in zip(messages, ref_infos(session, messages), strict=True):
        body = next(bodies).value() if message.body else None
        successor = None if session.holds(message) else session.message_at(message.place)
        retirement = retirements.get(message.place)
        original = session.archive.messages([message.replaces]) if message.replaces else None
        infos.append(
            MessageInfo(
                **vars(info),
                body=body,
                text=plain_text(body, loaded.dialect) if body else "",
                cause="replaced" if successor else retirement.cause if retirement else None,
                replaced_by=name_of(successor) if successor else None,
                replaces=name_of(original[0]) if original else None,
            )
        )
    return infos


def block_info(
    loaded: Loaded, block: Block, state: BlockState, members: Sequence[Item] = ()
) -> BlockInfo:
    session = loaded.session
    active = state == "active"
    return BlockInfo(
        id=block.id,
        tier=block.tier,
        state="excluded" if block.id in session.excluded else "active" if active else "inactive",
        cause=None if active else state,
        summary=next(map(without_heading, loaded.texts_of([block])), None),
        topic=loaded.topic_of(block),
        tokens=block.tokens,
        covered=list(map(name_of, members or members_of(session, block))),
        children=list(block.children),
        messages=runs.count(block.covers),
        origin=block.origin,
    )


def members_of(session: Session, block: Block) -> list[Item]:
    """What a block directly stands for: its children, and the messages beside them."""
    children = session.children_of(block)
    return session.items(runs.difference(block.covers, hidden_by(children)), children)


def member_infos(loaded: Loaded, block: Block) -> list[MessageInfo | BlockInfo]:
    return infos(loaded, members_of(loaded.session, block))


def infos(loaded: Loaded, members: Sequence[Item]) -> list[MessageInfo | BlockInfo]:
    session = loaded.session
    messages = iter(message_infos(loaded, [m for m in members if isinstance(m, Message)]))
    return [
        block_info(loaded, item, session.state_of(item) or "distilled")
        if isinstance(item, Block)
        else next(messages)
        for item in members
    ]


def block_infos(loaded: Loaded) -> list[BlockInfo]:
    records = [r for r in loaded.archive.blocks() if r.state != "left-behind"]
    return [block_info(loaded, block, state) for block, state, _ in records]


def covered_messages(session: Session, block: Block) -> list[Message]:
    return session.messages_at(session.order.arrange(block.covers))


def originals(loaded: Loaded, block: Block) -> list[Json]:
    """What a block stands for. Where its source stored no messages, the text that it kept."""
    messages = covered_messages(loaded.session, block)
    if block.kept_text and not (block.hides and any(message.body for message in messages)):
        return [loaded.dialect.user_message(loaded.kept_text_of(block) or "")]
    return [body.value() for body in loaded.bodies_of(messages)]
