"""Gemini CLI's chats: a header, then messages and changes to them. Older ones are one document."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from foldbook.domain.errors import InvalidInput
from foldbook.formats.dialects.base import Json
from foldbook.hosts import environment
from foldbook.hosts.gemini_cli import folders
from foldbook.hosts.gemini_cli.parser import Parser
from foldbook.hosts.gemini_cli.turns import Header
from foldbook.hosts.host import Host, SourceFile, Transcript
from foldbook.hosts.story import Story


def _is_header(record: Json) -> bool:
    return "type" not in record and all(
        isinstance(record.get(field), str) for field in ("sessionId", "projectHash")
    )


def _is_whole_chat(document: Any) -> bool:
    return (
        isinstance(document, dict)
        and _is_header(document)
        and isinstance(document.get("messages"), list)
    )


def _records(file: SourceFile) -> Iterator[tuple[int | None, Json]]:
    if ".jsonl" not in file.path.suffixes:
        with suppress(InvalidInput):  # then it has several records, whatever its name
            if _is_whole_chat(document := file.document()):
                return iter([(None, document)])
    return file.records()


def _transcripts(file: SourceFile) -> Iterator[Transcript]:
    first = next((record for _, record in _records(file) if _is_header(record)), {})
    header = Header.model_validate(first)
    session_id = header.session_id or file.path.stem

    def tell(story: Story) -> None:
        story.describe(
            project=folders.project_of(file.path),
            parent=folders.parent_of(file.path),
            source_saved=header.last_updated if "messages" in first else None,
        )
        parser = Parser(story, file, folders.SavedOutputs(file.path, session_id))
        for line, record in _records(file):
            parser.take(line, record)
        parser.finish()

    yield Transcript(session_id, tell)


def _locations() -> list[Path]:
    return [environment.folder("GEMINI_CLI_HOME", "~") / ".gemini" / "tmp"]


HOST = Host(
    "gemini-cli",
    "gemini",
    _transcripts,
    _locations,
    owns_record=_is_header,
    owns_document=_is_whole_chat,
    is_side_file=folders.is_side_file,
)
