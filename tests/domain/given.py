"""Given past events, when a rule runs, then it yields events, yields nothing, or refuses."""

from foldbook import projections
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.events import BlockCommitted, MessagesRecorded, SessionStarted, Stamped
from foldbook.domain.positions import runs
from foldbook.domain.state import State
from foldbook.domain.values import (
    Block,
    BlockRecord,
    Message,
    MessageFacts,
    Profile,
    Retirement,
    Summary,
)
from foldbook.projections.indexes import block_index, message_index, sweeps
from foldbook.projections.tables import Rows


class MemoryIndex:
    """Reads the rows that the real projections would have written."""

    def __init__(self):
        self.rows = Rows()
        self.log = []
        self._messages = {}

    def remember(self, messages):
        self._messages.update((message.number, message) for message in messages)

    def messages(self, numbers):
        return [self._messages[number] for number in numbers]

    def number_of(self, ref):
        return max((m.number for m in self._messages.values() if m.ref == ref), default=None)

    def replacement(self, place, fingerprint):
        rows = self.rows.get(message_index.REPLACEMENTS, {}).values()
        return next((row[2] for row in rows if (row[1], row[3]) == (place, fingerprint)), None)

    def retirements(self, places):
        rows = self.rows.get(message_index.RETIREMENTS, {}).values()
        return {row[1]: Retirement(*row[2:]) for row in rows if runs.contains(places, row[1])}

    def events(self):
        return iter(self.log)

    def block(self, block_id):
        return next((record for record in self.blocks() if record.block.id == block_id), None)

    def blocks(self, causes=()):
        current = self.rows.get(block_index.BLOCK_STATES, {})
        records = [
            BlockRecord(self.log[row[2] - 1].event.block, current[key][2], row[2])
            for key, row in self.rows.get(block_index.BLOCKS, {}).items()
        ]
        return [record for record in records if not causes or record.cause in causes]

    def last_sweeps(self):
        return {row[1]: row[3] for row in self.rows.get(sweeps.EXCLUSIONS, {}).values()}


def given(*events, **profile):
    session = SessionAggregate(State("s"), MemoryIndex())
    when(session, iter([SessionStarted(profile=Profile(**profile)), *events]))
    return session


def when(session, decision):
    events = []
    for event in decision:
        stamped = Stamped(session.version + 1, 0, "test", None, event, bytes(32))
        session.apply(stamped)
        session.index.log.append(stamped)
        projections.project(session.index.rows, session, stamped)
        events.append(event)
    return events


def facts(words, **fields):
    return MessageFacts("user", 10, words, f"body of {words}", **fields)


def recorded(words, **fields):
    """One message for each letter, numbered from 1. Its host id is the letter too."""
    listed = [facts(letter, **fields)._replace(host_id=letter) for letter in words]
    return MessagesRecorded(
        messages=tuple(Message(n, n, 0, 0, *each) for n, each in enumerate(listed, 1))
    )


def summary(block_id):
    return Summary(body=f"body of {block_id}", role="user", tokens=5, fingerprint=block_id)


def block(block_id, first, last, **fields):
    own = {"summary": summary(block_id), "anchor": first, "covers": ((first, last),), "origin": "s"}
    return Block(id=block_id, **own | fields)


def committed(*arguments, **fields):
    return BlockCommitted(block=block(*arguments, **fields))
