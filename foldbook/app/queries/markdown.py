"""A conversation as Markdown."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from foldbook.app.context import SessionContext
from foldbook.domain.blocks import host_compactions
from foldbook.domain.positions import runs
from foldbook.domain.refs import name_of
from foldbook.domain.values import Item, speaker
from foldbook.store.open_session import OpenSession

_ITEMS_PER_READ = 512
_BACKTICKS = re.compile("```+")


def transcript(context: SessionContext, *, full: bool) -> Iterator[str]:
    def outline(opened: OpenSession) -> tuple[str, Sequence[Item]]:
        session, session_id = opened.session, context.id
        heading = f"# {_escaped(opened.content.title or session_id)}\n\n"
        heading += f"Session {_escaped(session_id)}, version {session.version}, "
        if not full:
            return f"{heading}as the model sees it.\n", opened.live_view.items
        # A summary stays where the ledger has no originals to show instead.
        lone = [block for block in session.shown_blocks if not block.hides and block.summary]
        places = session.live
        for block in host_compactions.active(session).values():
            places = runs.union(places, block.covers)
        return f"{heading}with nothing folded.\n", session.items(places, lone)

    heading, items = context.query(outline)
    yield heading
    for start in range(0, len(items), _ITEMS_PER_READ):
        batch = items[start : start + _ITEMS_PER_READ]
        yield context.query(partial(_sections, batch))


def _sections(items: Sequence[Item], opened: OpenSession) -> str:
    sections = []
    for item, text in zip(items, opened.content.texts_of(items), strict=True):
        # Fenced, so that nothing in a conversation is read as markup or loads an image.
        fence = "`" * (1 + max(map(len, _BACKTICKS.findall(text)), default=2))
        sections.append(
            f"\n## {_escaped(f'{name_of(item)} {speaker(item)}')}\n\n{fence}text\n{text}\n{fence}\n"
        )
    return "".join(sections)


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>&#!|~])", r"\\\1", " ".join(text.split()))
