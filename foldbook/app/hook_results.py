"""What `hook` and `setup` return. The CLI's `setup --json` prints these fields."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass
class HookReply:
    """The answer to one call of an agent's hook."""

    context: str | None = None  # for the model, after a compaction
    refs: list[str] = field(default_factory=list)  # the prompts that it quotes
    warning: str | None = None  # for the person

    @property
    def output(self) -> dict[str, Any]:
        """The JSON that Claude Code and Codex expect on the hook's standard output."""
        output: dict[str, Any] = {}
        if self.context:
            added = {"hookEventName": "SessionStart", "additionalContext": self.context}
            output["hookSpecificOutput"] = added
        if self.warning:
            # Codex refuses half an emoji, which a path may hold.
            output["systemMessage"] = f"Foldbook: {self.warning}".encode(errors="replace").decode()
        return output


@dataclass
class SettingChange:
    action: Literal["add", "change", "remove"]
    key: str  # such as "hooks.Stop"
    value: Any  # the new one. An old one is never shown, since it may hold a secret.


@dataclass
class SettingsFile:
    path: str
    changes: list[SettingChange]
    backup: str | None = None  # None in a dry run, and for a file that is new


@dataclass
class SetupReport:
    host: str
    dry_run: bool
    files: list[SettingsFile]  # those that change
    notes: list[str]  # what is left for the person to do
