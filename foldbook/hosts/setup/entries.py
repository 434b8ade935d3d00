"""Foldbook's own entries in a settings file: finds, adds and removes them."""

import shlex
from collections.abc import Callable
from contextlib import suppress

from foldbook.hosts.setup import command_line
from foldbook.hosts.setup.agents import Agent
from foldbook.hosts.setup.files import File
from foldbook.hosts.setup.json_document import Keys

_SERVER = "foldbook"
_EVENTS = {"SessionStart": {"matcher": "compact"}, "Stop": {}}
_TIMEOUT_SECONDS = 30  # the hook's own deadline comes well before


def add_hooks(file: File, words: list[str]) -> None:
    for event, matcher in _EVENTS.items():
        if found := _hooks_in(file, event, _is_ours):
            for keys in found:
                options = command_line.options_in(_words_of(file.get(keys)), "hook") or []
                file.set((*keys, "command"), shlex.join(command_line.merged(words, options)))
            continue
        if _hooks_in(file, event, _is_handwritten):  # a second one would say everything twice
            continue
        hook = {"type": "command", "command": shlex.join(words), "timeout": _TIMEOUT_SECONDS}
        # It goes last, because Codex remembers which hooks are trusted by their positions.
        position = len(file.list_at(("hooks", event)))
        file.set(("hooks", event, position), {**matcher, "hooks": [hook]})


def remove_hooks(file: File) -> None:
    for event in file.table_at(("hooks",)):
        for keys in reversed(_hooks_in(file, event, _is_ours)):
            is_alone = len(file.list_at(keys[:-1])) == 1
            file.remove(keys[:-2] if is_alone else keys)  # with its group, and the matcher


def events_with_handwritten_hooks(file: File) -> list[str]:
    return [event for event in file.table_at(("hooks",)) if _hooks_in(file, event, _is_handwritten)]


def _hooks_in(file: File, event: str, is_wanted: Callable[[list[str]], bool]) -> list[Keys]:
    found: list[Keys] = []
    groups = file.get(("hooks", event))
    for n, group in enumerate(groups if isinstance(groups, list) else ()):
        hooks = group.get("hooks") if isinstance(group, dict) else None
        for m, hook in enumerate(hooks if isinstance(hooks, list) else ()):
            if is_wanted(_words_of(hook)):
                found.append(("hooks", event, n, "hooks", m))
    return found


def _is_ours(words: list[str]) -> bool:
    return command_line.options_in(words, "hook") is not None


def _is_handwritten(words: list[str]) -> bool:
    return not _is_ours(words) and command_line.mentions(words, "hook")


def _words_of(hook: object) -> list[str]:
    if isinstance(hook, dict) and isinstance(command := hook.get("command"), str):
        with suppress(ValueError):  # its quotes do not match
            return shlex.split(command)
    return []


def has_server(file: File, agent: Agent) -> bool:
    return _server_options(file, agent) is not None


def add_server(file: File, agent: Agent, words: list[str]) -> None:
    keys = (agent.servers_key, _SERVER)
    if (options := _server_options(file, agent)) is not None:
        for name, value in agent.launch(
            command_line.merged(words, options)
        ).items():  # the others stay
            file.set((*keys, name), value)
    elif file.table_at(keys):
        raise file.refusal(f"{'.'.join(keys)} does not run `foldbook mcp`. Rename or remove it")
    else:
        file.set(keys, {**agent.launch(words), **agent.server_defaults})


def remove_server(file: File, agent: Agent) -> None:
    if has_server(file, agent):
        file.remove((agent.servers_key, _SERVER))


def _server_options(file: File, agent: Agent) -> list[str] | None:
    server = file.table_at((agent.servers_key, _SERVER))
    parts = (server.get("command"), server.get("args", []))
    words = [str(word) for part in parts for word in (part if isinstance(part, list) else [part])]
    return command_line.options_in(words, "mcp")
