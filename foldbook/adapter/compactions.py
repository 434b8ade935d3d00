"""Notices a framework's own compaction, where nothing marks its summary."""

from collections.abc import Callable, Sequence
from typing import Any


def summary_in(
    before: Sequence[Any], after: Sequence[Any], speaker: Callable[[Any], str]
) -> int | None:
    """Where a summary stands, if the framework has compacted `before` into `after` within a run.

    That is a new message of the user's where the oldest ones were, a reply among them.
    """
    pairs = enumerate(zip(before, after, strict=False))
    at = next((n for n, (old, new) in pairs if old != new or speaker(old) == "assistant"), None)
    if at is None or speaker(after[at]) != "user" or after[at] in before:
        return None
    oldest_reply = next((message for message in before if speaker(message) == "assistant"), None)
    return at if oldest_reply and oldest_reply not in after else None
