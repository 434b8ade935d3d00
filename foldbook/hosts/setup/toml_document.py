"""Edits TOML, and keeps its comments and layout."""

import tomllib
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

from foldbook.hosts.setup.json_document import Keys


class TomlDocument:
    def __init__(self, text: str) -> None:
        self.text = text
        self._uses_crlf = "\r\n" in text and "\n" not in text.replace("\r\n", "")

    def values(self) -> Any:
        return tomllib.loads(self.text)

    def set(self, keys: Keys, value: Any) -> None:
        if isinstance(value, dict) and self._append_table(keys, value):
            return
        document = self._parsed()
        holder = _at(document, keys[:-1])
        if isinstance(value, dict) and isinstance(holder, InlineTable):
            inline = tomlkit.inline_table()
            inline.update(value)
            value = inline
        holder[keys[-1]] = value
        self._keep(tomlkit.dumps(document))

    def remove(self, keys: Keys) -> None:
        document = self._parsed()
        holder = _at(document, keys[:-1])
        if keys[-1] not in holder:  # a table that no line names has gone with its last entry
            return
        # To tomlkit, the comments above the next table are the end of this one.
        comments = _closing_comments(holder[keys[-1]])
        before = tomlkit.dumps(document)
        del holder[keys[-1]]
        after = tomlkit.dumps(document)
        if comments:
            rest = before[before.rindex(comments) + len(comments) :]
            after = after.removesuffix(rest) + comments + rest
        elif after.endswith("\n\n") and not before.endswith("\n\n"):
            after = after[:-1]  # the blank line that `set` put above the table
        self._keep(after)

    def has_comments(self, keys: Keys) -> bool:
        table = _at(self._parsed(), keys[:-1]).get(keys[-1])
        return table is not None and "#" in tomlkit.dumps({"table": table})

    def _append_table(self, keys: Keys, table: dict[str, Any]) -> bool:
        """At the end, it parts no comment from its table. False where TOML forbids that."""
        for key in reversed(keys):
            table = {str(key): table}
        above = self._with_plain_newlines()
        if above:
            above += "\n" if above.endswith("\n") else "\n\n"
        text = above + tomlkit.dumps(table)
        try:
            tomllib.loads(text)
        except tomllib.TOMLDecodeError:  # its parent is an inline table
            return False
        self._keep(text)
        return True

    def _parsed(self) -> tomlkit.TOMLDocument:
        return tomlkit.parse(self._with_plain_newlines())

    def _with_plain_newlines(self) -> str:
        return self.text.replace("\r\n", "\n") if self._uses_crlf else self.text

    def _keep(self, text: str) -> None:
        self.text = text.replace("\n", "\r\n") if self._uses_crlf else text


def _at(table: Any, keys: Keys) -> Any:
    for key in keys:
        table = table[key]
    return table


def _closing_comments(table: Any) -> str:
    lines = tomlkit.dumps({"table": table}).splitlines(keepends=True)
    closing = ""
    while lines and lines[-1].strip()[:1] in ("", "#"):
        closing = lines.pop() + closing
    return closing.lstrip("\n")
