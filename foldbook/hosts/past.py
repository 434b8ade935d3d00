"""What a story that is taken up from a bookmark knows of the part that it does not tell again."""

from array import array
from bisect import bisect_left, insort
from collections import Counter
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import NoReturn

from foldbook.hosts.operations import Handle, Json

FORGOTTEN = Handle(0)  # stands for each message of a request that lies before the bookmark

_FEW = 256


class Forgotten(Exception):  # no error: the story is just told from its start
    """The rest of the file cannot be told without what lies before the bookmark."""


def start_again() -> NoReturn:
    raise Forgotten


class Names:
    """The ids and keys that a story has used. Those before the bookmark are only hashes."""

    def __init__(self, packed: bytes = b"") -> None:
        self._hashes = array("Q", packed)  # sorted
        self._noted: list[str] = []
        self._counts: Counter[str] = Counter()

    @property
    def count(self) -> int:
        return len(self._noted)

    def note(self, name: str) -> None:
        self._noted.append(name)

    def check(self, name: str | None) -> None:
        """Starts again if the name was noted before the bookmark."""
        if self._hashes and name and self._is_forgotten(name):
            start_again()

    def claim(self, name: str) -> None:
        self.check(name)
        self.note(name)

    def occurrence(self, name: str) -> int:
        """Gives 1 the first time that it is called with a name in the whole story, then 2..."""
        count = self._counts[name] = (self._counts[name] or self._forgotten_count(name)) + 1
        self.note(f"{count} of {name}")
        return count

    def packed(self, count: int) -> bytes:
        """The forgotten names, and the first `count` that have been noted since."""
        new = set(map(_hash, set(self._noted[:count])))
        if len(new) > _FEW:
            return array("Q", sorted(new.union(self._hashes))).tobytes()
        hashes = self._hashes[:]
        for value in new:
            if not self._has(value):
                insort(hashes, value)
        return hashes.tobytes()

    def _forgotten_count(self, name: str) -> int:
        if not self._hashes:
            return 0
        counts = range(1, len(self._hashes) + 1)
        return bisect_left(counts, True, key=lambda n: not self._is_forgotten(f"{n} of {name}"))

    def _is_forgotten(self, name: str) -> bool:
        return self._has(_hash(name))

    def _has(self, value: int) -> bool:
        position = bisect_left(self._hashes, value)
        return position < len(self._hashes) and self._hashes[position] == value


@dataclass
class Past:
    """For a story that is told from its start, it is empty."""

    # What the parser gave to `Story.mark`
    line: int = 1
    memo: Json = field(default_factory=dict)
    recalled: list[int] = field(default_factory=list)

    sent: int = 0  # how many messages the marked request had
    names: Names = field(default_factory=Names)

    def __bool__(self) -> bool:
        return self.line > 1


def _hash(name: str) -> int:
    return int.from_bytes(blake2b(name.encode("utf-8", "surrogatepass"), digest_size=8).digest())
