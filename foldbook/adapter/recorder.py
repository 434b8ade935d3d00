"""Records a history and folds it to the budget, ahead of each call to the model."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

from foldbook import (
    AsyncLedger,
    AsyncSession,
    InvalidInput,
    Ledger,
    Session,
    StorageError,
    UnknownSession,
    View,
)
from foldbook.adapter.calls import Call, Turn
from foldbook.adapter.estimates import media_tokens, tokens_of, uncounted
from foldbook.adapter.summaries import Asking, BadSummaryError
from foldbook.aio import Summarize

_log = logging.getLogger(__package__)

_REMEMBERED_SESSIONS = 256  # any other is opened again
_MARGIN = 0.03  # of a budget, since no provider has counted the newest messages yet
_LONGEST_PAUSE = 8  # calls without a fold, when the summariser has been of no use again and again
_STILL_OVER = (
    "A request of session %r has about %d tokens, which is over its budget of %d. The newest "
    "prompt and result, the instructions and what the session lacks are never folded, and a "
    "summary must be shorter than what it replaces."
)


@dataclass
class _Opened:
    session: Session | None = None
    settings: Mapping[str, Any] | None = None
    failures: int = 0  # folds in a row that asked for a summary to no use
    pause: int = 0  # calls still to go out before the next try
    is_warned: bool = False  # since a request last fitted


class _Fold(NamedTuple):
    room: int
    asking: Asking


class Recorder:
    """`budget` is in tokens, instructions and tools included. With none, it only records.

    The view keeps `least_share` of the budget, however much is sent beside it.
    """

    def __init__(
        self,
        ledger: Ledger | AsyncLedger,
        dialect: str,
        budget: int | None,
        summarize: Summarize | None,
        *,
        least_share: float = 0,
    ) -> None:
        if not isinstance(ledger, Ledger | AsyncLedger):
            raise InvalidInput(f"an adapter takes a Ledger or an AsyncLedger, not {ledger!r:.40}.")
        if (budget is None) != (summarize is None):
            raise InvalidInput("`budget` and `summarize` go together. Give both, or neither.")
        if budget is not None and (type(budget) is not int or budget < 1):
            raise InvalidInput(f"a budget is a number of tokens, not {budget!r:.40}.")
        self.ledger = ledger if isinstance(ledger, AsyncLedger) else AsyncLedger(ledger)
        self._dialect = dialect
        self._budget = budget
        self._summarize = summarize
        self._least_share = least_share
        self._opened = lru_cache(_REMEMBERED_SESSIONS)(lambda session_id: _Opened())

    def begin(
        self,
        session_id: str,
        history: Sequence[Any],
        *,
        system: Any = None,
        tools: Any = None,
        summary_at: int | None = None,
        settings: Mapping[str, Any] | None = None,
        summarize: Summarize | None = None,
    ) -> Call:
        """`summary_at` is for `Session.sync`, and `settings` are for `Ledger.session`.

        `summarize` is for a framework whose model has another method for blocking calls.
        """
        turn = Turn(session_id, history, system, tools, summary_at, settings or {})
        call = self._record(turn, self.ledger.blocking)
        if fold := self._fold_for(call, summarize or self._summarize):
            with self._folding(call, fold.asking):
                call.view = call.session.fold_to(fold.room, fold.asking.blocking)
            call.view = turn.sync(call.session)
        self.warn_if_over(call)
        return call

    async def abegin(
        self,
        session_id: str,
        history: Sequence[Any],
        *,
        system: Any = None,
        tools: Any = None,
        summary_at: int | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Call:
        turn = Turn(session_id, history, system, tools, summary_at, settings or {})
        call = await self.ledger.run(partial(self._record, turn))
        if await self.afold(call):
            call.view = await self.ledger.run(lambda _: turn.sync(call.session))
        self.warn_if_over(call)
        return call

    # The steps of `abegin`, for an adapter that must not sync

    def call_with(self, session: Session, view: View, tools: Any, extra: Any = None) -> Call:
        """`extra` is what is sent beside the view, its instructions and the tools."""
        if self._budget is None:
            return Call(session, view, tools, None)
        room = self._budget - int(_MARGIN * self._budget)
        beside = tokens_of(view.system, tools, extra)
        room -= uncounted(view, beside, room)
        room = max(1, int(self._least_share * self._budget), room)
        return Call(session, view, tools, room, can_fit=beside < self._budget)

    async def afold(self, call: Call) -> bool:
        """Folds the session to the call's room. If it has tried, the call needs a new view."""
        if fold := self._fold_for(call, self._summarize):
            with self._folding(call, fold.asking):
                session = AsyncSession(call.session)
                call.view = await session.fold_to(fold.room, fold.asking.awaited)
        return fold is not None

    def warn_if_over(self, call: Call, extra: Any = None) -> None:
        """Once, until a request has fitted again."""
        if self._budget is None:
            return
        view, opened = call.view, self._opened(call.session.id)
        tokens = view.context_tokens
        if extra or call.is_over_budget:
            tokens += uncounted(view, tokens_of(view.system, call.tools, extra), self._budget)
        if tokens > self._budget and view.context_tokens == view.tokens:
            tokens -= media_tokens(view)  # a guess that no count has borne out
        if tokens <= self._budget:
            opened.is_warned, opened.failures, opened.pause = False, 0, 0
        elif not opened.is_warned:
            opened.is_warned = True
            _log.warning(_STILL_OVER, call.session.id, tokens, self._budget)

    def fits(self, *parts: object) -> bool:
        """Whether a request that is made of `parts` is within the budget."""
        return self._budget is None or tokens_of(*parts) <= self._budget

    def _fold_for(self, call: Call, summarize: Summarize | None) -> _Fold | None:
        """None if the call fits, or if the summariser is having a rest."""
        if not (call.room and call.is_over_budget and summarize):
            return None
        opened = self._opened(call.session.id)
        is_paused, opened.pause = opened.pause > 0, max(0, opened.pause - 1)
        return None if is_paused else _Fold(call.room, Asking(summarize))

    @contextmanager
    def _folding(self, call: Call, asking: Asking) -> Iterator[None]:
        """The run goes on, whatever the summariser does. One that keeps failing is given a rest."""
        opened, before = self._opened(call.session.id), call.view.tokens
        try:
            yield
        except StorageError:
            raise
        except Exception as error:  # its message may quote the conversation, so only its type
            is_ours = isinstance(error, BadSummaryError)
            fault = str(error) if is_ours else f"raised {type(error).__name__}"
            message = "The summarizer %s, so session %r stays over its budget for now."
            _log.warning(message, fault, call.session.id)
            opened.is_warned = True
        if call.view.tokens < before and call.can_fit:
            opened.failures = 0
        elif asking.was_asked:
            opened.pause = min(2**opened.failures - 1, _LONGEST_PAUSE)
            opened.failures += 1

    def _record(self, turn: Turn, ledger: Ledger) -> Call:
        opened = self._opened(turn.session_id)
        if (session := opened.session) and opened.settings == turn.settings:
            with suppress(UnknownSession):  # it has been removed, and starts again
                return self.call_with(session, turn.sync(session), turn.tools)
        session = ledger.session(turn.session_id, dialect=self._dialect, **turn.settings)
        opened.session, opened.settings = session, turn.settings
        return self.call_with(session, turn.sync(session), turn.tools)
