"""What the hook handed back after earlier compactions, as it stands in a transcript.

Its quotations are as old as it is. So a resumed session has no such reminder, and gets those of the
prompts that have not been taken back since.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from foldbook.app.model_tools.own_calls import REMINDER_OPENING
from foldbook.app.queries.prompts import typed_among
from foldbook.domain.errors import LedgerError
from foldbook.domain.refs import look_up
from foldbook.domain.values import EVERY_PART, SYSTEM_ROLES, Item, Message, owner_of
from foldbook.formats.dialects import Json
from foldbook.formats.scrubbing import MARK
from foldbook.store.open_session import OpenSession

_QUOTATION = re.compile(r"^(m\d+):\n(`{3,})\n(.*?)\n\2$", re.MULTILINE | re.DOTALL)
_GAP = re.compile(r"\n\[\.\.\. cut here: [^\n]*\]\n")
_PLAIN_GAP = "\n[... the middle is left out ...]\n"


class Reminded(NamedTuple):
    original: Message | None  # None in a fork that began after it
    quotation: str

    def as_much_of(self, text: str) -> str:
        """The prompt as it is today, and no longer than the hook made it."""
        start, *rest = _GAP.split(self.quotation)
        if not rest or len(text) <= len(start) + len(rest[-1]):
            return text
        return text[: len(start)] + _PLAIN_GAP + text[len(text) - len(rest[-1]) :]


def text_of(opened: OpenSession, item: Item, message: Json) -> str:
    """Empty for any other message, such as one in which a person has pasted a reminder."""
    if not isinstance(item, Message) or item.kind or item.role == "assistant":
        return ""
    if item.injected != EVERY_PART and item.role not in SYSTEM_ROLES:
        return ""
    parts = opened.content.dialect.parts(message)
    return "\n".join(p.text for p in parts if p.kind == "text" and REMINDER_OPENING in p.text)


def prompts_in(opened: OpenSession, reminder: str) -> Iterator[Reminded]:
    for ref, _, quotation in _QUOTATION.findall(reminder):
        yield Reminded(_original(opened, ref, quotation), quotation)


def _original(opened: OpenSession, ref: str, quotation: str) -> Message | None:
    try:
        message = look_up(opened.session, ref)
    except LedgerError:
        return None
    if not isinstance(message, Message):
        return None
    if owner_of(message) in opened.session.erasures:
        return message
    start = _GAP.split(quotation)[0].partition(MARK)[0]
    texts = (typed.text for typed in typed_among(opened, [message]))
    # The hook writes half an emoji as a question mark.
    is_same = any(t.encode(errors="replace").decode().startswith(start) or MARK in t for t in texts)
    return message if is_same else None
