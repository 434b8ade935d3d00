"""Messages, blocks and system prompts: in one line, in full, and where each was last seen."""

from collections.abc import Sequence
from functools import cached_property

from foldbook.app.entries import Part, parts_of, tools_in
from foldbook.app.queries.audit import keys
from foldbook.app.queries.audit.keys import Subject, SystemPrompt
from foldbook.app.queries.audit.layout import Layout
from foldbook.app.queries.audit.results import Detail, Row, Sighting
from foldbook.domain.ids import Place
from foldbook.domain.messages import caller
from foldbook.domain.positions import runs
from foldbook.domain.refs import name_of
from foldbook.domain.values import EVERY_PART, Block, BlockRecord, Item, Message, speaker
from foldbook.formats.dialects import PLAIN, Json
from foldbook.formats.images import images_in
from foldbook.formats.summaries import without_heading
from foldbook.formats.text import as_typed, in_brief, opening, plain_text
from foldbook.formats.tokens import estimate_tokens
from foldbook.store import landmarks
from foldbook.store.open_session import OpenSession

_PREVIEW_LENGTH = 160


class Reader:
    """Describes some subjects, whose texts it reads in one query."""

    def __init__(self, opened: OpenSession, subjects: Sequence[Subject]) -> None:
        self._opened = opened
        self._subjects = subjects
        items = [subject for subject in subjects if not isinstance(subject, SystemPrompt)]
        self._messages = [item for item in items if isinstance(item, Message)]
        opened.content.bodies_of(items)
        self._callers = _callers(opened, self._messages)

    def rows(self) -> list[Row]:
        return [self._row(subject, self._read(subject)[1]) for subject in self._subjects]

    def details(self, recorded_at: Sequence[int] | None = None) -> list[Detail]:
        """A caller who knows the version that recorded each spares the look-ups."""
        versions = recorded_at or list(map(self._recorded_at, self._subjects))
        return list(map(self._detail, self._subjects, versions))

    def sighting(self) -> Sighting:
        """The last view that had the one subject, or else the version that recorded it."""
        opened, (subject,) = self._opened, self._subjects
        key, recorded_at = keys.key_of(opened, subject), self._recorded_at(subject)
        if not isinstance(subject, SystemPrompt):
            versions: list[int] = [opened.session.version]
            if record := self._taken_by(subject):
                versions.append(record.version - 1)
            if isinstance(subject, Message):
                gone = runs.difference(runs.of([subject.place]), opened.session.live)
                versions += [r.version - 1 for r in opened.index.retirements(gone).values()]
            for version in [*versions, recorded_at]:
                position = Layout.of_view(opened.at(version).session).position_of(subject)
                if position is not None:
                    return Sighting(key, version, position)
        return Sighting(key, recorded_at, None)

    def _read(self, subject: Subject) -> tuple[Json, list[Part]]:
        content = self._opened.content
        if isinstance(subject, SystemPrompt):
            value = content.body("system", subject.digest).value() if subject.digest else None
            return {"content": value}, parts_of({"content": value}, PLAIN, {}, ())
        if not subject.body:
            return {}, []
        body = content.bodies_of([subject])[0].value()
        if isinstance(subject, Block):
            return body, parts_of(body, content.dialect, {}, EVERY_PART)
        tools = tools_in([subject, *self._callers[subject.number]])
        return body, parts_of(body, content.dialect, tools, subject.injected)

    def _row(self, subject: Subject, parts: list[Part]) -> Row:
        key = keys.key_of(self._opened, subject)
        part = max(parts, key=_interest, default=None)
        preview = _preview(part) if part else ""
        if isinstance(subject, SystemPrompt):
            size = estimate_tokens(PLAIN.content_parts([p.text for p in parts])) if parts else 0
            return Row(key, "system", "system", size, None, False, preview)
        tool, failed = (part.tool, part.failed) if part else (None, False)
        return Row(key, name_of(subject), speaker(subject), subject.tokens, tool, failed, preview)

    def _detail(self, subject: Subject, recorded_at: int) -> Detail:
        opened, (body, parts) = self._opened, self._read(subject)
        is_prompt = isinstance(subject, SystemPrompt)
        record = None if isinstance(subject, SystemPrompt) else self._taken_by(subject)
        detail = Detail(
            row=self._row(subject, parts),
            text=plain_text(body, PLAIN if is_prompt else opened.content.dialect) if body else "",
            parts=parts,
            images=list(images_in(body)) if any(p.kind == "media" for p in parts) else [],
            status="system",
            block=record.block.id if record else None,
            recorded_at=recorded_at,
            callers=[],
        )
        if isinstance(subject, Message):
            detail.status = self._statuses[subject.number]
            detail.callers = [keys.key_of(opened, call) for call in self._callers[subject.number]]
        elif isinstance(subject, Block):
            state = opened.session.state_of(subject)
            detail.status = "folded" if record else "live" if state == "active" else state
            detail.members = len(Layout.of_block(opened.session, subject))
            detail.kept_text = opened.content.kept_text_of(subject)
        return detail

    def _recorded_at(self, subject: Subject) -> int:
        if isinstance(subject, SystemPrompt):
            return subject.version
        if isinstance(subject, Block):
            return keys.committed_at(self._opened, subject)
        return landmarks.recording_of(self._opened, subject.number).version

    def _taken_by(self, item: Item) -> BlockRecord | None:
        if isinstance(item, Block):
            return next((r for r in self._hiding if item.id in r.block.children), None)
        return None if self._statuses[item.number] == "live" else self._lowest.get(item.place)

    @cached_property
    def _statuses(self) -> dict[int, str]:
        standings = self._opened.ref_map.standings(self._messages)
        return {m.number: s.status for m, s in zip(self._messages, standings, strict=True)}

    @cached_property
    def _hiding(self) -> list[BlockRecord]:
        """The blocks that hide something today, by themselves or under a higher one."""
        excluded, records = self._opened.session.excluded, self._opened.index.blocks()
        standing = (record for record in records if record.cause in (None, "distilled"))
        return [r for r in standing if r.block.hides and r.block.id not in excluded]

    @cached_property
    def _lowest(self) -> dict[Place, BlockRecord]:
        left = runs.of(message.place for message in self._messages)
        lowest: dict[Place, BlockRecord] = {}
        for record in self._hiding:
            if covered := runs.intersection(left, record.block.covers):
                lowest |= dict.fromkeys(runs.numbers(covered), record)
                left = runs.difference(left, covered)
        return lowest


def _callers(opened: OpenSession, messages: Sequence[Message]) -> dict[int, list[Message]]:
    """For each message, the others whose calls it answers."""
    by_call: dict[str, Message] = {}
    found: dict[int, list[Message]] = {}
    for message in messages:
        by_call |= {call_id: message for call_id, _ in message.calls}
        calls = (
            by_call.get(answer) or caller(opened.session, answer, message.place)
            for answer in message.answers
        )
        found[message.number] = [c for c in dict.fromkeys(calls) if c and c is not message]
    return found


def _interest(part: Part) -> tuple[bool, ...]:
    """Which part speaks for its message: what was typed or replied, or else a call or a result."""
    is_said = part.kind == "text" and not part.injected and bool(part.text.strip())
    return is_said, part.failed, part.kind in ("call", "result"), bool(part.text.strip())


def _preview(part: Part) -> str:
    if part.kind == "thinking" and not part.text.strip():
        return "(encrypted thinking)"
    is_data = part.kind in ("call", "result")
    text = in_brief(part.text) if is_data else as_typed(without_heading(part.text))
    return opening(text, _PREVIEW_LENGTH)
