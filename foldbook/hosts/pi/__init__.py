"""pi's sessions: entries linked into a tree by `parentId`, or in version 1 a straight line."""

from pathlib import Path

from foldbook.hosts import environment
from foldbook.hosts.host import Host, parser_in
from foldbook.hosts.pi.recognition import is_header

_SETTINGS = ("auth.json", "mcp.json", "models.json", "settings.json")


def _is_side_file(path: Path) -> bool:
    """pi's sessions are all JSON lines. Its JSON files are settings, credentials and packages."""
    if path.name in _SETTINGS and path.parent.name == "agent":
        return True
    return ".pi" in path.parts and path.suffix == ".json"


def _locations() -> list[Path]:
    agent = environment.folder("PI_CODING_AGENT_DIR", "~/.pi/agent")
    return [environment.folder("PI_CODING_AGENT_SESSION_DIR", agent / "sessions")]


HOST = Host(
    "pi",
    "pi",
    parser_in("foldbook.hosts.pi.sessions"),
    _locations,
    owns_record=is_header,
    is_side_file=_is_side_file,
)
