"""Codex rollouts: Responses API items in a straight line, with compactions and rollbacks."""

from foldbook.hosts.codex import home
from foldbook.hosts.codex.recognition import is_header
from foldbook.hosts.host import Host, parser_in

HOST = Host(
    "codex",
    "openai-responses",
    parser_in("foldbook.hosts.codex.threads"),
    home.locations,
    owns_record=is_header,
    is_side_file=home.is_side_file,
    kept_elsewhere=home.name_by_path,
)
