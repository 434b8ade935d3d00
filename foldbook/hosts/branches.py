"""Follows a transcript whose records form a tree, where a rewind is just an earlier parent."""

from collections.abc import Callable, Iterator

from foldbook.hosts.operations import CompactionHandle, Handle
from foldbook.hosts.past import start_again
from foldbook.hosts.story import Story


def _nothing() -> None:
    pass


class Node:
    """A point in the story. `enter` and `leave` run as it joins and leaves the live branch."""

    __slots__ = ("compaction", "depth", "enter", "handles", "leave", "parent")

    def __init__(self, parent: "Node | None", handles: list[Handle] | None = None) -> None:
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.handles = handles if handles is not None else []
        self.compaction: CompactionHandle | None = parent.compaction if parent else None
        self.enter: Callable[[], None] = _nothing
        self.leave: Callable[[], None] = _nothing

    def upwards(self) -> Iterator["Node"]:
        node: Node | None = self
        while node:
            yield node
            node = node.parent


class Branches:
    def __init__(self, story: Story) -> None:
        self._story = story
        self.root = self.tip = Node(None)
        if story.past:
            self.grow().leave = start_again  # this node stands for all that is forgotten

    def grow(self, handles: list[Handle] | None = None) -> Node:
        """Adds a node at the tip, for messages that have just been said."""
        self.tip = Node(self.tip, handles)
        return self.tip

    def move_to(self, target: Node) -> None:
        if target is self.tip:
            return
        leaving, entering = [], []
        old: Node | None = self.tip
        new: Node | None = target
        while old and new and old is not new:
            if old.depth >= new.depth:
                leaving.append(old)
                old = old.parent
            else:
                entering.append(new)
                new = new.parent
        for node in leaving:
            node.leave()
        self._story.drop(handle for node in leaving for handle in node.handles)
        self._story.bring_back(handle for node in entering for handle in node.handles)
        for node in reversed(entering):
            node.enter()
        self._story.show_compaction(target.compaction)
        self.tip = target
