"""How pi words each kind of message for the model."""

import re
from typing import NamedTuple

from foldbook.formats.dialects.base import Json, object_at, objects_in, text_of
from foldbook.hosts.host import identifier, texts_in

COMPACTION_LEAD = (
    "The conversation history before this point was compacted into the following summary:\n\n"
)
_BRANCH_LEAD = "The following is a summary of a branch that this conversation came back from:\n\n"

# Which models are sent a change to the system prompt where it falls is in pi's catalogue, and not
# in a session. These are the providers there that have such models, and each family's first one.
_PROVIDERS_WITH_UPDATES = frozenset(
    {"anthropic", "fireworks", "github-copilot", "kimi-coding", "moonshotai", "moonshotai-cn"}
    | {"openai", "openai-codex", "opencode", "opencode-go"}
)
_FIRST_WITH_UPDATES = {
    "claude-fable-": (5, 0),
    "claude-haiku-": (5, 5),
    "claude-opus-": (4, 8),
    "claude-sonnet-": (5, 5),
    "gpt-": (5, 4),
    "kimi-k": (3, 0),
}
_VERSIONED = re.compile(r"([a-z-]+)(\d{1,2})(?:[.-](\d)(?!\d))?")


class Model(NamedTuple):
    """pi takes two models for the same only if all three agree."""

    provider: str | None
    api: str | None
    name: str | None

    @classmethod
    def of(cls, reply: Json) -> "Model":
        return cls(*(identifier(reply.get(field)) for field in ("provider", "api", "model")))

    def takes_prompt_updates(self) -> bool:
        named = _VERSIONED.match((self.name or "").rpartition("/")[2])
        if not named or self.provider not in _PROVIDERS_WITH_UPDATES:
            return False
        first = _FIRST_WITH_UPDATES.get(named[1])
        return first is not None and (int(named[2]), int(named[3] or 0)) >= first


def user_text(text: str) -> Json:
    return {"role": "user", "content": text}


def branch_summary(summary: object) -> list[Json]:
    return [user_text(f"{_BRANCH_LEAD}<summary>\n{text_of(summary)}</summary>")] if summary else []


def no_result(call_id: str, tool: object) -> Json:
    """What pi makes up for a call that was never answered."""
    answer = {"content": [{"type": "text", "text": "No result provided"}], "isError": True}
    return {"role": "toolResult", "toolCallId": call_id, "toolName": tool} | answer


def prompt_update(system_message: Json) -> list[Json]:
    pieces = [text for text in texts_in(system_message.get("content")) if text]
    for name, text in object_at(system_message, "sections").items():
        if text is None:
            pieces.append(f'Removed system prompt section "{name}".')
        else:
            pieces.append(f'Updated system prompt section "{name}":\n\n{text_of(text)}')
    return [{"role": "system", "content": "\n\n".join(pieces)}] if pieces else []


def as_sent(message: Json, model: Model, *, is_old_build: bool) -> list[Json]:
    """What `model` gets for a message. That is nothing for a role that pi does not know."""
    match message["role"]:
        case "user" | "toolResult" | "custom" | "hookMessage":
            return [message]
        case "assistant":
            is_own = Model.of(message) == model
            return [message if is_own else _for_another_model(message, is_old_build=is_old_build)]
        case "bashExecution":
            return [user_text(_shell_command(message))]
        case "branchSummary":
            return branch_summary(message.get("summary"))
        case "compactionSummary":
            return [user_text(COMPACTION_LEAD + in_summary_tags(message.get("summary")))]
    return []


def in_summary_tags(summary: object) -> str:
    return f"<summary>\n{text_of(summary)}\n</summary>"


def _for_another_model(reply: Json, *, is_old_build: bool) -> Json:
    """pi drops another model's thinking. Old builds sent it as text."""
    blocks = objects_in(reply.get("content"))
    if all(block.get("type") != "thinking" for block in blocks):
        return reply
    content = []
    for block in blocks:
        thought = text_of(block.get("thinking"))
        if block.get("type") != "thinking":
            content.append(block)
        elif is_old_build and thought.strip() and not block.get("redacted"):
            content.append({"type": "text", "text": thought})
    return reply | {"content": content}


def _shell_command(run: Json) -> str:
    output = text_of(run.get("output"))
    text = f"Ran `{text_of(run.get('command'))}`\n"
    text += f"```\n{output}\n```" if output else "(no output)"
    if run.get("cancelled"):
        text += "\n\n(command cancelled)"
    elif code := run.get("exitCode"):
        text += f"\n\nCommand exited with code {code}"
    if run.get("truncated"):
        text += f"\n\n[{_truncation_note(run)}]"
    return text


def _truncation_note(run: Json) -> str:
    if path := run.get("fullOutputPath"):
        return f"Output truncated. Full output: {path}"
    if error := run.get("fullOutputError"):
        return f"Output truncated. Could not save the full output: {error}"
    return "Output truncated"
