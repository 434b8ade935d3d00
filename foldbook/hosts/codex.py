"""Codex rollouts: Responses API items in a straight line, with compactions and rollbacks."""

import re
from collections.abc import Iterator
from pathlib import Path

from foldbook.domain.ids import NO_PLACE, Place
from foldbook.domain.sync.alignment import align
from foldbook.formats.dialects.base import Json, object_at, objects_in, text_of
from foldbook.hosts.branches import Branches, Node
from foldbook.hosts.sources import ImportLog, Source, identifier, moment, texts_in
from foldbook.hosts.writer import Writer, transcript

SOURCE = "codex"

_NOT_HISTORY = ("session_meta", "event_msg", "turn_context", "world_state")
_INJECTED = re.compile(
    r"\s*(# AGENTS\.md instructions|<(skill|turn_aborted|user_shell_command|user_action"
    r"|\w+_(context|instructions|notification))>)"
)
_OLD_COMPACTION_KEEPS = 20_000  # tokens of recent prompts
_MAX_BASES = 64


def recognises(head: list[Json]) -> bool:
    first = head[0]
    old_layout = "type" not in first and {"id", "timestamp", "instructions"} <= first.keys()
    return old_layout or (first.get("type") == "session_meta" and "payload" in first)


def sources(notes: ImportLog, head: list[Json]) -> Iterator[Source]:
    meta = _meta(head[0])

    def play(writer: Writer) -> None:
        spawn = object_at(meta, "source", "subagent", "thread_spawn")
        writer.profile["parent"] = identifier(
            spawn.get("parent_thread_id") or meta.get("forked_from_id")
        )
        writer.system(object_at(meta, "base_instructions").get("text"))
        writer.profile["complete"] = True
        parser = _Parser(writer)
        for part, end in _chain(writer, notes, meta):
            for line, record in part.records():
                if end is not None and isinstance(n := record.get("ordinal"), int) and n >= end:
                    break
                parser.take(part, line, record)

    session_id = identifier(meta.get("id")) or notes.path.name.partition(".")[0]
    yield transcript(notes, session_id, SOURCE, "openai-responses", play)


def _meta(record: Json) -> Json:
    return object_at(record, "payload") or record


def _chain(writer: Writer, notes: ImportLog, meta: Json) -> list[tuple[ImportLog, int | None]]:
    """A paginated edit or fork starts with a prefix of another file, which may do the same."""
    chain: list[tuple[ImportLog, int | None]] = [(notes, None)]
    while (base := object_at(meta, "history_base")) and len(chain) < _MAX_BASES:
        rollout, end = identifier(base.get("thread_id")), base.get("end_ordinal_exclusive")
        path = _find_rollout(notes.path, rollout) if rollout else None
        if path is None or not isinstance(end, int) or any(path == n.path for n, _ in chain):
            notes.skip(None, f"its history begins in rollout {rollout}, which was not found")
            writer.profile["complete"] = False
            break
        chain.append((ImportLog(notes.report, path), min(end, chain[-1][1] or end)))
        meta = next((_meta(record) for _, record in chain[-1][0].records()), {})
    return chain[::-1]


def _find_rollout(near: Path, rollout: str) -> Path | None:
    endings = (f"{rollout}.jsonl", f"{rollout}.jsonl.zst")
    roots = ("sessions", "archived_sessions")
    home = next((p.parent for p in near.resolve().parents[:4] if p.name in roots), None)
    places = [near.parent.glob("*")] + [(home / root).rglob("*") for root in roots if home]
    matches = (path for paths in places for path in sorted(paths) if path.name.endswith(endings))
    return next(matches, None)


class _Parser:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._tree = Branches(writer)
        self._turns: list[Node] = []  # where each prompt that is still live was said
        self._prompts: set[Place] = set()

    def take(self, notes: ImportLog, line: int, record: Json) -> None:
        kind, payload = record.get("type"), object_at(record, "payload")
        if kind == "event_msg" and payload.get("type") == "thread_rolled_back":
            self._writer.at(moment(record.get("timestamp")), line)
            self._roll_back(payload.get("num_turns"))
        elif kind not in _NOT_HISTORY:
            self._writer.at(moment(record.get("timestamp")), line)
            if kind == "compacted":
                self._compact(payload)
            elif kind == "response_item" or (kind and "payload" not in record):
                self._say(payload if "payload" in record else record)
            elif kind:
                notes.skip(line, f"its record type, {text_of(kind):.60}, is unknown")

    def _say(self, item: Json, before: Place = NO_PLACE) -> Place:
        if item.get("type") == "ghost_snapshot":  # a checkpoint of the files, never sent
            return NO_PLACE
        is_prompt = not before and _is_prompt(item)
        if place := self._writer.say(item, before=before, is_prompt=is_prompt):
            if is_prompt:
                self._turns.append(self._tree.tip)
                self._prompts.add(place)
            self._tree.grow([place])
        return place or NO_PLACE

    def _roll_back(self, turns: object) -> None:
        if isinstance(turns, int) and turns > 0 and self._turns:
            self._tree.move_to(self._turns[-turns:][0])
            del self._turns[-turns:]

    def _compact(self, payload: Json) -> None:
        writer, text = self._writer, text_of(payload.get("message"))
        summary = {"type": "message", "role": "user", "content": text} if text else None
        if isinstance(payload.get("replacement_history"), list):
            items = objects_in(payload["replacement_history"])
            position = _summary_position(items, text)
            summary = items.pop(position) if position < len(items) else summary
            keep = self._places_of(items)
            after = next(filter(None, reversed(keep[:position])), NO_PLACE)
        else:
            keep = self._recent_prompts()
            after = keep[-1] if keep else NO_PLACE
        self._tree.grow().compaction = writer.compact(summary, keep, after)

    def _places_of(self, items: list[Json]) -> list[Place]:
        """The list repeats earlier messages, with no link to them. Any other is new."""
        writer, visible = self._writer, self._writer.visible()
        words = [parsed and parsed.facts.fingerprint for parsed in map(writer.read, items)]
        places = [NO_PLACE] * len(items)
        # Backwards, because it is the most recent of equal messages that are kept.
        for i, j, length in align([m.fingerprint for m in reversed(visible)], words[::-1]):
            for k in range(length):
                places[-1 - j - k] = visible[-1 - i - k].place
        for index, item in enumerate(items):
            if not places[index] and words[index]:
                places[index] = self._say(item, next(filter(None, places[index:]), NO_PLACE))
        return places

    def _recent_prompts(self) -> list[Place]:
        keep, room = [], _OLD_COMPACTION_KEEPS
        for message in reversed(self._writer.visible()):
            if message.place in self._prompts and room > 0:
                keep.append(message.place)
                room -= message.tokens
        return keep[::-1]


def _summary_position(items: list[Json], text: str) -> int:
    for position, item in reversed(list(enumerate(items))):
        if item.get("type") in ("compaction", "compaction_summary"):
            return position
    closes = text and items and text.strip() in "".join(texts_in(items[-1].get("content")))
    return len(items) - 1 if closes else len(items)


def _is_prompt(item: Json) -> bool:
    if item.get("role") != "user":
        return False
    texts = (t for t in texts_in(item.get("content")) if not t.startswith(("<image", "</image")))
    return not _INJECTED.match(next(texts, ""))
