"""Reads a PostgreSQL URL, and keeps its password out of everything that is shown."""

import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from foldbook.domain.errors import InvalidInput

# Split as libpq does it: the user and password end at the first @, unless a / comes before it.
_PARTS = re.compile(
    r"(?P<scheme>\w+://)(?P<login>(?P<user>[^:@/]*)[^@/]*@)?(?P<hosts>[^/?]*)(?P<path>[^?]*)"
)
_PORTS = re.compile(r"[0-9,\s]*")
_HOW_TO_WRITE_IT = (
    "Write it as postgresql://user:password@host:port/name?option=value, "
    "with any @, /, ?, & or % in the password percent-encoded."
)


class Url:
    def __init__(self, url: str) -> None:
        parts, parameters = _PARTS.match(url), _parameters(url)
        if not parts or parameters is None or _is_misread(parts, parameters):
            raise InvalidInput(f"the PostgreSQL URL is malformed. {_HOW_TO_WRITE_IT}")
        self.parameters = parameters
        user = f"{parts['user']}@" if parts["login"] else ""
        self.shown = f"{parts['scheme']}{user}{parts['hosts']}{parts['path']}"
        self.query = url[parts.end() + 1 :]  # which may hold a password
        # In //user:12/34@host, is "34@host" a database, or the end of a password and a host?
        self.may_show_password = "@" in parts["path"]

    def cannot_connect(self, cause: str) -> str:
        """The message for a URL that has never worked."""
        if self.may_show_password:
            return f"cannot connect, and the URL has an @ after a /. {_HOW_TO_WRITE_IT}"
        return f"cannot connect to {self.shown}: {cause}."


def _parameters(url: str) -> dict[str, Any] | None:
    try:
        return conninfo_to_dict(url)
    except (psycopg.Error, ValueError):
        return None  # libpq's own complaint would quote the URL


def _is_misread(parts: re.Match[str], parameters: dict[str, Any]) -> bool:
    """Whether libpq has taken a piece of a password for a host, a port or a user."""
    return (
        "@" in parts["hosts"]  # //user:pass@word@host
        or not _PORTS.fullmatch(parameters.get("port", ""))  # //user:pass/word@host
        or bool(re.search(r"[?&](ssl)?password=", parts["login"] or ""))  # //host?password=a@b
    )
