"""What a host has made of a message, and so goes with it when that is erased."""

from collections.abc import Sequence

from foldbook.domain.events import REQUESTS, RequestSent
from foldbook.domain.ids import Digest, Owner
from foldbook.domain.values import Item, SentBody, owner_of
from foldbook.formats.body import Body
from foldbook.formats.dialects import Json
from foldbook.formats.scrubbing import MARK, blanked
from foldbook.store.open_session import OpenSession

_SHORTEST_QUOTATION = 16  # characters: a shorter text is part of too many others

Blanks = dict[Digest, Body]


def blanks(opened: OpenSession, items: Sequence[Item]) -> dict[Owner, Blanks]:
    """The stand-ins for titles, system prompts and messages of requests that repeat `items`."""
    events = [stamped.event for stamped in opened.index.events()]
    named = {(owner, digest) for event in events for owner, digest in event.bodies() if digest}
    added = (item for event in events if isinstance(event, RequestSent) for item in event.added)
    erased = _Erased(opened, items)
    found = {
        "title": erased.in_titles([digest for owner, digest in named if owner == "title"]),
        "system": erased.in_instructions([digest for owner, digest in named if owner == "system"]),
        REQUESTS: erased.in_requests([item for item in added if isinstance(item, SentBody)]),
    }
    return {owner: stand_ins for owner, stand_ins in found.items() if stand_ins}


class _Erased:
    def __init__(self, opened: OpenSession, items: Sequence[Item]) -> None:
        self._content = opened.content
        self._is_imported = bool(opened.session.profile.source)
        self._digests = {item.body for item in items}
        self._owners = set(map(owner_of, items))
        messages = (body.value() for body in opened.content.bodies_of(items))
        self._texts = {text for message in messages for text in self._texts_in(message)}

    def in_titles(self, digests: list[Digest]) -> Blanks:
        """An import takes the first prompt for its title, and some hosts the first words of it."""
        found = {}
        for digest, body in zip(digests, self._content.bodies("title", digests), strict=True):
            title = body.value()
            if digest in self._digests:
                found[digest] = Body.of(blanked(title, self._content.dialect))
            elif self._is_imported and isinstance(title, str):
                start = " ".join(title.rstrip(".…").split())
                if start and any(text.startswith(start) for text in self._texts):
                    found[digest] = Body.of(MARK)
        return found

    def in_instructions(self, digests: list[Digest]) -> Blanks:
        bodies = zip(digests, self._content.bodies("system", digests), strict=True)
        quoting = (d for d, body in bodies if self._is_quoted_in({"content": body.value()}))
        return dict.fromkeys(quoting, Body.of(MARK)) if self._is_imported else {}

    def in_requests(self, sent: list[SentBody]) -> Blanks:
        bodies = self._content.bodies(REQUESTS, [item.digest for item in sent])
        return {
            item.digest: Body.of(blanked(body.value(), self._content.dialect))
            for item, body in zip(sent, bodies, strict=True)
            if item.instead_of in self._owners or self._is_quoted_in(body.value())
        }

    def _is_quoted_in(self, message: Json) -> bool:
        own = self._texts_in(message)
        long_texts = (text for text in self._texts if len(text) >= _SHORTEST_QUOTATION)
        return bool(own & self._texts) or any(text in whole for text in long_texts for whole in own)

    def _texts_in(self, message: Json) -> set[str]:
        parts = self._content.dialect.parts(message)
        return {" ".join(part.text.split()) for part in parts} - {"", MARK}
