"""The command that an agent is to run, from any folder and with any PATH."""

import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import unquote

from foldbook.domain.errors import InvalidInput
from foldbook.formats.files import checked_path

_MODULE = "foldbook.cli"
_PROGRAM = re.compile(r"(.*[/\\])?foldbook(\.cli|\.exe)?", re.IGNORECASE)
# Quoting such a word again would change what the shell makes of it.
_SHELL_SYNTAX = re.compile(r"^[;&|]+$|;$|^[0-9&]?[<>]|^~|\$|`")
_SECRET_OPTION = re.compile("password|secret|scram")
# Agents fill these in when they read their settings, and have no common way to escape them.
_PLACEHOLDER = re.compile(r"\$[\w{]|\{(env|file):")


class Command(NamedTuple):
    ledger: str | None
    lost_a_password: bool = False

    def words(self, name: str) -> list[str]:
        words = [*_program(), name, *(["--ledger", self.ledger] if self.ledger else [])]
        for word in words:
            if _PLACEHOLDER.search(word) or not word.isprintable():
                raise InvalidInput(f"an agent would misread {word!r}. Choose a plainer path.")
        return words


def for_ledger(location: str | os.PathLike[str] | None) -> Command:
    if location is None:
        return Command(None)
    if isinstance(location, str) and location.startswith(("postgresql://", "postgres://")):
        return _for_url(location)
    path = checked_path(location)
    # Anything else that looks like a connection string may have a password, so it is not quoted.
    if re.search(r"://|password\s*=", os.fsdecode(location)) or os.path.isdir(path):  # noqa: PTH112
        raise InvalidInput(
            "a ledger is the path of a file, or a URL that begins with postgresql://."
        )
    return Command(str(path.absolute()))


def options_in(words: Sequence[str], name: str) -> list[str] | None:
    """The options of a plain `foldbook NAME`. None for any other command, or a wrapped one."""
    if any(_SHELL_SYNTAX.search(word) for word in words):
        return None
    if _MODULE in words and list(words[1 : words.index(_MODULE)]) in (["-m"], ["-P", "-m"]):
        words = words[words.index(_MODULE) :]
    is_plain = len(words) > 1 and words[1] == name and _PROGRAM.fullmatch(words[0])
    return list(words[2:]) if is_plain and "=" not in words[0].partition("/")[0] else None


def mentions(words: Sequence[str], name: str) -> bool:
    """Whether it seems to run `foldbook NAME` in some way, such as behind `nice` or `sh -c`."""
    pairs = pairwise(["", *words])
    words = [w for before, word in pairs for w in (word.split() if before == "-c" else [word])]
    return any(_PROGRAM.fullmatch(word) and name in words[n:] for n, word in enumerate(words))


def merged(words: list[str], options: list[str]) -> list[str]:
    """Our words with the options that were there. A ledger among those stays unless we name one."""
    if "--ledger" not in words:
        return words + options
    pairs = pairwise(["", *options])
    return words + [w for before, w in pairs if "--ledger" not in (before, w.partition("=")[0])]


def _program() -> list[str]:
    if script := shutil.which("foldbook", path=sysconfig.get_path("scripts")):
        return [script]
    # Without -P, a file in the agent's project could stand in for one of our modules.
    return [sys.executable, "-P", "-m", _MODULE]


def _for_url(url: str) -> Command:
    try:
        from foldbook.store.postgres.url import Url
    except ImportError:
        raise InvalidInput(
            "PostgreSQL needs Foldbook installed with its `postgres` extra."
        ) from None
    parsed = Url(url)
    if parsed.may_show_password:
        raise InvalidInput("the PostgreSQL URL has an @ after a /. Percent-encode its password.")
    options = [o for o in parsed.query.split("&") if o and not _SECRET_OPTION.search(unquote(o))]
    bare = f"{parsed.shown}?{'&'.join(options)}" if options else parsed.shown
    return Command(bare, lost_a_password=any(map(_SECRET_OPTION.search, parsed.parameters)))
