"""Where each row stands in the tree that `parentUuid` makes, and what a compaction keeps."""

from dataclasses import dataclass, field
from itertools import dropwhile, takewhile

from foldbook.formats.dialects.base import Json
from foldbook.hosts.branches import Branches, Node
from foldbook.hosts.claude_code.recorded import Recorded
from foldbook.hosts.claude_code.requests import Requests, in_order_sent
from foldbook.hosts.claude_code.rows import Preserved, Row
from foldbook.hosts.claude_code.wording import Held
from foldbook.hosts.operations import Handle
from foldbook.hosts.story import Story


@dataclass
class Boundary:
    """A compaction that is told once its summary, or else the next message, has come."""

    node: Node
    row: Row
    attachments: list[tuple[str, Held]] = field(default_factory=list)  # ahead of its summary


class Tree:
    def __init__(self, story: Story, requests: Requests, recorded: Recorded) -> None:
        self.branches = Branches(story)
        self.nodes: dict[str, Node] = {}  # what a child of each row attaches to, in file order
        self.holders: dict[str | None, Node] = {}  # the node that has each row's message
        self.boundary: Boundary | None = None
        self._story = story
        self._requests = requests
        self._recorded = recorded

    def parent(self, link: str | None) -> Node:
        """A link to a row that was never written continues from the one before."""
        if node := self.nodes.get(link or ""):
            return node
        if self._story.past and not self.nodes:  # the marked row
            return self.branches.tip
        if link:
            self._story.past.names.claim(link)  # it may yet be written
        return self.nodes[next(reversed(self.nodes))] if link and self.nodes else self.branches.root

    def move_to(self, node: Node, summary: Held | None = None) -> None:
        """Moves to where a new message attaches, which may be a compaction not yet told."""
        if node is not self.branches.tip:
            self.branches.move_to(node)
            self._requests.review()
        if self.boundary and self.boundary.node is node:
            self._compact(self.boundary, summary)
            self.boundary = None

    def is_live(self, node: Node) -> bool:
        return bool(node.handles) and self._story.is_live(node.handles[0])

    def first_after(self, node: Node) -> Handle | None:
        """The first message that has been said below a live node."""
        below = takewhile(lambda other: other.depth > node.depth, self.branches.tip.upwards())
        return min((handle for other in below for handle in other.handles), default=None)

    def note_boundary(self, row: Row) -> Node:
        kept = self._kept(row)
        if row.logical_parent_uuid:
            self._story.past.names.note(row.logical_parent_uuid)  # it may yet be written
        holders = [self.holders[uuid] for uuid in kept if uuid in self.holders]
        parent = self.branches.tip
        if not kept and row.logical_parent_uuid:
            parent = self.parent(row.logical_parent_uuid)
        elif holders and not self.is_live(holders[-1]):
            # With kept rows, the link only says where they were cut off from the summarised ones.
            # The later of the two is the end of the branch that was compacted.
            self._story.past.names.check(row.logical_parent_uuid)
            linked = self.nodes.get(row.logical_parent_uuid or "", holders[-1])
            parent = max(linked, holders[-1], key=lambda node: node.depth)
        self.boundary = Boundary(Node(parent), row)
        return self.boundary.node

    def _compact(self, boundary: Boundary, summary: Held | None) -> None:
        node, kept = boundary.node, self._kept(boundary.row)
        keep = {handle for uuid in kept for handle in self.holders.get(uuid, node).handles}
        after = None
        if keep and _preserved(boundary.row).anchor_uuid == boundary.row.uuid:
            after = next((h for h in reversed(self._story.visible()) if h in keep), max(keep))
        sent_as = _carry(boundary, summary) if summary else None
        message = summary.message if summary else None
        node.compaction = self._story.compact(message, sorted(keep), after=after, sent_as=sent_as)
        for uuid, held in boundary.attachments:
            node.handles.append(self._requests.say(held, uuid))
            self.holders[uuid] = node
        if summary:
            self._recorded.offer(summary)
        # Later rows may name a kept one as their parent, and mean its new position.
        self.nodes.update(dict.fromkeys(kept, node))

    def _kept(self, boundary: Row) -> list[str]:
        listed = _preserved(boundary).uuids
        for uuid in listed or ():
            self._story.past.names.check(uuid)
        if listed is not None:
            return [uuid for uuid in listed if uuid and uuid in self.nodes]
        segment = boundary.compact_metadata and boundary.compact_metadata.preserved_segment
        if not segment or not segment.tail_uuid:
            return []
        self._story.past.names.check(segment.head_uuid)
        uuids = list(dropwhile(lambda uuid: uuid != segment.head_uuid, self.nodes))
        return uuids[: uuids.index(segment.tail_uuid) + 1] if segment.tail_uuid in uuids else []


def _preserved(boundary: Row) -> Preserved:
    metadata = boundary.compact_metadata
    return (metadata and (metadata.preserved_messages or metadata.preserved_segment)) or Preserved()


def _carry(boundary: Boundary, summary: Held) -> list[Json] | None:
    """Attachments ahead of a summary are sent with it, and so not after the kept messages."""
    attachments = [held for _, held in boundary.attachments]
    messages = [m for held in in_order_sent([*attachments, summary]) for m in held.as_sent()]
    for held in attachments:
        held.worded = []
    return messages if attachments else None
