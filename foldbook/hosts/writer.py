"""Turns what happened in a transcript into events, adding only what the ledger does not have.

An importer always tells the whole story from the start. While it names only messages that are
already recorded, the writer just follows along. From the first new one, it writes.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable

from foldbook.domain import imports
from foldbook.domain.blocks import build
from foldbook.domain.errors import InvalidInput, LimitExceeded
from foldbook.domain.events import Stamped
from foldbook.domain.ids import NO_PLACE, NO_REF, Place
from foldbook.domain.messages import Placement
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.settings import configure
from foldbook.domain.values import Block, Message, RetireCause, owner_of
from foldbook.formats import dialects
from foldbook.formats.body import Body
from foldbook.formats.dialects import Json
from foldbook.formats.message import ParsedMessage, as_summary, read_at
from foldbook.formats.scrubbing import still_redacted
from foldbook.hosts.sources import ImportLog, Source, begin, move
from foldbook.store.unit_of_work import UnitOfWork

CLEARED = "[tool result cleared]"  # stands in for each host's own wording


class Writer:
    """Messages are named by their place, which `say` returns, and compactions by their Block."""

    def __init__(self, work: UnitOfWork, notes: ImportLog, source: str, dialect: str) -> None:
        self.notes = notes
        self.line: int | None = None
        self.title: str | None = None
        self.profile: dict[str, object] = {"source": source, "dialect": dialect}
        self.live: Runs = ()
        self.compaction: Block | None = None
        self._work = work
        self._dialect = dialects.named(dialect)
        self._system: str | None = None
        self._cause: RetireCause = "rewound"
        self._twins: Counter[str] = Counter()
        self._changed: dict[
            Place, tuple[ParsedMessage | None, bool]
        ] = {}  # None: back to the original

        self._places: dict[str | None, Place] = {}
        self._told_at = 0
        session, told = work.session, begin(work, source, self._note)
        self._told_live = told.live
        self._told = next((b for b in told.blocks.values() if b.origin is None), None)
        self._blocks = {r.block.host_id: r.block for r in session.index.blocks()}
        self._seen: Runs = ()
        self._writing = False
        self._latest = 0

    def at(self, time: int | None, line: int | None = None) -> None:
        """Begins the next moment of the story."""
        if self._writing:
            self._write()
        self._work.spill()
        self._work.at, self.line = time or self._work.at, line
        self._latest = max(self._latest, time or 0)

    def system(self, text: object) -> None:
        self._system = text if isinstance(text, str) else None

    def say(
        self,
        message: Json,
        key: str | None = None,
        before: Place = NO_PLACE,
        *,
        is_prompt: bool = False,
    ) -> Place | None:
        """A message joins the conversation. Without a key, its words and their count name it."""
        parsed = self.read(message)
        if parsed is None:
            return None
        if key is None:
            self._twins[words := parsed.facts.fingerprint] += 1
            key = f"{words}-{self._twins[words]}"
        # Another file of the same session can have it elsewhere, and a place cannot move.
        while (place := self._places.get(key)) and not before and self._is_behind(place):
            key += "+"
        if place:
            self._seen = runs.union(self._seen, ((place, place),))
            self._change(place, parsed, grown=True)
            self.bring_back([place])
            return place
        if is_prompt and not self.title and not self._work.session.profile.title:
            # The title is the first prompt itself. A shortened copy would escape a redaction.
            self.profile["title"] = parsed.body.digest
        self._write()
        if "title" in self.profile:
            self._work.run(configure(self._work.session, title=self.profile.pop("title")))
        facts = self._work.keep_message(parsed)._replace(host_id=key)
        (recorded,) = self._work.run(imports.add(self._work.session, [Placement(facts, before)]))
        place = self._places[key] = recorded.place
        self.live = self._told_live = runs.union(self.live, ((place, place),))
        return place

    def unsent(self, message: Json, key: str | None = None) -> None:
        """A message that is in the file, but that the host leaves out of its requests."""
        if place := self.say(message, key):
            self.drop([place], "removed")

    def rewrite(self, place: Place, message: Json) -> None:
        """The host changes a message where it stands."""
        if parsed := self.read(message):
            self._change(place, parsed, grown=False)

    def reset(self, place: Place) -> None:
        """The host has the message as it first was."""
        self._changed.pop(place, None)
        if place in self._work.session.current_message_at:
            self._changed[place] = (None, False)

    def drop(self, places: Iterable[Place], cause: RetireCause = "rewound") -> None:
        self.live, self._cause = runs.difference(self.live, runs.of(places)), cause

    def bring_back(self, places: Iterable[Place]) -> None:
        self.live = runs.union(self.live, runs.of(places))

    def compact(
        self, summary: Json | None, keep: Collection[Place], after: Place | None = None
    ) -> Block:
        """A summary replaces all but `keep`. It stands after that place, or else first."""
        work, previous = self._work, self.compaction
        parsed = self.read(summary) if summary else None
        covers = runs.difference(self.live, runs.of(keep))
        # Named by what it is, since files have no id for it that another copy would share.
        key = Body.of([covers, parsed and parsed.body.digest, previous and previous.id]).digest
        if key not in self._blocks:
            self._write()
            if parsed:
                work.keep_message(parsed)
            first = work.session.order.arrange(covers)[0][0] if covers else NO_PLACE
            self._told = self._blocks[key] = build.imported(
                work.session,
                covers,
                host_id=key,
                tier=build.tier_above([previous] if previous else []),
                summary=as_summary(parsed) if parsed else None,
                anchor=first if after is None else after,
                children=tuple(block.id for block in imports.active_blocks(work.session)),
            )
            work.run(imports.commit(work.session, self._told))
        self.compaction = self._blocks[key]
        return self.compaction

    def visible(self) -> list[Message]:
        """The messages that the model now sees, each as it was first said."""
        session = self._work.session
        places = runs.difference(self.live, self.compaction.covers if self.compaction else ())
        return session.first_messages_at(runs.numbers(session.order.arrange(places)))

    def body(self, place: Place) -> Json:
        """The message at `place`, at this moment of the story."""
        session = self._work.session
        parsed, _ = self._changed.get(place, (None, False))
        number = place if place in self._changed else session.message_at(place).number
        (stored,) = self._work.opened.content.bodies_of([session.message(number)])
        message: Json = (parsed.body if parsed else stored).value()
        return message

    def read(self, message: Json) -> ParsedMessage | None:
        try:
            return read_at(
                f"line {self.line}" if self.line else "a message", message, self._dialect
            )
        except LimitExceeded:
            raise
        except InvalidInput as error:
            self.notes.skip(self.line, str(error).partition(": ")[2].rstrip("."))
            return None

    def finish(self) -> str | None:
        if not self._writing and self._is_older_copy():
            return "the ledger already has a later state of this session"
        self._write()
        self._work.run(
            configure(self._work.session, title=self._work.keep_text(self.title), **self.profile)
        )
        return None

    def _is_older_copy(self) -> bool:
        session = self._work.session
        saved, known = self.profile.get("source_saved"), session.profile.source_saved
        if isinstance(saved, int) and known and saved != known:
            return saved < known
        grown = {place: parsed for place, (parsed, grew) in self._changed.items() if grew}
        stored = self._work.opened.content.bodies_of(map(session.message_at, grown))
        shrunk = any(
            not parsed or len(parsed.body.raw) < len(body.raw)
            for parsed, body in zip(grown.values(), stored, strict=True)
        )
        unseen = runs.difference(self._told_live, self._seen)
        differs = self._changed or self.live != self._told_live or self._told != self.compaction
        return bool(unseen or (differs and self._latest < self._told_at + shrunk))

    def _note(self, stamped: Stamped) -> None:
        self._told_at = max(self._told_at, stamped.at)
        for message in getattr(stamped.event, "messages", ()):
            self._places.setdefault(message.host_id, message.place)

    def _is_behind(self, place: Place) -> bool:
        order = self._work.session.order
        return not runs.contains(self.live, place) and bool(
            order.arrange(self.live, order.rank(place))
        )

    def _change(self, place: Place, parsed: ParsedMessage, *, grown: bool) -> None:
        opened, session = self._work.opened, self._work.session

        def shown(form: Message) -> str:
            return session.shown_body(owner_of(form), form.body or "")

        forms = [session.message_at(place), session.message(place)]
        if grown and all(form.body != parsed.body.digest for form in forms):
            for body in opened.content.bodies_of(
                form for form in forms if shown(form) != form.body
            ):
                parsed = self.read(still_redacted(parsed.body.value(), body.value())) or parsed
        holder, original = (parsed.body.digest in (form.body, shown(form)) for form in forms)
        if holder:
            self._changed.pop(place, None)
        else:
            self._changed[place] = (None if original else parsed, grown)

    def _write(self) -> None:
        """Brings the ledger to this moment of the story."""
        work = self._work
        if not self._writing:
            self._writing = True
            if not work.session.version:
                title, system = work.keep_text(self.title), work.keep_text(self._system)
                work.run(
                    configure(work.session, **{"title": title, "system": system} | self.profile)
                )
        if self.live != self._told_live:
            gone = runs.difference(self._told_live, self.live)
            move(work, gone, runs.difference(self.live, self._told_live), self._cause)
            self._told_live, self._cause = self.live, "rewound"
        if self._changed:
            self._write_replacements()
            self._changed = {}
        if (self._told and self._told.id) != (self.compaction and self.compaction.id):
            work.run(imports.show_only(work.session, self.compaction))
            self._told = self.compaction

    def _write_replacements(self) -> None:
        """A message that only grew keeps its ref."""
        work, session = self._work, self._work.session
        unchanged = [place for place, (parsed, _) in self._changed.items() if parsed is None]
        work.run(imports.put_back_first_messages(unchanged))
        placements = []
        for place, (parsed, grown) in self._changed.items():
            if parsed:
                old = session.message_at(place)
                facts = work.keep_message(parsed)._replace(host_id=old.host_id)
                placements.append(
                    Placement(facts, replaces=place, ref=old.ref if grown else NO_REF)
                )
        work.run(imports.add(session, placements))


def transcript(
    notes: ImportLog, session_id: str, source: str, dialect: str, play: Callable[[Writer], None]
) -> Source:
    def tell(work: UnitOfWork) -> str | None:
        writer = Writer(work, notes, source, dialect)
        play(writer)
        return writer.finish()

    return Source(session_id, source, tell)
