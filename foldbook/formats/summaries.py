"""How a summary is worded in the view, and how to tell one that comes back."""

import re

_HEADING = re.compile(r"\[Summary (\S{1,80}) of earlier messages[^\n]*\]\n")
_HOST_HEADING = "[Compressed conversation section]"  # billion-context's
_SHORTEST_BARE_COPY = 40  # shorter text could be anybody's own words


def summary_text(block_id: str, summary: str, topic: str | None = None) -> str:
    about = f": {' '.join(topic.split())}" if topic else ""
    return f"[Summary {block_id} of earlier messages{about}]\n{summary}"


def summarised_block(text: str) -> str | None:
    match = text.startswith("[Summary ") and _HEADING.match(text)
    return match[1] if match and match[1].isprintable() else None


def without_heading(text: str) -> str:
    if text.startswith(_HOST_HEADING):
        return text.partition("\n")[2]
    match = _HEADING.match(text)
    return text[match.end() :] if match else text


def is_copy(text: str, summary: str) -> bool:
    """Whether a message says nothing but what `summary` does."""
    words = without_heading(text)
    telling = words != text or len(words) >= _SHORTEST_BARE_COPY
    return telling and words.split() == without_heading(summary).split()
