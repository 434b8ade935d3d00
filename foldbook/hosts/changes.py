"""The recorded messages that a story has in another form than the ledger."""

from typing import NamedTuple

from foldbook.domain import imports
from foldbook.domain.ids import NO_REF, Place
from foldbook.domain.messages import Placement
from foldbook.domain.values import Message, owner_of
from foldbook.formats.message import ParsedMessage
from foldbook.formats.scrubbing import still_redacted
from foldbook.formats.tokens import TokenCounter
from foldbook.hosts.reader import Reader
from foldbook.hosts.told import Told
from foldbook.store.unit_of_work import UnitOfWork


class Change(NamedTuple):
    parsed: ParsedMessage | None  # None: back to the original
    has_grown: bool  # rather than been rewritten, so it keeps its ref


class Changes:
    def __init__(self, work: UnitOfWork, reader: Reader, counter: TokenCounter | None) -> None:
        self.pending: dict[Place, Change] = {}
        self._late_output: dict[Place, tuple[str, ParsedMessage]] = {}  # each with a key
        self._work = work
        self._reader = reader
        self._counter = counter

    def note(self, place: Place, parsed: ParsedMessage, *, has_grown: bool) -> None:
        """The story now has this at that place, which may be what the ledger has."""
        content, session = self._work.opened.content, self._work.session

        def shown(form: Message) -> str:
            return session.shown_body(owner_of(form), form.body or "")

        forms = [session.message_at(place), session.message(place)]
        if has_grown and all(form.body != parsed.body.digest for form in forms):
            for body in content.bodies_of(form for form in forms if shown(form) != form.body):
                clean = still_redacted(parsed.body.value(), body.value())
                parsed = self._reader.read(clean, parsed.facts.injected) or parsed
        is_current, is_original = (parsed.body.digest in (form.body, shown(form)) for form in forms)
        if is_current:
            self.pending.pop(place, None)
        else:
            self.pending[place] = Change(None if is_original else parsed, has_grown)

    def keep_if_cut(self, place: Place, short: ParsedMessage, told: Told) -> None:
        """The story is about to shorten a message, which the ledger may never have had whole.

        That is so if the file with a tool's whole output has come after the transcript.
        """
        whole, has_grown = self.pending.get(place, (None, False))
        if whole and has_grown and len(whole.body.raw) > len(short.body.raw):
            # A redaction changes the digest that is stored, so a key tells that it has been.
            key = f"{place} in {len(whole.body.raw)} bytes"
            if whole.body.digest not in told.bodies and key not in told.places:
                self._late_output[place] = key, whole

    def write_late_output(self) -> None:
        work = self._work
        for place, (key, whole) in self._late_output.items():
            facts = work.keep_message(whole, self._counter)._replace(host_id=key)
            work.run(imports.add_unsent_form(work.session, place, facts))

    def put_back(self, place: Place) -> None:
        self.pending.pop(place, None)
        if place in self._work.session.current_message_at:
            self.pending[place] = Change(None, has_grown=False)

    def has_any_shrunk(self) -> bool:
        """Whether a message that can only grow is shorter in the story."""
        grown = {place: parsed for place, (parsed, has_grown) in self.pending.items() if has_grown}
        stored = self._work.opened.content.bodies_of(map(self._work.session.message_at, grown))
        return any(
            not parsed or len(parsed.body.raw) < len(body.raw)
            for parsed, body in zip(grown.values(), stored, strict=True)
        )

    def write(self) -> list[Message]:
        """Gives the messages that now stand in those places."""
        work, session, pending = self._work, self._work.session, self.pending
        self.pending = {}
        unchanged = [place for place, (parsed, _) in pending.items() if parsed is None]
        work.run(imports.put_back_first_messages(unchanged))
        placements = []
        for place, (parsed, has_grown) in pending.items():
            if parsed:
                old = session.message_at(place)
                facts = work.keep_message(parsed, self._counter)._replace(host_id=old.host_id)
                ref = old.ref if has_grown else NO_REF
                placements.append(Placement(facts, replaces=place, ref=ref))
        work.run(imports.add(session, placements))
        return list(map(session.message_at, pending))
