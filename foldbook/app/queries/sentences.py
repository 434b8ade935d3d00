"""Each event as a sentence."""

from collections.abc import Sequence
from typing import assert_never

from foldbook.app.entries import Entry
from foldbook.domain import events
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.positions import runs
from foldbook.domain.positions.layout import hidden_by
from foldbook.domain.positions.runs import Runs
from foldbook.domain.refs import name_of, name_of_owner, spell
from foldbook.domain.values import (
    LEFT_BEHIND,
    Block,
    InactiveCause,
    Item,
    Message,
    Profile,
    RetireCause,
    speaker,
)
from foldbook.formats.summaries import without_heading
from foldbook.formats.text import opening
from foldbook.store.open_session import OpenSession

_QUOTE_LENGTH = 72
_RETIRED: dict[RetireCause, str] = {
    "edited": "Retired {}, which the host edited",
    "rewound": "Rewound past {}",
    "removed": "Retired {}, which the host removed",
    "truncated": "Retired {}, which the host cut from the start",
    "compacted": "Retired {}, which the host compacted",
    "manual": "Retired {} by hand",
}
_DEACTIVATED: dict[InactiveCause, str] = {
    "distilled": ": a higher block stands for it",
    "edited": ": the conversation changed inside it",
    "detached": ": all its messages have left the conversation",
    "manual": " by hand",
    "source": ": it is inactive in its source",
    "left-behind": ": the fork leaves it behind",
}
_BOOKKEEPING = ("system_fingerprint", "thinking_was_checked", "is_branch", "provider")


def sentence(
    opened: OpenSession, session: SessionAggregate, event: events.Event, before: Profile
) -> str:
    """`session` has just applied `event`, and `opened` is the same session today."""
    text = _plain_sentence(opened, session, event, before)
    return f"{text} (undoes version {event.undoes})" if event.undoes else text


def _plain_sentence(  # noqa: C901  # one case for each event
    opened: OpenSession, session: SessionAggregate, event: events.Event, before: Profile
) -> str:
    def at(places: Runs) -> str:
        return _listed(session.messages_at(session.order.arrange(places)))

    match event:
        case events.MessagesRecorded():
            return _recorded(opened, event.messages)
        case events.MessagesRetired():
            return _RETIRED[event.cause].format(at(event.places))
        case events.MessagesRestored():
            return f"Restored {at(runs.union(event.places, runs.of(event.current_message_at)))}"
        case events.MessagesPinned():
            return f"Pinned {at(event.places)}"
        case events.MessagesUnpinned():
            return f"Unpinned {at(event.places)}"
        case events.BlockCommitted(block=block):
            children = opened.session.children_of(block)
            beside = runs.difference(block.covers, hidden_by(children))
            return _committed(
                opened, block, [*block.children, at(beside)] if beside else [*block.children]
            )
        case events.BlockDeactivated():
            back = ", ".join(block.id for block in event.returns)
            text = f"Deactivated {event.block_id}{_DEACTIVATED[event.cause]}"
            return f"{text}; back in the view: {back}" if back else text
        case events.BlockReactivated():
            return f"Reactivated {event.block.id}" + (" by hand" if event.manual else "")
        case events.OrphansExcluded():
            return "Swept " + "; ".join(
                f"{f.block}, {f.verdict}: {f.reason}" for f in event.findings
            )
        case events.SummaryCopiesHidden():
            return "; ".join(
                f"Hid {at(p)}, a copy of swept {b}" for b, p in event.summary_copies.items()
            )
        case events.OrphansRestored():
            return f"Unswept {', '.join(event.block_ids)}"
        case events.BodiesRedacted():
            return (
                f"Redacted {len(event.digests)} stored text{'' if len(event.digests) == 1 else 's'}"
            )
        case events.ContentErased():
            names = dict.fromkeys(name_of_owner(session, owner) for owner in event.erasures)
            return f"Erased the content of {', '.join(names)}"
        case events.RequestSent():
            counted = event.usage.input_tokens
            size = f"{counted:,} tokens" if counted else f"about {event.estimate:,} tokens"
            return f"Sent request {event.n} to {event.model or 'the model'}: {size}"
        case events.ThinkingChecked():
            shown = (item for item in session.shown_items if isinstance(item, Message))
            stale = [m for m in shown if runs.contains(event.stale, m.place)]
            if stale := [
                m for m in stale if m.role == "assistant" and opened.content.without_thinking(m)
            ]:
                return f"Left the thinking of {_listed(stale)} out, as what precedes it has changed"
            return "Checked the signed thinking in view, and none is stale"
        case events.SessionForked():
            return f"Forked from {event.parent} at version {event.fork_point}"
        case events.SessionStarted(profile=profile):
            text = f"Started, imported from {profile.source}" if profile.source else "Started"
            text += f", under {profile.parent}" if profile.parent else ""
            return text if profile.complete else f"{text}; its transcript has gaps"
        case events.SessionDescribed(profile=profile):
            changed = [key for key, value in profile if value != getattr(before, key)]
            changed = [key for key in changed if key not in _BOOKKEEPING]
            if changed == ["source_saved"]:
                return "Caught up with its source"
            return f"Updated its {', '.join(changed).replace('_', ' ') or 'profile'}"
        case _:
            assert_never(event)


def _recorded(opened: OpenSession, messages: Sequence[Message]) -> str:
    stored = [message for message in messages if message.body]
    if all(message.role == LEFT_BEHIND for message in messages):
        return f"Passed over {_listed(messages)}, which the fork leaves behind"
    if not stored:
        return f"Noted {_listed(messages)}, whose text the source did not keep"
    if all(message.replaces for message in stored):
        originals = opened.session.first_messages_at(message.replaces for message in stored)
        return f"Replaced {_listed(originals)} with {_listed(stored)}: {_quote(opened, stored[0])}"
    first = next((m for m in stored if speaker(m) == "user"), None) or stored[0]
    return f"{_listed(stored)} {speaker(first)}: {_quote(opened, first)}"


def _committed(opened: OpenSession, block: Block, covered: list[str]) -> str:
    summary = _quote(opened, block) if block.summary else "its summary was not kept"
    if block.adopted:
        return f"Took in {block.id} from session {block.origin}: {summary}"
    if not block.hides or not covered:
        return f"Added {block.id}, which hides no message of this session: {summary}"
    tier = f" (tier {block.tier})" if block.tier > 1 else ""
    return f"Folded {', '.join(covered)} into {block.id}{tier}: {summary}"


def _quote(opened: OpenSession, item: Item) -> str:
    (body,) = opened.content.bodies_of([item])
    entry = Entry(item, body, opened.content.dialect, {})
    text = without_heading(entry.text) if isinstance(item, Block) else entry.preview
    return opening(text, _QUOTE_LENGTH)


def _listed(messages: Sequence[Message]) -> str:
    spans = runs.of(message.ref for message in messages)
    if len(spans) > 3:
        return f"{len(messages)} messages from {name_of(messages[0])} to {name_of(messages[-1])}"
    return ", ".join(spell(a) if a == b else f"{spell(a)}..{spell(b)}" for a, b in spans)
