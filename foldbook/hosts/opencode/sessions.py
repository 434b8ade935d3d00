"""The sessions that a database or an export holds."""

from collections.abc import Iterator
from functools import partial

from foldbook.formats import files
from foldbook.formats.dialects.base import object_at
from foldbook.hosts.host import SourceFile, Transcript
from foldbook.hosts.opencode import database
from foldbook.hosts.opencode.parser import tell
from foldbook.hosts.opencode.records import History, SessionInfo, read_message
from foldbook.hosts.story import Story

_SQLITE = b"SQLite format 3"


def transcripts(file: SourceFile) -> Iterator[Transcript]:
    if files.first_bytes(file.path, len(_SQLITE)) == _SQLITE:
        for rows in database.sessions(file):
            yield Transcript(rows.info.id or file.path.stem, partial(_tell, rows, file), rows.stamp)
    else:
        history = _exported(file)
        yield Transcript(history.info.id or file.path.stem, partial(tell, history, file))


def _tell(rows: database.SessionRows, file: SourceFile, story: Story) -> None:
    tell(database.history(rows, file), file, story)


def _exported(file: SourceFile) -> History:
    export = object_at(file.document())
    listed = export.get("messages")
    messages = (
        read_message(value, file, f"message {position}")
        for position, value in enumerate(listed if isinstance(listed, list) else [], 1)
    )
    info = SessionInfo.model_validate(object_at(export, "info"))
    return History(info, [message for message in messages if message])
