"""The hooks that record a run and fold its requests."""

from collections import OrderedDict
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_ai import AgentRunResult, FunctionToolset, RunContext, Tool
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityOrdering,
    WrapModelRequestHandler,
    WrapRunHandler,
)
from pydantic_ai.direct import model_request
from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestContext

from foldbook import AsyncLedger, Excerpt, InvalidInput, Ledger
from foldbook.adapter import Call, RecallTool, Recorder, Summarize, recall_tools, summary_prompt
from foldbook.pydantic_ai.history import DIALECT, History
from foldbook.pydantic_ai.runs import Run

_HISTORIES_KEPT = 32  # between runs, so that a conversation's next run converts only its news


class FoldbookCapability(AbstractCapability[Any]):
    """Records each conversation as a session, and keeps every request within `budget` tokens.

    `summarize` is a model, a model's name, or a function, sync or async, that is given the
    messages to fold. With neither it nor `budget`, this only records.
    """

    def __init__(
        self,
        ledger: Ledger | AsyncLedger,
        *,
        budget: int | None = None,
        summarize: Summarize | Model | str | None = None,
    ) -> None:
        if isinstance(summarize, Model | str):
            summarize = partial(_summary_by, summarize)
        if summarize is not None and not callable(summarize):
            raise InvalidInput(f"`summarize` is a model or a function, not {summarize!r:.40}.")
        self._recorder = Recorder(ledger, DIALECT, budget, summarize)
        self._folds = budget is not None
        self._runs: dict[tuple[str | None, str | None], Run] = {}
        self._histories: OrderedDict[str, History] = OrderedDict()
        self._toolset = FunctionToolset(list(map(self._tool, recall_tools())), id="foldbook")

    @classmethod
    def get_serialization_name(cls) -> None:
        """An agent's spec cannot hold a ledger."""

    def get_ordering(self) -> CapabilityOrdering:
        """Next to the model, to see a request as the other capabilities have left it."""
        return CapabilityOrdering(position="innermost")

    def get_toolset(self) -> FunctionToolset[Any] | None:
        return self._toolset if self._folds else None

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        run = await self._start(ctx)
        try:
            result = await handler()
        except BaseException:
            await self._end(ctx, run, run.messages)
            raise
        await self._end(ctx, run, result.all_messages())
        return result

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        run, messages = self._runs[_key(ctx)], request_context.messages
        run.messages, run.before_the_call = ctx.messages, list(ctx.messages)
        if run.task and _has_a_prompt(messages[-1]):
            await self._recorder.ledger.run(run.pin_task)
        is_first = run.call is None
        summary_at = run.update(messages)
        run.call = call = await self._begin(ctx, run, request_context, summary_at)
        history, shown = run.history, call.shown()
        if not self._folds:
            if shown != history.recorded:  # someone may have folded by hand
                call.sends(history.recorded)
            return request_context
        if is_first:
            prompts = (
                entry.ref for entry in reversed(call.view.entries) if entry.speaker == "user"
            )
            run.task = next(prompts, None)
        if history.restate(shown):
            call.sends(shown)
        return replace(request_context, messages=history.objects_for(shown))

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        run = self._runs[_key(ctx)]
        if run.call:
            run.answered.append((run.call, response))
        return response

    async def wrap_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        handler: WrapModelRequestHandler,
    ) -> ModelResponse:
        run = self._runs[_key(ctx)]
        try:
            return await handler(request_context)
        finally:
            if run.answered:
                await self._recorder.ledger.run(lambda _: run.record_requests(ctx.messages))

    async def _begin(
        self, ctx: RunContext[Any], run: Run, request: ModelRequestContext, summary_at: int | None
    ) -> Call:
        tools = [
            {"name": t.name, "description": t.description, "parameters": t.parameters_json_schema}
            for t in request.model_request_parameters.tool_defs.values()
            if not t.defer_loading or ctx.is_tool_available(t.name)
        ]
        return await self._recorder.abegin(
            run.session_id,
            run.history.recorded,
            system=_instructions_of(request),
            tools=tools,
            summary_at=summary_at,
        )

    async def _start(self, ctx: RunContext[Any]) -> Run:
        location = await self._recorder.ledger.run(lambda ledger: ledger.location)
        run = self._runs[_key(ctx)] = Run(location, ctx)
        run.history = self._histories.pop(run.session_id, run.history)
        return run

    async def _end(self, ctx: RunContext[Any], run: Run, messages: list[ModelMessage]) -> None:
        try:
            await self._recorder.ledger.run(partial(run.record_end, messages))
        finally:
            self._runs.pop(_key(ctx), None)
            self._histories[run.session_id] = run.history
            if len(self._histories) > _HISTORIES_KEPT:
                self._histories.popitem(last=False)
            run.release()

    def _tool(self, tool: RecallTool) -> Tool[Any]:
        async def answer(ctx: RunContext[Any], /, **arguments: Any) -> str:
            session_id = self._runs[_key(ctx)].session_id
            return await self._recorder.ledger.run(
                lambda ledger: ledger.session(session_id).call_tool(tool.name, arguments)
            )

        return Tool.from_schema(
            answer, tool.name, tool.description, tool.parameters, takes_ctx=True
        )


async def _summary_by(model: Model | str, excerpt: Excerpt) -> str:
    """A direct request is no run, so it reaches neither the user's stream nor the ledger."""
    request = ModelRequest.user_text_prompt(summary_prompt(excerpt))
    return (await model_request(model, [request])).text or ""


def _instructions_of(request: ModelRequestContext) -> str | None:
    if (parts := request.model_request_parameters.instruction_parts) is not None:
        return InstructionPart.join(parts)
    # A model then looks at the last request and, if that only answers it, at the one before.
    requests = (m for m in reversed(request.messages) if isinstance(m, ModelRequest))
    last, before = next(requests, None), next(requests, None)
    if last and last.instructions is None and before and not _has_a_prompt(last):
        return before.instructions
    return last.instructions if last else None


def _has_a_prompt(message: ModelMessage) -> bool:
    return any(isinstance(part, UserPromptPart) for part in message.parts)


def _key(ctx: RunContext[Any]) -> tuple[str | None, str | None]:
    return ctx.conversation_id, ctx.run_id
