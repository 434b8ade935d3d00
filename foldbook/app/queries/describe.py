"""Describes messages and blocks as they stand now."""

from collections.abc import Sequence

from foldbook.app.entries import parts_of, tools_called_for
from foldbook.app.results import BlockInfo, MessageInfo, RefInfo
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks.exchanges import is_protected
from foldbook.domain.errors import InvalidInput
from foldbook.domain.positions import runs
from foldbook.domain.positions.layout import hidden_by
from foldbook.domain.refs import look_up, name_of
from foldbook.domain.values import Block, Item, Message, speaker
from foldbook.formats.dialects import Json
from foldbook.formats.summaries import without_heading
from foldbook.formats.text import plain_text
from foldbook.store.open_session import OpenSession


def ref_infos(opened: OpenSession, messages: Sequence[Message]) -> list[RefInfo]:
    return [
        RefInfo(
            ref=name_of(message),
            status=standing.status,
            role=message.role,
            speaker=speaker(message),
            tokens=message.tokens,
            block=standing.block,
            protected=is_protected(opened.session, message),
            host_id=message.host_id,
        )
        for message, standing in zip(messages, opened.ref_map.standings(messages), strict=True)
    ]


def ref_map(opened: OpenSession, *, released: bool) -> dict[str, RefInfo]:
    session = opened.session
    messages = session.all_messages() if released else session.messages_at(opened.ref_map.in_use)
    return {info.ref: info for info in ref_infos(opened, messages)}


def message_named(opened: OpenSession, ref: str) -> MessageInfo:
    item = look_up(opened.session, ref)
    if isinstance(item, Block):
        raise InvalidInput(f"{item.id} is a block, not a message.")
    return message_infos(opened, [item])[0]


def message_infos(opened: OpenSession, messages: Sequence[Message]) -> list[MessageInfo]:
    session = opened.session
    bodies = iter(opened.content.bodies_of(messages))
    gone = runs.difference(runs.of(message.place for message in messages), session.live)
    retirements = session.index.retirements(gone)
    tools = tools_called_for(opened, messages)
    infos = []
    for message, info in zip(messages, ref_infos(opened, messages), strict=True):
        body = next(bodies).value() if message.body else None
        successor = None if session.is_current(message) else session.message_at(message.place)
        cause = retirements[message.place].cause if message.place in retirements else None
        original = session.message(message.replaces) if message.replaces else None
        infos.append(
            MessageInfo(
                **vars(info),
                body=body,
                text=plain_text(body, opened.content.dialect) if body else "",
                parts=parts_of(body, opened.content.dialect, tools, message.injected)
                if body
                else [],
                cause="replaced" if successor else cause,
                replaced_by=name_of(successor) if successor else None,
                replaces=name_of(original) if original else None,
            )
        )
    return infos


def block_named(opened: OpenSession, block_id: str) -> BlockInfo:
    return block_info(opened, opened.session.record_of(block_id).block)


def block_info(opened: OpenSession, block: Block, members: Sequence[Item] = ()) -> BlockInfo:
    session = opened.session
    return BlockInfo(
        id=block.id,
        kind=block.kind,
        tier=block.tier,
        state=session.state_of(block),
        cause=session.cause_of(block),
        summary=next(map(without_heading, opened.content.texts_of([block])), None),
        topic=opened.content.topic_of(block),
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
    messages = iter(message_infos(opened, [m for m in members if isinstance(m, Message)]))
    return [
        block_info(opened, item) if isinstance(item, Block) else next(messages) for item in members
    ]


def block_infos(opened: OpenSession) -> list[BlockInfo]:
    records = [r for r in opened.index.blocks() if r.cause != "left-behind"]
    return [block_info(opened, record.block) for record in records]


def covered_messages(session: SessionAggregate, block: Block) -> list[Message]:
    return [
        unshortened(session, m) for m in session.messages_at(session.order.arrange(block.covers))
    ]


def unshortened(session: SessionAggregate, message: Message) -> Message:
    """A tool's output as it was before its host cleared it, or cut it to a preview."""
    if not message.replaces or not message.answers:
        return message
    first = session.message(message.replaces)
    # A reply that was imported while it was still growing has kept its ref.
    grown = session.message(session.index.number_of(first.ref) or first.number)
    forms = [form for form in (message, grown, first) if form.place == message.place and form.body]
    same_calls = [form for form in forms if form.answers == message.answers]
    return max(same_calls, key=lambda form: form.tokens, default=message)


def originals(opened: OpenSession, block: Block) -> list[Json]:
    """What a block stands for. Where its source stored no messages, the text that it kept."""
    messages = covered_messages(opened.session, block)
    if block.kept_text and not (block.hides and any(message.body for message in messages)):
        return [opened.content.dialect.user_message(opened.content.kept_text_of(block) or "")]
    return [body.value() for body in opened.content.bodies_of(messages)]
