"""What a host has made of a message, and so goes with it when that is erased."""

from collections.abc import Sequence

from foldbook.domain.events import REQUESTS, RequestSent
from foldbook.domain.ids import Digest, Owner
from foldbook.domain.values import Item, SentBody, owner_of
from foldbook.formats.body import Body
from foldbook.formats.dialects import PLAIN
from foldbook.formats.quotations import texts_in, without_quotations
from foldbook.formats.scrubbing import MARK, blanked
from foldbook.store.open_session import OpenSession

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
        self._texts = {text for m in messages for text in texts_in(m, opened.content.dialect)}

    def in_titles(self, digests: list[Digest]) -> Blanks:
        """An import takes the first prompt for its title, and some hosts the first words of it."""
        found = {}
        for digest, body in zip(digests, self._content.bodies("title", digests), strict=True):
            title = body.value()
            if digest in self._digests:
                found[digest] = Body.of(blanked(title, self._content.dialect))
            elif self._is_imported and isinstance(title, str):
                start = " ".join(title.rstrip(".…").split())
                if start and any(" ".join(text.split()).startswith(start) for text in self._texts):
                    found[digest] = Body.of(MARK)
        return found

    def in_instructions(self, digests: list[Digest]) -> Blanks:
        found = {}
        for digest, body in zip(digests, self._content.bodies("system", digests), strict=True):
            message = {"role": "system", "content": body.value()}
            clean = without_quotations(message, self._texts, PLAIN)
            if self._is_imported and clean != message:
                found[digest] = Body.of(clean["content"])
        return found

    def in_requests(self, sent: list[SentBody]) -> Blanks:
        found, dialect = {}, self._content.dialect
        bodies = self._content.bodies(REQUESTS, [item.digest for item in sent])
        for item, message in zip(sent, (body.value() for body in bodies), strict=True):
            if item.instead_of in self._owners:
                found[item.digest] = Body.of(blanked(message, dialect))
            elif (clean := without_quotations(message, self._texts, dialect)) != message:
                found[item.digest] = Body.of(clean)
        return found
