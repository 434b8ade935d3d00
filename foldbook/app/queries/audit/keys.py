"""Keys name what a row shows: `message 17`, `block b1`, or `system 40` for the prompt at a version.

A ref would not do, since a session can issue one again. An import can also commit a block again
with another summary, and the key of an earlier form ends in its version: `block b1 v12`.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from foldbook.app.arguments import checked
from foldbook.app.queries.versions import version_for
from foldbook.domain import events
from foldbook.domain.errors import InvalidInput
from foldbook.domain.ids import Digest, Number
from foldbook.domain.refs import look_up
from foldbook.domain.values import LEFT_BEHIND, Block, BlockRecord, Item, Message
from foldbook.store import landmarks
from foldbook.store.open_session import OpenSession

_NUMBERED = re.compile(r"(message|system) ([0-9]{1,15})")
_BLOCK = re.compile(r"block (.+?)(?: v([0-9]{1,15}))?")


class SystemPrompt(NamedTuple):
    version: int
    digest: Digest | None


Subject = Item | SystemPrompt


def key_of(opened: OpenSession, subject: Subject | int) -> str:
    """A number is a message's."""
    if isinstance(subject, int):
        return f"message {subject}"
    if isinstance(subject, Message):
        return f"message {subject.number}"
    if isinstance(subject, SystemPrompt):
        return f"system {subject.version}"
    record = opened.index.block(subject.id)
    if record is None or record.block.body == subject.body:
        return f"block {subject.id}"
    return f"block {subject.id} v{committed_at(opened, subject)}"


def subjects_of(opened: OpenSession, keys: Sequence[str]) -> list[Subject]:
    """As `subject_of` for each, with one look-up for all the messages."""
    matches = (_NUMBERED.fullmatch(checked("a key", key, str, "text")) for key in keys)
    numbers = [Number(int(match[2])) for match in matches if match and match[1] == "message"]
    opened.index.messages([n for n in numbers if 1 <= n <= opened.session.last_number])
    return [subject_of(opened, key) for key in keys]


def subject_of(opened: OpenSession, key: str) -> Subject:
    """What a key names. A ref is taken too."""
    session = opened.session
    if numbered := _NUMBERED.fullmatch(checked("a key", key, str, "text")):
        number = int(numbered[2])
        if numbered[1] == "system":
            return system_prompt_at(opened, version_for(opened, number))
        if 1 <= number <= session.last_number and session.message(number).role != LEFT_BEHIND:
            return session.message(number)
        raise InvalidInput(f"session {session.id} has no {key}.")
    if named := _BLOCK.fullmatch(key):
        block = _record(opened, named[1]).block
        if named[2]:
            return opened.at(version_for(opened, int(named[2]))).session.blocks.get(block.id, block)
        return block
    return look_up(session, key)


def system_prompt_at(opened: OpenSession, version: int) -> SystemPrompt:
    """The one that this version's event names, or else the last request's, or the session's own."""
    if digest := system_named_by(opened.storage.log.event_at(opened.session.id, version).event):
        return SystemPrompt(version, digest)
    past = opened.at(version).session
    sent = opened.index.request(past.last_request.n).system if past.last_request.n else None
    return SystemPrompt(version, sent or past.profile.system)


def system_named_by(event: events.Event) -> Digest | None:
    if isinstance(event, events.MessagesRecorded):
        return None
    return next((digest for owner, digest in event.bodies() if owner == "system"), None)


def committed_at(opened: OpenSession, block: Block) -> int:
    record = _record(opened, block.id)
    if record.block.body != block.body:
        commits = landmarks.versions_of(opened, [events.BlockCommitted])
        for stamped in opened.storage.log.events_at(opened.session.id, commits):
            assert isinstance(stamped.event, events.BlockCommitted)
            if (stamped.event.block.id, stamped.event.block.body) == (block.id, block.body):
                return stamped.version
    return record.version


def _record(opened: OpenSession, block_id: str) -> BlockRecord:
    """Also of a block that a fork has left behind, since its early views have a row for it."""
    return opened.index.block(block_id) or opened.session.record_of(block_id)
