"""The person's own words, wherever a host puts them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from foldbook.app.entries import Entry, Part, entries_of, typed_in
from foldbook.app.findings import PromptKind
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import EVERY_PART, Block, Message
from foldbook.formats.word_overlap import Phrase, Wording
from foldbook.store.open_session import OpenSession

_CLAUDE_CODE_REJECTION = re.compile(
    r"The user doesn't want to proceed with this tool use\.[^\n]* the user said:\n(.*)", re.DOTALL
)
_OPENCODE_REJECTION = re.compile(
    "The user rejected permission to use this specific tool call with the following feedback: (.*)",
    re.DOTALL,
)
# opencode words the errors of these itself. Any other tool could fail with a text of its choosing.
_OPENCODE_TOOLS = ("bash", "edit", "multiedit", "write", "apply_patch", "read", "webfetch")
_QUESTION_TOOLS = {
    "claude-code": "AskUserQuestion",
    "codex": "request_user_input",
    "gemini-cli": "ask_user",
    "opencode": "question",
}
_ANSWERS = re.compile(r'[^"\n]*answered[^"\n]*: (".*")', re.DOTALL)  # "question"="answer", ...
_BARE_COMMAND = re.compile(r"/[\w:-]+")


class Typed(NamedTuple):
    message: Message
    ref: str
    kind: PromptKind
    text: str


def typed_among(opened: OpenSession, messages: Sequence[Message]) -> Iterator[Typed]:
    source = opened.session.profile.source or ""
    # Tool output is most of a session, so little of it is read.
    asked = {
        call for m in messages for call, tool in m.calls if tool == _QUESTION_TOOLS.get(source)
    }
    chosen = [m for m in messages if m.body and _may_have_words(m, source, asked)]
    for message, entry in zip(chosen, entries_of(opened, chosen), strict=True):
        for kind, text in _typed_in(entry, source):
            if text:
                yield Typed(message, entry.ref, kind, text)


def _may_have_words(message: Message, source: str, asked: set[str]) -> bool:
    if message.role == "user" and not message.kind:
        return message.injected != EVERY_PART
    is_marked = bool(message.injected) or source == "opencode"
    return any(is_marked or call in asked for call in message.answers)


def _typed_in(entry: Entry, source: str) -> Iterator[tuple[PromptKind, str]]:
    parts = entry.parts
    results = [part for part in parts if part.kind == "result"]
    for result in results:
        if result.failed:
            yield "rejection", _feedback_in(result, source)
        elif result.tool and result.tool == _QUESTION_TOOLS.get(source):
            yield "answer", _answers_in(result.text)
    if entry.role != "user":
        return
    if text := typed_in(parts):
        yield "command" if _is_command(text, parts, source) else "prompt", text
    elif not results:
        yield "image", " ".join(p.text for p in parts if p.kind == "media" and not p.injected)


def _feedback_in(result: Part, source: str) -> str:
    """Only a result that is known to be the host's own counts: a tool can print any words."""
    found = None
    if source == "claude-code" and result.injected:
        found = _CLAUDE_CODE_REJECTION.match(result.text)
    elif source == "opencode" and result.tool in _OPENCODE_TOOLS:
        found = _OPENCODE_REJECTION.match(result.text)
    return found[1].strip() if found else ""


def _answers_in(output: str) -> str:
    if found := _ANSWERS.match(output):
        return found[1]
    with suppress(ValueError, RecursionError, LookupError, TypeError):
        return "\n".join(_strings_in(json.loads(output)["answers"]))
    return ""


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(inner)


def _is_command(text: str, parts: list[Part], source: str) -> bool:
    if any(part.text.startswith("<bash-input>") for part in parts):
        return True
    if source == "pi" and text.startswith("$ "):
        return parts[-1].injected  # its output
    is_slash_command = any(part.text.startswith("<command-") for part in parts)
    return is_slash_command and bool(_BARE_COMMAND.fullmatch(text))


class EarlierPrompts:
    """Finds the prompts that a summary quotes. Along a chain of summaries, each is read once."""

    def __init__(self) -> None:
        self._read: Runs = ()
        self._by_opening: dict[Phrase, list[tuple[Typed, Wording]]] = defaultdict(list)

    def quoted_by(
        self, summary: Wording, block: Block, opened: OpenSession, then: SessionAggregate
    ) -> list[Typed]:
        """Those under `block`, oldest first."""
        unread = runs.difference(block.covers, self._read)
        for typed in typed_among(opened, then.messages_at(unread)):
            wording = Wording(typed.text)
            self._by_opening[wording.opening].append((typed, wording))
        self._read = runs.union(self._read, unread)
        found = [
            typed
            for opening in summary.phrases
            for typed, wording in self._by_opening.get(opening, ())
            if runs.contains(block.covers, typed.message.place) and summary.quotes(wording)
        ]
        return sorted(found, key=lambda typed: (typed.message.place, typed.text))
