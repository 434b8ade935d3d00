"""Tells a pi session, one entry at a time."""

from functools import partial

from foldbook.formats.dialects.base import Json, object_at, text_of
from foldbook.hosts.branches import Branches, Node
from foldbook.hosts.host import SourceFile
from foldbook.hosts.operations import Handle
from foldbook.hosts.pi import wording
from foldbook.hosts.pi.entries import Compaction, ContextEdit, Entry, MessageEntry
from foldbook.hosts.pi.sending import Held, Sender, Window
from foldbook.hosts.records import checked
from foldbook.hosts.story import Story

_BOOKKEEPING = ("session", "model_change", "thinking_level_change", "custom", "label", "usage")
_ROLES_OF_THE_HOST = ("system", "custom", "hookMessage", "branchSummary", "compactionSummary")


class Parser:
    """Messages and requests have no keys, because pi gives an old file new ids as it opens it."""

    def __init__(self, story: Story, file: SourceFile) -> None:
        self._story = story
        self._file = file
        self._tree = Branches(story)
        self._sender = Sender(story)
        self._by_id: dict[str | None, Node] = {}
        self._by_index: list[Node] = []
        self._held: dict[Node | None, Held] = {}
        self._system_messages: list[Handle] = []
        self._names = story.past.names
        self._line = 0
        if story.past:
            recalled = file.records_at(story.past.recalled)
            self._sender.take_up((line, _system_message_in(record)) for line, record in recalled)

    def take(self, line: int, record: Json) -> None:
        entry, tree = Entry.model_validate(record), self._tree
        self._line = line
        self._story.at(entry.timestamp, line)
        is_marked = self._story.past and not self._by_index
        if "parentId" in record and not is_marked:
            parent = entry.parent_id
            tree.move_to((self._node_of(parent) or tree.tip) if parent else tree.root)
        node = tree.grow()
        self._tell(line, entry.type, record, node)
        node.enter()
        self._by_index.append(node)
        if entry.id and entry.type != "session":
            self._by_id[entry.id] = node
            self._names.note(entry.id)

    def _node_of(self, entry_id: str | None) -> Node | None:
        if entry_id not in self._by_id:
            self._names.check(entry_id)
        return self._by_id.get(entry_id)

    def _tell(self, line: int, kind: str | None, record: Json, node: Node) -> None:
        if kind == "message":
            self._take_message(line, record, node)
        elif kind in ("custom_message", "branch_summary"):
            message = {"role": "user", "content": record.get("content", record.get("summary"))}
            held = self._hold(node, self._story.say(message, injected=True), message)
            held.is_branch_summary = kind == "branch_summary"
        elif kind == "compaction":
            self._compact(node, Compaction.model_validate(record))
        elif kind == "context_edit":
            self._edit(node, ContextEdit.model_validate(record))
        elif kind == "session_info":
            self._story.describe(title=text_of(record.get("name")) or None)
        elif kind not in _BOOKKEEPING:
            self._file.unknown(line, f"entry type {kind or 'none':.60}")

    def _take_message(self, line: int, record: Json, node: Node) -> None:
        entry = checked(MessageEntry, record, self._file, line)
        if entry is None:
            return
        story, fields, message = self._story, entry.message, record["message"]
        if fields.role == "assistant":
            self._sender.send(wording.Model(fields.provider, fields.api, fields.model), line)
            if usage := fields.usage and fields.usage.usage():
                story.count(usage)
        if not fields.is_sent:
            story.unsent(message)
            return
        is_prompt, injected = fields.role == "user", fields.role in _ROLES_OF_THE_HOST
        handle = story.say(message, is_prompt=is_prompt, injected=injected)
        self._hold(node, handle, message)
        if fields.role == "system":
            self._system_messages.append(handle)
            story.send_as(handle, [])  # a request has it in its system prompt

    def _hold(self, node: Node, handle: Handle, message: Json) -> Held:
        held = self._held[node] = Held(
            handle, len(self._sender.branch), self._line, message, message
        )
        node.handles.append(handle)
        node.enter, node.leave = partial(self._sender.push, held), self._sender.pop
        return held

    def _compact(self, node: Node, entry: Compaction) -> None:
        self._story.revisit()
        sender, kept = self._sender, self._kept_by(node, entry)
        text = wording.in_summary_tags(entry.summary)
        node.compaction = self._story.compact(
            wording.user_text(text),
            [*kept, *self._system_messages],
            sent_as=[wording.user_text(wording.COMPACTION_LEAD + text)],
        )
        end = len(sender.branch)
        node.enter = partial(
            sender.show, Window(end - len(kept), end, entry.checkpoint, self._line)
        )
        node.leave = partial(sender.show, sender.window)

    def _kept_by(self, node: Node, entry: Compaction) -> list[Handle]:
        """Nothing is kept if the first kept entry is not on this branch."""
        first, index = self._by_id.get(entry.first_kept_id), entry.first_kept_index
        if first is None and index is not None and 0 <= index < len(self._by_index):
            first = self._by_index[index]
        kept: list[Handle] = []
        for earlier in node.upwards():
            if first is None or earlier.depth < first.depth:
                break
            kept += earlier.handles
            if earlier is first:
                return kept
        return []

    def _edit(self, node: Node, edit: ContextEdit) -> None:
        held, branch = self._held.get(self._node_of(edit.target_id)), self._sender.branch
        if held is None or held.position >= len(branch) or branch[held.position] is not held:
            return
        form = None if edit.replacement is None else held.original | {"content": edit.content}
        node.enter = partial(self._change, held, form)
        node.leave = partial(self._change, held, held.form)

    def _change(self, held: Held, form: Json | None) -> None:
        if form is None:
            self._story.drop([held.handle], "removed")
        else:
            if held.form is None:
                self._story.bring_back([held.handle])
            self._story.rewrite(held.handle, None if form is held.original else form)
        held.form = form
        self._sender.changed(held)


def _system_message_in(record: Json) -> Json:
    return object_at(record, "systemMessage" if record.get("type") == "compaction" else "message")
