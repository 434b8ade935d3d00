"""Where each agent keeps its settings, and how it spells an MCP server."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from foldbook.hosts import environment

# Codex starts a server with hardly any variables but those that its settings name.
_FORWARDED = (
    *("FOLDBOOK_LEDGER", "XDG_DATA_HOME", "PGPASSWORD", "PGPASSFILE", "CODEX_HOME"),
    *("CLAUDE_CONFIG_DIR", "PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR"),
    *("GEMINI_CLI_HOME", "OPENCODE_DB"),
)


class Folders(NamedTuple):
    home: Path | None  # if one is given, no variable counts

    def get(self, variable: str, usual: str) -> Path:
        """The folder that the variable names, or else the usual one in the home folder."""
        if self.home:
            return self.home / usual
        return environment.folder(variable, f"~/{usual}").absolute()

    def named_by(self, variable: str) -> list[Path]:
        return [self.get(variable, "")] if not self.home and os.environ.get(variable) else []


def _command_and_args(words: list[str]) -> dict[str, Any]:
    return {"command": words[0], "args": words[1:]}


class Agent(NamedTuple):
    servers: Sequence[Path]  # the files that may list servers. A new one goes in the first.
    hooks: Path | None = None
    servers_key: str = "mcpServers"
    launch: Callable[[list[str]], dict[str, Any]] = _command_and_args
    server_defaults: Mapping[str, Any] = {}  # the person may change these afterwards
    allows_comments: bool = False  # in JSON
    notes: Sequence[str] = ()


def _claude_code(folders: Folders) -> Agent:
    return Agent(
        servers=[folders.get("CLAUDE_CONFIG_DIR", "") / ".claude.json"],
        hooks=folders.get("CLAUDE_CONFIG_DIR", ".claude") / "settings.json",
        server_defaults={"type": "stdio"},
        notes=["Restart Claude Code. It asks you before the model first uses one of the tools."],
    )


def _codex(folders: Folders) -> Agent:
    folder = folders.get("CODEX_HOME", ".codex")
    return Agent(
        servers=[folder / "config.toml"],
        hooks=folder / "hooks.json",
        servers_key="mcp_servers",
        server_defaults={"env_vars": list(_FORWARDED)},
        notes=[
            "Codex runs a hook only once you trust it. Restart Codex, and review them in /hooks."
        ],
    )


def _pi(folders: Folders) -> Agent:
    return Agent(
        servers=[folders.get("PI_CODING_AGENT_DIR", ".pi/agent") / "mcp.json"],
        server_defaults={"exposure": "direct"},  # or the model would have to search for the tools
        notes=["Restart pi. It gets the server alone: the hook is for Claude Code and Codex."],
    )


def _opencode(folders: Folders) -> Agent:
    # opencode merges all of these.
    places = [*folders.named_by("OPENCODE_CONFIG_DIR")]
    places.append(folders.get("XDG_CONFIG_HOME", ".config") / "opencode")
    names = ("opencode.jsonc", "opencode.json")
    paths = [*folders.named_by("OPENCODE_CONFIG"), *(p / name for p in places for name in names)]
    existing = [path for path in dict.fromkeys(paths) if os.path.lexists(path)]
    return Agent(
        servers=existing or [places[0] / "opencode.json"],
        servers_key="mcp",
        launch=lambda words: {"command": words},
        server_defaults={"type": "local"},
        allows_comments=True,
        notes=[
            "Restart opencode. It gets the server alone: the hook is for Claude Code and Codex."
        ],
    )


def _gemini_cli(folders: Folders) -> Agent:
    return Agent(
        servers=[folders.get("GEMINI_CLI_HOME", "") / ".gemini" / "settings.json"],
        allows_comments=True,
        notes=[
            "Restart Gemini CLI. It gets the server alone: the hook is for Claude Code and Codex.",
            "It starts a server only in a folder that you trust.",
        ],
    )


AGENTS: dict[str, Callable[[Folders], Agent]] = {
    "claude-code": _claude_code,
    "codex": _codex,
    "pi": _pi,
    "opencode": _opencode,
    "gemini-cli": _gemini_cli,
}
