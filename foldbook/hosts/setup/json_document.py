"""Edits JSON in place, so that all around the edit stays byte for byte, comments included.

Comments and trailing commas are blanked out with spaces. That leaves plain JSON in which
everything has its old position, and `json` does the parsing.
"""

import json
import re
from typing import Any, NamedTuple

Keys = tuple[str | int, ...]  # the way to a value: names in objects, and positions in lists

_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*.*?\*/)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|[\[{{]\s*,|(,)(?=\s*[\]}}])")
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_COMMA = re.compile(r"\s*,")
_INDENT = re.compile(r"[ \t]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    key: str | int
    start: int  # of its name, if it has one
    value: int
    end: int


class _Container(NamedTuple):
    opening: int
    closing: int
    members: list[_Member]

    def find(self, key: str | int) -> _Member | None:
        """Of two with one name, the last counts."""
        return next((member for member in reversed(self.members) if member.key == key), None)


class JsonDocument:
    def __init__(self, text: str, *, allows_comments: bool) -> None:
        self._allows_comments = allows_comments
        self._newline = "\r\n" if "\r\n" in text else "\n"
        indented = re.search(r'^([ \t]+)"', text, re.MULTILINE)
        self._step = indented[1] if indented else "  "
        self._keep(text)
        if not self._plain.strip():
            above = text if text.endswith("\n") or not text else text + self._newline
            self._keep(f"{above}{{}}{self._newline}")

    def values(self) -> Any:
        return json.loads(self._plain)

    def set(self, keys: Keys, value: Any) -> None:
        container = self._container(keys[:-1])
        if member := container.find(keys[-1]):
            self._splice(member.value, member.end, json.dumps(value, ensure_ascii=False))
        else:
            self._append(container, keys[-1], value)

    def remove(self, keys: Keys) -> None:
        container = self._container(keys[:-1])
        member = container.find(keys[-1])
        assert member
        position = container.members.index(member)
        comma = self._comma_after(member)
        if comma is None and position:  # it is the last, so the comma ahead of it goes
            comma = self._comma_after(container.members[position - 1])
        # Later text goes first, so that the earlier positions still hold.
        if comma is not None and comma >= member.end:
            self._splice(comma, comma + 1, "")
        self._splice(self._start_of_space_before(member), member.end, "")
        if comma is not None and comma < member.start:
            self._splice(comma, comma + 1, "")
        left = self._container(keys[:-1])
        if not self.text[left.opening + 1 : left.closing].strip():
            self._splice(left.opening + 1, left.closing, "")

    def has_comments(self, keys: Keys) -> bool:
        opening, closing, _ = self._container(keys)
        return self.text[opening:closing] != self._uncommented[opening:closing]

    def _append(self, container: _Container, key: str | int, value: Any) -> None:
        opening, closing, members = container
        end = len(self.text[:closing].rstrip())  # after any comment on the last member
        name = "" if isinstance(key, int) else f"{json.dumps(key)}: "
        has_trailing_comma = bool(members) and self._comma_after(members[-1]) is not None
        comma = "," if has_trailing_comma else ""
        if members and "\n" not in self.text[opening:closing]:
            self._splice(end, end, f" {name}{json.dumps(value, ensure_ascii=False)}{comma}")
        else:
            outer = self._indent_at(opening)
            inner = self._indent_at(members[-1].start) if members else outer + self._step
            lines = f"\n{name}{json.dumps(value, ensure_ascii=False, indent=self._step)}{comma}"
            below = "" if "\n" in self.text[end:closing] or members else self._newline + outer
            self._splice(end, end, lines.replace("\n", self._newline + inner) + below)
        if members and not has_trailing_comma:
            self._splice(members[-1].end, members[-1].end, ",")

    def _container(self, keys: Keys) -> _Container:
        container = self._container_at(self._next_value(0))
        for key in keys:
            member = container.find(key)
            assert member
            container = self._container_at(member.value)
        return container

    def _container_at(self, opening: int) -> _Container:
        members: list[_Member] = []
        start = self._next_value(opening + 1)
        while self._plain[start] not in "]}":
            key, value = len(members), start
            if self._plain[opening] == "{":
                key, after_name = _DECODER.raw_decode(self._plain, start)
                value = self._next_value(after_name)
            _, end = _DECODER.raw_decode(self._plain, value)
            members.append(_Member(key, start, value, end))
            start = self._next_value(end)
        return _Container(opening, start, members)

    def _next_value(self, position: int) -> int:
        between = _BETWEEN_VALUES.match(self._plain, position)
        return between.end() if between else position

    def _comma_after(self, member: _Member) -> int | None:
        found = _COMMA.match(self._uncommented, member.end)
        return found.end() - 1 if found else None

    def _start_of_space_before(self, member: _Member) -> int:
        """The line break that ends a comment has to stay, unless another follows the member."""
        start = len(self.text[: member.start].rstrip())
        follows_comment = self.text[start - 1] != self._uncommented[start - 1]
        ends_line = self.text[member.end :].lstrip(" \t").startswith(("\r", "\n"))
        return member.start if follows_comment and not ends_line else start

    def _indent_at(self, position: int) -> str:
        found = _INDENT.match(self.text, self.text.rfind("\n", 0, position) + 1)
        return found[0] if found else ""

    def _splice(self, start: int, end: int, new: str) -> None:
        self._keep(self.text[:start] + new + self.text[end:])

    def _keep(self, text: str) -> None:
        self.text = self._uncommented = self._plain = text
        if self._allows_comments:
            self._uncommented = _COMMENT.sub(_blanked, text)
            self._plain = _TRAILING_COMMA.sub(_blanked, self._uncommented)


def _blanked(match: re.Match[str]) -> str:
    """Line breaks stay, so that an error names the right line."""
    return re.sub(r"[^\n]", " ", match[0]) if match[1] else match[0]
