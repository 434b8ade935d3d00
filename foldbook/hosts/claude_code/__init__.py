"""Claude Code, which writes each conversation to a file of JSON lines."""

from foldbook.hosts.claude_code.conversations import owns_record, transcripts
from foldbook.hosts.claude_code.side_files import is_side_file
from foldbook.hosts.host import Host

HOST = Host(
    "claude-code", "anthropic", transcripts, owns_record=owns_record, is_side_file=is_side_file
)
