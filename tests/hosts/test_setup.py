"""`setup`, on settings files as people keep them."""

import json
import os
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldbook import InvalidInput, setup
from foldbook.hosts.setup import command_line, files
from foldbook.hosts.setup.json_document import JsonDocument

THEIR_HOOK = {"type": "command", "command": "notify 'foldbook hook'"}
HOOKS = json.dumps({"hooks": {"Stop": [{"hooks": [THEIR_HOOK]}]}, "n": 1.50}, indent="\t")
COMMENTED = """\
// Mine.
{
    "url": "https://example.com/*", /* not a comment: */ "é": "\\u00e9,]",
    "%s": {
        "other": {"command": "x"} // keep
    }%s
    // The end.
}
"""
TOML = """\
# Mine.
model = 'big'   # aligned

[mcp_servers.other]
command = "x"

# About the features.
[features]
hooks = true
"""
SETTINGS = {
    "claude-code": {".claude/settings.json": HOOKS, ".claude.json": '{"key":"s3cret","n":1e3}'},
    "codex": {".codex/hooks.json": HOOKS, ".codex/config.toml": TOML},
    "pi": {".pi/agent/mcp.json": "{}\n"},
    "opencode": {".config/opencode/opencode.jsonc": COMMENTED % ("mcp", ",")},
    "gemini-cli": {".gemini/settings.json": COMMENTED % ("mcpServers", "")},
}
SAVED_AS = {"plain": str, "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n")}


@pytest.fixture(autouse=True)
def _program(monkeypatch):
    monkeypatch.setattr(command_line, "_program", lambda: ["/my tools/foldbook"])


def save(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return contents(folder)


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".bak")
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def is_within(old, new):
    """Whether `new` is `old` with insertions alone."""
    rest = iter(new)
    return all(byte in rest for byte in old)


def test_what_each_agent_gets_in_an_empty_home(home):
    for host in SETTINGS:
        setup(host, ledger="/l.db", fix=True)

    written = contents(home)
    codex = tomllib.loads(written.pop(".codex/config.toml").decode())["mcp_servers"]["foldbook"]
    server = {"command": "/my tools/foldbook", "args": ["mcp", "--ledger", "/l.db"]}
    hook = {"type": "command", "command": "'/my tools/foldbook' hook --ledger /l.db", "timeout": 30}
    events = {
        "SessionStart": [{"matcher": "compact", "hooks": [hook]}],
        "Stop": [{"hooks": [hook]}],
    }
    local = {"type": "local", "command": [server["command"], *server["args"]]}
    assert "XDG_DATA_HOME" in codex.pop("env_vars")
    assert codex == server
    assert {name: json.loads(text) for name, text in written.items()} == {
        ".claude/settings.json": {"hooks": events},
        ".claude.json": {"mcpServers": {"foldbook": server | {"type": "stdio"}}},
        ".codex/hooks.json": {"hooks": events},
        ".pi/agent/mcp.json": {"mcpServers": {"foldbook": server | {"exposure": "direct"}}},
        ".config/opencode/opencode.json": {"mcp": {"foldbook": local}},
        ".gemini/settings.json": {"mcpServers": {"foldbook": server}},
    }


@pytest.mark.parametrize("style", SAVED_AS)
@pytest.mark.parametrize("host", SETTINGS)
def test_a_dry_run_then_a_fix_then_the_same_again_then_removal(home, host, style):
    before = save(home, {name: SAVED_AS[style](text) for name, text in SETTINGS[host].items()})

    planned = setup(host)
    assert (contents(home), list(home.rglob("*.bak"))) == (before, [])
    assert "s3cret" not in repr(planned)

    done = setup(host, fix=True)
    after = contents(home)
    assert [file.changes for file in done.files] == [file.changes for file in planned.files]
    assert {Path(file.backup).read_bytes() for file in done.files} == set(before.values())
    for name, text in after.items():
        assert is_within(before[name], text)
        assert b"/my tools/foldbook" in text
        assert style == "plain" or text.count(b"\n") == text.count(b"\r\n")

    assert setup(host, fix=True).files == []
    assert setup(host, remove=True).files
    assert contents(home) == after

    setup(host, remove=True, fix=True)
    assert contents(home) == before
    assert setup(host, remove=True, fix=True).files == []


@pytest.mark.parametrize(
    "text",
    [
        "",
        "model = 'x'",
        "model = 'x'\n# The end.\n",
        "[mcp_servers] # mine\n",
        "mcp_servers = { other = { command = 'x' } }\n",
        "mcp_servers.other.command = 'x'\nmodel = 'x'\n",
        "[mcp_servers.a]\ncommand = 'x'\n[tui]\nn = nan\n[mcp_servers.b]\ncommand = 'y'\n",
    ],
)
def test_toml_in_any_layout(home, text):
    save(home, {".codex/config.toml": text})
    path = home / ".codex/config.toml"

    setup("codex", fix=True)
    assert tomllib.loads(path.read_text())["mcp_servers"]["foldbook"]["args"] == ["mcp"]
    setup("codex", remove=True, fix=True)
    assert "".join(path.read_text().split()) == "".join(text.split())


@pytest.mark.parametrize("above", ["", "[mcp_servers.a]\ncommand = 'x'\n\n", TOML + "\n"])
@pytest.mark.parametrize("below", ["# Mine too.\n", "# Mine too.\n[tui]\nn = 1\n"])
@pytest.mark.parametrize("inside", ["", "\n[mcp_servers.foldbook.tools.read]\nn = 1\n"])
def test_removal_keeps_the_comments_below_the_server(home, above, inside, below):
    server = "[mcp_servers.foldbook]\ncommand = 'foldbook'\nargs = ['mcp']\n"
    save(home, {".codex/config.toml": f"{above}{server}{inside}\n{below}"})

    setup("codex", remove=True, fix=True)

    assert (home / ".codex/config.toml").read_text() == above + below


def test_a_new_ledger_changes_the_commands_and_keeps_the_persons_edits(home):
    hooks = [
        {"command": "python -m foldbook.cli hook --ledger=old --wait 2", "timeout": 9},
        THEIR_HOOK,
    ]
    server = "[mcp_servers.foldbook]\ncommand = 'foldbook'\nenabled = false # off\n"
    server += "args = ['mcp', '--ledger', 'old', '--all-projects']\n"
    settings = json.dumps({"hooks": {"Stop": [{"hooks": hooks}]}})
    save(home, {".codex/hooks.json": settings, ".codex/config.toml": server})

    def stop_hooks():
        return json.loads((home / ".codex/hooks.json").read_text())["hooks"]["Stop"]

    setup("codex", ledger="/new.db", fix=True)
    changed = {"command": "'/my tools/foldbook' hook --ledger /new.db --wait 2", "timeout": 9}
    assert stop_hooks() == [{"hooks": [changed, THEIR_HOOK]}]
    assert (
        (home / ".codex/config.toml")
        .read_text()
        .endswith('false # off\nargs = ["mcp", "--ledger", "/new.db", "--all-projects"]\n')
    )
    setup("codex", remove=True, fix=True)
    assert stop_hooks() == [{"hooks": [THEIR_HOOK]}]


def test_links_and_permissions_stay_and_a_backup_is_private(home):
    save(home, {"dotfiles/claude.json": "{}"})
    target, link = home / "dotfiles/claude.json", home / ".claude.json"
    target.chmod(0o640)
    link.symlink_to("dotfiles/claude.json")

    backup = Path(setup("claude-code", fix=True).files[1].backup)

    assert (link.readlink(), target.stat().st_mode & 0o777) == (Path("dotfiles/claude.json"), 0o640)
    assert "foldbook" in target.read_text()
    assert (backup.parent, backup.stat().st_mode & 0o777) == (home, 0o600)


@pytest.mark.parametrize(
    ("host", "variable", "names"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", ["settings.json", ".claude.json"]),
        ("codex", "CODEX_HOME", ["hooks.json", "config.toml"]),
        ("pi", "PI_CODING_AGENT_DIR", ["mcp.json"]),
        ("opencode", "XDG_CONFIG_HOME", ["opencode/opencode.json"]),
        ("opencode", "OPENCODE_CONFIG_DIR", ["opencode.json"]),
        ("gemini-cli", "GEMINI_CLI_HOME", [".gemini/settings.json"]),
    ],
)
def test_variables_count_unless_a_home_is_given(tmp_path, monkeypatch, host, variable, names):
    monkeypatch.setenv(variable, str(tmp_path / "moved"))

    assert [f.path for f in setup(host).files] == [str(tmp_path / "moved" / n) for n in names]
    assert {f.path for f in setup(host, home=tmp_path).files} >= {
        str(tmp_path / name) for name in SETTINGS[host] if host != "opencode"
    }
    assert not any("/moved/" in f.path for f in setup(host, home=tmp_path).files)


@pytest.mark.parametrize(
    ("url", "written"),
    [
        ("postgresql://ann:hunter2@db/x?sslmode=require", "postgresql://ann@db/x?sslmode=require"),
        ("postgres://db/x?user=ann&pass%77ord=hunter2", "postgres://db/x?user=ann"),
    ],
)
def test_a_password_is_never_written(home, url, written):
    report = setup("claude-code", ledger=url, fix=True)

    assert all(written.encode() in text for text in contents(home).values())
    assert "hunter2" not in repr((report, contents(home)))
    assert "PGPASSWORD" in report.notes[0]


@pytest.mark.parametrize(
    "ledger",
    [
        *("postgresql://ann:12/hunter2@db", "postgresql://ann:a@hunter2@db/x"),
        *("mysql://ann:hunter2@db", "host=db password=hunter2", "/a/${b}.db", "/a\n.db", ""),
    ],
)
def test_a_ledger_that_would_be_misread_is_refused(home, ledger):
    with pytest.raises(InvalidInput) as refusal:
        setup("codex", ledger=ledger, fix=True)

    assert "hunter2" not in str(refusal.value)
    assert contents(home) == {}


@pytest.mark.parametrize(
    ("host", "name", "text", "cause"),
    [
        ("claude-code", ".claude.json", '{\n"a": }', "cannot be parsed: .* line 2 column 6"),
        ("claude-code", ".claude.json", "{} // no comments here", "cannot be parsed"),
        ("claude-code", ".claude.json", "[]", "it is not a table"),
        ("claude-code", ".claude.json", "[" * 100_000, "nested too deeply"),
        ("claude-code", ".claude.json", "{}".encode("utf-16"), "not UTF-8"),
        ("claude-code", ".claude.json/file", "", "not a file"),
        ("claude-code", ".claude/settings.json", '{"hooks": {"Stop": 1}}', "Stop is not a list"),
        ("codex", ".codex/config.toml", "a = 1\nb =\n", "cannot be parsed: .*line 2"),
        ("codex", ".codex/config.toml", "[mcp_servers.foldbook]\nurl = 'x'", "does not run"),
        ("opencode", ".config/opencode/opencode.json", "/* a\n*/ {,}", "line 2"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_file_that_cannot_be_understood_stops_all_changes(home, host, name, text, cause):
    before = save(home, {name: text})

    with pytest.raises(InvalidInput, match=f"cannot change {home}/.*{cause}"):
        setup(host, fix=True)

    assert contents(home) == before


def test_a_read_only_file_stops_all_changes(home):
    before = save(home, SETTINGS["codex"])
    (home / ".codex/config.toml").chmod(0o444)

    with pytest.raises(InvalidInput, match="read-only"):
        setup("codex", fix=True)

    assert contents(home) == before


def test_what_the_agent_writes_meanwhile_is_not_lost(home, monkeypatch):
    before = save(home, SETTINGS["claude-code"])
    monkeypatch.setattr(files, "_back_up", lambda _: save(home, {".claude.json": "{ }"}))

    with pytest.raises(InvalidInput, match="has just changed it"):
        setup("claude-code", fix=True)

    assert contents(home) == before | {".claude.json": b"{ }"}


def test_a_full_disk_changes_nothing(home, monkeypatch):
    before = save(home, SETTINGS["codex"])

    def refuse(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", refuse)

    with pytest.raises(InvalidInput, match="No space"):
        setup("codex", fix=True)

    assert contents(home) == before


GAPS = st.sampled_from(["", " ", "\n  ", "\r\n", ' // note "},\n', "/* note */", "/*note*/ \n"])


@given(st.lists(st.tuples(GAPS, GAPS, GAPS), max_size=3), GAPS, st.booleans(), st.integers(0, 3))
def test_an_edit_of_json_keeps_every_comment_and_every_other_value(gaps, last, comma, which):
    members = [f'{a}"k{n}": {b}[{n}, "//"]{c}' for n, (a, b, c) in enumerate(gaps)]
    text = "{" + ",".join(members) + ("," if comma and members else "") + last + "}"
    document = JsonDocument(text, allows_comments=True)
    expected = document.values() | {"new": {"a": [1]}}

    document.set(("new",), {"a": [1]})
    assert document.values() == expected
    assert is_within(text, document.text)

    key = list(expected)[which % len(expected)]
    inside = 0 if key == "new" else gaps[int(key[1])][1].count("note")
    document.remove((key,))
    assert document.values() == {k: v for k, v in expected.items() if k != key}
    assert document.text.count("note") == text.count("note") - inside


@pytest.mark.parametrize(
    "command",
    [
        "FOLDBOOK_LEDGER=/my/foldbook foldbook hook",
        "nice -n 19 foldbook hook",
        "ssh devbox foldbook hook",
        "sh -c 'foldbook hook'",
        "foldbook --ledger my.db hook",
        "foldbook hook --ledger ~/my.db 2>>$HOME/log",
    ],
)
def test_a_hook_that_the_person_has_wrapped_is_left_alone(home, command):
    theirs = [{"hooks": [{"command": command}]}]
    save(home, {".claude/settings.json": json.dumps({"hooks": {"Stop": theirs}})})

    for remove in (False, True):
        report = setup("claude-code", remove=remove, fix=True)

        assert json.loads((home / ".claude/settings.json").read_text())["hooks"]["Stop"] == theirs
        assert report.notes[0].startswith("Your own Stop hook")


def test_the_ledger_stays_when_setup_is_run_again_without_one(home):
    setup("codex", ledger="/my.db", fix=True)

    assert setup("codex").files == []
