"""The hooks around each call to the model, and the recall tools."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from operator import itemgetter
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ExtendedModelResponse, PrivateStateAttr
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable
from langchain_core.runnables.config import ensure_config, var_child_runnable_config
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp
from langgraph.runtime import Runtime
from langgraph.types import Command

from foldbook import AsyncLedger, Excerpt, InvalidInput, Ledger
from foldbook.adapter import (
    Call,
    RecallTool,
    Recorder,
    Summarize,
    recall_tools,
    summary_in,
    summary_prompt,
)
from foldbook.langchain.history import History
from foldbook.langchain.messages import Record, as_json
from foldbook.langchain.naming import STATE_KEY, Namer, settings_for, thread_of

_DIALECT = "langchain"
_REDACTED = "[redacted]"
_REMEMBERED_SESSIONS = 64  # any other has its messages converted again, once

Request = ModelRequest[Any]
Response = ModelResponse[Any]


class FoldbookState(AgentState[Any]):
    foldbook_session: NotRequired[Annotated[str, PrivateStateAttr]]


@dataclass
class _Converted:
    """What was last converted for a session."""

    history: History = field(default_factory=History)
    tools: list[Any] = field(default_factory=list)
    definitions: list[Any] = field(default_factory=list)
    step: int = 0  # of the graph, at the last call

    def update(self, messages: Sequence[BaseMessage]) -> tuple[History, int | None]:
        """Takes in the next request, and says where the graph's own summary is, if anywhere."""
        before, step = self.history, ensure_config()["metadata"].get("langgraph_step", 0)
        # After a reply that calls tools the run goes on, unless a new one has started from step 0.
        is_the_same_run = step > self.step and any(r.get("tool_calls") for r in before.records[-1:])
        self.history = history = before.now(messages)
        self.step = step
        if history.summary_at is None and is_the_same_run:
            replies = (record for record in history.records if record["role"] == "assistant")
            at = summary_in(before.records, history.records, itemgetter("role"))
            # A reply that is not known is that of another run under the same thread's id.
            if at is not None and all(reply in before.records for reply in replies):
                return history, at
        return history, history.summary_at

    def definitions_of(self, tools: list[Any]) -> list[Any]:
        if list(map(id, tools)) != list(map(id, self.tools)):
            defined = [t if isinstance(t, dict) else convert_to_openai_tool(t) for t in tools]
            self.tools, self.definitions = list(tools), as_json(defined)
        return self.definitions


class FoldbookMiddleware(AgentMiddleware[FoldbookState, Any, Any]):
    """Records an agent's conversation, and sends the model a view of it that fits `budget` tokens.

    `summarize` is a chat model, or a function that takes an Excerpt, sync or async. With neither,
    it only records. `recall` gives the model tools to read what it has lost, and is on with a
    budget. List this middleware last, so that it sees what the others have made of a request.
    """

    state_schema = FoldbookState

    def __init__(
        self,
        ledger: Ledger | AsyncLedger,
        *,
        budget: int | None = None,
        summarize: Runnable[Any, Any] | Summarize | None = None,
        recall: bool | None = None,
    ) -> None:
        self._summarize_blocking: Summarize | None = None
        if isinstance(summarize, Runnable):
            self._summarize_blocking = partial(_summary_by, summarize)
            summarize = partial(_awaited_summary_by, summarize)
        elif summarize is not None and not callable(summarize):
            raise InvalidInput(f"`summarize` is a chat model or a function, not {summarize!r:.40}.")
        self._recorder = Recorder(ledger, _DIALECT, budget, summarize)
        self._only_records = budget is None
        self._namer = Namer()
        self._converted = lru_cache(_REMEMBERED_SESSIONS)(lambda session_id: _Converted())
        offers_recall = budget is not None if recall is None else recall
        self.tools = list(map(self._as_tool, recall_tools())) if offers_recall else []

    def wrap_model_call(
        self, request: Request, handler: Callable[[Request], Response]
    ) -> Response | ExtendedModelResponse[Any]:
        session_id, history, options = self._read(request)
        with _out_of_the_stream():
            call = self._recorder.begin(
                session_id, history.records, summarize=self._summarize_blocking, **options
            )
        try:
            response = handler(self._to_send(request, history, call))
        except Exception as error:
            self._record(call, history, request, error)
            raise
        self._record(call, history, request, response)
        return _with_the_name_kept(session_id, request, response)

    async def awrap_model_call(
        self, request: Request, handler: Callable[[Request], Awaitable[Response]]
    ) -> Response | ExtendedModelResponse[Any]:
        session_id, history, options = self._read(request)
        with _out_of_the_stream():
            call = await self._recorder.abegin(session_id, history.records, **options)

        async def record(outcome: Response | Exception) -> None:
            await self._recorder.ledger.run(lambda _: self._record(call, history, request, outcome))

        try:
            response = await handler(self._to_send(request, history, call))
        except Exception as error:
            await record(error)
            raise
        await record(response)
        return _with_the_name_kept(session_id, request, response)

    def after_agent(self, state: FoldbookState, runtime: Runtime[Any]) -> None:
        if record := self._rest_of_the_run(state, runtime):
            record(self._recorder.ledger.blocking)

    async def aafter_agent(self, state: FoldbookState, runtime: Runtime[Any]) -> None:
        if record := self._rest_of_the_run(state, runtime):
            await self._recorder.ledger.run(record)

    def _read(self, request: Request) -> tuple[str, History, dict[str, Any]]:
        run = request.runtime.execution_info
        assert run, "a graph gives it to every node"
        session_id = self._namer.session_id(run, request.state)
        converted = self._converted(session_id)
        history, summary_at = converted.update(request.messages)
        system = request.system_message
        options = {
            "system": as_json(system.content) if system else None,
            "tools": converted.definitions_of(request.tools),
            "summary_at": summary_at,
            "settings": settings_for(run),
        }
        return session_id, history, options

    def _to_send(self, request: Request, history: History, call: Call) -> Request:
        if self._only_records:
            return request
        return request.override(messages=history.objects_for(call.shown()))

    def _record(
        self, call: Call, history: History, request: Request, outcome: Response | Exception
    ) -> None:
        """Also a request that the provider refused, which is the one somebody will want to see."""
        if isinstance(outcome, GraphBubbleUp):  # an interrupt, before anything was sent
            return
        if self._only_records and call.shown() != history.records:
            call.sends(_sent_instead_of_the_view(call, history))
        result = [] if isinstance(outcome, Exception) else outcome.result
        reply = next((message for message in result if isinstance(message, AIMessage)), None)
        news = None
        if result:
            self._converted(call.session.id).history = longer = history.followed_by(result)
            news = longer.records[-len(result) :]
        call.record(_usage_of(reply), _model_name(request, reply), news)

    def _rest_of_the_run(
        self, state: FoldbookState, runtime: Runtime[Any]
    ) -> Callable[[Ledger], object] | None:
        """A run can end with more than a reply, such as a tool's result. None if it has not."""
        run = runtime.execution_info
        assert run, "a graph gives it to every node"
        session_id = self._namer.session_id(run, state)
        converted = self._converted(session_id)
        known = converted.history
        converted.history = history = known.now(_as_last_sent(state["messages"], known))
        if history.records == known.records:
            return None
        settings, summary_at = settings_for(run), history.summary_at
        return lambda ledger: ledger.session(session_id, dialect=_DIALECT, **settings).sync(
            history.records, replace=summary_at is None, summary_at=summary_at
        )

    def _as_tool(self, tool: RecallTool) -> BaseTool:
        def recall(runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:
            assert runtime.execution_info, "a graph gives it to every node"
            session_id = self._namer.session_id(runtime.execution_info, runtime.state)
            session = self._recorder.ledger.blocking.session(session_id, dialect=_DIALECT)
            return session.call_tool(tool.name, arguments)

        return StructuredTool(
            name=tool.name, description=tool.description, args_schema=tool.parameters, func=recall
        )


def _as_last_sent(messages: Sequence[BaseMessage], known: History) -> list[BaseMessage]:
    """The state, with what other middleware changed while sending, up to the last reply."""
    last = known.messages[-1].id if known.messages else None
    for position in range(len(messages) - 1, -1, -1):
        if last and messages[position].id == last:
            return [*known.messages[:-1], *messages[position:]]
    return list(messages)


def _with_the_name_kept(
    session_id: str, request: Request, response: Response
) -> Response | ExtendedModelResponse[Any]:
    run = request.runtime.execution_info
    if session_id in (run and thread_of(run), request.state.get(STATE_KEY)):
        return response
    return ExtendedModelResponse(response, Command(update={STATE_KEY: session_id}))


def _sent_instead_of_the_view(call: Call, history: History) -> list[Record]:
    """The whole history, though the view has a fold or lacks some thinking."""
    unfolded: list[Record] = []
    for entry, record in zip(call.view.entries, call.shown(), strict=True):
        is_a_fold = entry.ref.startswith("b") and record not in history.records
        unfolded += call.session.expand(entry.ref) if is_a_fold else [record]
    # What was erased from the ledger is still in the graph's state, and must not come back.
    has_erasures = any(_REDACTED in str(r) and r not in history.records for r in unfolded)
    return unfolded if has_erasures else history.records


def _usage_of(reply: AIMessage | None) -> dict[str, Any] | None:
    if not reply or not (usage := reply.usage_metadata):
        return None
    cached = usage.get("input_token_details", {}).get("cache_read")
    return {
        "input_tokens": usage["input_tokens"],
        "output_tokens": usage["output_tokens"],
        "input_tokens_details": {"cached_tokens": cached},
    }


def _model_name(request: Request, reply: AIMessage | None) -> str | None:
    answered = reply.response_metadata.get("model_name") if reply else None
    asked = (getattr(request.model, name, None) for name in ("model_name", "model", "model_id"))
    return next((name for name in (answered, *asked) if name and isinstance(name, str)), None)


@contextmanager
def _out_of_the_stream() -> Iterator[None]:
    """A model that is called within a node inherits the run's callbacks, and so its stream."""
    token = var_child_runnable_config.set(
        ensure_config() | {"callbacks": None, "tags": [TAG_NOSTREAM]}
    )
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


def _summary_by(model: Runnable[Any, Any], excerpt: Excerpt) -> str:
    return _text_of(model.invoke(summary_prompt(excerpt)))


async def _awaited_summary_by(model: Runnable[Any, Any], excerpt: Excerpt) -> str:
    return _text_of(await model.ainvoke(summary_prompt(excerpt)))


def _text_of(answer: BaseMessage | str) -> str:
    return answer if isinstance(answer, str) else str(answer.text)
