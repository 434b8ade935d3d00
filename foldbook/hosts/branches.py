"""Follows a transcript whose records form a tree, where a rewind is just an earlier parent."""

from collections.abc import Callable, Iterator

from foldbook.domain.ids import Place
from foldbook.domain.values import Block
from foldbook.hosts.writer import Writer


def _nothing() -> None:
    pass


class Node:
    """A point in the story. `enter` and `leave` run as it joins and leaves the live branch."""

    __slots__ = ("compaction", "depth", "enter", "leave", "parent", "places")

    def __init__(self, parent: "Node | None", places: list[Place] | None = None) -> None:
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.places = places if places is not None else []
        self.compaction: Block | None = parent.compaction if parent else None
        self.enter: Callable[[], None] = _nothing
        self.leave: Callable[[], None] = _nothing

    def upwards(self) -> Iterator["Node"]:
        node: Node | None = self
        while node:
            yield node
            node = node.parent


class Branches:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self.root = self.tip = Node(None)

    def grow(self, places: list[Place] | None = None) -> Node:
        """Adds a node at the tip, for messages that have just been said."""
        self.tip = Node(self.tip, places)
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
        self._writer.drop(place for node in leaving for place in node.places)
        self._writer.bring_back(place for node in entering for place in node.places)
        for node in reversed(entering):
            node.enter()
        self._writer.compaction = target.compaction
        self.tip = target
