"""The sessions that a database or an export holds."""

import re
from collections.abc import Iterator
from functools import partial

from foldbook.formats import files
from foldbook.formats.dialects.base import object_at
from foldbook.hosts.host import SourceFile, Transcript
from foldbook.hosts.opencode import database
from foldbook.hosts.opencode.parser import tell
from foldbook.hosts.opencode.records import History, SessionInfo, read_message
from foldbook.hosts.readonly import SQLITE_MAGIC
from foldbook.hosts.saved_files import listing
from foldbook.hosts.story import Story

_OUTPUT_PATH = re.compile(r'"outputPath":\s*"([^"]*)')


def transcripts(file: SourceFile) -> Iterator[Transcript]:
    if files.first_bytes(file.path, len(SQLITE_MAGIC)) == SQLITE_MAGIC:
        saved = listing(file.path.parent / "tool-output")
        for rows in database.sessions(file):
            stamp = _stamp(rows, saved)
            yield Transcript(rows.info.id or file.path.stem, partial(_tell, rows, file), stamp)
    else:
        history = _exported(file)
        yield Transcript(history.info.id or file.path.stem, partial(tell, history, file))


def _stamp(rows: database.SessionRows, saved: list[tuple[str, int]]) -> str:
    """It covers the files of output that the session's own parts name."""
    paths = [path for *_, data in rows.parts if saved for path in _OUTPUT_PATH.findall(str(data))]
    named = " ".join(paths)
    return rows.stamp + ascii([(name, size) for name, size in saved if name in named])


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
