"""A session, as a caller holds it. The state is in the ledger, so a handle never goes stale."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from foldbook.app.arguments import (
    When,
    as_list,
    check_count,
    check_speaker,
    check_switches,
    checked,
    checked_id,
    checked_name,
)
from foldbook.app.commands import budget, edit, fold, foreign_summaries, start
from foldbook.app.commands.record_request import record_request, with_reply
from foldbook.app.commands.turn import Turns
from foldbook.app.context import SessionContext
from foldbook.app.entries import Excerpt
from foldbook.app.findings import Context, Dropped
from foldbook.app.model_tools import tools
from foldbook.app.queries import (
    contents,
    describe,
    dropped,
    event_kinds,
    explain,
    markdown,
    requests,
    search,
    timeline,
)
from foldbook.app.queries.audit.reading import Audit
from foldbook.app.queries.audit.whole import whole
from foldbook.app.queries.resumption import Resumed
from foldbook.app.queries.versions import as_of
from foldbook.app.results import (
    BlockInfo,
    Diff,
    Explanation,
    FoldBatch,
    Folded,
    Hits,
    MessageInfo,
    Range,
    RefInfo,
    Request,
    RequestInfo,
    Step,
)
from foldbook.app.view import View
from foldbook.domain import messages, pins, refs
from foldbook.domain.blocks import lifecycle
from foldbook.domain.errors import InvalidInput
from foldbook.formats import dialects
from foldbook.formats.body import Body
from foldbook.formats.dialects import Json
from foldbook.formats.files import checked_path
from foldbook.formats.usage import usage_in
from foldbook.servers.web import page
from foldbook.store.unit_of_work import UnitOfWork


class Session:
    """One conversation. Get one from `Ledger.session`; threads may share it."""

    def __init__(self, context: SessionContext, dialect: dialects.Dialect) -> None:
        self.id = context.id
        self._context = context
        self._query, self._command = context.query, context.command
        self._turns = Turns(context, dialect)
        self._counter = context.counter

    def __repr__(self) -> str:
        return f"Session({self.id!r})"

    @property
    def version(self) -> int:
        return self._query(lambda opened: opened.session.version)

    @property
    def dialect(self) -> str | None:
        """None while every message has been plain text, which all dialects share."""
        return self._query(lambda opened: opened.session.profile.dialect)

    @property
    def source(self) -> str | None:
        """The agent that it was imported from, such as "codex"."""
        return self._query(lambda opened: opened.session.profile.source)

    @property
    def is_resumable(self) -> bool:
        """Whether `resume` can write a session for that agent."""
        from foldbook.hosts import resume  # most programs never need the hosts

        return self.source in resume.RESUMABLE

    # Turns

    def sync(
        self,
        history: Iterable[Any],
        *,
        replace: bool = False,
        labels: bool = False,
        system: Any = None,
        summary_at: int | None = None,
    ) -> View:
        """Makes the conversation equal to `history`: the host's own, or the last view plus news.

        A history that shares nothing with the session raises UnrelatedHistory, unless `replace`.
        `system` records instructions that are sent beside the messages. `summary_at` is the index
        of the host's own summary, which stands for what is gone, even if no message is kept.
        """
        check_switches(replace=replace, labels=labels)
        return self._turns.sync(
            history, replace=replace, labels=labels, system=system, summary_at=summary_at
        )

    def append(
        self,
        messages: Iterable[Any],
        *,
        labels: bool = False,
        system: Any = None,
        key: str | None = None,
    ) -> View:
        """Adds messages to the end of the conversation. With a `key`, a retry adds nothing."""
        check_switches(labels=labels)
        return self._turns.append(messages, labels=labels, system=system, key=key)

    def view(self, at: When | None = None, *, labels: bool = False) -> View:
        """The live view, now or as of a version or a time. `labels` shows the model each ref."""
        check_switches(labels=labels)
        return self._query(lambda opened: View(as_of(opened, at), labels=labels))

    # Requests

    def record_request(
        self,
        view: View,
        *,
        usage: Any = None,
        model: str | None = None,
        tools: Any = None,
        reply: Iterable[Any] | None = None,
    ) -> RequestInfo:
        """Records that `view` was sent. `usage` is the response's, from either SDK.

        The messages in `reply` are appended in the same transaction: both are recorded, or neither.
        """
        checked("the view", view, View, "a View")
        counted, defined = usage_in(usage), None if tools is None else Body.of(tools)
        name = None if model is None else checked_name("a model's name", model)

        def record(work: UnitOfWork) -> RequestInfo:
            return record_request(work, view, counted, name, defined)

        if reply is None:
            return self._command(record)
        return with_reply(self._context, record, reply, self._turns.dialect)

    def requests(self) -> list[RequestInfo]:
        """Every call to the model, with what the provider counted."""
        return self._query(requests.listed)

    def request(self, n: int) -> Request:
        """What the model was sent in one call. They count from 1."""
        check_count("a request's number", n)
        return self._query(lambda opened: requests.request(opened, n))

    # Folding

    def fold(
        self,
        start: str,
        end: str,
        summary: str,
        *,
        topic: str | None = None,
        version: int | None = None,
        reason: str | None = None,
    ) -> Folded:
        """Puts `summary` in place of the view's entries from `start` to `end`.

        With the `version` that the summary was written against, a range that has changed
        since is refused.
        """
        wanted = Range(start, end, summary, topic)
        return self._command(lambda work: fold.fold(work, wanted, version, self._counter), reason)

    def fold_many(
        self,
        ranges: Iterable[Range | Sequence[str] | Mapping[str, str]],
        *,
        version: int | None = None,
        reason: str | None = None,
    ) -> FoldBatch:
        """Folds each `(start, end, summary)` in one transaction, skipping stale ranges."""
        checked("ranges", ranges, Iterable | Range, "a list")
        wanted = list(map(fold.as_range, [ranges] if isinstance(ranges, Range) else ranges))
        return self._command(lambda w: fold.fold_many(w, wanted, version, self._counter), reason)

    def foldable(self, *, spare: int = 6, min_tokens: int = 0, blocks: bool = False) -> list[Range]:
        """The ranges worth folding, oldest first, short of the last `spare` entries.

        With `blocks`, a range may take in blocks, and so make one of a higher tier.
        """
        check_count("spare", spare)
        check_count("min_tokens", min_tokens)
        check_switches(blocks=blocks)
        found = self._query(lambda x: fold.foldable(x, spare=spare, with_blocks=blocks))
        return [stretch for stretch in found if stretch.tokens >= min_tokens]

    def fold_to(
        self,
        tokens: int,
        summarize: Callable[[Excerpt], str],
        *,
        spare: int = 6,
        labels: bool = False,
    ) -> View:
        """Folds the oldest ranges, and then blocks, until the view fits in `tokens`.

        `summarize` gets the messages of each range, and no lock is held while it runs. Once it has
        to fold, it leaves headroom for later turns. The last `spare` entries are folded only if
        nothing else helps. The person's newest request, protected messages and the very last
        exchange never are, so the view that comes back can still be too large. Prompts right ahead
        of the newest stay with it, within 30% of `tokens`.
        """
        return budget.fold_to(self._folding(tokens, spare, labels), summarize)

    def _folding(self, tokens: int, spare: int, labels: bool) -> budget.Folding:
        check_count("a budget of tokens", tokens)
        check_count("spare", spare)
        check_switches(labels=labels)
        return budget.Folding(self._context, tokens=tokens, spare=spare, labels=labels)

    def expand(self, block: str) -> list[Json]:
        """The original messages that a block stands for. Changes nothing."""
        block_id = refs.block_id_in(block)
        return self._query(lambda x: describe.originals(x, x.session.record_of(block_id).block))

    def deactivate(self, block: str, *, reason: str | None = None) -> BlockInfo:
        """Stops showing a block, until it is reactivated. What it stood for returns."""
        return self._command(lambda work: edit.switch(work, lifecycle.deactivate, block), reason)

    def reactivate(self, block: str, *, reason: str | None = None) -> BlockInfo:
        """Shows an inactive block again."""
        return self._command(lambda work: edit.switch(work, lifecycle.reactivate, block), reason)

    def adopt(self, origin: "Session | str", block: str, *, reason: str | None = None) -> BlockInfo:
        """Shows another session's summary here. It hides nothing, and a sweep finds it foreign."""
        origin_id = checked_id(origin.id if isinstance(origin, Session) else origin)

        def act(work: UnitOfWork) -> BlockInfo:
            source = self._context.repository.load(origin_id)
            adopted = foreign_summaries.adopt(work, source, refs.block_id_in(block), self._counter)
            return describe.block_info(work.opened, adopted)

        return self._command(act, reason)

    # Corrections

    def retire(self, *refs: str, reason: str | None = None) -> list[str]:
        """Takes messages, with their tool exchanges, out of the conversation. Returns the refs."""

        def act(work: UnitOfWork) -> list[str]:
            places = messages.whole_exchanges(work.session, refs)
            return edit.change(work, messages.retire(work.session, places))

        return self._command(act, reason)

    def pop(self) -> Any:
        """Retires the conversation's last message alone, and returns it. None if it is empty."""
        return self._command(edit.pop)

    def clear(self, *, reason: str | None = None) -> None:
        """Retires every message. The audit keeps them, and `undo` brings them back."""
        self._command(lambda w: w.run(messages.clear(w.session)), reason)

    def pin(self, *refs: str, reason: str | None = None) -> list[str]:
        """Keeps messages out of every fold. Returns the refs that were not pinned before."""
        return self._command(lambda w: edit.change(w, pins.pin(w.session, refs)), reason)

    def unpin(self, *refs: str, reason: str | None = None) -> list[str]:
        """Lets pinned messages be folded again. Returns the refs that were pinned."""
        return self._command(lambda w: edit.change(w, pins.unpin(w.session, refs)), reason)

    def undo(self, version: int | None = None, *, reason: str | None = None) -> list[Step]:
        """Compensates a sweep, fold, deactivation, retirement or pin: by default, the last one."""
        return self._command(lambda work: edit.undo(work, version), reason)

    def fork(self, new_id: str, at: When | str | None = None) -> "Session":
        """Starts a session from this one: as of a version or a time, or up to a ref."""
        return Session(start.fork(self._context, new_id, at), self._turns.dialect)

    def resume(
        self,
        *,
        at: When | None = None,
        before: str | None = None,
        home: str | os.PathLike[str] | None = None,
        keep_prompts: bool = False,
    ) -> Resumed:
        """Writes a new session for the agent that this one came from, after importing its news.

        `before` undoes that compaction and keeps what was said since, while `at` goes back in time.
        `keep_prompts` leaves the summaries, and brings back only the prompts that they hide.
        """
        from foldbook.hosts import resume

        check_switches(keep_prompts=keep_prompts)
        if at is not None and before is not None:
            raise InvalidInput("name a moment or a block, not both.")
        block_id = None if before is None else refs.block_id_in(before)
        folder = None if home is None else checked_path(home)
        return resume.resume(self._context, at, block_id, folder, keep_prompts=keep_prompts)

    # Reading

    def message(self, ref: str) -> MessageInfo:
        """A message and its status, also when it is folded or retired."""
        return self._query(lambda opened: describe.message_named(opened, ref))

    def refs(self, *, released: bool = False) -> dict[str, RefInfo]:
        """The ref map: refs in the view or under a shown block. `released` adds all others."""
        check_switches(released=released)
        return self._query(lambda opened: describe.ref_map(opened, released=released))

    def block(self, block: str) -> BlockInfo:
        """One block, in any state."""
        block_id = refs.block_id_in(block)
        return self._query(lambda opened: describe.block_named(opened, block_id))

    def members(self, block: str) -> list[MessageInfo | BlockInfo]:
        """What a block directly stands for, in reading order: its children and messages."""
        block_id = refs.block_id_in(block)
        return self._query(lambda x: describe.member_infos(x, x.session.record_of(block_id).block))

    def blocks(self) -> list[BlockInfo]:
        """Every block, in any state, in the order they were committed."""
        return self._query(describe.block_infos)

    def show(self, ref: str) -> Explanation:
        """A message or a block, its originals, and the events that put it where it is."""
        return explain.explain(self._context, ref)

    def replay(
        self, start: When | None = None, end: When | None = None, *, kinds: Iterable[str] = ()
    ) -> Iterator[Step]:
        """Each event as a sentence, with what it did to the view."""
        wanted = event_kinds.selector(as_list(kinds))
        return timeline.steps(self._context, start, end, wanted)

    def diff(self, start: When, end: When | None = None, *, speaker: str | None = None) -> Diff:
        """What entered and what left the view between two versions or times."""
        check_speaker(speaker)
        return self._query(lambda opened: timeline.diff(opened, start, end, speaker))

    def dropped(self, block: str | None = None) -> list[Dropped]:
        """What each fold or compaction took out of the context, oldest first. Or just one."""
        block_id = None if block is None else refs.block_id_in(block)
        return self._query(lambda opened: dropped.dropped(opened, block_id))

    def context(self, at: When | None = None, *, request: int | None = None) -> Context:
        """What fills the context: now, as of a version or a time, or in one request."""
        if request is None:
            return self._query(lambda opened: contents.of_view(opened, at))
        check_count("a request's number", request)
        if at is not None:
            raise InvalidInput("name a moment or a request, not both.")
        return self._query(lambda opened: contents.of_request(opened, request))

    def search(
        self,
        text: str,
        *,
        regex: bool = False,
        words: bool = False,
        project: str | os.PathLike[str] | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        speaker: str | None = None,
        limit: int | None = None,
    ) -> Hits:
        """Finds text in this session, as `Ledger.search` does in all of them."""
        repository, scope = (
            self._context.repository,
            search.Scope.of(project, since, until, speaker),
        )
        return search.search(
            repository, text, self.id, regex=regex, words=words, limit=limit, scope=scope
        )

    def markdown(self, *, full: bool = False) -> str:
        """The conversation as Markdown: as the view has it, or with nothing folded."""
        check_switches(full=full)
        return "".join(markdown.transcript(self._context, full=full))

    def report(self) -> str:
        """The audit as one self-contained HTML page."""
        return page.html(whole(self._context))

    def audit(self) -> Audit:
        """What that page reads, a stretch at a time. It is for building a front end."""
        return Audit(self._context)

    # Tools for the model

    def tools(self, dialect: str | None = None) -> list[Any]:
        """Definitions of the tools with which a model manages its own context."""
        return tools.definitions(dialects.named(self.dialect if dialect is None else dialect))

    def call_tool(self, name: str, arguments: Any = None) -> str:
        """Runs one of those tools. The answer is for the model, and explains any refusal."""
        return tools.call(self._context, name, arguments).text

    def answer_tools(self, reply: Any) -> list[Any]:
        """Runs the calls to those tools in a model's reply, and gives the messages that answer."""
        return tools.answer(self._context, reply, dialects.named(self.dialect))


def tool_definitions(dialect: str) -> list[Any]:
    """What `Session.tools` gives, for a program that has no session yet."""
    return tools.definitions(dialects.named(dialect))
