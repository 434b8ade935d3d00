"""Lines a saved session's messages up against the ledger's, and gives the new ones their refs."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import count

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.values import MessageFacts
from foldbook.formats import dialects
from foldbook.formats.fingerprint import fingerprint
from foldbook.formats.message import ParsedMessage, read_at
from foldbook.hosts.billion_context.saved import SOURCE, SUMMARY_ROW, SavedSession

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
    ref: int = 0
    place: int = 0  # once it is in the ledger
    protected: bool = False

    @cached_property
    def facts(self) -> MessageFacts:
        if self.parsed is None:
            return MessageFacts("unknown", 0, "", None, host_id=self.id)
        message = self.parsed.body.value()
        words = fingerprint({key: message.get(key) for key in _IDENTITY})
        return self.parsed.facts._replace(fingerprint=words, host_id=self.id)


def match(session: SessionAggregate, saved: SavedSession) -> list[SourceMessage]:
    """Every message and every bare ref of the source, in reading order."""
    dialect = dialects.named(SOURCE)
    rows = [message for message in saved.messages if not message.id.startswith(SUMMARY_ROW)]
    entries = [
        SourceMessage(
            row.id, read_at(f"message {row.id}", row.body, dialect), row.at, row.retired_at
        )
        for row in rows
    ]
    known = session.all_messages()
    stored = [message for message in known if message.body]
    places = dict(zip(_numbered((m.host_id, m.fingerprint) for m in stored), stored, strict=True))
    for entry, key in zip(
        entries, _numbered((s.id, s.facts.fingerprint) for s in entries), strict=True
    ):
        entry.protected = saved.refs.get(entry.id) == "BLOCKED"
        if key in places:
            entry.place, entry.ref = places[key].place, places[key].ref

    taken = {message.ref for message in stored}
    # Rows can share an id, and so a ref. The latest live one has the best claim to it.
    claims = sorted(zip(entries, rows, strict=True), key=lambda pair: pair[0].retired_at is None)
    for wish in (lambda row: saved.refs.get(row.id), lambda row: row.ref):
        for entry, row in reversed(claims):
            if not entry.ref and (ref := ref_number(wish(row))) and ref not in taken:
                entry.ref = ref
                taken.add(ref)

    # What the source has let go of, an earlier import may have kept.
    present = {entry.id for entry in entries}
    earlier = {message.host_id: message for message in known}
    bare = []
    for raw_id, spelled in saved.refs.items():
        if raw_id not in present and not raw_id.startswith(SUMMARY_ROW):
            old, ref = earlier.get(raw_id), ref_number(spelled)
            free = 0 if ref in taken else ref
            bare.append(
                SourceMessage(
                    raw_id, None, ref=old.ref if old else free, place=old.place if old else 0
                )
            )
            taken.add(ref)
    lined = _merged(entries, sorted(bare, key=lambda entry: entry.ref or _SPARE_REFS))
    spare = count(max(_SPARE_REFS, session.last_ref + 1))
    for entry in lined:
        entry.ref = entry.ref or next(spare)
    return lined


def ref_number(spelled: str | None) -> int:
    match = re.fullmatch(r"m([0-9]{1,7})", spelled or "")
    return int(match[1]) if match else 0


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
