"""pi sessions: entries linked into a tree by `parentId`, or in version 1 a straight line."""

from collections.abc import Iterator
from functools import partial
from pathlib import PurePosixPath

from foldbook.domain.ids import Place
from foldbook.formats.dialects.base import Json, object_at, text_of
from foldbook.hosts.branches import Branches, Node
from foldbook.hosts.sources import ImportLog, Source, identifier, moment
from foldbook.hosts.writer import Writer, transcript

SOURCE = "pi"

_NOT_SENT = ("session", "model_change", "thinking_level_change", "custom", "label", "usage")


def recognises(head: list[Json]) -> bool:
    return head[0].get("type") == "session" and isinstance(head[0].get("id"), str)


def sources(notes: ImportLog, head: list[Json]) -> Iterator[Source]:
    def play(writer: Writer) -> None:
        # The parent is named by its file, `<time>_<id>.jsonl`.
        if origin := identifier(head[0].get("parentSession") or head[0].get("branchedFrom")):
            stem = PurePosixPath(origin.replace("\\", "/")).stem
            writer.profile["parent"] = stem.rpartition("_")[2] or None
        parser = _Parser(writer)
        for line, entry in notes.records():
            parser.take(line, entry)

    yield transcript(notes, identifier(head[0]["id"]) or notes.path.stem, SOURCE, "pi", play)


class _Parser:
    """Messages are named by their words, because pi gives an old file new ids as it opens it."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._tree = Branches(writer)
        self._by_id: dict[str | None, Node] = {}
        self._by_index: list[Node] = []
        self._instructions: set[Place] = set()

    def take(self, line: int, entry: Json) -> None:
        writer, tree, kind = self._writer, self._tree, entry.get("type")
        writer.at(moment(entry.get("timestamp")), line)
        if "parentId" in entry:
            parent = identifier(entry["parentId"])
            tree.move_to(self._by_id.get(parent, tree.tip) if parent else tree.root)
        node = tree.grow()
        if kind == "message":
            self._say(node, object_at(entry, "message"))
        elif kind in ("custom_message", "branch_summary"):
            self._say(node, {"role": "user", "content": entry.get("content", entry.get("summary"))})
        elif kind == "compaction":
            self._compact(node, entry)
        elif kind == "context_edit":
            self._edit(node, entry)
        elif kind == "session_info":
            writer.title = text_of(entry.get("name")) or writer.title
        elif kind not in _NOT_SENT:
            writer.notes.skip(line, f"its entry type, {text_of(kind):.60}, is unknown")
        self._by_index.append(node)
        if kind != "session" and (entry_id := identifier(entry.get("id"))):
            self._by_id[entry_id] = node

    def _say(self, node: Node, message: Json) -> None:
        if message.get("stopReason") in ("error", "aborted") or message.get("excludeFromContext"):
            self._writer.unsent(message)
        elif place := self._writer.say(message, is_prompt=message.get("role") == "user"):
            node.places.append(place)
            if message.get("role") == "system":
                self._instructions.add(place)

    def _compact(self, node: Node, entry: Json) -> None:
        first = self._by_id.get(identifier(entry.get("firstKeptEntryId")))
        index = entry.get("firstKeptEntryIndex")
        if first is None and isinstance(index, int) and 0 <= index < len(self._by_index):
            first = self._by_index[index]
        keep: list[Place] = []
        for earlier in node.upwards():
            keep += earlier.places
            if earlier is first:
                break
        else:
            keep = []  # the first kept entry is not on this branch
        summary = {
            "role": "user",
            "content": f"<summary>\n{text_of(entry.get('summary'))}\n</summary>",
        }
        node.compaction = self._writer.compact(summary, {*keep, *self._instructions})

    def _edit(self, node: Node, entry: Json) -> None:
        writer = self._writer
        target = self._by_id.get(identifier(entry.get("targetId")))
        if not target or not target.places or target not in node.upwards():
            return
        (place,), replacement = target.places, entry.get("replacement")
        if replacement is None:
            node.enter = partial(writer.drop, [place], "removed")
            node.leave = partial(writer.bring_back, [place])
        else:
            old = writer.body(place)
            content = replacement.get("content") if isinstance(replacement, dict) else replacement
            node.enter = partial(writer.rewrite, place, old | {"content": content})
            node.leave = partial(writer.rewrite, place, old)
        node.enter()
