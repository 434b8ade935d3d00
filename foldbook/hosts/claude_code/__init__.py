"""Claude Code, which writes each conversation to a file of JSON lines."""

from pathlib import Path

from foldbook.hosts import environment
from foldbook.hosts.claude_code.recognition import owns_record
from foldbook.hosts.claude_code.side_files import is_side_file, saved_output
from foldbook.hosts.host import Host, parser_in


def _locations() -> list[Path]:
    return [environment.folder("CLAUDE_CONFIG_DIR", "~/.claude") / "projects"]


HOST = Host(
    "claude-code",
    "anthropic",
    parser_in("foldbook.hosts.claude_code.conversations"),
    _locations,
    owns_record=owns_record,
    is_side_file=is_side_file,
    saved_output=saved_output,
)
