"""Joins a host's parser to the writer, for each session in a file, and keeps its bookmark."""

from collections import deque
from collections.abc import Iterator

from foldbook.domain import imports
from foldbook.formats.body import digest_of
from foldbook.formats.tokens import TokenCounter
from foldbook.hosts import bookmark
from foldbook.hosts import operations as ops
from foldbook.hosts.following import Following
from foldbook.hosts.host import Host, Transcript
from foldbook.hosts.marks import Checkpoint, Position, Start
from foldbook.hosts.past import Forgotten, Past, start_again
from foldbook.hosts.sources import ImportLog, Source
from foldbook.hosts.story import Story
from foldbook.hosts.told import Told
from foldbook.hosts.writer import Writer
from foldbook.store.errors import StartAgain
from foldbook.store.unit_of_work import UnitOfWork

SMALLEST_BOOKMARKED = 128 * 2**10  # bytes. A smaller file is as quickly read in full.
# The end of a file is told again, so that a rewind or a compaction can reach a little way back.
TOLD_AGAIN = 32 * 2**10
_MOST_CHECKPOINTS = 8
_REACHING_BACK = (ops.Drop, ops.BringBack, ops.Rewrite, ops.Compact, ops.ShowCompaction)
_BEARING_ON_MARKS = frozenset({ops.Mark, ops.Send, ops.Unmark, *_REACHING_BACK})


def sources(notes: ImportLog, host: Host, counter: TokenCounter | None) -> Iterator[Source]:
    for transcript in host.transcripts(notes):
        telling = _Telling(transcript, notes, host, counter)
        yield Source(transcript.session_id, host.name, telling.tell)


class _Telling:
    def __init__(
        self, transcript: Transcript, file: ImportLog, host: Host, counter: TokenCounter | None
    ) -> None:
        self._transcript = transcript
        self._file = file
        self._host = host
        self._counter = counter
        self._has_started_again = False

    def tell(self, work: UnitOfWork) -> str | None:
        stamp = self._transcript.stamp
        if stamp and bookmark.has_stamp(work, self._file, stamp):
            return None
        work.actor = imports.actor_of(self._host.name)
        following = Following.of(work)
        # Taken first, so that output which arrives meanwhile shows the next time.
        saved_output = digest_of(ascii(self._host.saved_output(self._file.path)).encode())
        may_read_on = not self._has_started_again and following.saved_output in (None, saved_output)
        start = bookmark.load(work, self._file) if may_read_on else None
        if start is None:
            start = Start(Told.from_events(work.session, self._host.name), Past(), Position())
        standing = following.standing_of(self._file.name)
        writer = Writer(work, self._file, self._host, self._counter, start, standing)
        marks = _Marks(writer, start)
        try:
            self._transcript.tell(Story(marks.apply, start.past))
            marks.check_taken_up()
            is_latest = writer.finish()
            mark = self._mark(work, writer, start, marks.checkpoints)
        except Forgotten:
            self._has_started_again = True
            raise StartAgain from None
        after = following
        if is_latest:
            lacks_output = self._file.lacks_saved_output or (start.past and following.saved_output)
            after = Following({}, writer.has_rewritten) if work.new_events else following
            after = after.joined_by(self._file.name, is_all_recorded=writer.has_recorded_all())
            after = after._replace(saved_output=saved_output if lacks_output else None)
        if mark or after != following:
            bookmark.save(work, self._file, after, mark)
        return None if is_latest else "the ledger already has a later state of this session"

    def _mark(
        self, work: UnitOfWork, writer: Writer, start: Start, checkpoints: deque[Checkpoint]
    ) -> bytes:
        """Where the next import can go on from. Empty if it must read everything."""
        file, session = self._file, work.session
        if stamp := self._transcript.stamp:
            return bookmark.of_stamp(work, stamp)
        # To keep erased text out of new requests, the writer must see it in the file.
        if file.end < SMALLEST_BOOKMARKED or session.redactions or session.erasures:
            return b""
        point = self._chosen(checkpoints) if writer.can_be_taken_up else None
        if not point or not writer.has_sent_the_same(point.position.sent):
            return b""
        numbers = writer.requests.numbers.items()
        earlier = {key for key, number in numbers if number <= point.position.requests}
        return bookmark.at_mark(work, file, point, start, earlier)

    def _chosen(self, checkpoints: deque[Checkpoint]) -> Checkpoint | None:
        """The first that is near the end, or else the last."""
        offsets = self._file.offsets
        # Whatever made this import start again would do so each time that it was told again.
        near = self._file.end - (0 if self._has_started_again else TOLD_AGAIN)
        chosen = None
        for point in checkpoints:
            if all(line in offsets for line in (point.mark.line, *point.mark.recalled)):
                chosen = point
                if offsets[point.mark.line] >= near:
                    break
        return chosen


class _Marks:
    """Passes a story on to the writer, and notes where it stood at the last few marks."""

    def __init__(self, writer: Writer, start: Start) -> None:
        self.checkpoints: deque[Checkpoint] = deque(maxlen=_MOST_CHECKPOINTS)
        self._writer = writer
        self._names = start.past.names
        self._expected = start.position if start.past else None
        self._mark: tuple[ops.Mark, int] | None = None

    def apply(self, operation: ops.Operation) -> object:
        answer = self._writer.apply(operation)
        if type(operation) not in _BEARING_ON_MARKS:
            return answer
        if type(operation) is ops.Mark:
            self._mark = operation, self._names.count
        elif type(operation) is ops.Send:
            if self._mark:
                self._note(*self._mark, self._writer.position(operation))
            self._mark = None
        elif type(operation) is ops.Unmark:
            self.checkpoints.clear()
        else:  # it may reach back past any mark, so only the last is worth a try
            self.checkpoints = deque(list(self.checkpoints)[-1:], _MOST_CHECKPOINTS)
        return answer

    def check_taken_up(self) -> None:
        if self._expected:
            start_again()

    def _note(self, mark: ops.Mark, names: int, position: Position | None) -> None:
        if self._expected and position != self._expected:
            start_again()  # the new parser does not stand where the old one did
        self._expected = None
        if position and position.sent:
            self.checkpoints.append(Checkpoint(mark, names, position))
