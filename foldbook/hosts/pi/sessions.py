"""The session that a file holds, and what it is called."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from foldbook.hosts.host import SourceFile, Transcript
from foldbook.hosts.pi.entries import Header
from foldbook.hosts.pi.parser import Parser
from foldbook.hosts.pi.recognition import is_header
from foldbook.hosts.story import Story


def _parent_of(header: Header) -> str | None:
    """A fork names its parent by its file, `<time>_<id>.jsonl`."""
    origin = header.parent_file or header.branched_from or ""
    return PurePosixPath(origin.replace("\\", "/")).stem.rpartition("_")[2] or None


def transcripts(file: SourceFile) -> Iterator[Transcript]:
    first = next((record for _, record in file.records() if is_header(record)), {})
    header = Header.model_validate(first)

    def tell(story: Story) -> None:
        parent = header.resumed_from or _parent_of(header)
        story.describe(project=header.cwd, parent=parent, is_branch=bool(parent))
        parser = Parser(story, file)
        for line, record in file.records(story.past.line):
            parser.take(line, record)

    yield Transcript(header.id or file.path.stem, tell)
