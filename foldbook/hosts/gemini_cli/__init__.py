"""Gemini CLI's chats: a header, then messages and changes to them. Older ones are one document."""

from pathlib import Path

from foldbook.hosts import environment
from foldbook.hosts.gemini_cli import folders
from foldbook.hosts.gemini_cli.recognition import is_header, is_whole_chat
from foldbook.hosts.host import Host, parser_in


def _locations() -> list[Path]:
    return [environment.folder("GEMINI_CLI_HOME", "~") / ".gemini" / "tmp"]


HOST = Host(
    "gemini-cli",
    "gemini",
    parser_in("foldbook.hosts.gemini_cli.chats"),
    _locations,
    owns_record=is_header,
    owns_document=is_whole_chat,
    is_side_file=folders.is_side_file,
    saved_output=folders.saved_output,
)
