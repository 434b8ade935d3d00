"""Puts together each reply, which is written a block to a row, and what its calls led to."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from foldbook.domain.values import Usage
from foldbook.formats.dialects.base import objects_in
from foldbook.hosts.branches import Node
from foldbook.hosts.claude_code import wording
from foldbook.hosts.claude_code.requests import Requests
from foldbook.hosts.claude_code.rows import Message
from foldbook.hosts.claude_code.side_files import with_saved_output
from foldbook.hosts.claude_code.tree import Tree
from foldbook.hosts.claude_code.wording import Held
from foldbook.hosts.host import SourceFile, identifier
from foldbook.hosts.operations import Handle
from foldbook.hosts.story import Story

SYNTHETIC = "<synthetic>"  # the model of a reply that the host made up


class Follower(NamedTuple):
    """A result, or what the host added to a round of calls: a hook's output, a skill's text."""

    held: Held
    uuid: str | None
    time: int | None
    line: int


@dataclass
class OpenReply:
    """A reply of which more may come. It is said when it closes, and then its followers are."""

    id: str
    key: str
    node: Node
    time: int | None
    line: int
    model: str | None
    blocks: list[object] = field(default_factory=list)
    usage: Usage | None = None
    followers: list[Follower] = field(default_factory=list)


class Replies:
    """A reply's node holds the reply, then its results, then its other followers."""

    def __init__(self, story: Story, file: SourceFile, requests: Requests, tree: Tree) -> None:
        self.open: OpenReply | None = None
        self.nodes: dict[str, Node] = {}  # by the API's id
        self.callers: dict[str | None, Node] = {}  # by call id
        self.tools: dict[str | None, str | None] = {}  # by call id
        self.with_calls: set[Node] = set()
        self.results: dict[str | None, Handle] = {}  # by call id
        self._story = story
        self._file = file
        self._requests = requests
        self._tree = tree
        self._latest: Node | None = None
        self._additions: dict[Node, Handle] = {}  # the first follower that is no result

    def add_piece(self, reply: OpenReply, message: Message) -> None:
        self.open = reply
        blocks = wording.blocks_of(message.content)
        reply.blocks += blocks
        reply.usage = (message.usage and message.usage.usage()) or reply.usage
        for block in objects_in(blocks):
            if block.get("type") == "tool_use":
                call = identifier(block.get("id"))
                self.callers[call] = reply.node
                self.tools[call] = identifier(block.get("name"))
                self.with_calls.add(reply.node)
                self._story.past.names.note(f"call {call}")

    def check_calls(self, calls: Iterable[str | None]) -> None:
        """Starts again if one of these was made before the bookmark."""
        for call in calls:
            if call not in self.callers:
                self._story.past.names.check(f"call {call}")

    def follow(self, node: Node, follower: Follower) -> None:
        """Parallel calls fork the tree. A follower belongs to its reply, wherever it is linked."""
        self._tree.holders[follower.uuid] = node
        if self.open and self.open.node is node:
            self.open.followers.append(follower)
            return
        self.close()
        if not self._tree.is_live(node):
            self._story.at(follower.time, follower.line)
            self._tree.move_to(node)
        self._say_follower(node, follower)

    def close(self) -> None:
        reply, self.open = self.open, None
        if reply is None:
            return
        self._story.at(reply.time, reply.line)
        if reply.node.handles:  # another message came between its pieces
            handle = reply.node.handles[0]
            earlier = self._requests.held[handle].message
            self._requests.rewrite(handle, earlier | {"content": earlier["content"] + reply.blocks})
        else:
            held = Held("reply", {"role": "assistant", "content": reply.blocks}, model=reply.model)
            held.injected = reply.model == SYNTHETIC
            reply.node.handles.append(self._requests.say(held, reply.key))
            if not held.injected:
                self._latest = reply.node
        if reply.usage and reply.node is self._latest:
            self._story.count(reply.usage)
        for follower in reply.followers:
            self._say_follower(reply.node, follower)

    def _say_follower(self, node: Node, follower: Follower) -> None:
        self._story.at(follower.time, follower.line)
        held = follower.held
        if held.kind == "result":
            before = self._additions.get(node) or self._tree.first_after(node)
            full = with_saved_output(held.message, self._file, follower.line)
            handle = self._requests.say(held, follower.uuid, before, full)
            calls = wording.answered_calls(held.message["content"])
            self.results.update(dict.fromkeys(calls, handle))
        else:
            handle = self._requests.say(held, follower.uuid, self._tree.first_after(node))
            self._additions.setdefault(node, handle)
        node.handles.append(handle)
