"""Codex keeps prompts after a compaction, and cuts the middle from the last that fits.

That copy is recorded as a message of its own, but the person never typed it.
"""

import re
from collections.abc import Sequence
from itertools import chain

from foldbook.app.queries.prompts import typed_among
from foldbook.domain.ids import Number
from foldbook.domain.positions import runs
from foldbook.domain.values import Message, owner_of
from foldbook.store.open_session import OpenSession

_CUT = re.compile(r"…\d+ tokens truncated…")  # in the text, or as a part of its own


def originals_of(opened: OpenSession, messages: Sequence[Message]) -> dict[Number, Message]:
    """For each such copy, the prompt that it was cut from. A paste can have that mark too."""
    session, found = opened.session, {}
    if session.profile.source != "codex":
        return {}
    for copy in typed_among(opened, [message for message in messages if message.role == "user"]):
        start, *rest = map(str.strip, _CUT.split(copy.text))
        if not rest or not (start or rest[-1]):
            continue
        earlier = session.messages_at(runs.span(1, copy.message.place - 1))
        matching = (
            prompt.message
            for prompt in typed_among(opened, earlier)
            if (text := prompt.text.strip()) != copy.text.strip()
            and text.startswith(start)
            and text.endswith(rest[-1])
        )
        # An erased prompt has no words to compare, so any that was long enough may be the one.
        erased = (m for m in earlier if is_erased(opened, m) and m.tokens > copy.message.tokens)
        if original := next(chain(matching, erased), None):
            found[copy.message.number] = original
    return found


def without_them(opened: OpenSession, messages: Sequence[Message]) -> list[Message]:
    copies = originals_of(opened, messages)
    return [message for message in messages if message.number not in copies]


def is_erased(opened: OpenSession, prompt: Message) -> bool:
    return prompt.role == "user" and not prompt.kind and owner_of(prompt) in opened.session.erasures
