"""Claude Code's transcripts of work in a folder, where an import with no path finds them."""

from tests.support.transcripts import boundary, claude, write


def transcript(home, folder, session, prompt, *later):
    """A prompt, its reply and a compaction. `later` records go on from `summary`."""
    records = [
        claude("u1", None, "user", prompt),
        claude("a1", "u1", "assistant", "Understood."),
        boundary("b1", "a1"),
        claude("summary", "b1", "user", "Work was done.", isCompactSummary=True),
        *later,
    ]
    store = home / ".claude/projects/some-folder"
    store.mkdir(parents=True, exist_ok=True)
    own = {"sessionId": session, "cwd": str(folder)}
    return write(store / f"{session}.jsonl", [record | own for record in records])
