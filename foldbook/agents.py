"""A session for the OpenAI Agents SDK. It needs the `agents` extra."""

import asyncio

from agents import SessionSettings, TResponseInputItem

from foldbook.app.arguments import checked_id
from foldbook.ledger import Ledger
from foldbook.session import Session


class FoldbookSession:
    """The SDK's Session protocol. The agent gets the live view, and the audit keeps everything.

    All work on the ledger runs in a thread, so the event loop is never blocked.
    """

    def __init__(
        self, ledger: Ledger, session_id: str, session_settings: SessionSettings | None = None
    ) -> None:
        self.session_id = checked_id(session_id)
        self.session_settings = session_settings
        self._ledger = ledger
        self._session: Session | None = None

    @property
    def session(self) -> Session:
        """The Foldbook session, to fold or to read. Its methods block."""
        if self._session is None:
            self._session = self._ledger.session(self.session_id, dialect="openai-responses")
        return self._session

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The view, or its last `limit` items."""
        if limit is None and self.session_settings:
            limit = self.session_settings.limit
        items = await asyncio.to_thread(lambda: self.session.view().messages)
        return items if limit is None or limit < 0 else items[max(0, len(items) - limit) :]

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        await asyncio.to_thread(lambda: self.session.append(items))

    async def pop_item(self) -> TResponseInputItem | None:
        """Retires the last item. If it was folded, its block gives way to the originals."""
        item: TResponseInputItem | None = await asyncio.to_thread(lambda: self.session.pop())
        return item

    async def clear_session(self) -> None:
        await asyncio.to_thread(lambda: self.session.clear())
