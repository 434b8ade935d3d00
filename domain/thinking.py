"""Signed thinking is valid only behind the very messages that it was made after.

So when the view changes at some point, the thinking after that point is stale, and views leave it
out from then on. Thinking that comes later was made behind the new view, and stays. With `*` for a
reply that has its thinking:

    a B* c D* e   --fold a B-->   summary c D e   --next turn-->   summary c D e F*
"""

from base64 import b64encode
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import NamedTuple

from foldbook.domain import events
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.events import Decision, Event, ThinkingChecked
from foldbook.domain.ids import Number
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.settings import configure
from foldbook.domain.state import State
from foldbook.domain.sync.alignment import shared_prefix
from foldbook.domain.values import Block, Checkpoint, Item, Message, StandIns, owner_of, place_of

FOLDING_TOOL = "compress"

# Whether any of these messages has signed thinking, which takes their bodies to tell.
AnySigned = Callable[[Sequence[Message]], bool]


class Prefix(NamedTuple):
    """All that thinking is bound to, as far as the ledger knows it."""

    system: str | None
    items: list[Item]
    last_number: Number
    stand_ins: StandIns

    @classmethod
    def of(cls, session: SessionAggregate) -> "Prefix":
        system = session.profile.system and session.shown_body("system", session.profile.system)
        if words := session.profile.system_fingerprint:
            system = session.identity(words)
        stand_ins = StandIns(session.erasures, session.redactions)
        return cls(system, session.shown_items, session.last_number, stand_ins)

    def keys(self, start: int = 0, end: int | None = None) -> list[str]:
        """One for each item, which differs if the model would read anything else."""
        owned = ((owner_of(item), item.body or "") for item in self.items[start:end])
        return [f"{owner} {self.stand_ins.shown_body(owner, body)}" for owner, body in owned]

    def digest(self, length: int) -> str:
        spelled = "\n".join([self.system or "", *self.keys(0, length)])
        return b64encode(sha256(spelled.encode()).digest()[:12]).decode()


def is_tracked(session: SessionAggregate) -> bool:
    """An imported session shows what its host held. A fork of one is ours to keep valid."""
    profile = session.profile
    return profile.is_for_anthropic and (not profile.source or profile.fork_point is not None)


def may_change_the_prefix(session: SessionAggregate, event: Event) -> bool:
    """False for an event that at most adds to the end."""
    if isinstance(event, events.MessagesRecorded):
        return any(message.before or message.replaces for message in event.messages)
    if isinstance(event, events.SessionDescribed):
        return session.profile.system not in (None, event.profile.system)
    pins = (events.MessagesPinned, events.MessagesUnpinned)
    return not isinstance(event, (ThinkingChecked, events.RequestSent, *pins))


def check(session: SessionAggregate, before: Prefix, any_signed: AnySigned) -> Decision[None]:
    """Runs at the end of a command. `before` is from just before its first change to the view."""
    now = Prefix.of(session)
    unchanged = _unchanged(before, now)
    tails = [*before.items[unchanged:], *now.items[unchanged:]]
    if not any_signed([item for item in tails if isinstance(item, Message)]):
        return
    stale = runs.union(session.stale_thinking, _made_stale(before, now, unchanged))
    for checkpoint in reversed(session.checkpoints):
        if checkpoint.length > unchanged and now.digest(checkpoint.length) == checkpoint.digest:
            # An earlier view is back. Only what was added under another view stays out.
            stale = runs.union(checkpoint.stale, _made_stale(before, now, checkpoint.length))
            break
    length = len(before.items)
    given_up = Checkpoint(length=length, digest=before.digest(length), stale=session.stale_thinking)
    yield ThinkingChecked(stale=stale, given_up=given_up)


def check_answered_folds(session: SessionAggregate, recorded: Sequence[Message]) -> Decision[None]:
    """A reply that arrives along with the result of its own `compress` is older than that fold."""
    answered = {
        call for message in recorded if message.kind == "result" for call in message.answers
    }
    for position, reply in enumerate(recorded if session.blocks else ()):
        if any(tool == FOLDING_TOOL and call in answered for call, tool in reply.calls):
            if late := runs.of(m.place for m in recorded[position:] if m.thinking_tokens):
                yield ThinkingChecked(stale=runs.union(session.stale_thinking, late))
            return


def catch_up(session: SessionAggregate, any_signed: AnySigned) -> Decision[None]:
    """Works out, once, what the changes in a log of format 1 have made stale."""
    past = SessionAggregate(State(session.id), session.index)
    stale: Runs = ()
    for stamped in session.index.events():
        before = Prefix.of(past) if may_change_the_prefix(past, stamped.event) else None
        past.apply(stamped)
        if before:
            after = Prefix.of(past)
            stale = runs.union(stale, _made_stale(before, after, _unchanged(before, after)))
    shown = (item for item in session.shown_items if isinstance(item, Message))
    if any_signed([message for message in shown if runs.contains(stale, message.place)]):
        yield ThinkingChecked(stale=stale)
    yield from configure(session, thinking_was_checked=True)


def _unchanged(before: Prefix, now: Prefix) -> int:
    """How many items at the start are the same. Instructions that were not known do not count."""
    if before.system not in (None, now.system):
        return 0
    # Equal items have equal keys, which are slow to make.
    same = shared_prefix(before.items, now.items) if before.stand_ins == now.stand_ins else 0
    return same + shared_prefix(before.keys(same), now.keys(same))


def _made_stale(before: Prefix, now: Prefix, unchanged: int) -> Runs:
    tail = now.items[unchanged:]
    # New messages straight after the unchanged part are another branch, made behind that part.
    # After anything else they are stale too: the model wrote them before it saw this change.
    moved = {m.fingerprint for m in before.items if isinstance(m, Message) and m.thinking_tokens}

    def is_new(item: Item) -> bool:
        if isinstance(item, Block) or item.replaces or item.fingerprint in moved:
            return False
        return item.number > before.last_number

    if all(map(is_new, tail)):
        return ()
    return runs.of(place_of(item) for item in tail if not isinstance(item, Block))
