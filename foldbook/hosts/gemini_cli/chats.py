"""The chat that a file holds, and what it is called."""

from collections.abc import Iterator
from contextlib import suppress

from foldbook.domain.errors import InvalidInput
from foldbook.formats.dialects.base import Json
from foldbook.hosts.gemini_cli import folders
from foldbook.hosts.gemini_cli.parser import Parser
from foldbook.hosts.gemini_cli.recognition import is_header, is_whole_chat
from foldbook.hosts.gemini_cli.turns import Header
from foldbook.hosts.host import SourceFile, Transcript
from foldbook.hosts.story import Story


def _records(file: SourceFile) -> Iterator[tuple[int | None, Json]]:
    if ".jsonl" not in file.path.suffixes:
        with suppress(InvalidInput):  # then it has several records, whatever its name
            if is_whole_chat(document := file.document()):
                return iter([(None, document)])
    return file.records()


def transcripts(file: SourceFile) -> Iterator[Transcript]:
    first = next((record for _, record in _records(file) if is_header(record)), {})
    header = Header.model_validate(first)
    session_id = header.session_id or file.path.stem

    def tell(story: Story) -> None:
        story.describe(
            project=folders.project_of(file.path),
            parent=folders.parent_of(file.path),
            source_saved=header.last_updated if "messages" in first else None,
        )
        story.at(header.start_time)  # for records that have no time of their own
        parser = Parser(story, file, folders.SavedOutputs(file.path, session_id))
        for line, record in _records(file):
            parser.take(line, record)
        parser.finish()

    yield Transcript(session_id, tell)
