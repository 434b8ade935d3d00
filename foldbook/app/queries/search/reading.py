"""Reads some of one session's events, and makes a hit of each text of theirs that matches."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

from foldbook.app.arguments import to_datetime
from foldbook.app.queries.describe import ref_infos
from foldbook.app.queries.search.patterns import Match, Pattern, Rank
from foldbook.app.queries.search.scope import Scope
from foldbook.app.results import Hit
from foldbook.domain.errors import DamagedSession
from foldbook.domain.events import BlockCommitted, MessagesRecorded, Stamped
from foldbook.domain.ids import Digest
from foldbook.domain.refs import name_of
from foldbook.domain.values import Block, Item, Message, owner_of, speaker
from foldbook.store import mapper
from foldbook.store.open_session import OpenSession

Filter = Callable[[OpenSession, list[Item]], list[bool]]  # which of the matches to give
Trimmer = Callable[[OpenSession, Message], str | None]  # None for the whole of its text

SYSTEM = "system"  # the owner, the ref and the speaker of a system prompt


class Order(NamedTuple):
    """Hits are sorted by this: the best, then the newest, then the last recorded."""

    rank: Rank
    minus_time: int
    session: str
    minus_version: int
    minus_position: int


class Found(NamedTuple):
    order: Order
    hit: Hit
    prompt: Digest | None  # for a system prompt, which many events name


class Query(NamedTuple):
    pattern: Pattern
    scope: Scope
    only: Filter | None
    trim: Trimmer | None


class _Text(NamedTuple):
    stamped: Stamped
    position: int  # in its event
    item: Item | None  # None for a system prompt
    digest: Digest  # of what is shown for it today


def read(
    opened: OpenSession, first: int, last: int, query: Query, among: Collection[Digest] | None
) -> tuple[list[Found], bool]:
    """The hits in a range of versions, and whether all its texts could be read.

    With `among`, only events that name one of those bodies are looked at.
    """
    texts = list(_texts(opened, first, last, query.scope, among))
    unread = {text.digest for text in texts}
    matches: dict[Digest, Match] = {}
    for body in opened.storage.bodies.read(list(unread)):
        unread.remove(body.digest)
        may_match = among is not None or query.pattern.may_match(body.raw)
        if may_match and (match := query.pattern.match(body.raw, opened.content.dialect)):
            matches[body.digest] = match
    texts = [text for text in texts if text.digest in matches]
    if query.only and texts:
        texts = [text for text in texts if text.item]
        texts = list(compress(texts, query.only(opened, [t.item for t in texts if t.item])))
    found = [(text, _trimmed(opened, text, query, matches[text.digest])) for text in texts]
    return list(_described(opened, [(t, match) for t, match in found if match])), not unread


def _trimmed(opened: OpenSession, text: _Text, query: Query, whole: Match) -> Match | None:
    rest = query.trim(opened, text.item) if query.trim and isinstance(text.item, Message) else None
    if rest is None:
        return whole
    return query.pattern.match(json.dumps(rest).encode(), opened.content.dialect)


def _texts(
    opened: OpenSession, first: int, last: int, scope: Scope, among: Collection[Digest] | None
) -> Iterator[_Text]:
    session = opened.session
    for stored in opened.storage.log.stored_events(
        session.id, first - 1, min(last, session.version)
    ):
        if among is not None and not any(map(among.__contains__, mapper.strings_in(stored.state))):
            continue
        stamped = mapper.decode(stored)
        if not scope.overlaps(stamped.at, stamped.at):
            continue
        for position, (item, digest) in enumerate(_bodies_of(stamped)):
            if digest and scope.has_speaker(speaker(item) if item else SYSTEM):
                shown = session.shown_body(owner_of(item) if item else SYSTEM, digest)
                if among is None or shown in among:
                    yield _Text(stamped, position, item, shown)


def _bodies_of(stamped: Stamped) -> Sequence[tuple[Item | None, Digest | None]]:
    match event := stamped.event:
        case MessagesRecorded():
            return [(message, message.body) for message in event.messages]
        case BlockCommitted(block=block) if not block.summary_message:  # that is found itself
            return [(block, block.kept_text), (block, block.body)]
    return [(None, digest) for owner, digest in event.bodies() if owner == SYSTEM]


def _described(opened: OpenSession, texts: list[tuple[_Text, Match]]) -> Iterator[Found]:
    session = opened.session
    messages = [text.item for text, _ in texts if isinstance(text.item, Message)]
    infos = iter(ref_infos(opened, messages) if messages else ())
    project = None
    with suppress(DamagedSession):  # a hit is still of use without it
        project = opened.content.project if texts else None
    for (stamped, position, item, digest), match in texts:
        if isinstance(item, Message):
            info = next(infos)
            status, block_id = str(info.status), info.block
        elif item:
            status, block_id = _block_status(opened, item)
        else:
            status, block_id = _prompt_status(opened, digest), None
        whose = speaker(item) if item else SYSTEM
        hit = Hit(
            session=session.id,
            ref=name_of(item) if item else SYSTEM,
            status=status,
            block=block_id,
            role=whose,
            speaker=whose,
            snippet=match.snippet,
            spans=match.spans,
            at=to_datetime(stamped.at),
            version=stamped.version,
            project=project,
        )
        order = Order(match.rank, -stamped.at, session.id, -stamped.version, -position)
        yield Found(order, hit, None if item else digest)


def _block_status(opened: OpenSession, block: Block) -> tuple[str, str | None]:
    """A hit says where its text is, so a summary is "live" or "folded" as a message would be."""
    session = opened.session
    state = session.state_of(block)
    if state == "inactive" and session.cause_of(block) == "distilled":
        above = session.covering_block(block.covers[-1][1]) if block.covers else None
        return "folded", above.id if above else None
    return "live" if state == "active" else state, None


def _prompt_status(opened: OpenSession, digest: Digest) -> str:
    current = opened.session.profile.system
    return "live" if current and opened.session.shown_body(SYSTEM, current) == digest else "retired"
