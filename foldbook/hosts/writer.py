"""Applies a story's operations through the domain's rules, adding only what the ledger lacks.

A story is told from its start, or from a bookmark. While it names only messages that are already
recorded, the writer just follows along. From the first new one, it writes.

A new message that lies in the ledger's past is a *stray*, which `strays.py` explains.

New messages at the end wait in a *burst*, which is written before anything else is. A prompt is
never part of one.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import assert_never

from foldbook.domain import imports
from foldbook.domain.blocks import build
from foldbook.domain.ids import NO_PLACE, Digest, Place, Version
from foldbook.domain.messages import Placement
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.settings import configure
from foldbook.domain.values import (
    EVERY_PART,
    Block,
)
from foldbook.formats import dialects
from foldbook.formats.body import Body
from foldbook.formats.dialects import Json
from foldbook.formats.message import ParsedMessage, as_summary, name
from foldbook.formats.tokens import TokenCounter
from foldbook.hosts import operations as ops
from foldbook.hosts.burst import Burst
from foldbook.hosts.changes import Changes
from foldbook.hosts.erased_texts import ErasedTexts
from foldbook.hosts.following import Standing
from foldbook.hosts.host import Host
from foldbook.hosts.marks import Position, Start, block_named
from foldbook.hosts.operations import CompactionHandle, Handle
from foldbook.hosts.reader import Reader
from foldbook.hosts.request_writer import RequestWriter
from foldbook.hosts.sent_items import SentItems
from foldbook.hosts.session_settings import SessionSettings
from foldbook.hosts.sources import ImportLog, move
from foldbook.hosts.strays import Stray, Strays
from foldbook.store.unit_of_work import UnitOfWork

# Noted among a story's names once it has had such a message, which the ledger lacks
_UNREADABLE, _STRAY = "an unreadable message", "a stray"
_KEEPING_A_BURST_OPEN = frozenset({ops.At, ops.Say, ops.Count, ops.Describe, ops.Mark})


class Writer:
    def __init__(
        self,
        work: UnitOfWork,
        notes: ImportLog,
        host: Host,
        counter: TokenCounter | None,
        start: Start,
        standing: Standing,
    ) -> None:
        told, position = start.told, start.position
        self.requests = RequestWriter(work, told, start.past.names, position)
        self.can_be_taken_up = True  # whether a later import can go on from a position
        self.has_rewritten = False  # whether it has changed the ledger's past, and added no more
        self._standing = standing
        self._is_from_the_start = not start.past
        self._work = work
        self._counter = counter
        self._reader = Reader(notes, dialects.named(host.dialect))
        self._names = start.past.names
        self._writing = False
        self._burst = Burst()
        self._forgotten = position.shown

        # The story so far
        self._time, self._latest = position.time, position.latest
        self._settings = SessionSettings(work, host)
        self._first_prompt: tuple[Handle, Digest] | None = None
        self._live, self._seen = position.live, position.seen
        self._compaction = block_named(work.session, position.compaction)
        self._compactions: dict[CompactionHandle | None, Block] = {}
        self._place_of: dict[Handle, Place] = {}
        self._strays = Strays()
        self._cause = self._last_cause = position.cause
        self._changes = Changes(work, self._reader, counter)
        self._reached = position.reached  # the version that following along has come to

        # What the ledger has been told, and how far that went before this import
        self._told = told
        self._told_at, self._told_last = told.at, told.last_place
        self._told_live = told.live
        self._last_number = work.session.last_number
        self._timed = work.session.version  # the events up to this one count in `told.at`
        self._erased = ErasedTexts(work.opened, dialects.named(host.dialect))
        self._sent = SentItems(
            work.session,
            self._reader,
            self._place_of,
            self._compactions,
            self._strays,
            self._changes,
            self._erased,
        )
        work.at = position.time or work.at

    @cached_property
    def _blocks(self) -> dict[str | None, Block]:
        return {r.block.host_id: r.block for r in self._work.session.index.blocks()}

    def apply(self, operation: ops.Operation) -> object:  # noqa: C901  # one case for each
        """Gives the answer, if the operation has one."""
        if type(operation) not in _KEEPING_A_BURST_OPEN:
            self._write_burst()
        match operation:
            case ops.At():
                self._begin_moment(*operation)
            case ops.Say():
                return self._say(operation)
            case ops.Send():
                self._send(operation)
            case ops.Count():
                self.requests.count(operation.usage)
            case ops.Rewrite():
                self._rewrite(*operation)
            case ops.Drop():
                self._strays.drop(operation.handles)
                self._live = runs.difference(self._live, self._runs_of(operation.handles))
                self._cause = self._last_cause = operation.cause
            case ops.BringBack():
                self._strays.bring_back(operation.handles)
                self._live = runs.union(self._live, self._runs_of(operation.handles))
            case ops.Compact():
                self._compact(operation)
            case ops.ShowCompaction():
                self._compaction = self._compactions.get(operation.handle)
            case ops.Describe():
                self._describe(operation.settings)
            case ops.Instruct():
                self.requests.instruct(operation)
                if isinstance(operation.system, str):
                    self._settings.system = operation.system
            case ops.Recall():
                return self._recall()
            case ops.Mark() | ops.Unmark():
                pass  # they are for the bookmark
            case _:
                assert_never(operation)
        return None

    def finish(self) -> bool:
        """False if the ledger has a later state than the story."""
        self._write_burst()
        self.requests.flush()
        work = self._work
        if not self._writing:
            is_older = self._is_older_copy()
            if is_older and not self._standing.is_followed:
                self._keep_typed_words()
                self.can_be_taken_up = False
                return False
            if is_older:  # the file was rewritten, which came after all that the ledger has
                work.at = max(work.at, self._told_at)
            self.has_rewritten = self._standing.is_followed and self._latest <= self._told_at
        self._write()
        self._changes.write_late_output()
        self._settings.write(title=work.keep_text(self._settings.title) or self._new_first_prompt())
        work.finish()
        self._note_time()
        return True

    def has_recorded_all(self) -> bool:
        if not (self._is_from_the_start or self._standing.was_all_recorded):
            return False
        return not self._strays.present()

    def _new_first_prompt(self) -> Digest | None:
        """The new title, if the old one is a prompt that was edited, or was never the first."""
        session = self._work.session
        old = self._told.bodies.get(session.profile.title) if session.profile.title else None
        if not (old and self._first_prompt and self._is_from_the_start):
            return None
        is_gone = runs.contains(self._told_live, old) and (
            not runs.contains(self._seen, old)
            or session.message_at(old).body != session.profile.title
        )
        if not (self._settings.has_found_its_start or (is_gone and self._standing.is_followed)):
            return None
        handle, digest = self._first_prompt
        place = self._place_of.get(handle)
        return digest if place and session.message_at(place).body == digest else None

    def position(self, send: ops.Send) -> Position | None:
        """Where the story stands after that request. None if the ledger is yet to follow."""
        if self._changes.pending:
            return None
        shown, last = self._shown(), self._work.session.last_number
        return Position(
            self._time,
            self._latest,
            self._live,
            runs.union(self._seen, runs.span(self._last_number + 1, last)),
            shown,
            self._told.tokens.total(shown),
            self._compaction.id if self._compaction else None,
            self._last_cause,
            self._reached,
            self.requests.number - 1,
            send.kept + len(send.added),
            self.requests.instructions,
        )

    def _note_time(self) -> None:
        if self._timed != self._work.session.version:
            self._timed = self._work.session.version
            self._told.at = max(self._told.at, self._work.at)

    def _begin_moment(self, time: int | None, line: int | None) -> None:
        work = self._work
        if self._writing and (not self._burst.messages or self._burst.is_over(time or work.at)):
            self._write()
        work.spill()
        self._note_time()
        if time:
            work.at = self._time = time
            self._latest = max(self._latest, time)
        self._reader.line = line

    def _describe(self, settings: dict[str, object]) -> None:
        self._settings.update(settings)
        if self._settings.lacks_its_start:
            self._standing = Standing()  # what has gone was in another file

    def _say(self, say: ops.Say) -> str | None:
        injected = EVERY_PART if say.injected is True else say.injected or ()
        parsed = self._reader.read(say.message, injected)
        if parsed is None:
            self._names.note(_UNREADABLE)
            return None
        if say.rank:
            self._strays.ranks[say.handle] = say.rank
        if say.is_prompt and not self._first_prompt:
            self._first_prompt = say.handle, parsed.body.digest
        before = self._place_of.get(say.before, NO_PLACE) if say.before else NO_PLACE
        key = self._key_for(say, parsed, before)
        if place := self._told.places.get(key):
            if say.handle in self._place_of:
                self.requests.forget(say.handle)
            self._place_of[say.handle] = place
            self._seen = runs.union(self._seen, ((place, place),))
            self._live = runs.union(self._live, ((place, place),))
            self._reached = max(self._reached, self._told.versions[place])
            self._erased.note(place, say.message)
            self._changes.note(place, parsed, has_grown=True)
        elif self._is_in_the_past():
            self._names.note(_STRAY)
            self._strays[say.handle] = Stray(parsed, key, self._work.at, say.is_prompt)
        elif not (say.is_prompt or before or self._has_more_to_come()):
            self._add_to_burst(say.handle, parsed, key)
        else:
            # The title is the first prompt itself. A shortened copy would escape a redaction.
            is_title = (
                say.is_prompt and not self._settings.title and not self._work.session.profile.title
            )
            self._write(title=parsed.body.digest if is_title else None)
            self._record(say.handle, parsed, key, before)
        return parsed.facts.fingerprint

    def _recall(self) -> list[str]:
        self._names.check(_UNREADABLE)
        self._names.check(_STRAY)
        session = self._work.session
        messages = session.messages_at(session.order.arrange(self._forgotten))
        for handle, message in enumerate(messages, -len(messages)):
            self._place_of[Handle(handle)] = message.place
            self._told.tokens.tokens[message.place] = message.tokens
        return [message.fingerprint for message in messages]

    def _key_for(self, say: ops.Say, parsed: ParsedMessage, before: Place) -> str:
        if key := say.key and name(say.key):
            self._names.claim(key)
        else:
            words = parsed.facts.fingerprint
            key = f"{words}-{self._names.occurrence(words)}"
        if key in self._burst.messages or key in self._told.places:
            self._write_burst()  # what follows asks the session about it
        # Another file of the same session can have it elsewhere, and a place cannot move.
        while (place := self._told.places.get(key)) and self._is_elsewhere(place, before):
            key += "+"
            self._names.claim(key)
        return key

    def _add_to_burst(self, handle: Handle, parsed: ParsedMessage, key: str) -> None:
        work, burst = self._work, self._burst
        if not burst.admits(parsed, work.at):
            self._write()
        burst.add(key, parsed, work.at)
        self._place_of[handle] = Place(work.session.last_number + len(burst.messages))

    def _write_burst(self) -> None:
        if self._burst.messages:
            now, self._work.at = self._work.at, self._burst.at
            self._add(self._burst.take(), NO_PLACE)
            self._note_time()
            self._work.at = now

    def _record(self, handle: Handle, parsed: ParsedMessage, key: str, before: Place) -> None:
        work = self._work
        if not before and self._has_more_to_come():
            # What the ledger has from later in the story must find its place after this.
            order = work.session.order
            last = order.span(self._live)[1] if self._live else 0
            following = order.arrange(work.session.all_places, last)
            before = following[0][0] if following else NO_PLACE
        self._place_of[handle] = self._add({key: parsed}, before)

    def _add(self, messages: dict[str, ParsedMessage], before: Place) -> Place:
        """Records them, by key, in one event. Gives the first one's place."""
        work, told = self._work, self._told
        placements = [
            Placement(work.keep_message(parsed, self._counter)._replace(host_id=key), before)
            for key, parsed in messages.items()
        ]
        recorded = work.run(imports.add(work.session, placements))
        self._reached = work.session.version
        for message in recorded:
            told.note_message(message, self._reached)
        added = ((recorded[0].place, recorded[-1].place),)
        self._live, told.live = runs.union(self._live, added), runs.union(told.live, added)
        return recorded[0].place

    def _rewrite(self, handle: Handle, message: Json | None) -> None:
        self.requests.forget(handle)
        session, place = self._work.session, self._place_of.get(handle)
        if place and message is None:
            self._changes.put_back(place)
        elif place and message is not None:
            if parsed := self._reader.read(message, session.message(place).injected):
                self._changes.keep_if_cut(place, parsed, self._told)
                self._changes.note(place, parsed, has_grown=False)
        elif message and (stray := self._strays.get(handle)):
            parsed = self._reader.read(message, stray.parsed.facts.injected)
            self._strays[handle] = stray._replace(parsed=parsed or stray.parsed)

    def _compact(self, compact: ops.Compact) -> None:
        work, previous = self._work, self._compaction
        if self._has_new_strays():
            self._write()  # so that the summary covers them
        parsed = self._reader.read(compact.summary) if compact.summary else None
        covers = runs.difference(self._live, self._runs_of(compact.keep))
        self._strays.drop_all_but(compact.keep)
        # Named by what it is, since files have no id for it that another copy would share.
        key = Body.of([covers, parsed and parsed.body.digest, previous and previous.id]).digest
        if key not in self._blocks:
            self._write()
            if parsed:
                work.keep_message(parsed)
            first = work.session.order.arrange(covers)[0][0] if covers else NO_PLACE
            self._told.compaction = self._blocks[key] = build.imported(
                work.session,
                covers,
                host_id=key,
                tier=build.tier_above([previous] if previous else []),
                summary=as_summary(parsed, self._counter) if parsed else None,
                anchor=self._place_of.get(compact.after, first) if compact.after else first,
                children=tuple(block.id for block in imports.active_blocks(work.session)),
            )
            work.run(imports.commit(work.session, self._blocks[key]))
        self._compaction = self._compactions[compact.handle] = self._blocks[key]

    def _send(self, send: ops.Send) -> None:
        if self._settings.lacks_its_start or not self.requests.begin(send):
            return
        if not self._is_in_the_past():
            self._write()
        version = self._work.session.version if self._writing else max(self._reached, Version(1))
        summary = self._compaction.tokens if self._compaction else 0
        estimate = self._told.tokens.total(self._shown()) + summary
        self.requests.hold(send, version, estimate, self._sent.resolve)

    def has_sent_the_same(self, count: int) -> bool:
        """Whether the story's last request and the ledger's begin with the same messages."""
        return self.requests.is_in_the_ledger(count, self._sent.resolve)

    def _shown(self) -> Runs:
        compaction = self._compaction
        return runs.difference(self._live, compaction.covers) if compaction else self._live

    def _runs_of(self, handles: Iterable[Handle]) -> Runs:
        return runs.of(filter(None, map(self._place_of.get, handles)))

    def _has_new_strays(self) -> bool:
        """Whether messages have been added to the file, ahead of some that the ledger has."""
        return self._standing.was_all_recorded and bool(self._strays.present())

    def _is_in_the_past(self) -> bool:
        if self._writing or self._settings.has_found_its_start:
            return False
        if self._settings.was_saved_earlier() and not self._standing.is_followed:
            return True
        return self._has_more_to_come()

    def _has_more_to_come(self) -> bool:
        """Whether the ledger has been told of a later point of the story than this."""
        if self._latest > self._told_at or not self._told_last:
            return False
        # After an edit, the message that was recorded last can be anywhere.
        return not runs.contains(self._seen, self._told_last) or (
            self._standing.is_followed and bool(runs.difference(self._told_live, self._seen))
        )

    def _is_older_copy(self) -> bool:
        if not self._latest:
            self._names.check(_STRAY)
        if self._strays and not self._latest:
            return False  # without times, what is new must be taken for later
        if (is_earlier := self._settings.was_saved_earlier()) is not None:
            return is_earlier
        loses_a_tie = self._standing.is_overruled or self._changes.has_any_shrunk()
        unseen = runs.difference(self._told.live, self._seen)
        differs = (
            self._changes.pending
            or self._live != self._told.live
            or self._told.compaction != self._compaction
        )
        return bool(unseen or (differs and self._latest < self._told_at + loses_a_tie))

    def _is_elsewhere(self, place: Place, before: Place) -> bool:
        """Whether it would not come back just ahead of `before`, or without that at the end."""
        if runs.contains(self._live, place) or (before and not runs.contains(self._live, before)):
            return False
        order = self._work.session.order
        following = order.arrange(self._live, order.rank(place))
        return (following[0][0] if following else NO_PLACE) != before

    def _write(self, title: Digest | None = None) -> None:
        """Brings the ledger to this moment of the story."""
        work = self._work
        if not self._writing:
            self._writing = True
            self._start_writing(title)
        self._write_burst()
        if title:
            work.run(configure(work.session, title=title))
        self.requests.write_if_counted()
        if self._live != self._told.live:
            gone = runs.difference(self._told.live, self._live)
            move(work, gone, runs.difference(self._live, self._told.live), self._cause)
            self._told.live, self._cause = self._live, "rewound"
        if self._changes.pending:
            for message in self._changes.write():
                self._told.tokens.note(message)
        told = self._told.compaction
        if (told and told.id) != (self._compaction and self._compaction.id):
            work.run(imports.show_only(work.session, self._compaction))
            self._told.compaction = self._compaction

    def _start_writing(self, title: Digest | None) -> None:
        work = self._work
        if not work.session.version:
            title, system = (
                title or work.keep_text(self._settings.title),
                work.keep_text(self._settings.system),
            )
            self._settings.write(title=title, system=system)
        present = self._strays.present()
        has_parted = bool(runs.difference(self._told.live, self._seen))
        has_prompt = any(self._strays[handle].is_prompt for handle in present)
        if has_parted or has_prompt or self._has_new_strays():
            self._names.check(_STRAY)
            self._record_strays(present)

    def _keep_typed_words(self) -> None:
        """An older file may have turns that the later one has rewound. Search must find them."""
        self._names.check(_STRAY)
        if any(stray.is_prompt for stray in self._strays.values()):
            recorded = sorted(self._strays)
            self._record_strays(recorded)
            move(self._work, self._runs_of(recorded), (), "rewound")

    def _record_strays(self, handles: list[Handle]) -> None:
        work, now = self._work, self._work.at
        for handle, before in self._strays.placed(handles, self._place_of, work.session.order):
            self.can_be_taken_up = False  # every position so far lacks it
            parsed, key, work.at, _ = self._strays.pop(handle)
            self._record(handle, parsed, key, before)
        work.at = now
