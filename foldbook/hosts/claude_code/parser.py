"""Plays one Claude Code conversation, whose records `parentUuid` links into a tree."""

from collections.abc import Iterable
from itertools import dropwhile, takewhile

from foldbook.domain.ids import NO_PLACE, Place
from foldbook.domain.positions import runs
from foldbook.formats.dialects.base import Json, object_at, objects_in
from foldbook.hosts.branches import Branches, Node
from foldbook.hosts.sources import identifier, moment, texts_in
from foldbook.hosts.writer import CLEARED, Writer

Records = Iterable[tuple[int, Json]]

_TITLES = {"summary": "summary", "ai-title": "aiTitle", "custom-title": "customTitle"}  # best last
_NOT_SENT = (
    *("system", "progress", "attachment", "file-history-snapshot", "queue-operation"),
    *("last-prompt", "permission-mode", "mode", "pr-link", "agent-name", "agent-setting"),
)
_NOT_TYPED = (
    "<command-",
    "<local-command-",
    "<bash-",
    "<task-notification",
    "[Request interrupted",
)


class _Reply:
    """One API reply, which is written a block to a record, with results in between."""

    def __init__(self, key: str, node: Node, time: int | None, line: int) -> None:
        self.key = key
        self.node = node
        self.time = time
        self.line = line
        self.blocks: list[object] = []
        self.results: list[tuple[int, Json]] = []


class Parser:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._tree = Branches(writer)
        self._nodes: dict[str, Node] = {}  # by uuid, in file order
        self._said: dict[str, Node] = {}  # the node that holds each message record
        self._previous = self._tree.root
        self._replies: dict[str, Node] = {}
        self._callers: dict[str | None, Node] = {}
        self._results: dict[str | None, Place] = {}
        self._open: _Reply | None = None
        self._boundary: tuple[Node, Json] | None = None
        self._titles: dict[str, str] = {}

    def play(self, records: Records) -> None:
        for line, record in records:
            kind, uuid = identifier(record.get("type")), identifier(record.get("uuid"))
            if kind in _TITLES:
                if isinstance(title := record.get(_TITLES[kind]), str):
                    self._titles[kind] = title
                continue
            if kind not in ("user", "assistant", *_NOT_SENT):
                self._writer.notes.skip(line, f"its record type, {kind}, is unknown")
            elif kind in ("user", "assistant") and not uuid:
                self._writer.notes.skip(line, "its message has no uuid")
            if uuid and uuid not in self._nodes:
                parent = self._parent(record.get("parentUuid"))
                self._previous = self._nodes[uuid] = self._take(line, uuid, record, parent)
        self._close_reply()
        self._writer.title = next(
            (self._titles[k] for k in reversed(_TITLES) if k in self._titles), None
        )

    def _parent(self, link: object) -> Node:
        """A link to a record that was never written continues from the one before."""
        uuid = identifier(link)
        return self._nodes.get(uuid, self._previous) if uuid else self._tree.root

    def _take(self, line: int, uuid: str, record: Json, parent: Node) -> Node:
        kind, subtype = record.get("type"), record.get("subtype")
        attachment = object_at(record, "attachment")
        if kind == "system" and subtype == "compact_boundary":
            return self._note_boundary(record)
        if kind == "system" and subtype == "microcompact_boundary":
            return self._microcompact(line, record)
        if kind == "attachment" and attachment.get("type") == "queued_command":
            if content := attachment.get("prompt"):
                return self._user(line, uuid, record | {"message": {"content": content}}, parent)
        elif kind in ("user", "assistant") and "content" not in object_at(record, "message"):
            self._writer.notes.skip(line, "its message has no content")
        elif kind == "assistant" and not record.get("isApiErrorMessage"):
            return self._assistant(line, uuid, record, parent)
        elif kind == "user":
            return self._user(line, uuid, record, parent)
        return parent

    def _assistant(self, line: int, uuid: str, record: Json, parent: Node) -> Node:
        content = record["message"]["content"]
        blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
        key = identifier(record["message"].get("id")) or uuid
        if self._open is None or self._open.key != key:
            self._close_reply()
            time = moment(record.get("timestamp"))
            earlier = self._replies.get(key)
            if earlier and self._is_live(earlier):  # another message came between its pieces
                self._open = _Reply(key, earlier, time, line)
                self._open.blocks = self._writer.body(earlier.places[0])["content"]
            else:
                self._begin(line, record, parent)
                self._open = _Reply(uuid if earlier else key, self._tree.grow(), time, line)
                self._replies[key] = self._open.node
        self._open.blocks += blocks
        self._said[uuid] = self._open.node
        for block in objects_in(blocks):
            if block.get("type") == "tool_use":
                self._callers[identifier(block.get("id"))] = self._open.node
        return self._open.node if self._open.node.depth >= parent.depth else parent

    def _user(self, line: int, uuid: str, record: Json, parent: Node) -> Node:
        content = record["message"]["content"]
        caller = next((self._callers[c] for c in _answered(content) if c in self._callers), None)
        if caller:
            self._said[uuid] = caller
        # Parallel calls fork the tree. A result belongs to its call, wherever it is attached.
        if caller and self._open and caller is self._open.node:
            self._open.results.append((line, record))
            return caller if caller.depth >= parent.depth else parent
        self._close_reply()
        if caller:
            if not self._is_live(caller):
                self._begin(line, record, caller)
            self._say_result(line, record, caller)
            return caller if caller.depth >= parent.depth else parent
        message = {"role": "user", "content": content}
        if record.get("isCompactSummary") and self._boundary:
            return self._begin(line, record, self._boundary[0], summary=message)
        self._begin(line, record, parent)
        first_text = next(iter(texts_in(content)), "")
        typed = not (record.get("isMeta") or first_text.startswith(_NOT_TYPED))
        place = self._writer.say(message, uuid, is_prompt=typed)
        self._said[uuid] = self._tree.grow([place] if place else [])
        return self._said[uuid]

    def _begin(self, line: int, record: Json, parent: Node, summary: Json | None = None) -> Node:
        """Moves to where a new message attaches, which may be a compaction not yet told."""
        self._writer.at(moment(record.get("timestamp")), line)
        self._tree.move_to(parent)
        if self._boundary and self._boundary[0] is parent:
            self._compact(*self._boundary, summary)
            self._boundary = None
        return parent

    def _close_reply(self) -> None:
        reply, self._open = self._open, None
        if reply is None:
            return
        self._writer.at(reply.time, reply.line)
        place = self._writer.say({"role": "assistant", "content": reply.blocks}, reply.key)
        if place and place not in reply.node.places:
            reply.node.places.insert(0, place)
        for line, record in reply.results:
            self._say_result(line, record, reply.node)

    def _say_result(self, line: int, record: Json, caller: Node) -> None:
        self._writer.at(moment(record.get("timestamp")), line)
        content = record["message"]["content"]
        # It belongs with its call, ahead of whatever has been said since.
        since = takewhile(lambda node: node.depth > caller.depth, self._tree.tip.upwards())
        before = min((place for node in since for place in node.places), default=NO_PLACE)
        message = {"role": "user", "content": content}
        if place := self._writer.say(message, identifier(record["uuid"]), before):
            caller.places.append(place)
            self._results.update(dict.fromkeys(_answered(content), place))

    def _note_boundary(self, record: Json) -> Node:
        self._close_reply()
        link = record.get("logicalParentUuid")
        # Kept records stay above the boundary, so its link says nothing about a rewind.
        parent = self._parent(link) if link and not self._kept(record) else self._tree.tip
        self._boundary = (Node(parent), record)
        return self._boundary[0]

    def _compact(self, node: Node, boundary: Json, summary: Json | None) -> None:
        kept = self._kept(boundary)
        keep = {place for uuid in kept for place in self._said.get(uuid, node).places}
        metadata = object_at(boundary, "compactMetadata")
        listed = object_at(metadata, "preservedMessages") or object_at(metadata, "preservedSegment")
        after = max(keep) if keep and listed.get("anchorUuid") == boundary["uuid"] else None
        node.compaction = self._writer.compact(summary, keep, after)
        # Later records may name a kept one as their parent, and mean its new position.
        self._nodes.update(dict.fromkeys(kept, node))

    def _kept(self, boundary: Json) -> list[str]:
        metadata = object_at(boundary, "compactMetadata")
        listed = object_at(metadata, "preservedMessages").get("uuids")
        if isinstance(listed, list):
            return [uuid for uuid in map(identifier, listed) if uuid and uuid in self._nodes]
        segment = object_at(metadata, "preservedSegment")
        head, tail = identifier(segment.get("headUuid")), identifier(segment.get("tailUuid"))
        uuids = list(dropwhile(lambda uuid: uuid != head, self._nodes)) if head else []
        return uuids[: uuids.index(tail) + 1] if tail in uuids else []

    def _microcompact(self, line: int, record: Json) -> Node:
        self._close_reply()
        self._writer.at(moment(record.get("timestamp")), line)
        listed = object_at(record, "microcompactMetadata").get("compactedToolIds")
        calls = map(identifier, listed if isinstance(listed, list) else ())
        cleared = {call: self._results[call] for call in calls if call in self._results}

        def clear() -> None:
            for call, place in cleared.items():
                message = self._writer.body(place)
                for block in objects_in(message.get("content")):
                    if identifier(block.get("tool_use_id")) == call:
                        block["content"] = CLEARED
                self._writer.rewrite(place, message)

        def put_back() -> None:
            for place in cleared.values():
                self._writer.reset(place)

        node = self._tree.grow()
        node.enter, node.leave = clear, put_back
        clear()
        return node

    def _is_live(self, node: Node) -> bool:
        return bool(node.places) and runs.contains(self._writer.live, node.places[0])


def _answered(content: object) -> list[str | None]:
    results = (block for block in objects_in(content) if block.get("type") == "tool_result")
    return [identifier(block.get("tool_use_id")) for block in results]
