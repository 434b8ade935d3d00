"""Cutting a fork's inherited history off after one of its messages."""

from foldbook.domain import runs
from foldbook.domain.errors import Refused
from foldbook.domain.events import BlockDeactivated, Decision
from foldbook.domain.recording import retire, whole_exchanges
from foldbook.domain.refs import look_up, name_of
from foldbook.domain.session import Session
from foldbook.domain.values import Block


def cut_after(session: Session, ref: str) -> Decision[None]:
    """Keeps the conversation up to `ref` and its exchange, with the blocks wholly inside that."""
    item = look_up(session, ref)
    if isinstance(item, Block):
        last = runs.intersection(item.covers, session.live)
    else:
        last = whole_exchanges(session, [ref])
    if not last:
        raise Refused(f"{name_of(item)} is not in the conversation, so a fork cannot end there.")
    cut = session.order.span(last)[1]
    beyond = runs.merged(session.order.arrange(((1, session.last_number),), cut))
    yield from retire(session, beyond, "rewound")
    for block, _, _ in reversed(session.archive.blocks()):
        if runs.intersection(block.covers, beyond) or runs.contains(beyond, block.anchor):
            yield BlockDeactivated(block_id=block.id, cause="left-behind")
