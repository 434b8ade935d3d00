"""Codex asks the model for a summary, so the same words are recorded as a reply too."""

from collections.abc import Iterable

from foldbook.domain.values import Block
from foldbook.store.open_session import OpenSession


def texts_for(opened: OpenSession, blocks: Iterable[Block]) -> set[str]:
    """What those replies say: each summary, without the line that Codex puts ahead of it."""
    if opened.session.profile.source != "codex":
        return set()
    return {text.partition("\n")[2].strip() for text in opened.content.texts_of(blocks)} - {""}
