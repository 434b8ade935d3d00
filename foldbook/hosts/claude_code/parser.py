"""Tells one Claude Code conversation, a record at a time."""

from foldbook.formats.dialects.base import Json
from foldbook.hosts.branches import Node
from foldbook.hosts.claude_code import recorded, wording
from foldbook.hosts.claude_code.queue import Queue
from foldbook.hosts.claude_code.replies import SYNTHETIC, Follower, OpenReply, Replies
from foldbook.hosts.claude_code.requests import Requests
from foldbook.hosts.claude_code.rows import Attachment, Message, QueueOperation, Row
from foldbook.hosts.claude_code.tree import Tree
from foldbook.hosts.claude_code.wording import Held
from foldbook.hosts.host import SourceFile, identifier
from foldbook.hosts.operations import Handle
from foldbook.hosts.story import Story

_TITLES = {"custom-title": "customTitle", "ai-title": "aiTitle", "summary": "summary"}  # best first
_MOST_WAITING = 64
_ROWS = ("user", "assistant", "system", "attachment", "progress")
_BOOKKEEPING = (
    *("agent-color", "agent-name", "agent-setting", "api-request-route", "atis-latch"),
    *("attribution-snapshot", "bridge-session", "call-started", "cost-state"),
    *("file-history-delta", "file-history-snapshot", "frame-link", "last-prompt", "mode"),
    *("permission-mode", "pr-link", "relocated", "tag", "tools-used", "worktree-state"),
)


class Parser:
    def __init__(self, story: Story, file: SourceFile) -> None:
        self._story = story
        self._file = file
        self._recorded = recorded.Recorded(file, story.past)
        self._requests = Requests(story, self._recorded)
        self._tree = Tree(story, self._requests, self._recorded)
        self._replies = Replies(story, file, self._requests, self._tree)
        self._queue = Queue()
        self._titles: dict[str, tuple[int, str]] = {}  # each with its line
        self._has_project = bool(story.past.memo.get("has_project"))
        self._names = story.past.names
        self._line = self._furthest_line = 0
        for line, record in file.records_at(story.past.recalled) if story.past else ():
            self._recall(line, record)

    def take(self, line: int, record: Json) -> None:
        if line < self._furthest_line:  # a row was written ahead of its parent
            self._story.unmark()
        self._line, self._furthest_line = line, max(line, self._furthest_line)
        kind = identifier(record.get("type"))
        if kind in _TITLES:
            if isinstance(title := record.get(_TITLES[kind]), str):
                self._titles[kind] = line, title
        elif kind in recorded.RECORD_TYPES:
            self._recorded.take(line, record)
        elif kind == "queue-operation":
            self._queue.take(line, QueueOperation.model_validate(record))
        elif kind == "fork-context-ref":  # it began with its parent's messages, and has no copy
            self._story.describe(complete=False)
        else:
            if kind not in _ROWS and kind not in _BOOKKEEPING:
                self._file.unknown(line, f"record type {kind}")
            if kind in _ROWS or "uuid" in record:
                self._take_row(Row.model_validate(record))

    def finish(self) -> None:
        self._replies.close()
        titles = (self._titles[kind][1] for kind in _TITLES if kind in self._titles)
        self._story.describe(title=next(titles, None))
        # Its row may yet be written, and the prompt would then be recorded twice.
        for queued in self._queue.waiting:
            if queued.is_prompt:
                self._file.skip(queued.line, "its prompt was queued, and no message has it yet")

    def _recall(self, line: int, record: Json) -> None:
        """Takes a record from before the bookmark, which `_mark` has asked for."""
        if record.get("type") != "attachment":
            self.take(line, record)
        elif attachment := Row.model_validate(record).attachment:
            self._requests.note(attachment, line)

    def _mark(self, memo: Json, recall: list[int]) -> None:
        waiting = self._queue.waiting
        if self._line < self._furthest_line or self._tree.boundary or len(waiting) > _MOST_WAITING:
            return
        recall += [line for line, _ in self._titles.values()]
        recall += [queued.line for queued in waiting]
        self._story.mark(self._line, memo | {"has_project": self._has_project}, recall)

    def _take_row(self, row: Row) -> None:
        if row.cwd and not self._has_project:
            self._has_project = True
            self._story.describe(project=row.cwd)
        if not row.uuid:
            if row.type in ("user", "assistant"):
                self._file.skip(self._line, "its message has no uuid")
        elif row.uuid not in self._tree.nodes:
            self._names.check(row.uuid)
            parent = self._tree.parent(row.parent_uuid)
            self._tree.nodes[row.uuid] = self._place(row, row.uuid, parent)
            self._names.note(row.uuid)

    def _place(self, row: Row, uuid: str, parent: Node) -> Node:
        """Tells what a row holds, and gives the node that its children attach to."""
        if row.type == "system":
            return self._system(row, parent)
        if row.type == "attachment" and row.attachment:
            return self._attachment(row, uuid, row.attachment, parent)
        if row.type not in ("user", "assistant"):
            return parent
        if not row.message:
            self._file.skip(self._line, "its message has no content")
            return parent
        if row.type == "user":
            return self._user(row, row.message.content, parent)
        if row.is_api_error_message:
            self._note_refused_media(row)
            return parent
        return self._assistant(row, uuid, row.message, parent)

    def _system(self, row: Row, parent: Node) -> Node:
        if row.subtype == "compact_boundary":
            self._replies.close()
            return self._tree.note_boundary(row)
        if row.subtype == "microcompact_boundary":
            return self._microcompact(row)
        if row.subtype == "local_command" and row.content:
            self._queue.arrived(row.content, in_mid_turn=False)
            held = wording.talk(row.content)
            held.is_prompt = False
            return self._say(row, held, parent)
        return parent

    def _attachment(self, row: Row, uuid: str, attachment: Attachment, parent: Node) -> Node:
        if attachment.type == "queued_command" and attachment.prompt:
            self._queue.arrived(attachment.prompt, in_mid_turn=True)
            return self._add(row, wording.talk(attachment.prompt, row), parent)
        if attachment.type == "thinking_stripped":
            self._replies.close()  # it applies to all that has been said
        if not row.rendered:
            self._requests.note(attachment, self._line)
            return parent
        if self._tree.boundary and self._tree.boundary.node is parent:
            self._tree.boundary.attachments.append((uuid, wording.attached(row)))
            return parent
        return self._add(row, wording.attached(row), parent)

    def _user(self, row: Row, content: object, parent: Node) -> Node:
        callers = self._replies.callers
        held, answered = wording.talk(content, row), wording.answered_calls(content)
        self._replies.check_calls([*answered, row.source_call] if row.source_call else answered)
        if calls := [call for call in answered if call in callers]:
            held.kind, held.is_prompt = "result", False
            if len(answered) == 1 and wording.is_rejection(row, self._replies.tools[calls[0]]):
                held.injected = (0, *(held.injected if isinstance(held.injected, tuple) else ()))
            return self._follow(callers[calls[0]], row, held, parent)
        if row.source_call and row.source_call in callers:
            return self._follow(callers[row.source_call], row, held, parent)
        if row.is_compact_summary and (boundary := self._tree.boundary):
            self._begin(row, boundary.node, summary=held)
            return boundary.node
        if row.is_compact_summary:
            held.injected, held.is_prompt = True, False
        self._queue.arrived(content, in_mid_turn=False)
        return self._add(row, held, parent) if row.is_meta else self._say(row, held, parent)

    def _assistant(self, row: Row, uuid: str, message: Message, parent: Node) -> Node:
        reply, reply_id = self._replies.open, message.id or uuid
        if reply is None or reply.id != reply_id:
            self._replies.close()
            node = self._replies.nodes.get(reply_id)
            key = uuid if node else reply_id
            self._names.check(reply_id)
            if not node or not self._tree.is_live(node):
                self._begin(row, parent)
                if message.model != SYNTHETIC:
                    self._say_queued()
                    mark = None if node else self._mark
                    self._requests.send(key, message.model, row.request_ref, mark)
                node = self._replies.nodes[reply_id] = self._tree.branches.grow()
            reply = OpenReply(reply_id, key, node, row.timestamp, self._line, message.model)
        self._replies.add_piece(reply, message)
        self._tree.holders[uuid] = reply.node
        return _deeper(reply.node, parent)

    def _add(self, row: Row, held: Held, parent: Node) -> Node:
        """For what the host may add in a round of calls, where later rows can link past it."""
        if parent is self._tree.branches.tip and parent in self._replies.with_calls:
            return self._follow(parent, row, held, parent)
        return self._say(row, held, parent)

    def _follow(self, caller: Node, row: Row, held: Held, parent: Node) -> Node:
        self._replies.follow(caller, Follower(held, row.uuid, row.timestamp, self._line))
        return _deeper(caller, parent)

    def _say(self, row: Row, held: Held, parent: Node) -> Node:
        self._begin(row, parent)
        node = self._tree.branches.grow([self._requests.say(held, row.uuid)])
        self._tree.holders[row.uuid] = node
        return node

    def _begin(self, row: Row, parent: Node, summary: Held | None = None) -> None:
        self._replies.close()
        self._story.at(row.timestamp, self._line)
        self._tree.move_to(parent, summary)

    def _say_queued(self) -> None:
        for queued, was_sent in self._queue.settle():
            held = wording.talk(queued.content)
            if was_sent:
                self._tree.branches.grow([self._requests.say(held, None)])
            elif queued.is_prompt:
                self._story.unsent(held.message)

    def _note_refused_media(self, row: Row) -> None:
        if row.refused_tool_use_ids:
            self._replies.check_calls(row.refused_tool_use_ids)
            self._replies.close()
        for call in row.refused_tool_use_ids or ():
            if handle := self._replies.results.get(call):
                self._requests.refuse_media(handle, call)

    def _microcompact(self, row: Row) -> Node:
        self._replies.close()
        self._story.at(row.timestamp, self._line)
        requests, results = self._requests, self._replies.results
        calls = row.microcompact_metadata and row.microcompact_metadata.compacted_tool_ids
        self._replies.check_calls(calls or ())
        cleared = {call: results[call] for call in calls or () if call in results}
        earlier: dict[Handle, Json] = {h: requests.held[h].message for h in cleared.values()}

        def clear() -> None:
            for call, handle in cleared.items():
                message = requests.held[handle].message
                requests.rewrite(handle, wording.with_result(message, call, wording.CLEARED))

        def put_back() -> None:
            for handle, message in earlier.items():
                requests.rewrite(handle, message)

        node = self._tree.branches.grow()
        node.enter, node.leave = clear, put_back
        clear()
        return node


def _deeper(node: Node, parent: Node) -> Node:
    return node if node.depth >= parent.depth else parent
