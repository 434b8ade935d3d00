"""The SDK's Session protocol, and the filter that keeps a run to its budget.

Messages are recorded only when the SDK saves them. The filter folds, and notes the request, which
is recorded with its usage in the same commit as the reply.
"""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from agents import (
    Agent,
    Model,
    ModelResponse,
    RunContextWrapper,
    RunHooks,
    SessionSettings,
    TResponseInputItem,
    Usage,
)
from agents.memory import coerce_session_settings, resolve_session_limit
from agents.run_config import CallModelData, ModelInputData

from foldbook import AsyncLedger, InvalidInput, Ledger, Session, View
from foldbook.adapter import Call, Recorder, Summarize
from foldbook.agents.folds import Folds, Input, Item
from foldbook.agents.models import counts_in, model_name, summarizer, tools_of
from foldbook.agents.runs import OwnRun
from foldbook.app.arguments import checked_id

T = TypeVar("T")
Wrapper = RunContextWrapper[Any] | None

_log = logging.getLogger(__name__)

_DIALECT = "openai-responses"
_LEAST_SHARE = 0.25  # of the budget, which the view keeps however much else is sent
_NO_FILTER = (
    "Session %r has a budget, but nothing is folded, because the run lacks its filter. Pass "
    "`RunConfig(call_model_input_filter=session.input_filter)`."
)

# The request whose reply the tools of this task were called by
_answered: ContextVar[object] = ContextVar("foldbook_request", default=None)


@dataclass
class _Request:
    """A call to the model whose reply the SDK has not saved yet."""

    call: Call
    agent: Agent[Any]
    held: list[Item]
    sent: list[Item] | None  # None if it is the view
    totals: Usage  # the run's, to which the SDK adds each request's
    counted_before: int

    def is_led_to_by(self, items: list[Item]) -> bool:
        """A streamed run saves its prompt only after the filter has seen it."""
        if self.sent is None:
            return False
        return all(item.get("role") != "assistant" and item in self.held for item in items)

    def record(self, usage: Usage | None = None, reply: list[Item] | None = None) -> None:
        if self.call.is_recorded:
            return
        # Failed attempts come first, with no tokens. Agents that ran as tools come later.
        since = self.totals.request_usage_entries[self.counted_before :]
        counted = usage or next((entry for entry in since if entry.input_tokens), None)
        if self.sent is not None:
            self.call.sends(self.sent)
        self.call.record(counts_in(counted), model_name(self.agent), reply)


class FoldbookSession:
    """Pass it as `session=`, and its `input_filter` as the run's `call_model_input_filter`.

    `budget` is in tokens, and `summarize` is a function or one of the SDK's models. With neither,
    it only records. All work on the ledger runs in a thread, so the event loop is never blocked.
    """

    def __init__(
        self,
        ledger: Ledger | AsyncLedger,
        session_id: str,
        session_settings: SessionSettings | dict[str, Any] | None = None,
        *,
        budget: int | None = None,
        summarize: Summarize | Model | None = None,
    ) -> None:
        self.session_id = checked_id(session_id)
        self.session_settings: SessionSettings | None = coerce_session_settings(
            {} if session_settings is None else session_settings
        )
        if not (summarize is None or callable(summarize) or isinstance(summarize, Model)):
            raise InvalidInput(f"`summarize` is a function or a Model, not {summarize!r:.40}.")
        summarize = summarizer(summarize) if isinstance(summarize, Model) else summarize
        self._recorder = Recorder(ledger, _DIALECT, budget, summarize, least_share=_LEAST_SHARE)
        self._ledger = self._recorder.ledger
        self._session: Session | None = None
        self._folds: Folds | None = None
        self._totals = Usage()
        self._own_run = OwnRun()
        self._has_met_another_run = False
        self._awaits_the_filter = budget is not None
        self._request: _Request | None = None
        self._next_view: View | None = None  # from the read or write that a model call follows
        self._saved: list[Item] | None = None  # all that has changed since the last request
        self._cleared: range | None = None  # the versions that `clear_session` made

    @property
    def session(self) -> Session:
        """The Foldbook session, to fold or to read. Its methods block."""
        if self._session is None:
            self._session = self._ledger.blocking.session(self.session_id, dialect=_DIALECT)
        return self._session

    @property
    def hooks(self) -> RunHooks[Any]:
        """Optional. They record a request as soon as it is answered, whatever happens next."""
        return _Hooks(self)

    # The Session protocol. The SDK passes `wrapper` only if all four methods take it.

    async def get_items(
        self, limit: int | None = None, *, wrapper: Wrapper = None
    ) -> list[TResponseInputItem]:
        """The view, or its last `limit` items."""
        limit = resolve_session_limit(limit, self.session_settings)

        def read(session: Session) -> list[Item]:
            self._end_request(wrapper)
            view = session.view()
            is_a_look = wrapper is None and _awaits_approval(view.messages[-1:])
            self._next_view = None if is_a_look else view
            return list(view.messages)

        self._own_run.uses_the_session(wrapper)
        items = await self._run(read)
        self._own_run.has(items)
        return items if limit is None or limit < 0 else items[max(0, len(items) - limit) :]

    async def add_items(self, items: list[TResponseInputItem], *, wrapper: Wrapper = None) -> None:
        self._own_run.uses_the_session(wrapper)
        self._own_run.has(items)
        if wrapper:
            self._warn_if_unfiltered(items)
        await self._run(lambda session: self._add(session, items, wrapper))

    async def pop_item(self, *, wrapper: Wrapper = None) -> TResponseInputItem | None:
        """Retires the last item. If it was folded, its block gives way to the originals."""
        self._next_view = self._saved = None
        item: TResponseInputItem | None = await self._run(Session.pop)
        return item

    async def clear_session(self, *, wrapper: Wrapper = None) -> None:
        def clear(session: Session) -> None:
            self._end_request(wrapper)
            before = session.version
            session.clear()
            self._next_view, self._cleared = None, range(before + 1, session.version + 1)

        await self._run(clear)

    async def _atomic_replace_items(self, items: list[TResponseInputItem]) -> bool:
        """The SDK's compaction wrapper calls this, where it would otherwise clear and add."""
        if _compaction_in(items) is None:
            return False
        await self._run(lambda session: self._compact(session, items))
        return True

    def _add(self, session: Session, items: list[Item], wrapper: Wrapper) -> None:
        cleared, self._cleared = self._cleared, None
        request = self._request
        if request and request.is_led_to_by(items):
            request.call.view = session.append(items)
            return
        is_a_compaction = not request and _compaction_in(items) is not None
        if is_a_compaction and cleared and cleared[-1] == session.version:
            self._end_request(wrapper)
            session.undo(cleared[0], reason="it was the first half of a compaction")
            self._compact(session, items)
        else:
            has_the_items = self._end_request(wrapper, reply=items)
            view = session.view() if has_the_items else session.append(items)
            self._next_view = None if _awaits_approval(items) else view
            # One event for the request and one for the items: so nobody else has written.
            if request and view.version == request.call.view.version + 2:
                self._saved = items

    def _compact(self, session: Session, items: list[Item]) -> None:
        self._end_request(None)
        self._next_view = session.sync(items, summary_at=_compaction_in(items))

    # Calls to the model

    async def input_filter(self, data: CallModelData[Any]) -> ModelInputData:
        """Folds to the budget, and gives the model the summaries in place of what is folded."""
        given, agent = data.model_data, data.agent
        _answered.set(None)
        if not self._own_run.makes(data):
            self._warn_of_another_run()
            return given
        self._awaits_the_filter = False
        latest, self._next_view = self._next_view, None
        found = latest or await self._run(Session.view)
        view, tools, shown = found, tools_of(agent), self._grown(found, given)
        if shown is None:
            view, shown = await self._run(lambda session: self._show(session, found, given))
        call = self._recorder.call_with(self.session, view, tools, shown.extra)
        if await self._recorder.afold(call):
            call.view, shown = await self._run(lambda s: self._show(s, s.view(), given))
        # A summary of more than the run holds may tell what a handoff's filter has held back.
        unfolds = shown.is_wider and self._recorder.fits(given.instructions, tools, given.input)
        sent = shown.unfolded if unfolds else shown.sent
        counted = len(self._totals.request_usage_entries)
        changed = None if shown.is_view else sent
        self._request = _Request(call, agent, given.input, changed, self._totals, counted)
        _answered.set(self._request)
        self._recorder.warn_if_over(call, shown.extra)
        return ModelInputData(list(sent), given.instructions)

    def _warn_of_another_run(self) -> None:
        # While a request is open, it is likely an agent that runs as a tool.
        if self._request is None and not self._has_met_another_run:
            self._has_met_another_run = True
            _log.warning("A run has the filter of %r, but not as `session=`.", self.session_id)

    def _warn_if_unfiltered(self, items: list[Item]) -> None:
        is_a_reply = (
            i.get("role") == "assistant" or i.get("type") == "function_call" for i in items
        )
        if self._awaits_the_filter and any(is_a_reply):
            self._awaits_the_filter = False
            _log.warning(_NO_FILTER, self.session_id)

    def _grown(self, view: View, given: ModelInputData) -> Input | None:
        """Most calls only add what was just saved, and need no change of thread."""
        saved, self._saved = self._saved, None
        if saved and self._folds and _has_instructions(view, given):
            return self._folds.grown_by(saved, given.input)
        return None

    def _show(self, session: Session, view: View, given: ModelInputData) -> tuple[View, Input]:
        self._end_request(None)
        if not _has_instructions(view, given):
            view = session.append([], system=given.instructions or "")
        self._folds = self._folds or Folds(session)
        return view, self._folds.shown_in(given.input, view)

    def _end_request(self, wrapper: Wrapper, reply: list[Item] | None = None) -> bool:
        """Whether a request was still to be recorded, and so `reply` has been recorded with it."""
        request, self._saved = self._request, None
        was_open = request is not None and not request.call.is_recorded
        if request:
            request.record(reply=reply)
            self._request = None
        if wrapper:
            self._totals = wrapper.usage
        return was_open

    def _is_speaking(self, agent: object) -> bool:
        request = self._request
        return request is not None and request is _answered.get() and request.agent is agent

    async def _run(self, work: Callable[[Session], T]) -> T:
        return await self._ledger.run(lambda _: work(self.session))


class _Hooks(RunHooks[Any]):
    def __init__(self, memory: FoldbookSession) -> None:
        self._memory = memory

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        request = self._memory._request
        if request and self._memory._is_speaking(agent):
            await self._memory._run(lambda _: request.record(response.usage))


def _has_instructions(view: View, given: ModelInputData) -> bool:
    return bool((view.system or "") == (given.instructions or ""))


def _compaction_in(items: list[Item]) -> int | None:
    return next((n for n, item in enumerate(items) if item.get("type") == "compaction"), None)


def _awaits_approval(items: list[Item]) -> bool:
    """Then it is a tool that runs next, and not the model."""
    answered = {item.get("call_id") for item in items if item.get("type") == "function_call_output"}
    return any(i.get("type") == "function_call" and i.get("call_id") not in answered for i in items)
