"""Codex rollouts: Responses API items in a straight line, with compactions and rollbacks."""

from collections.abc import Iterator
from functools import partial

from foldbook.hosts.codex import home
from foldbook.hosts.codex.parser import Parser
from foldbook.hosts.codex.records import Header, is_header
from foldbook.hosts.host import Host, SourceFile, Transcript
from foldbook.hosts.past import start_again
from foldbook.hosts.story import Story


def _transcripts(file: SourceFile) -> Iterator[Transcript]:
    header = home.header_of(file)
    thread_id = header.id or file.path.name.partition(".")[0]
    yield Transcript(thread_id, partial(_tell, file, header, thread_id))


def _tell(file: SourceFile, header: Header, thread_id: str, story: Story) -> None:
    stretches, is_complete = home.history_of(file, header)
    if story.past and not is_complete:
        start_again()
    story.describe(
        parent=header.parent,
        is_branch=bool(header.forked_from_id)
        and not (header.spawned_by or header.parent_thread_id),
        project=header.cwd,
        complete=is_complete,
        source_saved=home.begun(stretches),
    )
    parser = Parser(story, file, header)
    for stretch in () if story.past else stretches[:-1]:
        parser.file = stretch.file
        for line, record in stretch.records():
            parser.take(line, record)
    story.unmark()  # those marks are in other files
    parser.file = file
    for line, record in file.records(story.past.line):
        parser.take(line, record)
    if not is_complete:  # its start may yet turn up
        story.unmark()
    story.describe(title=home.thread_name(file, thread_id) or parser.title)


HOST = Host(
    "codex",
    "openai-responses",
    _transcripts,
    home.locations,
    owns_record=is_header,
    is_side_file=home.is_side_file,
    kept_elsewhere=home.name_by_path,
)
