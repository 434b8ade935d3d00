"""A point near the end of a story, from which the next import can tell the rest again."""

from typing import NamedTuple

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.ids import NO_VERSION, Digest, Version
from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import Block, RetireCause
from foldbook.hosts.operations import Mark
from foldbook.hosts.past import Past
from foldbook.hosts.told import Told


class Position(NamedTuple):
    """Where the story stood as a request was sent. By default, its start."""

    time: int | None = None  # the last that it had given
    latest: int = 0
    live: Runs = ()
    seen: Runs = ()  # every place that it had named
    shown: Runs = ()  # the places in view
    tokens: int = 0  # of those
    compaction: str | None = None  # a block's id
    cause: RetireCause = "rewound"  # of the last drop
    reached: Version = NO_VERSION
    requests: int = 0  # how many came before
    sent: int = 0  # how many messages this one had
    instructions: Digest | None = None  # stands for its system prompt and its tools


class Checkpoint(NamedTuple):
    mark: Mark
    names: int  # how many had been noted
    position: Position


class Start(NamedTuple):
    """What a telling begins with."""

    told: Told
    past: Past
    position: Position


def block_named(session: SessionAggregate, block_id: str | None) -> Block | None:
    if block_id is None:
        return None
    return session.blocks.get(block_id) or session.record_of(block_id).block
