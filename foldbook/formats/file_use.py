"""Which files a tool call reads or edits, going by the tool's name and its arguments."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

_PATH_ARGUMENTS = ("file_path", "filePath", "notebook_path", "absolute_path", "path", "filename")
_EDITING_TOOL = re.compile("edit|write|replace|create|patch|append|insert", re.IGNORECASE)
_READING_TOOL = re.compile("read|view|open|^cat$", re.IGNORECASE)
_PATCHED = re.compile(r"\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.{1,1024}?)(?:\n|\\n|$)")
# Codex's `exec` tool takes a script, in which commands are strings.
_COMMAND_IN_A_SCRIPT = re.compile(r'\bcmd"?: ?("(?:[^"\\]|\\.)*")')
# After a compaction, Claude Code reads the latest files again and says so in these words.
_READ_BY_THE_HOST = re.compile(r"Called the (Read) tool with the following input: (\{[^\n]*\})")

# Programs that print files, each with the options that take a value.
_PRINTERS = {
    "cat": (),
    "bat": ("-r", "-l"),
    "head": ("-n", "-c"),
    "tail": ("-n", "-c"),
    "nl": ("-b", "-w", "-s", "-v"),
    "sed": ("-e", "-f"),
}
_NOT_A_PLAIN_NAME = re.compile(r"[$`*?{\n]")
_DRIVE = re.compile("[A-Za-z]:/")
_LONGEST_COMMAND = 4096


class FileUse(NamedTuple):
    path: str  # as the call spelled it
    folder: str  # what a relative path starts from, if the call said
    is_edit: bool

    def identity(self, project: str | None) -> str:
        """The same for every spelling of one file."""
        pieces = (piece.replace("\\", "/") for piece in (project or "", self.folder, self.path))
        whole = ""
        for piece in pieces:
            whole = piece if _DRIVE.match(piece) else posixpath.join(whole, piece)
        return posixpath.normpath(whole)


def used_by_call(tool: str, arguments: str) -> list[FileUse]:
    fields = _object(arguments)
    folder = next(_strings(fields, "workdir", "cwd"), "")
    found = []
    if "*** Begin Patch" in arguments:
        patch = "\n".join(_flattened(fields)) if fields else arguments
        found += [FileUse(path.strip(), folder, True) for path in _PATCHED.findall(patch)]
    is_edit = bool(_EDITING_TOOL.search(tool)) and fields.get("command") != "view"
    if is_edit or _READING_TOOL.search(tool) or fields.get("command") == "view":
        found += [FileUse(path, folder, is_edit) for path in _strings(fields, *_PATH_ARGUMENTS)][:1]
    for command in _commands(fields, arguments):
        found += _used_by_command(command, folder)
    return list(dict.fromkeys(found))


def used_by_host(injected_text: str) -> list[FileUse]:
    return [use for call in _READ_BY_THE_HOST.findall(injected_text) for use in used_by_call(*call)]


def _commands(fields: dict[str, object], arguments: str) -> Iterator[str]:
    command = fields.get("command") or fields.get("cmd")
    if isinstance(command, str):
        yield command
    elif isinstance(command, list) and command:
        words = list(map(str, command))
        yield words[-1] if words[1:2] in (["-lc"], ["-c"]) else shlex.join(words)
    elif not fields:
        for literal in _COMMAND_IN_A_SCRIPT.findall(arguments):
            yield from _strings(_object(f'{{"cmd": {literal}}}'), "cmd")


def _used_by_command(command: str, folder: str) -> Iterator[FileUse]:
    """Knows only the plain ways of printing or writing a file, such as `sed -n 1,80p main.go`."""
    script = command[:_LONGEST_COMMAND]
    if "<<" in script:  # the lines that follow are data
        script = script[: script.index("<<")] + script[script.index("<<") :].partition("\n")[0]
    if not any(f"{program} " in script for program in _PRINTERS):
        return
    lexer = shlex.shlex(script.replace("\n", ";"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        return
    for is_separator, group in groupby(words, lambda word: bool(word) and not word.strip(";&|()")):
        program, *rest = group
        if program == "cd" and len(rest) == 1:
            folder = posixpath.join(folder, rest[0])
        elif program in _PRINTERS and not is_separator:
            for path, is_edit in _operands(program, rest):
                if not _NOT_A_PLAIN_NAME.search(path) and not path.startswith("/dev/"):
                    yield FileUse(path, folder, is_edit)


def _operands(program: str, words: list[str]) -> Iterator[tuple[str, bool]]:
    """Each file that a printing program is given, and whether it writes to it."""
    in_place = program == "sed" and any(word.startswith("-i") for word in words)
    awaits_script = program == "sed" and not {"-e", "-f"} & {*words}
    remaining = iter(words)
    for word in remaining:
        if word in (">", ">>"):
            if target := next(remaining, ""):
                yield target, True
        elif word in _PRINTERS[program] or word.startswith(("<<", ">", "&>")):
            next(remaining, None)
        elif word and not word.startswith(("-", "<")) and not word.isdigit():
            if not awaits_script:
                yield word, in_place
            awaits_script = False


def _object(text: str) -> dict[str, object]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _strings(fields: dict[str, object], *names: str) -> Iterator[str]:
    return (value for name in names if isinstance(value := fields.get(name), str) and value)


def _flattened(fields: dict[str, object]) -> Iterator[str]:
    for value in fields.values():
        yield from map(str, value if isinstance(value, list) else [value])
