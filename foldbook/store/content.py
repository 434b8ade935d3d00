"""The text of one session: reads its bodies as they may be shown today, and keeps them at hand."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.errors import DamagedSession
from foldbook.domain.ids import Digest, Owner
from foldbook.domain.values import Block, Item, Message, owner_of
from foldbook.formats import dialects
from foldbook.formats.body import Body
from foldbook.formats.fingerprint import fingerprint
from foldbook.formats.text import plain_text, title_in
from foldbook.store.bodies import BodyStore

_body_of = attrgetter("body")


class Content:
    """It goes by the session's latest state, so that a redaction holds for past views too."""

    def __init__(self, store: BodyStore, latest: SessionAggregate) -> None:
        self._store = store
        self._latest = latest
        self.held: dict[Digest, Body] = {}
        self.held_bytes = 0
        self._without_thinking: dict[Digest, str | None] = {}

    @property
    def dialect(self) -> dialects.Dialect:
        return dialects.named(self._latest.profile.dialect)

    @property
    def title(self) -> str | None:
        digest = self._latest.profile.title
        return title_in(self.body("title", digest), self.dialect) if digest else None

    @property
    def project(self) -> str | None:
        digest = self._latest.profile.project
        return str(self.body("project", digest).value()) if digest else None

    def body(self, owner: Owner, digest: Digest) -> Body:
        return self.bodies(owner, [digest])[0]

    def bodies(self, owner: Owner, digests: Iterable[Digest]) -> list[Body]:
        return self._bodies([self._latest.shown_body(owner, digest) for digest in digests])

    def bodies_of(self, items: Iterable[Item]) -> list[Body]:
        """The bodies of those items that have one."""
        latest = self._latest
        if not latest.erasures and not latest.redactions:
            return self._bodies(list(filter(None, map(_body_of, items))))
        return self._bodies([latest.shown_body(owner_of(i), i.body) for i in items if i.body])

    def texts_of(self, items: Iterable[Item]) -> list[str]:
        dialect = self.dialect
        return [plain_text(body.value(), dialect) for body in self.bodies_of(items)]

    def without_thinking(self, message: Message) -> str | None:
        """The fingerprint of a reply without its signed thinking, or None if it has none."""
        (body,) = self.bodies_of([message])
        if b"thinking" not in body.raw:
            return None
        if body.digest not in self._without_thinking:
            bare = self.dialect.without_signed_thinking(body.value())
            self._without_thinking[body.digest] = fingerprint(bare) if bare else None
        return self._without_thinking[body.digest]

    def any_signed_thinking(self, messages: Sequence[Message]) -> bool:
        replies = [message for message in messages if message.role == "assistant"]
        if any(message.thinking_tokens for message in replies):
            return True
        self.bodies_of(replies)  # in one query
        return any(map(self.without_thinking, replies))

    def topic_of(self, block: Block) -> str | None:
        return str(self.body(owner_of(block), block.topic).value()) if block.topic else None

    def kept_text_of(self, block: Block) -> str | None:
        return str(self.body(owner_of(block), block.kept_text).value()) if block.kept_text else None

    def read(self, digests: Sequence[Digest]) -> Iterator[Body]:
        """Distinct bodies, straight from the store and in its order."""
        count = 0
        for body in self._store.read(digests):
            count += 1
            yield body
        if count < len(digests):
            raise DamagedSession(self._latest.id, None, "a body is altered or missing")

    def hold(self, body: Body) -> None:
        self.held[body.digest] = body
        self.held_bytes += len(body.raw)

    def keep_only(self, bodies: Iterable[Body]) -> None:
        kept = list(bodies)
        self.held, self.held_bytes, self._without_thinking = {}, 0, {}
        for body in kept:
            self.hold(body)

    def _bodies(self, digests: Sequence[Digest]) -> list[Body]:
        try:
            return list(map(self.held.__getitem__, digests))
        except KeyError:
            missing = list({digest for digest in digests if digest not in self.held})
        for body in self.read(missing):
            self.hold(body)
        return list(map(self.held.__getitem__, digests))
