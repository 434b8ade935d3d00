"""A thread: its own rollout, and the starts of those that it continues."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from foldbook.formats.dialects.base import Json, object_at
from foldbook.hosts.codex import home
from foldbook.hosts.codex.parser import Parser
from foldbook.hosts.codex.recognition import is_header
from foldbook.hosts.codex.records import Header
from foldbook.hosts.host import SourceFile, Transcript
from foldbook.hosts.past import start_again
from foldbook.hosts.story import Story

_MAX_BASES = 1000


class Stretch(NamedTuple):
    """The part of a rollout that belongs to a thread's history."""

    file: SourceFile
    begun: int | None  # when the rollout was
    end: int | None  # the first ordinal that does not

    def records(self) -> Iterator[tuple[int, Json]]:
        for line, record in self.file.records():
            ordinal = record.get("ordinal")
            if self.end is not None and isinstance(ordinal, int) and ordinal >= self.end:
                return
            yield line, record

    def is_cut_short(self) -> bool:
        """Whether the file stops before the stretch does, as while it is being copied."""
        for record in self.file.last_records()[-1:] or _last(self.file.records()):
            ordinal = record.get("ordinal")
            return isinstance(ordinal, int) and ordinal + 1 < (self.end or 0)
        return True


def _last(records: Iterator[tuple[int, Json]]) -> list[Json]:
    return [record for _, record in deque(records, maxlen=1)]


def transcripts(file: SourceFile) -> Iterator[Transcript]:
    header = header_of(file)
    thread_id = header.id or file.path.name.partition(".")[0]
    yield Transcript(thread_id, partial(_tell, file, header, thread_id))


def _tell(file: SourceFile, header: Header, thread_id: str, story: Story) -> None:
    stretches, is_complete = history_of(file, header)
    if story.past and not is_complete:
        start_again()
    story.describe(
        parent=header.parent,
        is_branch=bool(header.forked_from_id)
        and not (header.spawned_by or header.parent_thread_id),
        project=header.cwd,
        provider=header.model_provider,
        complete=is_complete,
        lacks_its_start=not is_complete,
        source_saved=begun(stretches),
    )
    if not story.past:
        story.at(stretches[0].begun)  # in the first rollouts, no other record has a time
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
    parser.close()


def header_of(file: SourceFile) -> Header:
    """The first header is the file's own. A fork can have a copy of its parent's after it."""
    record = next((record for _, record in file.records() if is_header(record)), {})
    fields = object_at(record, "payload") or record
    return Header.model_validate(fields | {"timestamp": record.get("timestamp")})


def history_of(file: SourceFile, header: Header) -> tuple[list[Stretch], bool]:
    """A thread's stretches, oldest first, and whether all were found.

    A revert or a fork continues the start of another rollout, which may do the same.
    """
    stretches = [Stretch(file, header.timestamp, None)]
    seen = {file.path}
    while (base := header.history_base) and base.model_fields_set:
        path = home.find_rollout(file.path, base.rollout_id) if base.rollout_id else None
        end = base.end_ordinal_exclusive
        if path is None or end is None or path in seen or len(seen) > _MAX_BASES:
            file.missing(f"its history begins in rollout {base.rollout_id}, which was not found")
            return stretches[::-1], False
        seen.add(path)
        earlier = file.beside(path)
        header = header_of(earlier)
        stretches.append(Stretch(earlier, header.timestamp, min(end, stretches[-1].end or end)))
        if stretches[-1].is_cut_short():
            file.missing(f"its history begins in rollout {base.rollout_id}, which is cut short")
            return stretches[::-1], False
    return stretches[::-1], True


def begun(stretches: list[Stretch]) -> int | None:
    """When the last rollout was begun, which is after those it continues, whatever the clock said.

    Each revert begins a rollout, so of a thread's rollouts the one begun last is in force.
    """
    latest = 0
    for stretch in stretches:
        latest = max(stretch.begun or 0, latest + 1 if latest else 0)
    return latest or None
