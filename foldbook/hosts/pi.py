"""pi sessions: entries linked into a tree by `parentId`, or in version 1 a straight line."""

from collections.abc import Iterator
from functools import partial
from pathlib import PurePosixPath

from foldbook.formats.dialects.base import Json, object_at, text_of
from foldbook.hosts.branches import Branches, Node
from foldbook.hosts.sources import Notes, Source, identifier, moment
from foldbook.hosts.writer import Scribe, transcript

SOURCE = "pi"

_NOT_SENT = ("session", "model_change", "thinking_level_change", "custom", "label", "usage")


def recognises(head: list[Json]) -> bool:
    return head[0].get("type") == "session" and isinstance(head[0].get("id"), str)


def sources(notes: Notes, head: list[Json]) -> Iterator[Source]:
    def play(scribe: Scribe) -> None:
        # The parent is named by its file, `<time>_<id>.jsonl`.
        if origin := identifier(head[0].get("parentSession") or head[0].get("branchedFrom")):
            stem = PurePosixPath(origin.replace("\\", "/")).stem
            scribe.profile["parent"] = stem.rpartition("_")[2] or None
        player = _Player(scribe)
        for line, entry in notes.records():
            player.take(line, entry)

    yield transcript(notes, identifier(head[0]["id"]) or notes.path.stem, SOURCE, "pi", play)


class _Player:
    """Messages are named by their words, because pi gives an old file new ids as it opens it."""

    def __init__(self, scribe: Scribe) -> None:
        self._scribe = scribe
        self._tree = Branches(scribe)
        self._by_id: dict[str | None, Node] = {}
        self._by_index: list[Node] = []
        self._instructions: set[int] = set()

    def take(self, line: int, entry: Json) -> None:
        scribe, tree, kind = self._scribe, self._tree, entry.get("type")
        scribe.at(moment(entry.get("timestamp")), line)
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
            scribe.title = text_of(entry.get("name")) or scribe.title
        elif kind not in _NOT_SENT:
            scribe.notes.skip(line, f"its entry type, {text_of(kind):.60}, is unknown")
        self._by_index.append(node)
        if kind != "session" and (entry_id := identifier(entry.get("id"))):
            self._by_id[entry_id] = node

    def _say(self, node: Node, message: Json) -> None:
        if message.get("stopReason") in ("error", "aborted") or message.get("excludeFromContext"):
            self._scribe.unsent(message)
        elif place := self._scribe.say(message, is_prompt=message.get("role") == "user"):
            node.places.append(place)
            if message.get("role") == "system":
                self._instructions.add(place)

    def _compact(self, node: Node, entry: Json) -> None:
        first = self._by_id.get(identifier(entry.get("firstKeptEntryId")))
        index = entry.get("firstKeptEntryIndex")
        if first is None and isinstance(index, int) and 0 <= index < len(self._by_index):
            first = self._by_index[index]
        keep: list[int] = []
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
        node.compaction = self._scribe.compact(summary, {*keep, *self._instructions})

    def _edit(self, node: Node, entry: Json) -> None:
        scribe = self._scribe
        target = self._by_id.get(identifier(entry.get("targetId")))
        if not target or not target.places or target not in node.upwards():
            return
        (place,), replacement = target.places, entry.get("replacement")
        if replacement is None:
            node.enter = partial(scribe.drop, [place], "removed")
            node.leave = partial(scribe.bring_back, [place])
        else:
            old = scribe.body(place)
            content = replacement.get("content") if isinstance(replacement, dict) else replacement
            node.enter = partial(scribe.rewrite, place, old | {"content": content})
            node.leave = partial(scribe.rewrite, place, old)
        node.enter()
