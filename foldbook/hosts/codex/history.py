"""The list of items that Codex holds, as it grows, is compacted and is rolled back."""

from foldbook.domain.sync.alignment import align
from foldbook.formats.dialects.base import text_of
from foldbook.formats.fingerprint import fingerprint
from foldbook.formats.tokens import estimate_tokens
from foldbook.hosts.branches import Branches, Node
from foldbook.hosts.codex.authors import DIALECT, authorship
from foldbook.hosts.codex.records import Compacted, Item, ItemMetadata, metadata_from
from foldbook.hosts.codex.repairs import Repairs, may_be_repaired
from foldbook.hosts.host import texts_in
from foldbook.hosts.operations import Handle, Json
from foldbook.hosts.past import start_again
from foldbook.hosts.story import Story

_OLD_COMPACTION_KEEPS = 20_000  # tokens of recent prompts
_ENCRYPTED_SUMMARIES = ("compaction", "compaction_summary")

Listed = tuple[Json, ItemMetadata]


class History:
    def __init__(self, story: Story, repairs: Repairs) -> None:
        # Whether the base instructions are among the items
        self.has_instructions = bool(story.past.memo.get("has_instructions"))
        self._story = story
        self._repairs = repairs
        self._tree = Branches(story)
        self._turns: list[tuple[Node, bool]] = []  # the tip and has_instructions before each
        self._fingerprints: dict[Handle, str] = {}
        self._prompt_tokens: dict[Handle, int] = {}

    @property
    def is_empty(self) -> bool:
        return not self._fingerprints and not self._story.past

    @property
    def has_prompt(self) -> bool:
        return bool(self._prompt_tokens or self._story.past.memo.get("has_prompt"))

    def memo(self) -> Json:
        return {"has_instructions": self.has_instructions, "has_prompt": self.has_prompt}

    def add(
        self, item: Item, body: Json, metadata: ItemMetadata, before: Handle | None = None
    ) -> Handle | None:
        if item.type == "ghost_snapshot":  # a checkpoint of the files, never sent
            return None
        is_prompt, injected = authorship(item, body)
        is_prompt = is_prompt and not before
        tokens = estimate_tokens(DIALECT.parts(body)) if is_prompt else 0
        # No key: many items have no id, and a compaction gives the same words a new one.
        handle = self._story.say(body, before=before, is_prompt=is_prompt, injected=injected)
        self._fingerprints[handle] = self._story.fingerprint(body)
        if is_prompt:
            self._prompt_tokens[handle] = tokens
        if is_prompt or (item.type == "agent_message" and not before):
            self._turns.append((self._tree.tip, self.has_instructions))
        self._tree.grow([handle])
        self.has_instructions |= is_instructions(item)
        self._repairs.notice(handle, item, body, metadata.token_limit)
        return handle

    def roll_back(self, turns: int) -> None:
        if self._story.past and turns > len(self._turns):
            start_again()
        if turns and self._turns:
            start, self.has_instructions = self._turns[-min(turns, len(self._turns))]
            self._tree.move_to(start)
            del self._turns[-turns:]

    def compact(self, record: Compacted) -> None:
        text = text_of(record.message)
        summary = {"type": "message", "role": "user", "content": text} if text else None
        listed = _listed_in(record)
        if record.replacement_history is None:
            if self._story.past:  # it has forgotten which messages were prompts
                start_again()
            keep = ahead = self._recent_prompts()
        else:
            position = _summary_position([body for body, _ in listed], text)
            if position < len(listed):
                summary, _ = listed.pop(position)
            handles = self._handles_of(listed)
            keep, ahead = list(filter(None, handles)), list(filter(None, handles[:position]))
        compaction = self._story.compact(summary, keep, after=ahead[-1] if ahead else None)
        self._tree.grow().compaction = compaction
        self.has_instructions = any(is_instructions(Item.model_validate(b)) for b, _ in listed)

    def _handles_of(self, listed: list[Listed]) -> list[Handle | None]:
        """The list repeats earlier items, with no link to them. Any other is new, and is added."""
        handles = self._earlier_copies([body for body, _ in listed])
        following: list[Handle | None] = [None]  # the next earlier item after each, last first
        for handle in reversed(handles[1:]):
            following.append(handle or following[-1])
        for index, (body, metadata) in enumerate(listed):
            if not handles[index]:
                item = Item.model_validate(body)
                handles[index] = self.add(item, body, metadata, before=following[-1 - index])
        return handles

    def _earlier_copies(self, bodies: list[Json]) -> list[Handle | None]:
        # Backwards, because it is the most recent of equal messages that are kept.
        recalled = self._story.recall()
        self._fingerprints |= recalled
        visible = [*recalled, *self._story.visible()][::-1]
        old = [self._fingerprints[handle] for handle in visible]
        new = [fingerprint(body) for body in reversed(bodies)]
        handles: list[Handle | None] = [None] * len(bodies)
        for i, j, length in align(old, new):
            handles[j : j + length] = visible[i : i + length]
        handles.reverse()
        for handle, body in zip(handles, bodies, strict=True):
            if handle in recalled and may_be_repaired(body):
                start_again()
        return handles

    def _recent_prompts(self) -> list[Handle]:
        keep, room = [], _OLD_COMPACTION_KEEPS
        for handle in reversed(self._story.visible()):
            if handle in self._prompt_tokens and room > 0:
                keep.append(handle)
                room -= self._prompt_tokens[handle]
        return keep[::-1]


def is_done_by_server(record: Compacted) -> bool:
    return any(body.get("type") in _ENCRYPTED_SUMMARIES for body, _ in _listed_in(record))


def is_instructions(item: Item) -> bool:
    return "model.base_instructions" in (item.labels or ())


def _listed_in(record: Compacted) -> list[Listed]:
    beside = dict(enumerate(record.replacement_history_metadata or ()))
    return [
        (body, metadata_from(beside.get(index)))
        for index, body in enumerate(record.replacement_history or ())
        if isinstance(body, dict)
    ]


def _summary_position(bodies: list[Json], text: str) -> int:
    """Where the list has the summary. Its length, if it has none."""
    for position in reversed(range(len(bodies))):
        if bodies[position].get("type") in _ENCRYPTED_SUMMARIES:
            return position
    closes = text and bodies and text.strip() in "".join(texts_in(bodies[-1].get("content")))
    return len(bodies) - 1 if closes else len(bodies)
