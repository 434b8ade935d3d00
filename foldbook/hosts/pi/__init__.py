"""pi's sessions: entries linked into a tree by `parentId`, or in version 1 a straight line."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from foldbook.formats.dialects.base import Json
from foldbook.hosts import environment
from foldbook.hosts.host import Host, SourceFile, Transcript
from foldbook.hosts.pi.entries import Header
from foldbook.hosts.pi.parser import Parser
from foldbook.hosts.story import Story

_SETTINGS = ("auth.json", "mcp.json", "models.json", "settings.json")


def _is_header(record: Json) -> bool:
    """Version 1 does not state its version, but it has a working folder."""
    return (
        record.get("type") == "session"
        and isinstance(record.get("id"), str)
        and (type(record.get("version")) is int or isinstance(record.get("cwd"), str))
    )


def _is_side_file(path: Path) -> bool:
    """pi's sessions are all JSON lines. Its JSON files are settings, credentials and packages."""
    if path.name in _SETTINGS and path.parent.name == "agent":
        return True
    return ".pi" in path.parts and path.suffix == ".json"


def _parent_of(header: Header) -> str | None:
    """A fork names its parent by its file, `<time>_<id>.jsonl`."""
    origin = header.parent_file or header.branched_from or ""
    return PurePosixPath(origin.replace("\\", "/")).stem.rpartition("_")[2] or None


def _transcripts(file: SourceFile) -> Iterator[Transcript]:
    first = next((record for _, record in file.records() if _is_header(record)), {})
    header = Header.model_validate(first)

    def tell(story: Story) -> None:
        parent = _parent_of(header)
        story.describe(project=header.cwd, parent=parent, is_branch=bool(parent))
        parser = Parser(story, file)
        for line, record in file.records(story.past.line):
            parser.take(line, record)

    yield Transcript(header.id or file.path.stem, tell)


def _locations() -> list[Path]:
    agent = environment.folder("PI_CODING_AGENT_DIR", "~/.pi/agent")
    return [environment.folder("PI_CODING_AGENT_SESSION_DIR", agent / "sessions")]


HOST = Host(
    "pi", "pi", _transcripts, _locations, owns_record=_is_header, is_side_file=_is_side_file
)
