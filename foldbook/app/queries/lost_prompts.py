"""The person's own prompts that the model no longer has, however many compactions ago."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from foldbook.app.queries import cut_copies
from foldbook.app.queries.dropped import compactions
from foldbook.app.queries.prompts import Typed, typed_among
from foldbook.domain.positions import runs
from foldbook.domain.values import Message
from foldbook.formats.scrubbing import MARK
from foldbook.store.open_session import OpenSession

# Why a host's compaction may be inactive here. It knows nothing of a fold or a `deactivate`.
_STILL_IN_FORCE = (None, "distilled", "manual")


class Prompt(NamedTuple):
    ref: str
    text: str


def lost_prompts(opened: OpenSession, *, is_compacting: bool) -> list[Prompt]:
    """Oldest first, and each text once. What was rewound, swept or erased is not among them.

    `is_compacting` is for a compaction that is not recorded yet, which may take any prompt.
    """
    session = opened.session
    typed = list(requests_among(opened, session.messages_at(opened.ref_map.in_use)))
    standings = opened.ref_map.standings([one.message for one in typed])
    hidden = [
        record.block.covers
        for record in compactions(opened)
        if record.block.is_from_a_source and record.cause in _STILL_IN_FORCE
    ]
    present = [m for m, s in zip(typed, standings, strict=True) if s.status in ("live", "folded")]
    lost: dict[str, Prompt] = {}
    kept = set()
    for message, ref, _, text in present:
        if is_compacting or any(runs.contains(covers, message.place) for covers in hidden):
            lost.pop(text, None)  # of equal prompts, the last one counts
            lost[text] = Prompt(ref, text)
        else:
            kept.add(text)
    return [prompt for text, prompt in lost.items() if text and text not in kept]


def requests_among(opened: OpenSession, messages: Sequence[Message]) -> Iterator[Typed]:
    """What the person has asked of the agent, and so what is worth giving back to it."""
    return filter(_is_request, typed_among(opened, cut_copies.without_them(opened, messages)))


def _is_request(typed: Typed) -> bool:
    """An answer is not: its question, and most often its words, are the agent's."""
    is_erased = not typed.text.replace(MARK, "").strip()
    is_for_the_host = typed.text.split(maxsplit=1)[0] == "/compact"
    return typed.kind in ("prompt", "rejection") and not is_erased and not is_for_the_host
