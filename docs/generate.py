"""Prints docs/cli.md from the commands themselves. `make docs` writes it."""

from itertools import groupby

from typer.main import get_command

from foldbook.cli.app import build
from foldbook.cli.program import COMMANDS

INTRODUCTION = """\
# Command line

`make docs` generates this page from the commands.

| | |
|---|---|
| Ledger | `--ledger PATH_OR_URL`, else `FOLDBOOK_LEDGER`, else `foldbook/ledger.db` in your data directory (`~/.local/share` on Linux). Only `import`, `record`, `append`, `hook` and `mcp` create one. |
| `--json` | Every command takes it, and prints one JSON document on standard output. A refusal is `{"error": {"type", "message", "hint"}}`, for wrong usage too. |
| Exit status | 0: done, a dry run with findings too. 1: refused or partly failed. 2: wrong usage. 130: interrupted. |
| Sessions | An id, or a prefix that only one has. An exact id wins. With none, a reading command takes the latest session of the current folder's project, and says so on standard error. |
| Versions and times | `12` or `v12`, or an ISO time, which is local unless it has a zone. A day, a minute or a second stands for its end, except in `--from`. |
| Long output | Goes to `PAGER`, or `less`, on a terminal. There, rows are cut to the window's width. `NO_COLOR` turns colour off. |
| Shell completion | `foldbook --install-completion` |
| Version | `foldbook --version` |
"""  # noqa: E501  # a table's row is one line


def page():
    built = get_command(build(COMMANDS)).commands
    lines = [INTRODUCTION]
    for group, commands in groupby(COMMANDS, lambda command: command.group):
        lines.append(f"## {group}\n")
        lines += [section(command.name, built[command.name]) for command in commands]
    return "\n".join(lines)


def section(name, command):
    own = [p for p in command.params if p.name not in ("ledger", "as_json")]
    arguments = [usage(p) for p in own if p.param_type_name == "argument"]
    lines = [
        f"### {name}\n",
        f"`{' '.join(['foldbook', name, *arguments])}`\n",
        f"{command.help}\n",
    ]
    if own:
        lines += ["| Argument | Meaning |", "|---|---|"]
        lines += [f"| `{spelling(parameter)}` | {parameter.help} |" for parameter in own]
        lines.append("")
    return "\n".join(lines)


def usage(argument):
    name = (argument.metavar or argument.name.upper()) + "..." * (argument.nargs == -1)
    return name if argument.required else f"[{name}]"


def spelling(parameter):
    if parameter.param_type_name == "argument":
        return parameter.metavar
    value = (
        "" if parameter.is_flag else f" {parameter.metavar or parameter.opts[0].strip('-').upper()}"
    )
    return ", ".join(parameter.opts) + value


if __name__ == "__main__":
    print(page(), end="")
