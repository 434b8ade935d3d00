"""Short names for past events, for tests that need many of them."""

from foldbook.domain.events import BlockDeactivated, MessagesRecorded, MessagesRetired
from foldbook.domain.values import Message
from tests.domain.given import facts, summary


def retired(first, last, cause="manual"):
    return MessagesRetired(places=((first, last),), cause=cause)


def off(block_id, cause="manual", **fields):
    return BlockDeactivated(block_id=block_id, cause=cause, **fields)


def arrived(number, *, ref=None, before=0, role="user", **fields):
    """One more message: at the end, or ahead of the place `before`."""
    said = facts(f"message {number}", **fields)._replace(role=role)
    return MessagesRecorded(messages=(Message(number, ref or number, before, 0, *said),))


def citing(block_id, ref):
    """A summary that mentions a ref."""
    return summary(block_id).model_copy(update={"cites": ((ref, ref),)})
