"""A session, as a caller holds it. The state is in the ledger, so a handle never goes stale."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from foldbook.app import model_tools
from foldbook.app.arguments import (
    When,
    as_list,
    check_count,
    check_function,
    check_switches,
    checked,
    checked_id,
    checked_reason,
)
from foldbook.app.commands import budget, fold, foreign_summaries, start
from foldbook.app.commands.turn import Turns
from foldbook.app.queries import describe, explain, markdown, search, timeline
from foldbook.app.queries.timeline import Diff
from foldbook.app.results import (
    BlockInfo,
    Explanation,
    FoldBatch,
    Folded,
    Hits,
    MessageInfo,
    Range,
    RefInfo,
    Step,
)
from foldbook.app.view import View
from foldbook.domain import messages, pins, refs, undo
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks import lifecycle, ranges
from foldbook.domain.errors import InvalidInput
from foldbook.domain.events import Decision
from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import Block
from foldbook.formats import dialects
from foldbook.formats.dialects import Json
from foldbook.formats.message import TokenCounter
from foldbook.servers.web import report
from foldbook.store import log
from foldbook.store.open_session import OpenSession
from foldbook.store.repository import Repository
from foldbook.store.unit_of_work import UnitOfWork

T = TypeVar("T")


class Session:
    """One conversation. Get one from `Ledger.session`; threads may share it."""

    def __init__(
        self,
        repository: Repository,
        session_id: str,
        dialect: dialects.Dialect,
        counter: TokenCounter | None,
    ) -> None:
        self.id = session_id
        self._repository = repository
        self._turns = Turns(repository, session_id, dialect, counter)
        self._counter = counter

    def __repr__(self) -> str:
        return f"Session({self.id!r})"

    @property
    def version(self) -> int:
        return self._query(lambda opened: opened.session.version)

    @property
    def dialect(self) -> str | None:
        """None while every message has been plain text, which all dialects share."""
        return self._query(lambda opened: opened.session.profile.dialect)

    # Turns

    def sync(
        self,
        history: Iterable[Any],
        *,
        replace: bool = False,
        labels: bool = False,
        system: Any = None,
    ) -> View:
        """Makes the conversation equal to `history`: the host's own, or the last view plus news.

        A history that shares nothing with the session raises UnrelatedHistory, unless `replace`.
        `system` records instructions that are sent beside the messages.
        """
        check_switches(replace=replace, labels=labels)
        return self._turns.sync(history, replace=replace, labels=labels, system=system)

    def append(self, messages: Iterable[Any], *, labels: bool = False, system: Any = None) -> View:
        """Adds messages to the end of the conversation."""
        check_switches(labels=labels)
        return self._turns.append(messages, labels=labels, system=system)

    def view(self, at: When | None = None, *, labels: bool = False) -> View:
        """The live view, now or as of a version or a time. `labels` shows the model each ref."""
        check_switches(labels=labels)
        return self._query(lambda opened: View(opened, opened.as_of(at), labels=labels))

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
        found = self._query(lambda x: ranges.foldable(x.session, spare=spare, with_blocks=blocks))
        return [r for r in map(fold.range_over, found) if r.tokens >= min_tokens]

    def fold_to(
        self,
        tokens: int,
        summarize: Callable[[list[Any]], str],
        *,
        spare: int = 6,
        labels: bool = False,
    ) -> View:
        """Folds the oldest ranges, and then blocks, until the view fits in `tokens`.

        `summarize` gets the messages of each range, and no lock is held while it runs. The last
        `spare` entries are folded only if nothing else helps. Protected messages and the very
        last exchange never are, so the view that comes back can still be too large.
        """
        check_count("a budget of tokens", tokens)
        check_count("spare", spare)
        check_function("summarize", summarize)
        check_switches(labels=labels)
        repository, counter = self._repository, self._counter
        return budget.fold_to(
            repository, self.id, summarize, counter, tokens=tokens, spare=spare, labels=labels
        )

    def expand(self, block: str) -> list[Json]:
        """The original messages that a block stands for. Changes nothing."""
        block_id = refs.block_id_in(block)
        return self._query(lambda x: describe.originals(x, x.session.record_of(block_id).block))

    def deactivate(self, block: str, *, reason: str | None = None) -> BlockInfo:
        """Stops showing a block, until it is reactivated. What it stood for returns."""
        return self._switch(lifecycle.deactivate, block, reason)

    def reactivate(self, block: str, *, reason: str | None = None) -> BlockInfo:
        """Shows an inactive block again."""
        return self._switch(lifecycle.reactivate, block, reason)

    def adopt(self, origin: "Session | str", block: str, *, reason: str | None = None) -> BlockInfo:
        """Shows another session's summary here. It hides nothing, and a sweep finds it foreign."""
        origin_id = checked_id(origin.id if isinstance(origin, Session) else origin)

        def act(work: UnitOfWork) -> BlockInfo:
            source = self._repository.load(origin_id)
            adopted = foreign_summaries.adopt(work, source, refs.block_id_in(block), self._counter)
            return describe.block_info(work.opened, adopted, "active")

        return self._command(act, reason)

    # Corrections

    def retire(self, *refs: str, reason: str | None = None) -> list[str]:
        """Takes messages, with their tool exchanges, out of the conversation. Returns the refs."""
        return self._change(lambda s: messages.retire(s, messages.whole_exchanges(s, refs)), reason)

    def pop(self) -> Any:
        """Retires the conversation's last message alone, and returns it. None if it is empty."""

        def act(work: UnitOfWork) -> Json | None:
            session = work.session
            if not session.live:
                return None
            last = session.message_at(session.order.arrange(session.live)[-1][1])
            work.run(messages.retire(session, ((last.place, last.place),), "rewound"))
            message: Json = work.opened.bodies_of([last])[0].value()
            return message

        return self._command(act, None)

    def clear(self, *, reason: str | None = None) -> None:
        """Retires every message. The audit keeps them, and `undo` brings them back."""
        self._command(lambda w: w.run(messages.clear(w.session)), reason)

    def pin(self, *refs: str, reason: str | None = None) -> list[str]:
        """Keeps messages out of every fold. Returns the refs that were not pinned before."""
        return self._change(lambda session: pins.pin(session, refs), reason)

    def unpin(self, *refs: str, reason: str | None = None) -> list[str]:
        """Lets pinned messages be folded again. Returns the refs that were pinned."""
        return self._change(lambda session: pins.unpin(session, refs), reason)

    def undo(self, version: int | None = None, *, reason: str | None = None) -> list[Step]:
        """Compensates a sweep, fold, deactivation, retirement or pin: by default, the last one."""

        def act(work: UnitOfWork) -> list[Step]:
            db, session = work.opened.db, work.session
            if version is None:
                newest = log.newest_first(db, self.id, session.version)
                target = undo.last_deliberate(session, newest)
            else:
                target = work.opened.version_for(version)
            events = log.events(db, self.id, target - 1, session.version)
            work.run(undo.undo(session, next(events), events))
            work.finish()  # the steps are read here, so that nothing can fail after the commit
            return timeline.steps_since(work.opened, work.first_version - 1)

        return self._command(act, reason)

    def fork(self, new_id: str, at: When | str | None = None) -> "Session":
        """Starts a session from this one: as of a version or a time, or up to a ref."""
        repository = self._repository
        repository.command(
            checked_id(new_id),
            lambda work: start.fork(work, repository.load(self.id), at),
            may_start=True,
        )
        return Session(repository, new_id, self._turns.dialect, self._counter)

    # Reading

    def message(self, ref: str) -> MessageInfo:
        """A message and its status, also when it is folded or retired."""

        def ask(opened: OpenSession) -> MessageInfo:
            item = refs.look_up(opened.session, ref)
            if isinstance(item, Block):
                raise InvalidInput(f"{item.id} is a block, not a message.")
            return describe.message_infos(opened, [item])[0]

        return self._query(ask)

    def refs(self, *, released: bool = False) -> dict[str, RefInfo]:
        """The ref map: refs in the view or under a shown block. `released` adds all others."""
        check_switches(released=released)

        def ask(opened: OpenSession) -> dict[str, RefInfo]:
            session = opened.session
            messages = session.all_messages() if released else refs.in_use(session)
            return {info.ref: info for info in describe.ref_infos(session, messages)}

        return self._query(ask)

    def block(self, block: str) -> BlockInfo:
        """One block, in any state."""
        block_id = refs.block_id_in(block)
        return self._query(lambda x: describe.block_info(x, *x.session.record_of(block_id)[:2]))

    def members(self, block: str) -> list[MessageInfo | BlockInfo]:
        """What a block directly stands for, in reading order: its children and messages."""
        block_id = refs.block_id_in(block)
        return self._query(lambda x: describe.member_infos(x, x.session.record_of(block_id).block))

    def blocks(self) -> list[BlockInfo]:
        """Every block, in any state, in the order they were committed."""
        return self._query(describe.block_infos)

    def show(self, ref: str) -> Explanation:
        """A message or a block, its originals, and the events that put it where it is."""
        return explain.explain(self._repository, self.id, ref)

    def replay(
        self, start: When | None = None, end: When | None = None, *, kinds: Iterable[str] = ()
    ) -> Iterator[Step]:
        """Each event as a sentence, with what it did to the view."""
        wanted = timeline.of_kinds(as_list(kinds))
        return (m.step for m in timeline.moves(self._repository, self.id, start, end, wanted))

    def diff(self, start: When, end: When | None = None) -> Diff:
        """What entered and what left the view between two versions or times."""
        return self._query(lambda opened: timeline.diff(opened, start, end))

    def search(self, text: str, *, regex: bool = False, limit: int | None = None) -> Hits:
        """Finds text in this session's messages and summaries, folded and retired ones too."""
        check_switches(regex=regex)
        return search.search(self._repository, text, self.id, regex=regex, limit=limit)

    def markdown(self, *, full: bool = False) -> str:
        """The conversation as Markdown: as the view has it, or with nothing folded."""
        check_switches(full=full)
        return "".join(markdown.transcript(self._repository, self.id, full=full))

    def report(self) -> str:
        """The audit as one self-contained HTML page."""
        return report.page(self._repository, self.id)

    # Tools for the model

    def tools(self, dialect: str | None = None) -> list[Any]:
        """Definitions of the tools with which a model manages its own context."""
        return model_tools.definitions(self, dialect)

    def call_tool(self, name: str, arguments: Any = None) -> str:
        """Runs one of those tools. The answer is for the model, and explains any refusal."""
        return model_tools.call(self, name, arguments).text

    def answer_tools(self, reply: Any) -> list[Any]:
        """Runs the calls to those tools in a model's reply, and gives the messages that answer."""
        return model_tools.answer(self, reply)

    def _query(self, ask: Callable[[OpenSession], T]) -> T:
        return self._repository.query(self.id, ask)

    def _command(self, act: Callable[[UnitOfWork], T], reason: str | None) -> T:
        return self._repository.command(self.id, act, reason=checked_reason(reason))

    def _change(
        self, rule: Callable[[SessionAggregate], Decision[Runs]], reason: str | None
    ) -> list[str]:
        def act(work: UnitOfWork) -> list[str]:
            places = work.run(rule(work.session))
            return list(map(refs.name_of, work.session.messages_at(places)))

        return self._command(act, reason)

    def _switch(
        self,
        rule: Callable[[SessionAggregate, str], Decision[None]],
        block: str,
        reason: str | None,
    ) -> BlockInfo:
        def act(work: UnitOfWork) -> BlockInfo:
            block_id = refs.block_id_in(block)
            work.run(rule(work.session, block_id))
            return describe.block_info(work.opened, *work.session.record_of(block_id)[:2])

        return self._command(act, reason)
