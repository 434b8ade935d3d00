import re

from foldbook.hosts.setup import command_line
from foldbook.hosts.setup import run as setup_run


def test_setup_shows_each_change(run, home, tmp_path, monkeypatch):
    monkeypatch.setattr(command_line, "_program", lambda: ["/bin/foldbook"])
    monkeypatch.setattr(setup_run, "find_spec", lambda _: None)
    monkeypatch.delenv("FOLDBOOK_LEDGER")
    printed = ""

    for options in ("", "--fix", "--fix --ledger /l.db", "--remove --fix", "--remove"):
        ran = run(f"setup pi {options}")
        printed += f"$ {options}\n{ran.out}{ran.err}"

    added = '{"command": "/bin/foldbook", "args": ["mcp"], "exposure": "direct"}'
    notes = (
        "The server needs Foldbook installed with its `mcp` extra.\n"
        "Restart pi. It gets the server alone: the hook is for Claude Code and Codex."
    )
    assert re.sub(r"-[0-9-]+\.bak", "-TIME.bak", printed).replace(str(home), "~").splitlines() == [
        "$ ",
        "Would change ~/.pi/agent/mcp.json",
        f"  + mcpServers.foldbook: {added}",
        *notes.splitlines(),
        "Hint: this was a dry run. Add --fix to make these changes.",
        "$ --fix",
        "Changed ~/.pi/agent/mcp.json",
        f"  + mcpServers.foldbook: {added}",
        *notes.splitlines(),
        "$ --fix --ledger /l.db",
        "Changed ~/.pi/agent/mcp.json",
        '  ~ mcpServers.foldbook.args: ["mcp", "--ledger", "/l.db"]',
        "  Backup: ~/.pi/agent/mcp.json.foldbook-TIME.bak",
        *notes.splitlines(),
        "$ --remove --fix",
        "Changed ~/.pi/agent/mcp.json",
        "  - mcpServers.foldbook",
        "  Backup: ~/.pi/agent/mcp.json.foldbook-TIME.bak",
        "$ --remove",
        "Nothing to change: pi is not set up.",
    ]


def test_the_ledger_of_the_environment_is_carried_but_not_opened(run, tmp_path):
    (file,) = run("setup pi --json").json["files"]

    assert file["changes"][0]["value"]["args"][-1] == str(tmp_path / "ledger.db")
    assert not (tmp_path / "ledger.db").exists()


def test_an_unknown_agent_is_refused(run):
    ran = run("setup vim")

    choices = "claude-code, codex, pi, opencode, gemini-cli"
    assert (ran.status, ran.err) == (
        1,
        f"Error: there is no setup for 'vim'. Choose from {choices}.\n",
    )
