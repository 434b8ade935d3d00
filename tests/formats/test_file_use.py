import json

import pytest

from foldbook.formats.file_use import used_by_call

PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n*** Add File: b c.py\n+x\n*** End Patch"


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("Read", {"file_path": "/a.py"}, ["read /a.py"]),
        ("MultiEdit", {"file_path": "C:\\a.py"}, ["edit C:/a.py"]),
        ("str_replace_editor", {"command": "view", "path": "/a.py"}, ["read /a.py"]),
        ("Grep", {"pattern": "x", "path": "src"}, []),
        ("apply_patch", PATCH, ["edit /p/a.py", "edit /p/b c.py"]),
        ("apply_patch", {"patchText": PATCH}, ["edit /p/a.py", "edit /p/b c.py"]),
        ("exec_command", {"cmd": "sed -n '1,9p' a.go", "workdir": "/w"}, ["read /w/a.go"]),
        ("shell", {"command": ["zsh", "-lc", "nl -ba a.go | sed -n 1,9p"]}, ["read /p/a.go"]),
        ("exec", 'await tools.exec_command({cmd:"head -n 5 a.go"})', ["read /p/a.go"]),
        ("bash", {"command": "cd src && cat a 2>/dev/null"}, ["read /p/src/a"]),
        ("bash", {"command": "cat > a <<'EOF'\ncat b isn't run\nEOF"}, ["edit /p/a"]),
        ("bash", {"command": "sed -i '' 's/a/b/' a; cat *.py $X"}, ["edit /p/a"]),
        ("bash", {"command": "cat 'unclosed"}, []),
    ],
)
def test_the_files_of_a_call(tool, arguments, expected):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)

    uses = used_by_call(tool, text)

    assert [f"{'edit' if u.is_edit else 'read'} {u.identity('/p')}" for u in uses] == expected
