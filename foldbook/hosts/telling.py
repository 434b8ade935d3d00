"""Joins a host's parser to the writer, for each session in a file."""

from collections.abc import Iterator
from functools import partial

from foldbook.formats.tokens import TokenCounter
from foldbook.hosts.host import Host, Transcript
from foldbook.hosts.sources import ImportLog, Source
from foldbook.hosts.story import Story
from foldbook.hosts.writer import Writer
from foldbook.store.unit_of_work import UnitOfWork


def sources(notes: ImportLog, host: Host, counter: TokenCounter | None) -> Iterator[Source]:
    for transcript in host.transcripts(notes):
        tell = partial(_tell, transcript, notes, host, counter)
        yield Source(transcript.session_id, host.name, tell)


def _tell(
    transcript: Transcript,
    notes: ImportLog,
    host: Host,
    counter: TokenCounter | None,
    work: UnitOfWork,
) -> str | None:
    writer = Writer(work, notes, host, counter)
    transcript.tell(Story(writer.apply))
    return writer.finish()
