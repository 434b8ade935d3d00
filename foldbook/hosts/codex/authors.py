"""Who wrote an item: the person, the model or Codex itself."""

import re
from typing import NamedTuple

from foldbook.formats import dialects
from foldbook.hosts.codex.records import Item
from foldbook.hosts.host import texts_in
from foldbook.hosts.operations import Json

DIALECT = dialects.named("openai-responses")

# How Codex's own text begins, for rollouts that do not label it.
_CONTEXT = re.compile(
    r"\s*(# AGENTS\.md instructions|Another language model started to solve this problem"
    r"|<(skill|turn_aborted|user_shell_command|user_action|recommended_plugins"
    r"|\w+_(context|instructions|notification))>|<hook_prompt[ >])"
)
_TAGGED = re.compile(r"\s*<(\w+)[ >].*</\1>\s*", re.DOTALL)
_IMAGE_WRAPPER = re.compile(r"<image( name=[^\n]*)?>|</image>")
_NOT_FROM_A_PERSON = ("agent_message", "additional_tools", "configuration_update")


class Authorship(NamedTuple):
    is_prompt: bool = False
    injected: bool | tuple[int, ...] = False  # all of it, or the parts at these positions


def is_from_model(item: Item) -> bool:
    kind = item.type or ""
    return item.role == "assistant" or kind == "reasoning" or kind.endswith("_call")


def is_review_report(item: Item, body: Json) -> bool:
    """Codex follows this with the reviewer's findings, as if the thread's own model had replied."""
    texts = texts_in(body.get("content")) if item.role == "user" else []
    return any(text.startswith("<user_action>") for text in texts)


def authorship(item: Item, body: Json) -> Authorship:
    if item.role in ("developer", "system") or item.type in _NOT_FROM_A_PERSON:
        return Authorship(injected=True)
    if item.role != "user":
        return Authorship()
    content = body.get("content")
    blocks = content if isinstance(content, list) else [content]
    by_codex = _written_by_codex(blocks, item.labels)
    if not any(by_codex):
        return Authorship(is_prompt=True)
    if all(by_codex):
        return Authorship(injected=True)
    parts = [
        is_injected
        for block, is_injected in zip(blocks, by_codex, strict=True)
        for _ in DIALECT.content_parts([block])
    ]
    return Authorship(True, tuple(at for at, is_injected in enumerate(parts) if is_injected))


def _written_by_codex(blocks: list[object], labels: list[str] | None) -> list[bool]:
    if not labels or len(labels) != len(blocks):
        labels = ["unknown"] * len(blocks)
    texts = ["".join(texts_in([block])) if isinstance(block, dict) else block for block in blocks]
    has_context = any(isinstance(text, str) and _CONTEXT.match(text) for text in texts)

    def is_injected(text: str, label: str) -> bool:
        if _IMAGE_WRAPPER.fullmatch(text):  # these are labelled as the user's
            return True
        if label != "unknown":
            return not label.startswith("user.")
        # People type tags too, so an unfamiliar one counts only in the company of a familiar one.
        return bool(_CONTEXT.match(text) or (has_context and _TAGGED.fullmatch(text)))

    return [
        is_injected(text if isinstance(text, str) else "", label)
        for text, label in zip(texts, labels, strict=True)
    ]
