"""Matches a saved session's messages with the ledger's, and gives the new ones their refs."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import count

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.ids import NO_PLACE, NO_REF, Place, Ref
from foldbook.domain.values import Message, MessageFacts
from foldbook.formats import dialects
from foldbook.formats.fingerprint import fingerprint
from foldbook.formats.message import ParsedMessage, read_at
from foldbook.hosts.billion_context import SOURCE
from foldbook.hosts.billion_context.saved import SUMMARY_ROW, SavedMessage, SavedSession

# A protected message has no ref in bili. It gets one above any that bili could issue later.
_SPARE_REFS = 10_000_000
_IDENTITY = ("role", "contentType", "text", "toolCallId")  # the rest changes from save to save


@dataclass
class SourceMessage:
    """A message of the source. It has no parsed if the source kept only its id."""

    id: str
    parsed: ParsedMessage | None
    at: int | None = None
    retired_at: int | None = None
    ref: Ref = NO_REF
    place: Place = NO_PLACE  # once it is in the ledger
    protected: bool = False
    facts: MessageFacts = field(init=False)

    def __post_init__(self) -> None:
        if self.parsed is None:
            self.facts = MessageFacts("unknown", 0, "", None, host_id=self.id)
        else:
            message = self.parsed.body.value()
            identity = fingerprint({key: message.get(key) for key in _IDENTITY})
            self.facts = self.parsed.facts._replace(fingerprint=identity, host_id=self.id)


def match(session: SessionAggregate, saved: SavedSession) -> list[SourceMessage]:
    """Every message and every bare ref of the source, in reading order."""
    dialect = dialects.named(SOURCE)
    rows = [message for message in saved.messages if not message.id.startswith(SUMMARY_ROW)]
    entries = [
        SourceMessage(
            row.id,
            read_at(f"message {row.id}", row.body, dialect),
            row.at,
            row.retired_at,
            protected=saved.refs.get(row.id) == "BLOCKED",
        )
        for row in rows
    ]
    known = session.all_messages()
    stored = [message for message in known if message.body]
    _find_in_ledger(entries, stored)
    taken = {message.ref for message in stored}
    _give_source_refs(entries, rows, saved, taken)
    bare = _bare_refs(entries, known, saved, taken)
    in_order = _merged(entries, sorted(bare, key=lambda entry: entry.ref or _SPARE_REFS))
    spare_refs = count(max(_SPARE_REFS, session.last_ref + 1))
    for entry in in_order:
        entry.ref = entry.ref or Ref(next(spare_refs))
    return in_order


def ref_number(spelled: str | None) -> Ref:
    found = re.fullmatch(r"m([0-9]{1,7})", spelled or "")
    return Ref(int(found[1])) if found else NO_REF


def _find_in_ledger(entries: list[SourceMessage], stored: list[Message]) -> None:
    """Rows can be equal, so the second such row is the second such message."""
    by_key = dict(zip(_numbered((m.host_id, m.fingerprint) for m in stored), stored, strict=True))
    keys = _numbered((entry.id, entry.facts.fingerprint) for entry in entries)
    for entry, key in zip(entries, keys, strict=True):
        if message := by_key.get(key):
            entry.place, entry.ref = message.place, message.ref


def _give_source_refs(
    entries: list[SourceMessage], rows: list[SavedMessage], saved: SavedSession, taken: set[Ref]
) -> None:
    """Rows can share an id, and so a ref. The latest live one gets it."""
    pairs = sorted(zip(entries, rows, strict=True), key=lambda pair: pair[0].retired_at is None)
    from_the_map = [(entry, saved.refs.get(row.id)) for entry, row in reversed(pairs)]
    from_the_row = [(entry, row.ref) for entry, row in reversed(pairs)]
    for entry, spelled in from_the_map + from_the_row:
        if not entry.ref and (ref := ref_number(spelled)) and ref not in taken:
            entry.ref = ref
            taken.add(ref)


def _bare_refs(
    entries: list[SourceMessage], known: list[Message], saved: SavedSession, taken: set[Ref]
) -> list[SourceMessage]:
    """Refs whose message the source has let go of. An earlier import may have kept it."""
    present = {entry.id for entry in entries}
    earlier = {message.host_id: message for message in known}
    bare = []
    for raw_id, spelled in saved.refs.items():
        if raw_id in present or raw_id.startswith(SUMMARY_ROW):
            continue
        ref = ref_number(spelled)
        if message := earlier.get(raw_id):
            bare.append(SourceMessage(raw_id, None, ref=message.ref, place=message.place))
        else:
            bare.append(SourceMessage(raw_id, None, ref=NO_REF if ref in taken else ref))
        taken.add(ref)
    return bare


def _merged(entries: list[SourceMessage], bare: list[SourceMessage]) -> list[SourceMessage]:
    """Puts each bare ref ahead of the first message with a higher one."""
    lined: list[SourceMessage] = []
    waiting = bare[::-1]
    for entry in entries:
        while waiting and 0 < waiting[-1].ref < entry.ref < _SPARE_REFS:
            lined.append(waiting.pop())
        lined.append(entry)
    return lined + waiting[::-1]


def _numbered(keys: Iterable[Hashable]) -> list[tuple[Hashable, int]]:
    seen: Counter[Hashable] = Counter()
    numbered = []
    for key in keys:
        seen[key] += 1
        numbered.append((key, seen[key]))
    return numbered
